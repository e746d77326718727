"""Dynamic networks, samples, adjustment sets and searches, where pgmpy is wrong, random or too slow."""

import pickle
from itertools import combinations, pairwise

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sepset.pgmpy.estimators.CITests import pearsonr

import sepset as ss
from sepset import pgmpy
from sepset.pgmpy.base import DAG
from sepset.pgmpy.estimators import BIC, ExhaustiveSearch, HillClimbSearch
from sepset.pgmpy.factors.discrete import TabularCPD
from sepset.pgmpy.inference import ApproxInference, CausalInference, DBNInference, VariableElimination
from sepset.pgmpy.models import DiscreteBayesianNetwork, DynamicBayesianNetwork, LinearGaussianBayesianNetwork
from sepset.pgmpy.sampling import GibbsSampling

STATES = {"A": ["low", "high"], 7: [2, 1, 0], "C": [False, True]}
STUDENT = ss.example("student")


def make_dynamic_model(seed):
    """Return a model with random edges, and other CPDs in slice 1 than in slice 0."""
    rng, model = np.random.default_rng(seed), DynamicBayesianNetwork()
    model.add_nodes_from(STATES)
    model.add_edges_from(((u, 0), (v, 0)) for u, v in combinations(STATES, 2) if rng.random() < 0.6)
    model.add_edges_from(((u, 0), (v, 1)) for u in STATES for v in STATES if rng.random() < 0.3)
    for node in model:
        states = {member: STATES[member[0]] for member in (node, *model.get_parents(node))}
        sizes = {member: len(names) for member, names in states.items()}
        model.add_cpds(TabularCPD.get_random(node, list(states)[1:], sizes, states, rng.integers(99)))
    return model


def enumerate_marginal(model, target, evidence, slice_count=3):
    """Sum the product of the CPDs of all slices."""
    axes = {
        node: axis for axis, node in enumerate((name, step) for step in range(slice_count) for name in STATES)
    }
    operands = []
    for name, step in axes:
        cpd = (step and (name, 1) in model and model.get_cpds((name, 1))) or model.get_cpds((name, 0))
        offset = step - cpd.variable[1]
        operands += [cpd.values, [axes[member, index + offset] for member, index in cpd.variables]]
    for node, state in evidence.items():
        operands += [np.array([float(state == other) for other in STATES[node[0]]]), [axes[node]]]
    weights = np.einsum(*operands, [axes[target]])
    return weights / weights.sum()


@pytest.mark.parametrize("seed", range(8))
def test_dynamic_queries_equal_enumeration(seed):
    model = make_dynamic_model(seed)
    evidence = {("C", 0): True, ("A", 1): "high", (7, 2): 0}
    targets = [("A", 0), (7, 1), ("C", 1), ("C", 2)]
    engine = DBNInference(model)
    smoothed, filtered = engine.query(targets, evidence), engine.forward_inference(targets, evidence)
    for target in targets:
        earlier = {node: state for node, state in evidence.items() if node[1] <= target[1]}
        assert smoothed[target].values == pytest.approx(enumerate_marginal(model, target, evidence))
        assert filtered[target].values == pytest.approx(enumerate_marginal(model, target, earlier))
        assert smoothed[target].state_names == {target: STATES[target[0]]}
    estimate = ApproxInference(model).query([("A", 0)], evidence=evidence, seed=0)
    assert estimate.values == pytest.approx(smoothed["A", 0].values, abs=0.02)


def test_dynamic_query_uses_edited_cpd():
    engine = DBNInference(model := make_dynamic_model(1))
    engine.query([("C", 2)])
    model.get_cpds(("A", 0)).values[:] = 1, 0
    assert engine.query([("A", 0)])["A", 0].values.tolist() == [1, 0]


