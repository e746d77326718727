import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import sepset as ss
from sepset import EquationNode, GaussianNode, Node, Range

YES_NO = ["no", "yes"]


def build_network(**expressions):
    return ss.Network([EquationNode(name, expression) for name, expression in expressions.items()])


def discretize(net, evidence=None, max_bins=64):
    return net.discretize(evidence, max_bins=max_bins, tolerance=1)


def compute_moments(net, name, evidence=None):
    masses, edges = net.query(name, evidence).to_numpy(), np.array(net[name].bins)
    centers = (edges[:-1] + edges[1:]) / 2
    mean = masses @ centers
    return mean, np.sqrt(masses @ ((centers - mean) ** 2 + np.diff(edges) ** 2 / 12))


@pytest.mark.parametrize(("value", "mean", "std"), [(27, 2.998627, 0.018544), (2000, 12.599197, 0.00105)])
def test_refines_bins_for_evidence_far_in_the_tail(value, mean, std):
    net = discretize(build_network(X="Normal(0, 1)", Y="X^3 + Normal(0, 0.5)"), {"Y": value}, 256)
    actual_mean, actual_std = compute_moments(net, "X", {"Y": value})
    assert actual_mean == pytest.approx(mean, abs=std / 50)
    assert actual_std == pytest.approx(std, rel=0.02)


