"""Exact inference in hybrid networks, against enumeration with dense Gaussian conditioning."""

import itertools
import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import sepset as ss

approx = pytest.approx


def build_random_network(generator, zero_std_probability=0.0):
    """Return tables, then Gaussian nodes, in shuffled order."""
    nodes, cardinalities = [], {}
    for index in range(generator.integers(0, 5)):
        parents = [name for name in cardinalities if generator.random() < 0.5]
        state_count = int(generator.integers(1, 4))
        table = generator.dirichlet(np.ones(state_count), [cardinalities[name] for name in parents])
        nodes.append(ss.Node(f"D{index}", list("abc"[:state_count]), table, parents))
        cardinalities[f"D{index}"] = state_count
    for index in range(generator.integers(1, 8)):
        parents = [name for name in cardinalities if generator.random() < 0.3]
        shape = [cardinalities[name] for name in parents]
        coefficients = {
            f"X{i}": generator.normal(size=shape) for i in range(index) if generator.random() < 0.4
        }
        is_exact = coefficients and generator.random() < zero_std_probability
        std = 0.0 if is_exact else generator.uniform(0.3, 2, shape)
        nodes.append(ss.GaussianNode(f"X{index}", generator.normal(size=shape), coefficients, std, parents))
    return ss.Network([nodes[index] for index in generator.permutation(len(nodes))])


def enumerate_posterior(network, evidence):
    """Return the density of `evidence`, and (weight, states, mean, covariance) for each configuration."""
    discrete = [node for node in network.nodes if node.states]
    names = [node.name for node in network.nodes if not node.states]
    observed = [index for index, name in enumerate(names) if name in evidence]
    components = []
    for configuration in itertools.product(*[range(len(node.states)) for node in discrete]):
        states = {node.name: state for node, state in zip(discrete, configuration, strict=True)}
        weight = 1.0
        for node in discrete:
            weight *= node.table[tuple(states[name] for name in (*node.parents, node.name))]
            finding = evidence.get(node.name)
            if isinstance(finding, ss.Likelihood):
                weight *= finding.weights[states[node.name]]
            elif finding is not None:
                weight *= finding == node.states[states[node.name]]
        system, intercepts, deviations = np.eye(len(names)), np.zeros(len(names)), np.zeros(len(names))
        for index, node in enumerate(map(network.__getitem__, names)):
            row = tuple(states[name] for name in node.discrete_parents)
            intercepts[index] = node.intercept[row] if np.ndim(node.intercept) else node.intercept
            deviations[index] = node.std[row] if np.ndim(node.std) else node.std
            for parent, value in node.coefficients.items():
                system[index, names.index(parent)] = -(value[row] if np.ndim(value) else value)
        inverse = np.linalg.inv(system)
        mean, covariance = inverse @ intercepts, inverse * deviations**2 @ inverse.T
        if observed:
            block = covariance[np.ix_(observed, observed)]
            if np.linalg.cond(block) > 1e6:
                return None, []
            errors = np.array([evidence[names[index]] for index in observed]) - mean[observed]
            weight *= (
                math.exp(-errors @ np.linalg.solve(block, errors) / 2)
                / np.linalg.det(2 * math.pi * block) ** 0.5
            )
            gain = np.linalg.solve(block, covariance[observed]).T
            mean, covariance = mean + gain @ errors, covariance - gain @ covariance[observed]
        components.append((weight, states, mean, covariance))
    density = sum(component[0] for component in components)
    return density, [(weight / density, *rest) for weight, *rest in components]


def compute_mixture_moments(components):
    mean = sum(weight * mean for weight, _, mean, _ in components)
    return mean, sum(
        weight * (cov + np.outer(centre - mean, centre - mean)) for weight, _, centre, cov in components
    )