def test_initialization_keeps_the_parent_order_of_each_cpd():
    model = DynamicBayesianNetwork([(("D", 0), ("G", 0)), (("I", 0), ("G", 0)), (("I", 0), ("I", 1))])
    grade = TabularCPD.get_random(("G", 0), [("I", 0), ("D", 0)], seed=0)
    transition = TabularCPD(("I", 1), 2, [[0.5, 0.1], [0.5, 0.9]], [("I", 0)], [2])
    model.add_cpds(grade, transition, TabularCPD(("D", 0), 2, [[0.6], [0.4]]))
    model.initialize_initial_state()
    assert model.get_cpds(("G", 1)).variables == [("G", 1), ("I", 1), ("D", 1)]
    assert model.get_cpds(("G", 1)).values.tolist() == grade.values.tolist()
    assert model.get_cpds(("I", 0)).values == pytest.approx([0.3, 0.7])


def test_state_names_apply_to_both_slices():
    model = DynamicBayesianNetwork([(("A", 0), ("A", 1))])
    model.add_cpds(
        TabularCPD(("A", 0), 2, [[0.5], [0.5]], state_names={("A", 0): STATES["A"]}),
        TabularCPD(("A", 1), 2, [[0.9, 0.2], [0.1, 0.8]], [("A", 0)], [2]),
    )
    result = DBNInference(model).query([("A", 2)], {("A", 1): "high"})["A", 2]
    assert result.state_names == {("A", 2): STATES["A"]}
    assert result.values == pytest.approx([0.2, 0.8])


def test_dynamic_fit_counts_every_transition():
    sequence = "aabababbbbc"
    model = DynamicBayesianNetwork([(("A", 0), ("A", 1))])
    model.fit(pd.DataFrame([list(sequence)], columns=[("A", step) for step in range(len(sequence))]))
    assert model.get_cpds(("A", 1)).values == pytest.approx(
        np.array([[1 / 4, 2 / 6, 1 / 3], [3 / 4, 3 / 6, 1 / 3], [0, 1 / 6, 1 / 3]])
    )
    assert model.get_cpds(("A", 0)).values == pytest.approx([0.4, 0.6, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: DBNInference(model).query(["A"]), "time slice"),
        (lambda model: DBNInference(model).query([("A", -1)]), "time slice"),
        (lambda model: DBNInference(model).query([("B", 1)]), "no variable 'B'"),
        (lambda model: DBNInference(model).query([("C", 1)], {("A", 4): "hihg"}), "Did you mean 'high'"),
        (lambda model: model.add_edge(("A", 1), ("C", 0)), "same time slice or the next"),
        (lambda model: model.simulate(2, 2, evidence={("A", 2): "low"}), "no variable"),
        (lambda model: model.fit(pd.DataFrame({("A", 0): [1]})), "no column"),
        (lambda model: (model.add_node("B"), model.check_model()), "No CPD"),
    ],
)
def test_dynamic_network_rejects_invalid_input(call, message):
    with pytest.raises(ss.SepsetError, match=message):
        call(make_dynamic_model(0))


def test_sample_frequencies_approach_the_posterior():
    model = DiscreteBayesianNetwork.from_native(STUDENT)
    model.latents.add("Grade")
    variables, evidence = ["Grade", "Intelligence"], {"SAT": "high"}
    expected = VariableElimination(model).query(variables, evidence)
    actual = ApproxInference(model).query(variables, evidence=evidence, seed=0)
    assert actual.state_names == expected.state_names
    assert actual.values == pytest.approx(expected.values, abs=0.02)
    best = VariableElimination(model).map_query(variables, evidence)
    assert ApproxInference(model).map_query(variables, evidence=evidence, seed=0) == best
    assert "Grade" not in GibbsSampling(model).sample(size=2)
    for network in model, model.to_markov_model():
        samples = GibbsSampling(network).sample(size=10_000, seed=0, include_latents=True)
        frequencies = pd.crosstab(samples["Grade"], samples["Intelligence"], normalize=True).to_numpy()
        assert frequencies == pytest.approx(VariableElimination(model).query(variables).values, abs=0.02)


@pytest.mark.parametrize("size", [18, 80])
def test_indexing_a_large_query_builds_no_joint(size):
    model = DiscreteBayesianNetwork(pairwise(range(size)))
    model.get_random_cpds(2, inplace=True, seed=0)
    engine, evidence = VariableElimination(model), {size - 1: 0}
    result = engine.query(range(size - 1), evidence)
    expected = engine.query([size - 2], evidence)
    model.get_cpds(size - 1).values[:] = 0.5
    assert result[size - 2] == expected == pickle.loads(pickle.dumps(result))[size - 2]
    if size == 18:
        assert result.marginalize(range(size - 2), inplace=False) == expected
        result.values[..., 0] = 0
        assert result[size - 2].values[0] == 0


