import numpy as np
import pytest

import sepset as ss


def compute_joint(network):
    """Multiply the tables, with the axes in alphabetical order."""
    names = sorted(network)
    operands = [
        operand
        for node in network.nodes
        for operand in (node.table, [names.index(name) for name in (*node.parents, node.name)])
    ]
    return np.einsum(*operands, range(len(names)))


@pytest.mark.parametrize("seed", range(8))
def test_reversal_preserves_joint_distribution(seed):
    rng = np.random.default_rng(seed)
    sizes, nodes = dict(zip("ABCDE", rng.integers(2, 4, 5).tolist(), strict=True)), []
    for index, (name, size) in enumerate(sizes.items()):
        parents = [str(parent) for parent in rng.permutation(list(sizes)[:index]) if rng.random() < 0.6]
        table = rng.dirichlet(np.ones(size), [sizes[parent] for parent in parents])
        table[table < 0.25] = 0  # some rows of the reversed table are then undefined
        nodes.append(ss.Node(name, list("xyz"[:size]), table / table.sum(axis=-1, keepdims=True), parents))
    network = ss.Network(nodes)
    for parent, child in network.dag.arcs:
        if child in network.without_arc(parent, child).dag.descendants(parent):
            with pytest.raises(ss.ModelError, match=r"through .* cycle"):
                network.with_reversed_arc(parent, child)
        else:
            result = network.with_reversed_arc(parent, child)
            assert child in result[parent].parents
            assert compute_joint(result) == pytest.approx(compute_joint(network), abs=1e-14)


def test_reversal_expands_gate_and_keeps_annotations():
    causes = [ss.Node(name, ["no", "yes"], [0.9, 0.1]) for name in "AB"]
    gate = ss.NoisyOr({"A": {"yes": 0.8}, "B": {"yes": 0.5}})
    network = ss.Network([*causes, ss.Node("C", ["no", "yes"], gate, title="Effect")])
    result = network.with_reversed_arc("A", "C")
    assert (result["A"].parents, result["C"].title) == (("B", "C"), "Effect")
    assert compute_joint(result) == pytest.approx(compute_joint(network))


@pytest.mark.parametrize(("x_std", "y_std", "slope"), [([1, 2], 0.5, 2), (1, 0, -3), (0, 1, 2), (1, 0, 0)])
def test_gaussian_reversal_preserves_posteriors(x_std, y_std, slope):
    network = ss.Network(
        [
            ss.Node("S", ["a", "b"], [0.3, 0.7]),
            ss.Node("T", ["a", "b", "c"], [0.2, 0.3, 0.5]),
            ss.GaussianNode("Z", 1, std=2),
            ss.GaussianNode("X", [1, 5], {"Z": 0.5}, x_std, ["S"]),
            ss.GaussianNode("Y", [0, 1, 2], {"X": slope, "Z": [1, -1, 2]}, y_std, ["T"]),
        ]
    )
    result = network.with_reversed_arc("X", "Y")
    assert (result["X"].parents, result["Y"].parents) == (("S", "T", "Z", "Y"), ("S", "T", "Z"))
    for variable, evidence in [("X", {"Y": 3.0}), ("Y", {"X": 2.0}), ("Z", {"Y": 1.0, "S": "a"})]:
        actual, expected = (model.query(variable, evidence) for model in (result, network))
        assert (actual.mean, actual.std) == pytest.approx((expected.mean, expected.std))


def test_gaussian_reversal_without_other_parents():
    network = ss.Network([ss.GaussianNode("X", 1, std=3), ss.GaussianNode("Y", 0, {"X": 1}, 4)])
    x, y = network.with_reversed_arc("X", "Y").nodes
    assert (y.intercept, y.std) == (1, 5)
    assert (x.intercept, x.coefficients["Y"], x.std) == pytest.approx((16 / 25, 9 / 25, 12 / 5))


def test_rejects_missing_arc_mixed_types_and_huge_table():
    causes = [ss.Node(f"c{index}", ["no", "yes"], [0.9, 0.1]) for index in range(40)]
    effect = ss.Node("e", ["no", "yes"], ss.NoisyOr({cause.name: {"yes": 0.5} for cause in causes}))
    network = ss.Network([*causes, effect, ss.GaussianNode("g", [0, 1], parents=["e"])])
    with pytest.raises(ss.ModelError, match="no arc e -> c0"):
        network.with_reversed_arc("e", "c0")
    with pytest.raises(ss.ModelError, match=r"e -> g: .* only between two"):
        network.with_reversed_arc("e", "g")
    with pytest.raises(ss.TooLarge, match="c0 would inherit the parents of e"):
        network.with_reversed_arc("c0", "e")