def draw_evidence(network, generator):
    row = network.sample(1, seed=generator).iloc[0]
    evidence = {name: row[name] for name in network if generator.random() < 0.35}
    for node in network.nodes:
        if node.states and generator.random() < 0.15:
            evidence[node.name] = ss.Likelihood(generator.uniform(0.1, 1, len(node.states)))
    return evidence


@pytest.fixture
def height():
    return ss.Network(
        [
            ss.Node("Sex", ["female", "male"], [0.5, 0.5]),
            ss.GaussianNode(
                "Height", {"female": 165, "male": 178}, std={"female": 6, "male": 7}, parents=["Sex"]
            ),
            ss.GaussianNode("Weight", -100, {"Height": 1.0}, std=8),
        ]
    )


@pytest.fixture
def exact_sum():
    return ss.Network(
        [ss.GaussianNode("A"), ss.GaussianNode("B"), ss.GaussianNode("S", 0, {"A": 1, "B": 1}, 0)]
    )


@pytest.fixture
def disease():
    return ss.Network(
        [ss.GaussianNode("Age", 50, std=10), ss.LogisticNode("Disease", ["no", "yes"], -5, {"Age": 0.08})]
    )


@pytest.mark.parametrize("seed", range(60))
def test_posteriors_match_enumeration(seed):
    generator = np.random.default_rng(seed)
    network = build_random_network(generator, 0.4 * (seed % 2))
    evidence = draw_evidence(network, generator)
    density, components = enumerate_posterior(network, evidence)
    if density is None:  # the findings are linearly dependent, and so have no joint density
        assert math.isfinite(network.log_probability(evidence))
        return
    assert network.log_probability(evidence) == approx(math.log(density), abs=1e-8)
    names = [node.name for node in network.nodes if not node.states]
    mean, covariance = compute_mixture_moments(components)
    marginals = network.marginals(evidence)
    for node in network.nodes:
        for posterior in (marginals[node.name], network.query(node.name, evidence)):
            if node.states:
                states = [states[node.name] for _, states, _, _ in components]
                expected = np.bincount(states, [component[0] for component in components])
                assert posterior.to_numpy() == approx(expected, abs=1e-9)
                continue
            index = names.index(node.name)
            assert (posterior.mean, posterior.variance) == approx(
                (mean[index], covariance[index, index]), abs=1e-8
            )
            if min(cov[index, index] for *_, cov in components) > 1e-6:
                terms = [
                    w * special.ndtr((0.3 - m[index]) / c[index, index] ** 0.5) for w, _, m, c in components
                ]
                assert posterior.cdf(0.3) == approx(sum(terms), abs=1e-8)
    if len(network) > 1:
        joint = network.query(network.variables, evidence)
        assert joint.mean == approx(mean, abs=1e-8)
        assert joint.covariance == approx(covariance, abs=1e-8)
        assert joint.discrete.to_numpy().ravel() == approx(
            [component[0] for component in components], abs=1e-9
        )


@pytest.mark.parametrize("seed", range(12))
def test_samples_and_ranges_match_rejection_sampling(seed):
    generator = np.random.default_rng(seed)
    network = build_random_network(generator, 0.3)
    evidence = {name: value for name, value in draw_evidence(network, generator).items() if name != "X0"}
    samples = network.sample(20_000, seed=seed, evidence=evidence)
    low, high = samples["X0"].quantile([0.3, 0.9]) + np.array([-1e-6, 1e-6])
    accepted, ranged = samples[samples["X0"].between(low, high)], evidence | {"X0": ss.Range(low, high)}
    ratio = math.exp(network.log_probability(ranged) - network.log_probability(evidence))
    assert ratio == approx(len(accepted) / len(samples), abs=0.02)
    for frame, findings in [
        (samples, evidence),
        (accepted, ranged),
        (network.sample(20_000, seed=0, evidence=ranged), ranged),
    ]:
        for name, posterior in network.marginals(findings).items():
            if network[name].states:
                assert frame[name].value_counts(normalize=True).to_dict() == approx(
                    posterior.to_dict(), abs=0.02
                )
            elif posterior.std > 1e-6:
                assert frame[name].mean() == approx(posterior.mean, abs=0.05 * posterior.std)
                assert frame[name].std() == approx(posterior.std, rel=0.08)
                point = frame[name].quantile(0.2) + 1e-6  # beyond a point mass
                assert posterior.cdf(point) == approx((frame[name] <= point).mean(), abs=0.02)


