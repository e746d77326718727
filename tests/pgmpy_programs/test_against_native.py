"""Behaviour that pgmpy 1.1.2 cannot check: earlier versions' APIs, its known bugs, samples and errors."""

import copy
import importlib
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import sepset as ss
from sepset.pgmpy import estimators
from sepset.pgmpy.base import PDAG
from sepset.pgmpy.bridge.unsupported import UNSUPPORTED_NAMES
from sepset.pgmpy.estimators import PC, BayesianEstimator, ExpectationMaximization, HillClimbSearch
from sepset.pgmpy.factors.discrete import DiscreteFactor, State, TabularCPD
from sepset.pgmpy.inference import BeliefPropagation, CausalInference, VariableElimination
from sepset.pgmpy.models import (
    BayesianModel,
    DiscreteBayesianNetwork,
    LinearGaussianBayesianNetwork,
    NaiveBayes,
)
from sepset.pgmpy.readwrite import BIFWriter
from sepset.pgmpy.sampling import BayesianModelSampling
from sepset.pgmpy.utils import get_example_model

STUDENT = ss.example("student")


@pytest.fixture
def model():
    return DiscreteBayesianNetwork.from_native(STUDENT)


@pytest.fixture(scope="module")
def data():
    return STUDENT.sample(2000, seed=0).astype(str)


