import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sepset as ss

OPTIONS = {"method": "sample", "samples": 10_000, "seed": 1}
NORMAL = "Normal(0, 1)"


def build_network(*nodes, **expressions):
    return ss.Network([*nodes, *(ss.EquationNode(name, source) for name, source in expressions.items())])


def build_switch(probability, name="D"):
    return ss.Node(name, ["no", "yes"], [1 - probability, probability])


def assert_estimate(value, stderr, expected, max_stderr):
    assert stderr < max_stderr
    assert value == pytest.approx(expected, abs=4 * stderr + 1e-6)


def test_default_method_estimates_a_mixture_with_an_atom():
    cost = build_network(build_switch(0.3), Y="If(D = 'yes', Lognormal(0, .5), 0)").query(
        "Y", samples=50_000, seed=0
    )
    assert (cost.exact, cost.samples, cost.ess) == (False, 50_000, pytest.approx(50_000))
    assert_estimate(cost.mean, cost.stderr, 0.3 * math.exp(0.125), 0.003)
    assert_estimate(cost.cdf(1), cost.compute_cdf_stderr(1), 0.85, 0.002)
    assert cost.quantile([0.5, 0.85]) == pytest.approx([0, 1], abs=0.02)
    assert cost.pdf([-1, 0, 1]) == pytest.approx([0, math.inf, 0.3 * stats.lognorm(0.5).pdf(1)], rel=0.1)
    assert pickle.loads(pickle.dumps(cost)).cdf(1) == cost.cdf(1)


def test_linear_normal_equations_are_exact_by_default():
    network = build_network(X="Normal(1, 2)", Y="3 + X / 2 + Normal(0, 1)")
    posterior = network.query("X", {"Y": 5})
    assert (posterior.exact, posterior.mean, posterior.std) == (
        True,
        pytest.approx(2.5),
        pytest.approx(2**0.5),
    )
    assert not network.query("X", samples=100).exact
    with_logistic = network.with_nodes(ss.LogisticNode("L", ["no", "yes"], -1, {"X": 1}))
    assert with_logistic.query("L", {"Y": 3.5})["yes"] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("expressions", "evidence", "mean", "std"),
    [
        ({"X": NORMAL, "Y": "X^3 + Normal(0, .5)"}, {"Y": 27}, 2.998627, 0.018544),
        ({"X": NORMAL, "B": NORMAL, "S": "X + B"}, {"S": 2}, 1, 0.707107),
        ({"X": NORMAL, "B": NORMAL, "C": "2 * B", "S": "Exp(X + C / 2)"}, {"S": math.exp(20)}, 10, 0.707107),
        ({"X": "Normal(.1, 1)", "Y": "X^2"}, {"Y": 16}, 4 * math.tanh(0.4), 4 / math.cosh(0.4)),
        ({"X": NORMAL, "Y": "Max(0, X)"}, {"Y": 0}, -0.797885, 0.602810),
        ({"X": NORMAL, "Y": "Max(0, X)"}, {"Y": 1}, 1, 0),
        ({"X": "Gamma(2, 1)", "K": "Poisson(X)"}, {"K": 60}, 31, 62**0.5 / 2),
        ({"X": NORMAL}, {"X": ss.Range(10, None)}, 10.098093, 0.097187),
        ({"X": NORMAL}, {"X": ss.Range(100, None)}, 100.009998, 0.009997),
        ({"X": NORMAL, "Y": "Sqrt(X)"}, {"X": ss.Range(0, None)}, 0.797885, 0.602810),
    ],
)
def test_posterior_moments(expressions, evidence, mean, std):
    posterior = build_network(**expressions).marginals(evidence, **OPTIONS)["X"]
    assert_estimate(posterior.mean, posterior.stderr, mean, std / 30 + 1e-9)
    assert posterior.std == pytest.approx(std, rel=0.05)