def test_conditions_a_linear_pair():
    network = ss.Network([ss.GaussianNode("X", 1, std=2), ss.GaussianNode("Y", 3, {"X": 0.5})])
    assert network.query("Y").to_dict() == approx({"mean": 3.5, "std": 2**0.5})
    assert network.query("X", {"Y": "5"}).to_dict() == approx({"mean": 2.5, "std": 2**0.5})
    assert network.log_probability({"Y": 5}) == approx(-1.828012, abs=1e-6)
    assert network.probability({"Y": 5}) == approx(stats.norm(3.5, 2**0.5).pdf(5))
    assert network.do({"Y": 5}).query("X", {"Y": 5}).to_dict() == approx({"mean": 1, "std": 2})
    assert network.do({"X": 4}).query("Y").to_dict() == approx({"mean": 5, "std": 1})
    assert network.query("X", order=["Y", "X"], method="elimination").std == approx(2)


def test_posterior_is_the_mixture_and_not_its_moment_match(height):
    posterior = height.query("Height")
    assert (posterior.mean, posterior.std, posterior.cdf(170)) == approx(
        (171.5, 9.205976, 0.462110), abs=1e-6
    )
    assert posterior.pdf(170) == approx((stats.norm(165, 6).pdf(170) + stats.norm(178, 7).pdf(170)) / 2)
    assert posterior.cdf(posterior.quantile([1e-30, 0.3, 0.999])) == approx([1e-30, 0.3, 0.999], rel=1e-9)
    assert posterior.quantile([0, 1]).tolist() == [-math.inf, math.inf]
    assert np.array(posterior.components) == approx(np.array([[0.5, 165, 6], [0.5, 178, 7]]))
    assert height.query("Sex", {"Height": 170})["male"] == approx(0.386988, abs=1e-6)
    assert height.query("Sex", {"Height": ss.Range(180, None)})["male"] == approx(0.984230, abs=1e-6)


@pytest.mark.parametrize(("low", "high"), [(-1, 2), (40, math.inf), (-math.inf, -300), (5, 5.001)])
def test_range_is_exact_in_both_tails(low, high):
    network = ss.Network([ss.GaussianNode("X"), ss.GaussianNode("Y", 1, {"X": -2}, 0.5)])
    evidence, expected = {"X": ss.Range(low, high)}, stats.truncnorm(low, high)
    posterior, child = network.marginals(evidence).values()
    median = expected.median()
    assert posterior.mean == approx(expected.mean(), rel=1e-9)
    assert (posterior.quantile(0.5), posterior.cdf(median)) == approx((median, 0.5), rel=1e-7)
    assert posterior.pdf(median) == approx(expected.pdf(median), rel=1e-7)
    assert posterior.quantile([0, 1]) == approx([low, high])
    assert network.log_probability(evidence) == approx(stats.norm.logpdf(median) - expected.logpdf(median))
    assert (child.mean, child.variance) == approx((1 - 2 * posterior.mean, 0.25 + 4 * posterior.variance))
    area = integrate.fixed_quad(child.pdf, child.mean - 12 * child.std, child.mean, n=100)[0]
    assert child.cdf(child.mean) == approx(area, abs=1e-9)


