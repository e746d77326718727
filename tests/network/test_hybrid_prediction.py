"""Batch queries on hybrid networks, against one query for each row, and `predict_mean`."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sepset as ss
from tests.network.test_hybrid_session import build_random_network

approx = pytest.approx
pytestmark = pytest.mark.filterwarnings("ignore:The table has no column")

NETWORK = ss.Network(
    [
        ss.Node("Sex", ["female", "male"], [0.5, 0.5]),
        ss.GaussianNode("Height", [165, 178], std=[6, 7], parents=["Sex"], missing=[-99]),
        ss.GaussianNode("Weight", -100, {"Height": 1.0}, std=8),
        ss.LogisticNode("Disease", ["no", "yes"], -5, {"Weight": 0.05}),
    ]
)
FRAME = pd.DataFrame({"Sex": ["male", None, "female"], "Height": [180.5, 170, None]})
WEIGHTS = [80.5, 70, 65]


@pytest.mark.parametrize("seed", range(8))
def test_rows_match_single_queries(seed):
    generator = np.random.default_rng(seed)
    network = build_random_network(generator, 0.2)
    frame = network.sample(12, seed=seed)
    frame = frame.mask(generator.random(frame.shape) < 0.4)
    rows = [row.dropna().to_dict() for _, row in frame.iterrows()]
    assert network.log_likelihood(frame).tolist() == approx([network.log_probability(row) for row in rows])
    for node in network.nodes:
        posteriors = [
            network.query(node.name, {key: row[key] for key in row if key != node.name}) for row in rows
        ]
        if node.states:
            expected = np.array([posterior.to_numpy() for posterior in posteriors])
            assert network.predict_proba(frame, node.name).to_numpy() == approx(expected)
            assert network.predict(frame, node.name).tolist() == [node.states[i] for i in expected.argmax(1)]
        else:
            assert network.predict(frame, node.name).tolist() == approx([item.mean for item in posteriors])


def test_accepts_every_kind_of_table(tmp_path):
    FRAME.to_csv(tmp_path / "people.csv", index=False)
    strings = FRAME.assign(Height=[" 180.5", "170", "NA"])
    tables = [
        pl.from_pandas(FRAME),
        pa.table(FRAME),
        tmp_path / "people.csv",
        strings,
        FRAME.fillna({"Height": -99}),
    ]
    for table in [*tables, ss.scan_table(tmp_path / "people.csv"), FRAME.convert_dtypes()]:
        assert np.asarray(NETWORK.predict(table, "Weight")) == approx(WEIGHTS)
    assert NETWORK.predict(FRAME[:0], "Weight").dtype == float


def test_scores_a_dask_frame_lazily():
    dask_frame = pytest.importorskip("dask.dataframe").from_pandas(FRAME, npartitions=2)
    assert NETWORK.predict_mean(dask_frame, "Weight").compute().tolist() == approx(WEIGHTS)


def test_integrates_a_logistic_node_over_an_empty_cell():
    frame = FRAME.assign(Weight=[90, None, None], Disease="yes")
    rows = [row.dropna().to_dict() for _, row in frame.drop(columns="Disease").iterrows()]
    expected = [NETWORK.query("Disease", row)["yes"] for row in rows]
    assert NETWORK.predict_proba(frame, "Disease")["yes"].tolist() == approx(expected)
    differences = NETWORK.log_likelihood(frame) - NETWORK.log_likelihood(frame.assign(Disease=None))
    assert np.exp(differences).tolist() == approx(expected)


@pytest.mark.parametrize("cell", ["tall", math.inf])
def test_rejects_or_ignores_a_cell_that_is_not_a_finite_number(cell):
    frame = FRAME.assign(Height=[180.5, 170, cell])
    with pytest.raises(ss.DataError, match=r"Column 'Height', row 2"):
        NETWORK.predict(frame, "Weight")
    assert NETWORK.predict(frame, "Weight", unknown="missing").tolist() == approx(WEIGHTS)


def test_reports_or_marks_an_impossible_row():
    network = ss.Network(
        [ss.GaussianNode("A"), ss.GaussianNode("B", 0, {"A": 2}, 0), ss.GaussianNode("C", 1, {"B": 1})]
    )
    frame = pd.DataFrame({"A": [1, 1], "B": [2, 3]})
    with pytest.raises(ss.ImpossibleEvidence, match=r"row 1.*A=1 and B=3"):
        network.predict(frame, "C")
    assert network.predict(frame, "C", impossible="mark").tolist() == approx([3, math.nan], nan_ok=True)
    assert network.log_likelihood(frame)[1] == -math.inf


def test_continuous_target_has_no_probabilities():
    with pytest.raises(ss.EvidenceError, match=r"'Weight' is continuous.*predict"):
        NETWORK.predict_proba(FRAME, "Weight")


def test_writes_samples_and_predictions(tmp_path):
    ss.write_samples(NETWORK, 20, tmp_path / "samples.csv", seed=1)
    samples = pd.read_csv(tmp_path / "samples.csv")
    assert samples["Height"].tolist() == approx(NETWORK.sample(20, seed=1)["Height"].tolist(), rel=1e-14)
    for target in ("Height", "Sex"):
        ss.write_predictions(NETWORK, tmp_path / "samples.csv", target, tmp_path / f"{target}.csv")
        written = pd.read_csv(tmp_path / f"{target}.csv")[f"predicted {target}"]
        assert written.tolist() == approx(NETWORK.predict(samples, target).tolist())


def test_mean_of_bins_uses_midpoints_or_training_means():
    home = ss.Node("Home", ["flat", "house"], [0.5, 0.5])
    area = ss.Node("Area", ["small", "large"], [[1, 0], [0.5, 0.5]], ["Home"], bins=[20, 60, 200])
    frame = pd.DataFrame({"Home": ["flat", "house"]})
    assert ss.Network([home, area]).predict_mean(frame, "Area").tolist() == [40, 85]
    with pytest.raises(ss.EvidenceError, match="'small' is unbounded"):
        ss.Network([home, area.replace(bins=[60])]).predict_mean(frame, "Area")
    with pytest.raises(ss.EvidenceError, match="'Home' has no mean"):
        ss.Network([home, area]).predict_mean(frame, "Home")
    data = pd.DataFrame(
        {"Home": ["flat", "house"] * 500, "Area": np.random.default_rng(0).lognormal(size=1000)}
    )
    learned = ss.fit(ss.Dag([("Home", "Area")]), data)
    assert learned.predict_mean(frame, "Area").mean() == approx(data["Area"].mean(), rel=0.01)