@pytest.mark.parametrize(
    ("expressions", "finding", "expected"),
    [
        ({"A": "Lognormal(0, 1)", "B": "Lognormal(0, 1)", "Y": "A + B"}, ss.Range(100, None), 4.5034e-6),
        ({"X": NORMAL, "Y": "If(X > 6, 1, 0)"}, 1, stats.norm.sf(6)),
        ({"Y": "If(D = 'yes', Normal(0, 1), 0)"}, 0, 0.7),
        ({"Y": "If(D = 'yes', Normal(0, .01), 1)"}, 0, 30 * stats.norm.pdf(0)),
        ({"A": NORMAL, "B": NORMAL, "Y": "D * (A + B)"}, 1, 0.3 * stats.norm.pdf(1, 0, 2**0.5)),
        ({"A": NORMAL, "B": NORMAL, "Y": "A + D * B"}, 0, (0.7 + 0.3 / 2**0.5) * stats.norm.pdf(0)),
        ({"Y": "Max(0, Normal(0, 1)) + Uniform(0, 1)"}, 0.5, stats.norm.cdf(0.5)),
    ],
)
def test_probability_or_density_of_evidence(expressions, finding, expected):
    estimate = build_network(build_switch(0.3), **expressions).probability({"Y": finding}, **OPTIONS)
    assert_estimate(estimate / expected, estimate.stderr / expected, 1, 0.03)
    assert estimate.interval()[0] < estimate < estimate.interval()[1]


def test_finds_a_rare_state_that_explains_the_evidence():
    network = build_network(build_switch(1e-9), Y="If(D = 'yes', 100, 0) + Normal(0, 1)")
    assert network.query("D", {"Y": 100}, **OPTIONS)["yes"] == pytest.approx(1)


def test_keeps_a_configuration_that_tempering_makes_improbable():
    network = ss.Network(
        [
            build_switch(1e-7),
            ss.GaussianNode("X"),
            ss.GaussianNode("Z", 0, {"X": [0, 300]}, 1, ["D"]),
            ss.GaussianNode("Y", 0, {"X": 1, "Z": [0, 1]}, 0.1, ["D"]),
        ]
    )
    exact, estimate = network.query("D", {"Y": 6.5}), network.query("D", {"Y": 6.5}, **OPTIONS)
    assert 0.05 < exact["yes"] < 0.95
    assert_estimate(estimate["yes"], estimate.stderr[1], exact["yes"], 0.02)


def test_confidence_intervals_have_nominal_coverage():
    network = build_network(X="Gamma(2, 1)", Y="Exponential(X)")
    intervals = [network.query("X", {"Y": 1}, samples=1000, seed=seed).interval() for seed in range(100)]
    assert 88 <= sum(low < 1.5 < high for low, high in intervals) < 100


def test_sequential_monte_carlo_estimates_without_a_proposal(monkeypatch):
    monkeypatch.setattr("sepset.inference.simulation.sampler._MAX_MIXTURE_INEFFICIENCY", 1)
    network = build_network(X=NORMAL, Y="X^3 + Normal(0, .5)")
    posterior = network.query("X", {"Y": 27}, **OPTIONS)
    assert_estimate(posterior.mean, posterior.stderr, 2.998627, 1e-3)
    assert_estimate(posterior.cdf(2.998627), posterior.compute_cdf_stderr(2.998627), 0.497, 0.02)
    assert network.sample(500, seed=0, evidence={"Y": 27})["X"].std() == pytest.approx(0.018544, rel=0.15)