def test_independent_ranges_are_exact_and_correlated_ones_are_rejected(exact_sum):
    positive = ss.Range(0, None)
    posterior = exact_sum.query("S", {"A": positive, "B": positive})
    assert (posterior.mean, posterior.variance) == approx((2 * (2 / math.pi) ** 0.5, 2 - 4 / math.pi))
    assert exact_sum.probability({"A": positive, "B": positive}) == approx(0.25)
    with pytest.raises(ss.EvidenceError, match="only its mean and std"):
        posterior.cdf(1)
    with pytest.raises(ss.EvidenceError, match=r"'A' and 'S' both have a Range.*\"sample\".*discretize"):
        exact_sum.query("B", {"A": positive, "S": positive})


def test_ranges_in_separate_components_are_likelihoods_of_their_discrete_parents():
    transition = [[0.9, 0.1], [0.2, 0.8]]
    chain = [ss.Node("D0", ["a", "b"], [0.5, 0.5])]
    chain += [ss.Node(f"D{index}", ["a", "b"], transition, [f"D{index - 1}"]) for index in range(1, 40)]
    network = ss.Network([*chain, *(ss.GaussianNode(f"X{i}", [0, 1], parents=[f"D{i}"]) for i in range(40))])
    ranges = {f"X{index}": ss.Range(0.5, None) for index in range(40)}
    likelihoods = {node.name: ss.Likelihood(special.ndtr([-0.5, 0.5])) for node in chain}
    weights, marginals = ss.Network(chain).query("D7", likelihoods).to_numpy(), network.marginals(ranges)
    assert marginals["D7"].to_numpy() == approx(weights)
    assert marginals["X7"].mean == approx(weights @ stats.truncnorm.mean([0.5, -0.5], np.inf, loc=[0, 1]))
    assert network.log_probability(ranges) == approx(ss.Network(chain).log_probability(likelihoods))


def test_zero_variance_constrains_or_contradicts(exact_sum):
    assert exact_sum.query("A", {"S": 2}).to_dict() == approx({"mean": 1, "std": 0.5**0.5})
    assert exact_sum.query("B", {"S": 2, "A": 0.5}).to_dict() == {"mean": 1.5, "std": 0}
    assert exact_sum.log_probability({"A": 0.1, "B": 0.2, "S": 0.3}) == approx(
        stats.norm.logpdf([0.1, 0.2]).sum()
    )
    assert exact_sum.log_probability({"A": 1, "B": 1, "S": 3}) == -math.inf
    with pytest.raises(ss.ImpossibleEvidence, match="give 'S' a std above 0") as error:
        exact_sum.with_nodes(ss.GaussianNode("C")).query("C", {"A": 1, "B": 1, "C": 0, "S": 3})
    assert error.value.findings == ("A", "B", "S")
    with pytest.raises(ss.ImpossibleEvidence, match=r"S in Range\(3, None\)"):
        exact_sum.sample(1, evidence={"A": 1, "B": 1, "S": ss.Range(3, None)})


def test_point_mass_dominates_a_density_unless_its_state_is_impossible():
    rain = ss.GaussianNode("Rain", [0, 1], std=[0, 1e-3], parents=["Day"])
    network = ss.Network([ss.Node("Day", ["dry", "wet"], [0.3, 0.7]), rain])
    assert network.query("Day", {"Rain": 0})["dry"] == 1
    assert network.probability({"Rain": 0}) == approx(0.3)
    assert network.query("Day", {"Rain": 1e-9})["wet"] == 1
    assert network.with_table("Day", [0, 1]).query("Day", {"Rain": 0})["wet"] == 1
    posterior = network.query("Rain")
    assert (posterior.cdf(0), posterior.quantile(0.2), posterior.pdf(0)) == (approx(0.3), 0, math.inf)


def test_opposing_outliers_do_not_underflow():
    sensors = [ss.GaussianNode(name, [0, 1], std=0.001, parents=["State"]) for name in "AB"]
    network = ss.Network([ss.Node("State", ["off", "on"], [0.3, 0.7]), *sensors])
    assert network.query("State", {"A": 0, "B": 1})["on"] == approx(0.7)