def test_query_imports_neither_pgmpy_nor_networkx_nor_pandas():
    script = (
        "from sepset.pgmpy.models.BayesianModel import BayesianModel\n"
        "from sepset.pgmpy.models import BayesianModel as same\n"
        "import sepset.pgmpy.factors.discrete.CPD, sepset.pgmpy.inference.ExactInference, sys\n"
        "model = same(); model.add_node('A')\n"
        "model.add_cpds(sepset.pgmpy.factors.discrete.CPD.TabularCPD('A', 2, [[0.25, 0.75]]))\n"
        "assert sepset.pgmpy.inference.VariableElimination(model).query(['A'])['A'].values[1] == 0.75\n"
        "assert same is BayesianModel and not {'pgmpy', 'networkx', 'pandas'} & set(sys.modules)\n"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert not process.returncode, process.stderr


def test_supports_the_api_of_version_0_1(data):
    search = HillClimbSearch(data, scoring_method=estimators.BicScore(data))
    model = BayesianModel(search.estimate(max_indegree=2, max_iter=int(1e4), show_progress=False).edges())
    assert estimators.K2Score(data).score(model) == pytest.approx(
        ss.graph_score(list(model.edges()), data, "k2")
    )
    assert model.fit(data, estimator=BayesianEstimator, prior_type="BDeu", equivalent_sample_size=10) is model
    native = ss.fit(model.to_native().dag, data, equivalent_sample_size=10)
    answer = VariableElimination(model).query(variables=["Letter"], evidence={"SAT": "high"})
    assert answer.values == pytest.approx(native.query("Letter", {"SAT": "high"}).to_numpy())
    extended = model.copy().fit(data, estimators.MaximumLikelihoodEstimator, {"SAT": ["low", "high", "top"]})
    assert extended.get_cardinality("SAT") == 3
    shuffled = data.sample(30, random_state=0).drop(columns="Grade")
    assert model.predict(shuffled).to_dict("list") == {"Grade": list(native.predict(shuffled, "Grade"))}
    assert model.predict(shuffled).index.equals(shuffled.index)


def test_hill_climbing_respects_black_white_and_fixed_lists(data):
    search, arcs = HillClimbSearch(data), set(STUDENT.dag.arcs)
    assert set(search.estimate("k2score", white_list=arcs).edges()) == arcs
    learned = search.estimate(black_list=arcs, fixed_edges=[("SAT", "Letter")])
    assert learned.has_edge("SAT", "Letter")
    assert not arcs & set(learned.edges())


def test_uses_evidence_that_pgmpy_ignores(model):
    engine, evidence = VariableElimination(model), {"Grade": "C", "SAT": "high"}
    assert engine.map_query(evidence=evidence) == STUDENT.mpe(evidence).assignment
    soft = TabularCPD("Letter", 2, [[0.2], [0.8]], state_names={"Letter": ["strong", "weak"]})
    twice = engine.query(["Grade"], virtual_evidence=[soft, soft]).values
    assert twice == pytest.approx(STUDENT.query("Grade", {"Letter": ss.Likelihood([0.64, 0.04])}).to_numpy())
    assert engine.query(["Letter"]).values[1] == pytest.approx(0.502336)
    effect = CausalInference(model).query(["Intelligence"], do={"Grade": "A"}, evidence={"SAT": "high"})
    assert effect.values[1] == pytest.approx(0.24 / 0.275)


def test_impossible_evidence_is_an_error_that_names_the_row():
    asia = get_example_model("asia")
    rows = pd.DataFrame({"either": ["yes", "no"], "lung": "yes"}, index=["fine", "odd"])
    with pytest.raises(ss.ImpossibleEvidence, match="lung=yes and either=no"):
        VariableElimination(asia).query(["xray"], rows.loc["odd"].to_dict())
    for predict in asia.predict, asia.predict_probability, lambda frame: asia.predict(frame, stochastic=True):
        for frame in rows, rows.loc[["fine"] * 99 + ["odd"]]:
            with pytest.raises(ss.ImpossibleEvidence, match="Row odd: "):
                predict(frame)
    with pytest.raises(KeyError, match=r"Row odd: 'lung' has no state 'yse'\. Did you mean 'yes'"):
        asia.predict(rows.assign(lung=["yes", "yse"]))


@pytest.mark.parametrize("absent", [["Grade"], ["Grade", "SAT"]])
def test_batch_prediction_equals_rowwise_prediction(model, data, absent):
    rows = data[:100].drop(columns=absent)
    rows = rows.mask(np.eye(*rows.shape, dtype=bool))
    for predict in model.predict, model.predict_probability:
        pd.testing.assert_frame_equal(predict(rows), pd.concat([predict(rows[:50]), predict(rows[50:])]))
    assert rows.isna().to_numpy().any()


def test_tan_structure_equals_the_classifier_graph(data):
    classifier = ss.TANClassifier().fit(data.drop(columns="Letter"), data["Letter"])
    assert ss.tan_structure(data, "Letter").is_equivalent(classifier.network_.dag)


def test_example_equals_the_published_asia_network(shared):
    published = DiscreteBayesianNetwork.load(next((shared / "networks").glob("asia.bif*")))
    assert get_example_model("asia").get_cpds() == published.get_cpds()


def test_naive_bayes_predicts(data):
    model = NaiveBayes().fit(data, "Grade")
    features = data.drop(columns="Grade")
    native = ss.fit(model.to_native().dag, data, prior="mle")
    assert list(model.copy().predict(features)["Grade"]) == list(native.predict(features, "Grade"))


def test_em_uses_incomplete_rows():
    data = pd.DataFrame({"A": [0] * 50 + [1] * 50, "B": [0, 1] * 30 + [np.nan] * 40})
    model = BayesianModel([("B", "A")]).fit(data, estimator=ExpectationMaximization, max_iter=500)
    assert VariableElimination(model).query(["A"]).values == pytest.approx([0.5, 0.5])


def test_samples_follow_the_posterior(model):
    sampler, evidence = BayesianModelSampling(model), [State("Letter", "weak"), State("Difficulty", "easy")]
    expected = STUDENT.query("Intelligence", dict(evidence))["high"]
    rows = sampler.rejection_sample(evidence, 4000, seed=0)
    assert (rows.Intelligence == "high").mean() == pytest.approx(expected, abs=0.02)
    rows = sampler.likelihood_weighted_sample(evidence, 4000, seed=0)
    assert rows["_weight"].tolist() == pytest.approx(0.6 * rows.Grade.map({"A": 0.1, "B": 0.4, "C": 0.99}))
    assert np.average(rows.Intelligence == "high", weights=rows["_weight"]) == pytest.approx(
        expected, abs=0.02
    )
    predictions = model.predict(pd.DataFrame([dict(evidence)] * 4000), stochastic=True, seed=0)
    assert (predictions.Intelligence == "high").mean() == pytest.approx(expected, abs=0.02)
    np.random.seed(3)
    first = sampler.forward_sample(size=9)
    np.random.seed(3)
    assert first.equals(sampler.forward_sample(size=9, show_progress=False))


def test_simulates_interventions_and_missing_values(model):
    model.latents.add("Difficulty")
    rows = model.simulate(
        4000,
        do={"Grade": "B"},
        virtual_intervention=[TabularCPD("SAT", 2, [[0.4], [0.6]])],
        missing_prob=TabularCPD("Letter*", 2, [[0.75], [0.25]]),
        seed=0,
    )
    assert "Difficulty" not in rows
    assert list(rows.Grade.cat.categories) == ["B"]
    frequencies = (rows.Intelligence == "high").mean(), (rows.SAT == "high").mean(), rows.Letter.isna().mean()
    assert frequencies == pytest.approx((0.3, 0.6, 0.25), abs=0.03)


def test_warm_queries_keep_the_native_network_until_an_edit(model):
    assert model.to_native() == STUDENT
    first, grade = model._get_translation(), model.get_cpds("Grade")
    assert (grade.state_names["Grade"], grade.values.shape) == (["A", "B", "C"], (3, 2, 2))
    copy.copy(grade).values[:] = 0
    assert model._get_translation() is first
    model.get_cpds("SAT").state_names["SAT"][0] = "poor"
    assert VariableElimination(model).map_query(["SAT"]) == {"SAT": "poor"}
    grade.values[0, 0, 0] = 0.9
    with pytest.raises(ss.ModelError, match=r"Column 0 of the CPD of 'Grade' sums to 1\.6"):
        model.predict(pd.DataFrame({"SAT": ["high"]}))


def test_states_keep_their_types_through_the_native_network():
    data = pd.DataFrame({"n": [1, 2, 2], "b": [True, False, True], "x": [0.5, 1.0, 1.0]})
    model = BayesianModel([("n", "b"), ("b", "x")]).fit(data)
    assert repr(BayesianModel.from_native(model.to_native()).states) == repr(model.states)
    assert model.predict(data[["n"]]).dtypes.equals(data.dtypes[1:])
    assert BayesianModelSampling(model).forward_sample(5).dtypes.equals(data.dtypes)


@pytest.mark.parametrize(
    "states", [[(0, 1), (1, 0)], [1, "1"], [2**60, 2**60 + 1], list(pd.date_range("2020-01-01", periods=2))]
)
@pytest.mark.parametrize("count", [1, 3, 70])
def test_fits_and_predicts_with_non_string_names_and_states(states, count):
    data = pd.DataFrame({0: states * 35, 1: [0.5, 0.5, 1.5, 1.5, 1.5] * 14, 2: states[::-1] * 35})
    data.columns = pd.Index([("a", 0), 1, "c"], tupleize_cols=False)
    model = DiscreteBayesianNetwork([(("a", 0), "c"), (1, "c")]).fit(data)
    pd.testing.assert_frame_equal(model.predict(data.iloc[:count, :2]), data[:count])


def test_predictions_share_no_mutable_state(data):
    model, rows = BayesianModel.from_native(STUDENT), data[:1].drop(columns="Grade")
    first = model.predict(rows)
    expected = first.copy()
    first.iloc[0, 0], first.columns.name, first.index.name = "other", "edited", "edited"
    pd.testing.assert_frame_equal(model.predict(rows), expected)
    assert rows.index.name is None
    assert list(model.predict(data[:1].drop(columns="SAT"))) == ["SAT"]
    model.get_cpds("Grade").state_names["Grade"][:] = model.get_cpds("Letter").state_names["Grade"][:] = "abc"
    assert model.predict(rows).Grade[0] == expected.Grade[0].lower()


def test_bdeu_counts_a_state_that_never_occurs():
    data = pd.DataFrame({"P": [0, 0, 0], "X": ["a", "a", "b"]})
    score = estimators.BDeu(data, 3, state_names={"X": ["a", "b", "c"]}).local_score("X", ["P"])
    assert score == pytest.approx(np.log(1 / 3 * 2 / 4 * 1 / 5))


def test_column_without_cases_or_pseudo_counts_is_uniform():
    never_together = pd.DataFrame({"A": [0, 1, None, None], "B": [None, None, 0, 1]})
    estimator = BayesianEstimator(DiscreteBayesianNetwork([("A", "B")]), never_together)
    cpd = estimator.estimate_cpd("B", "dirichlet", [[1, 0], [3, 0]])
    assert cpd.get_values().tolist() == [[0.25, 0.5], [0.75, 0.5]]


def test_em_applies_the_requested_prior():
    em = ExpectationMaximization(BayesianModel([("A", "B")]), pd.DataFrame({"A": [0, 0, 1], "B": [0, 1, 1]}))
    assert em.get_parameters(apply_smoothing=True, prior_type="K2")[0].values == pytest.approx([0.6, 0.4])


@pytest.mark.parametrize("method", ["rejection_sample", "likelihood_weighted_sample"])
def test_sampling_rejects_two_states_for_one_variable(model, method):
    sample = getattr(BayesianModelSampling(model), method)
    with pytest.raises(ss.EvidenceError, match="'Grade' is given twice, as 'A' and as 'B'"):
        sample([State("Grade", "A"), State("SAT", "low"), State("Grade", "B")], 5)
    expected = sample([State("Grade", "A")], 5, seed=0)
    pd.testing.assert_frame_equal(sample([State("Grade", "A")] * 2, 5, seed=0), expected)


def test_reduce_rejects_two_states_for_one_variable():
    factor = DiscreteFactor(["A", "B"], [2, 2], [1, 2, 3, 4], {"A": ["no", "yes"]})
    with pytest.raises(ss.EvidenceError, match="'A' is given twice, as 'no' and as 'yes'"):
        factor.reduce([("A", "no"), ("A", "yes")])
    factor.reduce([("A", "yes"), ("A", 1)])  # the same state, by name and by index
    assert factor.values.tolist() == [3, 4]


def test_rejects_division_by_zero():
    with pytest.raises(ss.ModelError, match="A=0"):
        DiscreteFactor(["A"], [2], [1, 2]) / DiscreteFactor(["A"], [2], [0, 2])


def test_too_large_error_refers_to_the_native_options():
    model = BayesianModel({node: [] for node in range(45)})
    model.get_random_cpds(2, inplace=True, seed=0)
    with pytest.raises(ss.TooLarge, match="to_native"):
        VariableElimination(model).query(list(model)).values  # noqa: B018


def test_gate_with_many_parents_is_not_expanded():
    causes = [ss.Node(f"c{i}", ["no", "yes"], [0.99, 0.01]) for i in range(100)]
    gate = ss.NoisyOr({cause.name: {"yes": 0.5} for cause in causes}, leak=0.01, present="yes")
    native = ss.Network([*causes, ss.Node("effect", ["no", "yes"], gate)])
    model = DiscreteBayesianNetwork.from_native(native).copy()
    assert len(model.get_cpds("effect").variables) == 101
    model.get_cpds("c0").values[:] = 0.5
    expected = native.with_table("c0", [0.5, 0.5]).query("c0", {"effect": "yes"}).to_numpy()
    assert BeliefPropagation(model).query(["c0"], {"effect": "yes"}).values == pytest.approx(expected)


def test_rejects_pdag_with_a_directed_cycle():
    with pytest.raises(ss.ModelError, match="form a cycle"):
        PDAG([(1, 2), (2, 3), (3, 1)], [(3, 4)]).to_dag()


@pytest.mark.parametrize("module", UNSUPPORTED_NAMES)
def test_unsupported_name_error_gives_the_native_alternative(module):
    importlib.import_module(f"sepset.pgmpy.{module}")
    for name in UNSUPPORTED_NAMES[module]:
        for path in module, f"{module}.{name}":
            with pytest.raises(ImportError, match=rf"has no {name}\. .*(sepset|net)") as caught:
                exec(f"from sepset.pgmpy.{path} import {name}")
            assert isinstance(caught.value, ss.SepsetError)


@pytest.mark.parametrize(
    "call",
    [
        lambda model, data: model.to_junction_tree(),
        lambda model, data: DiscreteBayesianNetwork.from_dagitty("dag {}"),
        lambda model, data: VariableElimination(model).max_marginal(),
        lambda model, data: VariableElimination(STUDENT),
        lambda model, data: model.fit(data, prior_type="K2"),
        lambda model, data: model.fit(data, estimator="mle"),
        lambda model, data: model.predict(data[["SAT"]], virtual_evidence=[]),
        lambda model, data: model.simulate(5, partial_samples=data),
        lambda model, data: BIFWriter(model, round_values=2),
        lambda model, data: HillClimbSearch(data).estimate("bds"),
        lambda model, data: HillClimbSearch(data).estimate(max_iter=2),
        lambda model, data: HillClimbSearch(data).estimate(epsilon=5),
        lambda model, data: PC(data.assign(x=0.5)).estimate(),
        lambda model, data: PC(data).estimate(ci_test="pearsonr"),
        lambda model, data: get_example_model("alarm"),
    ],
)
def test_rejects_unsupported_methods_and_arguments(model, data, call):
    with pytest.raises(ss.SepsetError, match=r"sepset\.(?!pgmpy)|net\."):
        call(model, data)


def test_rejects_obsolete_argument_forms(model, data):
    with pytest.raises(ss.SepsetError, match="to_records"):
        BayesianModelSampling(model).forward_sample(2, "recarray")
    with pytest.raises(ss.ModelError, match="must be a number"):
        model.fit(data, BayesianEstimator, equivalent_sample_size=None)


def test_rejects_invalid_adjustment_set(model):
    with pytest.raises(ss.EvidenceError, match="Leave out adjustment_set"):
        CausalInference(model).query(["Letter"], do={"SAT": "high"}, adjustment_set=[])


def test_gaussian_prediction_handles_empty_cells_and_exact_dependence():
    total = ss.GaussianNode("Total", coefficients={"A": 1, "B": 1}, std=0)
    network = ss.Network([ss.GaussianNode("A"), ss.GaussianNode("B"), total, total.replace(name="Copy")])
    model = LinearGaussianBayesianNetwork.from_native(network)
    assert model.to_native() == network
    assert model.predict(pd.DataFrame({"Total": [2, None]}))["A"].tolist() == pytest.approx([1, 0])
    names, means, covariance = model.predict_probability(pd.DataFrame({"Total": [2], "Copy": [2]}))
    assert (names, means.ravel().tolist()) == (["A", "B"], pytest.approx([1, 1]))
    assert covariance.ravel() == pytest.approx([0.5, -0.5, -0.5, 0.5])
    with pytest.raises(ss.ImpossibleEvidence):
        model.predict(pd.DataFrame({"Total": [2], "Copy": [3]}))
