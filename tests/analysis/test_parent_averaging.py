import numpy as np
import pytest

import sepset as ss
from sepset.analysis import parent_averaging
from sepset.analysis.parent_averaging import average_out_parent

BODY = ss.Network([
    ss.Node("Sex", ["female", "male"], [0.5, 0.5]),
    ss.GaussianNode("Height", intercept=[165, 178], std=7, parents=["Sex"], title="Stature"),
    ss.GaussianNode("Weight", intercept=[-100, -95], coefficients={"Height": 1.0}, std=8, parents=["Sex"]),
])  # fmt: skip


def remove_arc(model, parent, child):
    return model.with_nodes(average_out_parent(model, parent, child))


@pytest.mark.parametrize("name", ["student", "asia", "sprinkler"])
def test_table_preserves_the_joint_of_the_remaining_family(name):
    network = ss.example(name)
    for parent, child in network.dag.arcs:
        edited = remove_arc(network, parent, child)
        family = [*edited[child].parents, child]
        assert parent not in family
        assert edited.query(family).allclose(network.query(family))


def test_infeasible_inference_is_replaced_by_sampling(monkeypatch):
    monkeypatch.setattr(parent_averaging, "_MEMORY_LIMIT_BYTES", 1)
    node = average_out_parent(ss.example("student"), "Intelligence", "SAT")
    assert node.table == pytest.approx([0.725, 0.275], abs=0.01)


def test_noisy_gate_absorbs_the_cause_into_its_leak():
    causes = [ss.Node(name, ["no", "yes"], [0.75, 0.25]) for name in ("Flu", "Cold")]
    gate = ss.NoisyOr({"Flu": {"yes": 0.8}, "Cold": {"yes": 0.4}}, leak=0.1)
    node = average_out_parent(ss.Network([*causes, ss.Node("Fever", ["no", "yes"], gate)]), "Flu", "Fever")
    assert node.gate.strengths == {"Cold": {"yes": 0.4}}
    assert node.gate.leak == pytest.approx(1 - 0.9 * (1 - 0.25 * 0.8))


@pytest.mark.parametrize(("parent", "child"), BODY.dag.arcs)
def test_gaussian_node_preserves_its_mean_and_variance(parent, child):
    edited = remove_arc(BODY, parent, child)
    actual, expected = edited.query(child), BODY.query(child)
    assert parent not in edited[child].parents
    assert edited[child].title == BODY[child].title
    assert (actual.mean, actual.std) == pytest.approx((expected.mean, expected.std))


def test_logistic_node_preserves_its_marginal_approximately():
    network = BODY.with_nodes(ss.LogisticNode("Tall", ["no", "yes"], -35, {"Height": 0.2}))
    expected = network.query("Tall")["yes"]
    assert average_out_parent(network, "Height", "Tall").table[1] == pytest.approx(expected, abs=0.01)


def test_equation_gets_the_mean_of_the_parent():
    network = BODY.with_nodes(ss.EquationNode("Reach", "2 * Height + Normal(0, 1)"))
    assert remove_arc(network, "Height", "Reach").query("Reach").mean == pytest.approx(343)


def test_k_out_of_n_gate_gets_the_most_probable_state():
    parts = [ss.Node(name, ["no", "yes"], [0.1, 0.9]) for name in "ABC"]
    system = ss.Node("System", ["no", "yes"], ss.KOutOfN(2, dict.fromkeys("ABC", "yes")))
    assert average_out_parent(ss.Network([*parts, system]), "A", "System").gate == ss.KOutOfN(
        1, dict.fromkeys("BC", "yes")
    )


def test_utility_becomes_its_expectation():
    diagram = ss.InfluenceDiagram([
        ss.Node("Oil", ["dry", "wet"], [0.6, 0.4]),
        ss.DecisionNode("Drill", ["no", "yes"]),
        ss.UtilityNode("Payoff", [[0, -70], [0, 200]], parents=["Oil", "Drill"]),
    ])  # fmt: skip
    np.testing.assert_allclose(average_out_parent(diagram, "Oil", "Payoff").table, [0, 38])
    np.testing.assert_allclose(average_out_parent(diagram, "Drill", "Payoff").table, [-35, 100])


def test_gaussian_node_keeps_parents_of_very_different_scales():
    parents = [ss.GaussianNode(name, std=std) for name, std in {"A": 1e6, "B": 1e-4, "C": 1}.items()]
    network = ss.Network([*parents, ss.GaussianNode("Y", 0, {"A": 1e-6, "B": 1e4, "C": 1})])
    node = average_out_parent(network, "C", "Y")
    assert (*node.coefficients.values(), node.std) == pytest.approx((1e-6, 1e4, 2**0.5))


def test_averaging_over_a_nonlinear_equation_is_reproducible():
    network = ss.Network([ss.EquationNode("U", "Uniform(0, 2)"), ss.EquationNode("Y", "U + 1")])
    assert average_out_parent(network, "U", "Y") == average_out_parent(network, "U", "Y")