def test_adjustment_rejects_a_mediator():
    engine = CausalInference(DAG([("X", "M"), ("M", "Y"), ("X", "Y")]))
    assert not engine.is_valid_backdoor_adjustment_set("X", "Y", ["M"])
    assert not engine.is_valid_adjustment_set(["X"], ["Y"], ["M"])


def test_linear_effect_is_the_total_effect():
    z, x, m, y = np.random.default_rng(0).normal(size=(4, 5000))
    x += z
    m += 2 * x
    y += 3 * m - x + 4 * z
    data = pd.DataFrame({"Z": z, "X": x, "M": m, "Y": y})
    engine = CausalInference(DAG([("Z", "X"), ("Z", "Y"), ("X", "M"), ("M", "Y"), ("X", "Y")]))
    expected = np.linalg.lstsq(np.column_stack([x, z, np.ones(5000)]), y)[0][0]
    assert expected == pytest.approx(5, abs=0.1)
    for strategy in "smallest", "all", frozenset("Z"):
        assert engine.estimate_ate("X", "Y", data, strategy) == pytest.approx(expected)
    assert engine.estimate_ate("Y", "X", data) == 0


def test_joint_gaussian_equals_the_native_query():
    model = LinearGaussianBayesianNetwork.get_random(12, seed=0)
    mean, covariance = model.to_joint_gaussian()
    expected = model.to_native().query(list(nx.topological_sort(model)))
    assert mean == pytest.approx(np.array(expected.mean))
    assert covariance == pytest.approx(np.array(expected.covariance))


@pytest.mark.parametrize(
    ("attribute", "value"), [("std", -1), ("std", np.nan), ("beta", [1, 2]), ("beta", [np.inf]), ("beta", 1)]
)
def test_joint_gaussian_rejects_invalid_parameters(attribute, value):
    model = LinearGaussianBayesianNetwork.get_random(1, seed=0)
    setattr(model.cpds[0], attribute, value)
    with pytest.raises(ss.ModelError, match="X_0"):
        model.to_joint_gaussian()


def test_partial_correlation_ignores_the_means():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=list("XYZ"))
    precision = np.linalg.inv(data.cov())
    expected = -precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])
    assert pearsonr("X", "Y", ["Z"], data + 100, boolean=False)[0] == pytest.approx(expected)


def test_native_exact_search_reaches_the_best_score():
    data = STUDENT.sample(5000, seed=0)
    search = ExhaustiveSearch(data)
    assert search.estimate().to_native().is_equivalent(STUDENT.dag)
    with pytest.raises(ss.TooLarge, match="at most 5"):
        ExhaustiveSearch(data.assign(copy=data["SAT"])).all_scores()


def test_exhaustive_search_takes_a_custom_score():
    class ParentCount(BIC):
        def local_score(self, variable, parents):
            return len(parents) if variable == "SAT" else -len(parents)

    data = STUDENT.sample(20, seed=0)[["SAT", "Grade", "Letter"]]
    assert list(ExhaustiveSearch(data, ParentCount(data)).estimate().edges) == [
        ("Grade", "SAT"),
        ("Letter", "SAT"),
    ]


def test_hill_climbing_takes_start_as_in_early_versions():
    data = STUDENT.sample(500, seed=0)[["SAT", "Intelligence"]]
    for edge in ("SAT", "Intelligence"), ("Intelligence", "SAT"):
        search = HillClimbSearch(data, BIC(data))
        assert list(search.estimate(start=DAG([edge])).edges) == [edge]
        assert list(search.estimate(DAG([edge])).edges) == [edge]


def test_package_imports_its_modules_on_attribute_access(monkeypatch):
    monkeypatch.delitem(vars(pgmpy), "sampling")
    assert pgmpy.sampling.GibbsSampling is GibbsSampling
    assert not hasattr(pgmpy, "absent")