@pytest.mark.parametrize("order", list(itertools.permutations(["Large", "Small", "Total"])))
def test_small_variances_survive_large_means_and_scales(order):
    total = ss.GaussianNode("Total", 0, {"Large": 1, "Small": 1}, 0)
    network = ss.Network(
        [ss.GaussianNode("Large", 1e9, std=1e6), ss.GaussianNode("Small", 1e9, std=1e-2), total]
    )
    assert network.marginals(order=order)["Small"].std == approx(1e-2, rel=1e-9)
    posterior = network.query("Large", {"Total": 2e9 + 5}, order=order)
    assert (posterior.mean - 1e9, posterior.std) == approx((5, 1e-2), rel=1e-6)


def test_long_chain_is_a_brownian_bridge():
    length = 2000
    steps = [ss.GaussianNode(f"X{index}", 0, {f"X{index - 1}": 1}) for index in range(1, length + 1)]
    marginals = ss.Network([ss.GaussianNode("X0", 1e9, std=0), *steps]).marginals(
        {f"X{length}": 1e9 + length}
    )
    times = np.arange(length + 1)
    means, deviations = marginals.to_numpy().reshape(-1, 2).T
    assert means - 1e9 == approx(times, abs=1e-3)
    assert deviations**2 == approx(times * (length - times) / length, abs=1e-7)


def test_graph_too_wide_for_tables_matches_dense_conditioning():
    generator = np.random.default_rng(0)
    network = ss.Network(
        ss.GaussianNode(f"X{index}", 1, {f"X{parent}": generator.normal(0, 0.2) for parent in range(index)})
        for index in range(40)
    )
    mean, covariance = compute_mixture_moments(enumerate_posterior(network, {"X20": 3})[1])
    means, deviations = network.marginals({"X20": 3}).to_numpy().reshape(-1, 2).T
    assert (means, deviations**2) == (approx(mean), approx(covariance.diagonal()))
    with pytest.raises(ss.TooLarge, match="would take over 1e-06 seconds"):
        network.marginals(seconds=1e-6)


@pytest.mark.usefixtures("kernel_mode")
def test_published_networks_match_the_manifest(shared):
    directory = shared / "extended_models"
    entries = [
        item for item in json.loads((directory / "manifest.json").read_text()) if item["kind"] == "gaussian"
    ]
    for entry in entries:
        network, case = ss.load(directory / entry["file"]), entry["case"]
        assert network.log_probability(case["evidence"]) == approx(case["log_density"], rel=1e-6)
        for expected, marginals in [
            (entry, network.marginals()),
            (case, network.marginals(case["evidence"])),
        ]:
            for name, values in (expected["moments"] | expected["marginals"]).items():
                assert list(marginals[name].to_dict().values()) == approx(values, rel=1e-6, abs=1e-8)


def test_overflow_is_an_error():
    steps = [ss.GaussianNode(f"X{index}", 0, {f"X{index - 1}": 1e100}) for index in range(1, 5)]
    with pytest.raises(ss.EvidenceError, match="overflows"):
        ss.Network([ss.GaussianNode("X0"), *steps]).marginals()


def test_logistic_node_is_exact_given_its_parents_or_by_quadrature(disease):
    def integrate_risk(low):
        return integrate.quad(
            lambda age: special.expit(0.08 * age - 5) * stats.norm.pdf(age, 50, 10), low, 170
        )[0]

    assert disease.query("Disease", {"Age": 70})["yes"] == approx(0.645656, abs=1e-6)
    assert disease.marginals()["Disease"]["yes"] == approx(integrate_risk(-70), abs=1e-11)
    assert disease.probability({"Disease": "yes"}) == approx(0.292958, abs=1e-6)
    expected = integrate_risk(60) / stats.norm.sf(1)
    assert disease.query("Disease", {"Age": ss.Range(60, None)})["yes"] == approx(expected, abs=1e-11)
    assert (disease.sample(20_000, seed=0)["Disease"] == "yes").mean() == approx(0.293, abs=0.015)
    with pytest.raises(ss.EvidenceError, match=r"'Disease' depends on 'Age'.*method=\"sample\".*discretize"):
        disease.query("Age", {"Disease": "yes"})