def test_gates_and_soft_evidence_match_exact_inference():
    causes = [build_switch(0.1 * index, f"C{index}") for index in range(1, 4)]
    gates = [
        ss.Node("Any", ["no", "yes"], ss.NoisyOr({node.name: {"yes": 0.7} for node in causes}, leak=0.1)),
        ss.Node("Two", ["no", "yes"], ss.KOutOfN(2, {node.name: "yes" for node in causes})),
        ss.Node("Level", range(5), np.random.default_rng(0).dirichlet(np.ones(5), (2, 2)), ["Any", "Two"]),
    ]
    discrete, hybrid = ss.Network(causes + gates), build_network(*causes, *gates, Y="Level + Uniform(0, 1)")
    evidence = {"Any": ss.Likelihood([0.2, 0.6]), "Level": {1, 4}, "C1": "yes"}
    for query in (["Two"], ["Level"], ["C1", "C2", "C3"]):
        estimate = hybrid.query(query, evidence, **OPTIONS)
        assert (
            abs(estimate.to_numpy() - discrete.query(query, evidence).to_numpy()) <= 4 * estimate.stderr
        ).all()
    estimate = hybrid.probability(evidence, **OPTIONS)
    assert_estimate(estimate, estimate.stderr, discrete.probability(evidence), 1e-3)


def test_losses_given_the_rare_top_event_of_a_fault_tree():
    parts = [build_switch(1e-4, f"P{index}") for index in range(40)]
    top = ss.Node("Top", ["no", "yes"], ss.KOutOfN(6, {part.name: "yes" for part in parts}))
    network = build_network(*parts, top, Loss="P0 * Gamma(2, 10)")
    loss = network.query("Loss", {"Top": "yes", "P1": "no"}, **OPTIONS)
    assert_estimate(loss.mean, loss.stderr, 20 * 6 / 39, 0.2)
    assert network.probability({"Top": "yes"}, **OPTIONS) == pytest.approx(
        stats.binom(40, 1e-4).sf(5), rel=1e-6, abs=0
    )
    assert (network.sample(10, evidence={"Top": "yes"}).filter(like="P").eq("yes").sum(axis=1) >= 6).all()


def test_solves_for_a_bounded_ancestor():
    network = build_network(ss.EquationNode("A", NORMAL, bounds=(0, None)), D="Bernoulli(.5)", Y="A - 2 * D")
    assert network.query("A", {"Y": -1}, **OPTIONS).mean == pytest.approx(1)


def test_bounds_condition_the_whole_network():
    bounded = ss.EquationNode("Y", "X + Uniform(0, 1)", bounds=(None, 1), bins=[0.5])
    network = build_network(
        bounded, ss.Node("Low", ["no", "yes"], [[0, 1], [1, 0]], ["Y"]), X="Uniform(0, 1)"
    )
    marginals = network.marginals(**OPTIONS)
    assert_estimate(marginals["X"].mean, marginals["X"].stderr, 1 / 3, 0.01)
    estimate = network.probability({"Low": "yes"}, **OPTIONS)
    assert_estimate(estimate, estimate.stderr, 0.25, 0.01)
    assert network.probability({"Y": 1.5}) == 0


def test_samples_are_seeded_and_follow_the_evidence():
    network = build_network(build_switch(0.5), A="Exponential(1)", B="Exponential(1)", S="A + B", K="7")
    frame = network.sample(3000, seed=0, evidence={"S": 2, "D": "yes"})
    assert frame.equals(network.sample(3000, seed=0, evidence={"S": 2, "D": "yes"}))
    assert set(frame["D"]) == {"yes"}
    np.testing.assert_allclose(frame["A"] + frame["B"] + frame["K"], frame["S"] + 7)
    assert stats.kstest(frame["A"], stats.uniform(0, 2).cdf).pvalue > 0.001
    assert network.sample(0).shape == (0, 5)


@pytest.mark.parametrize(
    ("evidence", "error", "message"),
    [
        ({"A": 1, "B": 1, "S": 3, "D": "no"}, ss.ImpossibleEvidence, "A=1, B=1 and S=3 cannot occur"),
        ({"A": -1}, ss.ImpossibleEvidence, "A=-1 can never"),
        ({"S": ss.Range(None, -1)}, ss.EvidenceError, "No sample agrees"),
        ({"W": 0.5}, ss.EvidenceError, "density of 'W'.*Range"),
        ({"A": "high"}, ss.EvidenceError, "'A'"),
    ],
)
def test_rejects_evidence_without_an_estimate(evidence, error, message):
    network = build_network(build_switch(0.5), A="Exponential(1)", B="Exponential(1)", S="A + B", W="Sin(A)")
    with pytest.raises(error, match=message):
        network.query("D", evidence)


