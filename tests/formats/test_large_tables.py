import numpy as np
import pytest

import sepset as ss


@pytest.mark.parametrize("extension", ["json", "bif", "net", "xdsl", "bifxml"])
def test_large_table_round_trips_bit_for_bit(extension, tmp_path):
    states = [f"s{index}" for index in range(200)]
    weights = 10.0 ** np.random.default_rng(0).uniform(-30, 0, (200, 200)) * (1 - np.eye(200))
    table = weights / weights.sum(axis=1, keepdims=True)
    network = ss.Network([ss.Node("A", states, table[0]), ss.Node("B", states, table, ["A"])])
    ss.save(network, path := tmp_path / f"large.{extension}")
    assert np.array_equal(ss.load(path)["B"].table, network["B"].table)
