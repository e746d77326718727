"""EM in hybrid networks, against dense Gaussian algebra, numerical integration and closed forms."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logsumexp
from scipy.stats import multivariate_normal, norm

import sepset as ss
from sepset.learning.evaluation.hybrid_scoring import HybridScorer
from sepset.learning.parameters import completion
from sepset.learning.parameters.fitting import encode_for_network
from sepset.learning.parameters.hybrid_em import impute_mixed_cases
from sepset.tables.executors import PerPartition
from tests.learning.hybrid_data import CG_DAG, LOGISTIC_DAG, generate_frame, list_parameters, mask_cells


def encode_rows(network, frame):
    return encode_for_network(network, frame, {}, None, "error").cases


def generate_network(random):
    """Return a random conditional Gaussian network of the binary `d0` to `d2`, and `c0` to `c4`."""
    nodes = []
    for index in range(8):
        parents = [node for node in nodes if random.random() < 0.4]
        discrete = [node.name for node in parents if node.states]
        shape = (2,) * len(discrete)
        if index < 3:
            nodes.append(ss.Node(f"d{index}", [0, 1], random.dirichlet([2, 2], shape), discrete))
            continue
        slopes = {node.name: random.normal(size=shape) for node in parents if not node.states}
        intercept, deviation = random.normal(size=shape), random.uniform(0.5, 2, shape)
        nodes.append(ss.GaussianNode(f"c{index - 3}", intercept, slopes, deviation, discrete))
    return ss.Network(nodes)


def compute_dense_log_likelihood(network, row):
    terms, is_observed = [], ~np.isnan(row[3:])
    for states in product([0, 1], repeat=3):
        if (np.abs(row[:3] - states) > 0).any():
            continue
        indices = [
            tuple(states[int(name[1])] for name in node.parents if name[0] == "d") for node in network.nodes
        ]
        term = sum(np.log(network.nodes[i].table[indices[i]][states[i]]) for i in range(3))
        system, intercepts, deviations = np.eye(5), np.zeros(5), np.zeros(5)
        for i, (node, index) in enumerate(zip(network.nodes[3:], indices[3:], strict=True)):
            intercepts[i], deviations[i] = np.array(node.intercept)[index], np.array(node.std)[index]
            for parent, slope in node.coefficients.items():
                system[i, int(parent[1])] = -np.array(slope)[index]
        loadings = np.linalg.inv(system)[is_observed]
        if is_observed.any():
            covariance = loadings * deviations**2 @ loadings.T
            term += multivariate_normal.logpdf(row[3:][is_observed], loadings @ intercepts, covariance)
        terms.append(term)
    return logsumexp(terms)


@pytest.mark.parametrize("seed", range(6))
def test_row_likelihoods_match_enumeration_of_dense_gaussians(monkeypatch, seed):
    monkeypatch.setattr(completion, "_BLOCK_CELLS", 200)
    random = np.random.default_rng(seed)
    network = generate_network(random)
    rows = np.hstack([random.integers(0, 2, (30, 3)), random.normal(size=(30, 5))])
    frame = mask_cells(pd.DataFrame(rows, columns=network.variables), 0.45, seed)
    cases = encode_rows(network, frame)
    expected = [compute_dense_log_likelihood(network, row) for row in frame.to_numpy()]
    assert HybridScorer(network, cases).compute_log_likelihoods(cases) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("parent_count", "tolerance"), [(1, 1e-6), (2, 1e-5), (3, 1e-4), (5, 3e-3)])
def test_integrates_missing_parents_of_a_logistic_node(parent_count, tolerance):
    ages = [
        ss.GaussianNode(f"age{i}", 50 / parent_count, std=10 / parent_count**0.5) for i in range(parent_count)
    ]
    network = ss.Network([*ages, ss.LogisticNode("ill", ["no", "yes"], -5, {age.name: 0.08 for age in ages})])
    cases = encode_rows(network, pd.DataFrame({age.name: [np.nan] for age in ages} | {"ill": "yes"}))
    expected = norm(50, 10).expect(lambda age: expit(-5 + 0.08 * age))
    assert np.exp(HybridScorer(network, cases).compute_log_likelihoods(cases)) == pytest.approx(
        expected, abs=tolerance
    )


def test_reaches_the_closed_form_of_a_monotone_pattern():
    """With x missing where y is large, the maximum factors as p(y) p(x | y) (Anderson, 1957)."""
    frame = generate_frame()[["x", "y"]]
    frame["x"] = frame["x"].mask(frame["y"] > 1)
    network = ss.fit([("x", "y")], frame + 1e9, continuous=True, tolerance=0)
    observed = frame.dropna()
    slope, intercept = np.polyfit(observed["y"], observed["x"], 1)
    variance = (observed["x"] - slope * observed["y"]).var(ddof=0) + slope**2 * frame["y"].var(ddof=0)
    expected = intercept + slope * frame["y"].mean(), np.sqrt(variance)
    assert (network["x"].intercept - 1e9, network["x"].std) == pytest.approx(expected, abs=2e-3)


def test_objective_rises_to_the_complete_data_estimate():
    frame = generate_frame(1500)
    network = ss.fit(LOGISTIC_DAG, mask_cells(frame, 0.1), continuous=True)
    expected = ss.fit(LOGISTIC_DAG, frame, continuous=True)
    assert network.report.convergence.converged
    assert np.diff(network.report.convergence.trace).min() > -1e-3
    assert list_parameters(network) == pytest.approx(list_parameters(expected), abs=0.25)
    scored = ss.evaluate(mask_cells(frame, 0.1), model=network)
    assert scored.log_likelihood * 1500 == pytest.approx(network.report.log_likelihood, rel=1e-5)


def test_duplicated_and_constant_columns_stay_finite():
    frame = generate_frame().assign(copy=lambda rows: rows["x"], constant=2.5)
    arcs = [("x", "copy"), ("x", "y"), ("copy", "y"), ("constant", "y")]
    network = ss.fit(arcs, mask_cells(frame, 0.2), continuous=True)
    assert network["copy"].coefficients["x"] == pytest.approx(1)
    assert network["y"].std == pytest.approx(ss.fit(arcs, frame, continuous=True)["y"].std, rel=0.1)


def test_hidden_parent_gives_a_gaussian_mixture():
    random = np.random.default_rng(0)
    is_second = random.random(1000) < 0.3
    frame = pd.DataFrame(
        {"x": random.normal(4.0 * is_second), "y": random.normal(-3.0 * is_second, 1 + is_second)}
    )
    network = ss.fit([("z", "x"), ("z", "y")], frame, hidden={"z": 2}, continuous=True)
    order = network["x"].intercept.argsort()
    assert network["z"].table[order] == pytest.approx([0.7, 0.3], abs=0.04)
    assert network["x"].intercept[order] == pytest.approx([0, 4], abs=0.15)
    assert network["y"].std[order] == pytest.approx([1, 2], abs=0.15)
    refitted = ss.fit(network, frame, hidden="z")
    assert len(refitted.report.convergence.restarts) == 1
    assert list_parameters(refitted) == pytest.approx(list_parameters(network), abs=0.01)


def test_hidden_gaussian_parent_gives_factor_analysis():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        random.normal(size=(1000, 1)) * [1, 2, -1] + random.normal(size=(1000, 3)), columns=[*"abc"]
    )
    template = ss.Network([ss.GaussianNode("f"), *(ss.GaussianNode(name, 0, {"f": 0}) for name in "abc")])
    network = ss.fit(template, frame, hidden="f", restarts=1, tolerance=1e-6)
    saturated = ss.fit([("a", "b"), ("a", "c"), ("b", "c")], frame, continuous=True)
    assert network.report.log_likelihood == pytest.approx(saturated.report.log_likelihood, abs=0.1)


def test_imputation_preserves_the_joint_distribution():
    frame = generate_frame(4000)
    expected = ss.fit(LOGISTIC_DAG, frame, continuous=True)
    cases = encode_rows(expected, mask_cells(frame, 0.25))
    [completed] = impute_mixed_cases(cases, LOGISTIC_DAG, cases.partitions, PerPartition([(0, 0)]))[0].handles
    assert completed.is_complete
    assert (completed.codes == cases.codes)[cases.codes < 255].all()
    columns = {
        name: completed.numbers.get(index, completed.codes[index])
        for index, name in enumerate(cases.variables)
    }
    actual = ss.fit(LOGISTIC_DAG, pd.DataFrame(columns), continuous=True)
    assert list_parameters(actual) == pytest.approx(list_parameters(expected), abs=0.25)


def test_rejects_a_row_with_too_many_configurations(monkeypatch):
    monkeypatch.setattr(completion, "_MAX_CONFIGURATIONS", 2)
    with pytest.raises(ss.TooLarge, match=r"A row lacks .*'group'.* configurations"):
        ss.fit(CG_DAG, mask_cells(generate_frame(), 0.2), continuous=True)


@pytest.mark.parametrize("slope", [1, 6, 40])
def test_evaluation_integrates_a_steep_logistic_node(slope):
    nodes = [ss.GaussianNode("X", 0, std=1), ss.LogisticNode("Y", ["no", "yes"], -0.7 * slope, {"X": slope})]
    grid = np.linspace(-9, 9, 20_001)
    masses = np.exp(-(grid**2) / 2 - np.logaddexp(0, slope * (0.7 - grid))) / np.exp(-(grid**2) / 2).sum()
    network, data = ss.Network(nodes), pd.DataFrame({"X": [np.nan, 0.0], "Y": ["yes", "yes"]})
    result = ss.evaluate(data[:1], "Y", model=network)
    assert np.exp([result.log_likelihood, -result.log_loss]) == pytest.approx([masses.sum()] * 2, rel=1e-5)
    mean = ss.evaluate(data[1:], "X", model=network).out_of_fold["predicted"].item()
    assert mean == pytest.approx(masses @ grid / masses.sum(), rel=1e-5)