@pytest.mark.parametrize("slope", [0.5, 1e6])
def test_quadrature_combines_a_range_with_noise(slope):
    outcome = ss.LogisticNode("Outcome", ["no", "yes"], -slope, {"Y": slope})
    network = ss.Network([ss.GaussianNode("X"), ss.GaussianNode("Y", 0, {"X": 1}, 0.1), outcome])
    marginals = network.marginals({"X": ss.Range(0.5, None)})
    expected = 1 - marginals["Y"].cdf(1)
    if slope < 1:
        expected = integrate.fixed_quad(
            lambda y: special.expit(slope * (y - 1)) * marginals["Y"].pdf(y), -1, 9, n=400
        )[0]
    assert marginals["Outcome"]["yes"] == approx(expected, abs=1e-10)


def test_quadrature_resolves_a_steep_softmax():
    level = ss.LogisticNode("Level", ["low", "medium", "high"], [1e5, 0], {"X": [1e5, 2e5]})
    posterior = ss.Network([ss.GaussianNode("X"), level]).query("Level")
    assert posterior.to_numpy() == approx(np.diff(special.ndtr([-math.inf, -1, 1, math.inf])), abs=1e-9)


def test_barren_discrete_parents_do_not_multiply():
    nodes = [ss.GaussianNode("X")]
    for index in range(40):
        nodes.append(ss.Node(f"D{index}", ["a", "b"], [0.5, 0.5]))
        nodes.append(ss.GaussianNode(f"Y{index}", [0, 2], {"X": 1}, parents=[f"D{index}"]))
    network = ss.Network(nodes)
    posterior = network.marginals()["Y7"]
    assert (posterior.mean, posterior.variance, len(posterior.components)) == approx((1, 3, 2))
    with pytest.raises(ss.TooLarge, match=r"mixture of '\w+' has a component for each configuration of 'D0'"):
        network.query("X", {f"Y{index}": 1 for index in range(40)})


def test_noisy_gate_can_be_a_parent():
    causes = [ss.Node(name, ["no", "yes"], [0.6, 0.4]) for name in "AB"]
    gate = ss.Node(
        "G", ["no", "yes"], ss.NoisyOr({"A": {"yes": 0.8}, "B": {"yes": 0.5}}, leak=0.1), ["A", "B"]
    )
    network = ss.Network([*causes, gate, ss.GaussianNode("X", [0, 1], parents=["G"])])
    likelihood = ss.Likelihood(stats.norm([0, 1]).pdf(0.8))
    expected = ss.Network([*causes, gate]).query("A", {"G": likelihood})
    assert network.query("A", {"X": 0.8}).to_dict() == approx(expected.to_dict())
    assert list(network.sample(2, evidence={"X": 0.8})) == ["A", "B", "G", "X"]


@pytest.mark.parametrize("value", ["tall", math.inf, True, {1.0}, ss.Likelihood([1, 2]), 10**400])
def test_rejects_a_finding_that_is_not_a_finite_number(height, value):
    with pytest.raises(ss.EvidenceError, match="'Height' is continuous"):
        height.query("Sex", {"Height": value})


def test_discrete_only_queries_name_discretize(height):
    with pytest.raises(ss.ModelError, match=r"mpe .*Network\.discretize"):
        height.mpe()
    with pytest.raises(ss.ModelError, match=r"map .*Network\.discretize"):
        height.map("Sex")