@pytest.mark.parametrize("evidence", [None, {"S": Range(100, None)}])
def test_resolves_the_far_tail_of_a_sum_by_default(evidence):
    net = build_network(A="Lognormal(0, 1)", B="Lognormal(0, 1)", S="A + B").discretize(evidence)
    assert net.variables == ("A", "B", "S")
    assert net.discretization.converged
    assert net.probability({"S": Range(100, None)}) == pytest.approx(4.5034e-6, rel=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_matches_conditioning_of_a_dense_gaussian(seed):
    rng, count = np.random.default_rng(seed), 6
    weights, deviations = np.zeros((count, count)), rng.uniform(0.5, 2, count)
    for child in range(1, count):
        parents = rng.choice(child, 3 if child == count - 1 else 1, replace=False)
        weights[child, parents] = rng.normal(size=len(parents))
    nodes = [
        GaussianNode(f"X{i}", 1, {f"X{j}": weights[i, j] for j in np.flatnonzero(weights[i])}, deviations[i])
        for i in range(count)
    ]
    mixing = np.linalg.inv(np.eye(count) - weights)
    means, covariance = mixing.sum(axis=1), mixing * deviations**2 @ mixing.T
    evidence = {"X5": means[5] + 2.5 * covariance[5, 5] ** 0.5}
    gains = covariance[:, 5] / covariance[5, 5]
    net = discretize(ss.Network(nodes), evidence, 40)
    for index in range(5):
        std = np.sqrt(covariance[index, index] - gains[index] * covariance[index, 5])
        expected = means[index] + gains[index] * (evidence["X5"] - means[5]), std
        assert compute_moments(net, f"X{index}", evidence) == pytest.approx(expected, abs=0.06 * std)


def test_finds_a_second_mode_beyond_the_default_tails():
    net = discretize(build_network(X="Normal(0, 1)", Y="X^2 + X + Normal(0, 0.05)"), {"Y": 50})
    odds = net.probability({"X": Range(None, 0), "Y": 50}) / net.probability({"X": Range(0, None), "Y": 50})
    assert odds == pytest.approx(np.exp(-np.sqrt(201) / 2), rel=0.02)  # the density ratio of the two roots


def test_refines_a_parent_for_the_tail_of_its_child():
    net = discretize(build_network(A="Normal(0, 1)", B="Normal(0, 1)", C="A / B"), max_bins=80)
    assert net.probability({"C": Range(100, None)}) == pytest.approx(stats.cauchy.sf(100), rel=0.1)


def test_mixture_and_logistic_node():
    sex = Node("Sex", ["female", "male"], [0.5, 0.5])
    net = ss.Network([sex, GaussianNode("Height", [165, 178], std=[6, 7], parents=["Sex"])])
    for finding, expected in (170, 0.386988), (Range(180, None), 0.984230):
        evidence = {"Height": finding}
        assert discretize(net, evidence).query("Sex", evidence)["male"] == pytest.approx(expected, abs=1e-6)
    nodes = [GaussianNode(f"X{index}") for index in range(4)]
    net = ss.Network([*nodes, ss.LogisticNode("D", YES_NO, -1, {node.name: 0.5 for node in nodes})])
    expected = stats.norm(-1, 1).expect(special.expit)
    assert discretize(net, max_bins=32).query("D")["yes"] == pytest.approx(expected, abs=1e-3)


def test_conditions_on_a_deterministic_sum():
    net = ss.Network([GaussianNode("A"), GaussianNode("B"), GaussianNode("S", 0, {"A": 1, "B": 1}, 0)])
    assert compute_moments(discretize(net, {"S": 2}), "A", {"S": 2}) == pytest.approx((1, 0.707107), abs=0.01)
    with pytest.raises(ss.ImpossibleEvidence, match="'S'"):
        discretize(net, {"A": 1, "B": 1, "S": 3}, 16)


def test_keeps_atoms_exact():
    fire = Node("Fire", YES_NO, [1 - 1e-6, 1e-6])
    loss = EquationNode("Loss", "If(Fire = 'yes', Min(Lognormal(8, 1), 20000), 0)")
    net = discretize(ss.Network([fire, loss]))
    assert (
        net.probability({"Loss": 0}) == net.probability({"Loss": Range(None, 0)}) == pytest.approx(1 - 1e-6)
    )
    assert net.probability({"Loss": Range(0, None)}) == pytest.approx(1, abs=1e-12)
    for finding in 20000, Range(20000, None):
        assert net.probability({"Loss": finding}) == pytest.approx(1e-6 * special.ndtr(8 - np.log(20000)))


def test_puts_edges_at_the_thresholds_of_children():
    net = discretize(build_network(X="Normal(1, 1)", Y="Max(0, X - 0.5)", Z="If(Y > 1, 10, 2.5)"))
    assert net["Z"].typed_states == (2.5, 10)
    assert net.probability({"Y": 0}) == pytest.approx(special.ndtr(-0.5))
    assert net.probability({"Z": 10}) == pytest.approx(special.ndtr(-0.5), rel=1e-4)


def test_keeps_counts_exact():
    net = discretize(build_network(K="2.5 * Poisson(3) + Bernoulli(0.1)"))
    assert net.probability({"K": 6}) == pytest.approx(stats.poisson(3).pmf(2) * 0.1)
    parts = [Node(f"F{index}", YES_NO, [0.95, 0.05]) for index in range(30)]
    net = discretize(ss.Network([*parts, EquationNode("S", " + ".join(part.name for part in parts))]))
    assert net.probability({"S": Range(8, None)}) == pytest.approx(stats.binom(30, 0.05).sf(7))


@pytest.mark.parametrize(("trials", "successes"), [(20, 15), (100, 70)])
def test_matches_a_conjugate_posterior(trials, successes):
    evidence, posterior = {"K": successes}, stats.beta(2 + successes, 3 + trials - successes)
    net = discretize(build_network(P="Beta(2, 3)", K=f"Binomial({trials}, P)"), evidence, 32)
    expected = posterior.mean(), posterior.std()
    assert compute_moments(net, "P", evidence) == pytest.approx(expected, abs=posterior.std() / 20)
    assert net.probability(evidence) == pytest.approx(stats.betabinom(trials, 2, 3).pmf(successes), rel=0.01)


def test_factorizes_a_long_sum_of_random_terms():
    net = discretize(build_network(S=" + ".join(["Exponential(1)"] * 8)), max_bins=40)
    assert max(len(node.parents) for node in net.nodes) == 2
    assert set(net.variables) == {"S", *net.discretization.auxiliary}
    assert compute_moments(net, "S") == pytest.approx((8, 8**0.5), rel=0.02)


def test_auxiliary_variables_are_evaluated_only_in_their_branch():
    net = build_network(
        X="Normal(0, 1)", Y="If(X > 0, Sqrt(X) * Uniform(0, 2) + Normal(0, 1), Normal(-1, 1))"
    )
    expected = (stats.halfnorm.expect(np.sqrt) - 1) / 2
    assert compute_moments(discretize(net, max_bins=40), "Y")[0] == pytest.approx(expected, abs=0.01)


def test_separates_distant_modes():
    value = EquationNode("X", "If(D = 'yes', Uniform(0, 1), Normal(1000, 0.01))")
    net = discretize(ss.Network([Node("D", YES_NO, [0.5, 0.5]), value]))
    assert compute_moments(net, "X", {"D": "yes"})[0] == pytest.approx(0.5, abs=0.01)
    assert compute_moments(net, "X", {"D": "no"})[0] == pytest.approx(1000, abs=0.01)


def test_table_below_an_equation_with_fixed_bins():
    child = Node("D", YES_NO, [[1, 0], [0.5, 0.5], [0, 1]], ["X"])
    net = discretize(ss.Network([EquationNode("X", "Normal(0, 1)", bins=[0, 1]), child]))
    assert net.query("D")["yes"] == pytest.approx(0.25 + special.ndtr(-1) / 2)


def test_bounds_also_shift_the_ancestors():
    net = ss.Network([GaussianNode("A"), GaussianNode("B"), EquationNode("S", "A + B", bounds=(0, None))])
    discrete = discretize(net, max_bins=40)
    assert discrete.probability({"S": Range(0, None)}) == pytest.approx(1)
    for name, expected in ("A", np.pi**-0.5), ("B", np.pi**-0.5), ("S", 2 * np.pi**-0.5):
        assert compute_moments(discrete, name)[0] == pytest.approx(expected, abs=0.01)
    with pytest.raises(ss.ImpossibleEvidence, match="outside its bounds"):
        net.discretize({"S": -1})


def test_rejects_an_undefined_equation_unless_that_is_impossible():
    with pytest.raises(ss.ModelError, match=r"Node 'Y', at position 1.*undefined"):
        discretize(build_network(X="Normal(1, 1)", Y="Sqrt(X)"))
    net = discretize(build_network(A="Uniform(0, 1)", B="Uniform(0, A)", C="Sqrt(A - B)"), max_bins=32)
    assert compute_moments(net, "C")[0] == pytest.approx(4 / 9, abs=0.01)


def test_is_deterministic_and_saves_its_report(tmp_path):
    net = build_network(X="Gamma(2, 1)", Y="Normal(X, 1)").replace(name="Model", cases={"High": {"Y": 6}})
    first, second = (discretize(net, {"Y": 3}, 16) for _ in range(2))
    ss.save(first, tmp_path / "model.json")
    loaded = ss.load(tmp_path / "model.json")
    assert first == second == loaded
    assert loaded.discretization == first.discretization
    assert loaded.report is None
    assert loaded.cases["High"]["Y"] in loaded["Y"].states
    assert "approximation" in str(first.discretization)
    assert first.discretize() is first


def test_result_supports_prediction_and_updating():
    original = ss.Network([GaussianNode("X", 1), GaussianNode("Y", 0, {"X": 2})])
    means = discretize(original).predict_mean(pd.DataFrame({"Y": [0.0, 4.0]}), "X")
    assert means.tolist() == pytest.approx([0.2, 1.8], abs=0.1)
    net = discretize(original, max_bins=16)
    assert ss.update(net, net.sample(20, seed=0), equivalent_sample_size=10).report.rows == 20


@pytest.mark.parametrize("expression", ["Exponential(1)", "Uniform(0, 1)", "1e-300 * Normal(0, 1)"])
def test_zero_is_in_a_bin(expression):
    assert discretize(build_network(X=expression)).probability({"X": 0}) > 0


def test_rejects_a_fraction_for_a_count():
    with pytest.raises(ss.ImpossibleEvidence, match="integer"):
        discretize(build_network(K="Poisson(10000)"), {"K": 9999.5})


def test_warns_if_the_bins_are_too_few():
    with pytest.warns(ss.SepsetWarning, match="had not converged"):
        net = build_network(X="Lognormal(0, 2)").discretize(max_bins=6)
    assert not net.discretization.converged


def test_rejects_a_dense_network():
    nodes = [GaussianNode(f"X{i}", 0, {f"X{j}": 0.1 for j in range(i)}) for i in range(16)]
    with pytest.raises(ss.TooLarge, match="densely connected"):
        ss.Network(nodes).discretize()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"evidence": {"Z": 1}}, "no variable"),
        ({"evidence": {"X": "high"}}, "number"),
        ({"evidence": {"X": 2}}, "impossible"),
        ({"evidence": {"X": Range(2, 3)}}, "impossible"),
        ({"max_bins": 1}, "max_bins"),
        ({"tolerance": 0}, "tolerance"),
    ],
)
def test_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ss.EvidenceError, match=message):
        build_network(X="Uniform(0, 1)").discretize(**arguments)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_deep_network_keeps_its_priors_normalized():
    # Each node has two parents, so an error in their totals grows like the Fibonacci numbers.
    nodes = [ss.GaussianNode("X0"), ss.GaussianNode("X1")]
    nodes += [ss.GaussianNode(f"X{i + 2}", coefficients={f"X{i}": 0.3, f"X{i + 1}": 0.3}) for i in range(110)]
    network = ss.Network(nodes)
    discrete = network.discretize(max_bins=8, tolerance=10)
    bins, probabilities = np.array(discrete["X111"].bins), discrete.query("X111").to_numpy()
    assert probabilities.cumsum() == pytest.approx(network.query("X111").cdf(bins[1:]), abs=0.1)