def test_adaptation_has_limits(monkeypatch):
    network = build_network(X=NORMAL, Y="X^3 + Normal(0, .5)")
    with pytest.raises(ss.EvidenceError, match="more seconds"):
        network.query("X", {"Y": 27}, seconds=1e-9)
    monkeypatch.setattr("sepset.inference.simulation.sampler._MAX_ADAPTATION_CELLS", 1)
    with pytest.raises(ss.TooLarge, match="seconds="):
        network.query("X", {"Y": 27})


def test_invalid_parameter_names_node_and_position():
    network = build_network(X=NORMAL, Y="1 + Normal(0, X)")
    assert network.query("X", samples=10).samples == 10  # Y is barren
    with pytest.raises(ss.ModelError, match=r"Node 'Y', at position 5 .*std >= 0"):
        network.query("Y")


def test_query_is_exact_if_the_nonlinear_equations_are_barren():
    network = build_network(X="Normal(1, 2)", Y="3 + X / 2 + Normal(0, 1)", Z="Exp(Y)", W="Z + Normal(0, 1)")
    posterior = network.query(iter(["X"]), {"Y": 5})
    assert (posterior.exact, posterior.mean) == (True, pytest.approx(2.5))
    assert network.log_probability({"Y": 5}) == pytest.approx(-1.828012)
    assert network.predict(pd.DataFrame({"Y": [5.0], "Z": [np.nan], "W": [np.nan]}), "X")[0] == pytest.approx(
        2.5
    )
    assert not network.query("W", samples=100).exact
    assert not network.query("X", {"W": 30}).exact
    with pytest.raises(ss.EvidenceError, match="exact inference"):
        network.query("W", order=["X"])


def test_bounds_of_a_barren_equation_make_a_query_inexact():
    network = build_network(ss.EquationNode("Y", "X", bounds=(0, None)), X=NORMAL)
    posterior = network.query("X")
    assert_estimate(posterior.mean, posterior.stderr, math.sqrt(2 / math.pi), 0.01)


def test_batch_calls_estimate_the_rows_that_involve_a_nonlinear_equation(monkeypatch):
    network = build_network(build_switch(0.3), Y="If(D = 'yes', Gamma(2, 1), Exponential(1))")
    frame = pd.DataFrame({"D": ["no", "yes", None, "no"], "Y": [1.0, 3.0, np.nan, -1.0]})
    expected = [math.log(0.7) - 1, math.log(0.9) - 3, 0, -math.inf]
    assert network.log_likelihood(frame).tolist() == pytest.approx(expected)
    with pytest.warns(ss.SepsetWarning, match="2 of 3 rows are estimates"):
        posteriors = network.predict_proba(frame.head(3), "D")
    assert posteriors["yes"].tolist() == pytest.approx([0.3, 0.9 / 1.6, 0.3], abs=0.02)
    with pytest.warns(ss.SepsetWarning, match="standard error"):
        assert network.predict(frame, "Y").tolist() == pytest.approx([1, 2, 1.3, 1], abs=0.04)
    with pytest.raises(ss.EvidenceError, match=r"In row 3 .* Y=-1"):
        network.predict(frame, "D")
    monkeypatch.setattr("sepset.network.hybrid_prediction.MAX_ESTIMATED_ROWS", 2)
    with pytest.raises(ss.TooLarge, match="discretize"):
        network.predict(frame, "Y")