def test_results_print_convert_and_pickle(height):
    marginals, joint = height.marginals({"Weight": 70}), height.query(["Height", "Sex", "Weight"])
    assert repr(height.query("Height")).splitlines() == [
        "variable   mean      std",
        "Height    171.5  9.20598",
        "A mixture of 2 components",
    ]
    assert "female" in repr(marginals)
    assert marginals == height.marginals({"Weight": 70}) != height.marginals({"Weight": 71})
    assert "corr(Weight)" in repr(joint)
    assert marginals["Weight"].cdf([69.9, 70]).tolist() == [0, 1]
    assert joint.select_states({"Sex": "male"}).covariance == approx(np.array([[49, 49], [49, 113]]))
    assert json.loads(json.dumps(joint.to_dict()))["components"][1]["states"] == {"Sex": "male"}
    assert pickle.loads(pickle.dumps(marginals)).to_pandas().to_numpy() == approx(marginals.to_numpy())
    with pytest.raises(ss.EvidenceError, match="q must be a probability"):
        marginals["Height"].quantile(95)


def test_samples_are_reproducible_with_float_columns(height):
    samples = height.sample(5, seed=1, evidence={"Weight": 70})
    pd.testing.assert_frame_equal(samples, height.sample(5, seed=1, evidence={"Weight": 70}))
    assert samples.dtypes.astype(str).tolist() == ["category", "float64", "float64"]
    assert height.sample(0).shape == (0, 3)


@pytest.mark.parametrize("finding", [1e200, ss.Range(1e200, None)])
def test_finding_whose_log_density_overflows_is_not_impossible(finding):
    network = ss.Network([ss.GaussianNode("X"), ss.GaussianNode("Y", 0, {"X": 1})])
    with pytest.raises(ss.EvidenceError, match=r"'[XY]' overflows") as caught:
        network.query("X", {"Y": finding})
    assert not isinstance(caught.value, ss.ImpossibleEvidence)


def test_progress_callback_cancels_a_running_elimination(monkeypatch):
    def cancel_task(task, done, total):
        if task == "Propagating":
            raise KeyboardInterrupt

    nodes = [ss.Node(f"D{index}", ["a", "b"], [0.5, 0.5]) for index in range(18)]
    nodes += [ss.GaussianNode(f"Y{index}", [0, 2], {"X": 1}, parents=[f"D{index}"]) for index in range(18)]
    network = ss.Network([ss.GaussianNode("X"), *nodes])
    monkeypatch.setattr("sepset._utils.threads._POLL_SECONDS", 0.0)
    with pytest.raises(KeyboardInterrupt), ss.progress.listening(cancel_task):
        network.query("X", {f"Y{index}": 1.0 for index in range(18)})
    assert network.query("X", {"Y0": 1.0}).mean == approx(0)


@pytest.mark.parametrize("noise", [1, 1e-3, 1e-9, 0])
@pytest.mark.parametrize("origin", [0, 1e12])
def test_all_marginals_agree_with_single_queries_despite_cancellation(noise, origin):
    network = ss.Network(
        [
            ss.GaussianNode("Z", 1, {"X": -2, "Y": 0.5}, 3),
            ss.GaussianNode("X", origin, std=2),
            ss.GaussianNode("Y", 0, {"X": 0.3}, noise),
        ]
    )
    for evidence in [{}, {"X": 0.1}, {"Y": 0.1}, {"Z": 1, "Y": 0.1}]:
        for name, actual in network.marginals(evidence).items():
            expected = network.query(name, evidence)
            assert (actual.mean, actual.std) == approx((expected.mean, expected.std), rel=1e-11, abs=0)
            assert actual.quantile(0.9) == approx(expected.quantile(0.9))


@pytest.mark.parametrize(("std", "parents"), [(1e-170, ()), ([0, 1e-170], ["D"])])
def test_std_whose_variance_underflows_is_an_error(std, parents):
    nodes = [ss.Node("D", ["a", "b"], [0.5, 0.5]), ss.GaussianNode("X", std=std, parents=parents)]
    with pytest.raises(ss.EvidenceError, match="std of 'X' is below 1e-150"):
        ss.Network(nodes).query("X")