@pytest.mark.parametrize("expression", ["A / B", "Normal(0, 1) / Normal(0, 1)"])
def test_refines_bins_for_evidence_in_a_power_law_tail(expression):
    net, tail = build_network(A="Normal(0, 1)", B="Normal(0, 1)", C=expression), {"C": Range(3e6, None)}
    actual = discretize(net, tail, max_bins=32).probability(tail)
    assert actual == pytest.approx(stats.cauchy.sf(3e6), rel=0.03)


@pytest.mark.parametrize("mean", [0, 1])
def test_divides_by_a_random_term_that_changes_sign(mean):
    actual = discretize(build_network(C=f"1 / Normal({mean}, 1)")).probability({"C": Range(2, None)})
    assert actual == pytest.approx(stats.norm(mean).cdf(0.5) - stats.norm(mean).cdf(0), rel=0.05)


def test_ignores_a_singularity_of_probability_zero():
    actual = discretize(build_network(C="Ln(Abs(Normal(0, 1)))")).probability({"C": Range(0, None)})
    assert actual == pytest.approx(2 * stats.norm.sf(1), rel=0.02)
    with pytest.raises(ss.ModelError, match="undefined"):
        discretize(build_network(C="Ln(Normal(0, 1))"))


@pytest.mark.parametrize(("expression", "bound"), [("Abs(Normal(1, 1))", 0.1), ("Normal(1, 1)^2", 0.01)])
def test_bins_reach_the_minimum_of_a_folded_term(expression, bound):
    actual = discretize(build_network(C=expression)).probability({"C": Range(None, bound)})
    assert actual == pytest.approx(stats.foldnorm(1).cdf(0.1), rel=0.05)


@pytest.mark.parametrize("expression", ["Sqrt(Normal(1, 1))", "Ln(Uniform(-1, 9))", "Normal(1, 1)^1.5"])
def test_a_random_term_outside_a_domain_is_an_error_for_both_engines(expression):
    net = build_network(C=expression)
    with pytest.raises(ss.ModelError, match="undefined"):
        discretize(net)
    with pytest.raises(ss.ModelError, match="undefined"):
        net.probability({"C": Range(None, 1)})