@pytest.mark.parametrize(
    ("expression", "density", "mean"),
    [
        ("Min(A, B)", 3 * math.exp(-3), 1 + 2 / 3),
        ("Min(A, Exponential(2), A, 7)", 3 * math.exp(-3), 1 + 2 / 3),
        ("Min(A, Exponential(1), Exponential(1))", 3 * math.exp(-3), 1 + 2 / 3),
        (
            "Min(A, Max(B, 0.5 * Exponential(1)))",
            6 * math.exp(-3) - 5 * math.exp(-5),
            1 + 4 * (math.e**2 - 1) / (6 * math.e**2 - 5),
        ),
    ],
)
def test_observes_the_lifetime_of_a_series_or_parallel_system(expression, density, mean):
    network = build_network(A="Exponential(1)", B="Exponential(2)", T=expression)
    estimate, posterior = network.probability({"T": 1}, **OPTIONS), network.query("A", {"T": 1}, **OPTIONS)
    assert_estimate(estimate, estimate.stderr, density, 0.005)
    assert_estimate(posterior.mean, posterior.stderr, mean, 0.04)


def test_rejects_an_equation_that_overflows_given_the_evidence():
    with pytest.raises(ss.ModelError, match=r"'Y'.*too large"):
        build_network(X=NORMAL, Y="Exp(X)").query("Y", {"X": 1000})


@pytest.mark.parametrize(
    ("finding", "likelihood"), [(ss.Range(3, None), math.exp(-1.5)), (3, math.exp(-1.5) / 2)]
)
def test_failed_parts_given_the_loss_of_a_large_fault_tree(finding, likelihood):
    parts = [build_switch(0.01, f"P{index}") for index in range(60)]
    top = ss.Node("Top", ["no", "yes"], ss.KOutOfN(8, {part.name: "yes" for part in parts}))
    network = build_network(*parts, top, Loss="If(Top = 'yes', Exponential(0.5), 0)")
    failure = stats.binom(60, 0.01).sf(7)
    assert network.probability({"Loss": finding}, **OPTIONS) == pytest.approx(failure * likelihood)
    posterior = network.query("P0", {"Loss": finding}, **OPTIONS)
    assert_estimate(
        posterior["yes"], posterior.stderr[1], 0.01 * stats.binom(59, 0.01).sf(6) / failure, 0.004
    )


def test_estimates_a_joint_with_continuous_variables():
    network = build_network(build_switch(0.25), X="Uniform(0, 1)", Y="X^2 + D", Z=NORMAL, C="3")
    joint = network.query(["X", "D", "Y", "Z", "C"], {"X": ss.Range(0, 0.5)}, samples=50_000, seed=0)
    assert (joint.exact, joint.continuous_variables) == (False, ("X", "Y", "Z", "C"))
    assert (abs(joint.mean - [1 / 4, 1 / 3, 0, 3]) <= 4 * joint.stderr).all()
    expected = np.diag([1 / 48, 1 / 180 + 3 / 16, 1, 0])
    expected[0, 1] = expected[1, 0] = 1 / 96
    assert joint.covariance[:2, :2] == pytest.approx(expected[:2, :2], rel=0.1)
    assert joint.covariance == pytest.approx(expected, abs=0.02)
    assert joint.discrete["yes"] == joint["D"]["yes"] == pytest.approx(0.25, abs=0.01)
    assert repr(pickle.loads(pickle.dumps(joint))) == repr(joint)


def test_estimated_joint_weights_its_samples():
    network = build_network(A=NORMAL, B=NORMAL, S="A + B + Normal(0, 1)")
    actual, expected = (network.query(["A", "B"], {"S": 2}, **options) for options in (OPTIONS, {}))
    assert actual.covariance == pytest.approx(expected.covariance, abs=0.04)
    assert actual.discrete == expected.discrete


def test_estimates_a_std_whose_variance_underflows():
    assert build_network(X="Normal(0, 1e-170)").query("X", **OPTIONS).std * 1e170 == pytest.approx(
        1, rel=0.03
    )
