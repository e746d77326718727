import numpy as np
from pgmpy import causal_discovery, ci_tests, estimators, structure_score
from pgmpy.base import DAG
from pgmpy.estimators import PC, BayesianEstimator, ExpertKnowledge, HillClimbSearch, TreeSearch
from pgmpy.estimators.CITests import chi_square, g_sq, log_likelihood, pearsonr, power_divergence
from pgmpy.estimators.MLE import MaximumLikelihoodEstimator
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.parameter_estimator import DiscreteBayesianEstimator, DiscreteMLE

from .prelude import make_structure, make_student, sample_cases


def exercise_fitting():
    data = sample_cases(40).assign(unused=range(40))
    yield (
        make_structure().fit(data).get_cpds(),
        make_structure().fit(data, sample_weight=np.arange(40) / 7).get_cpds(),
    )
    yield make_structure().fit(data, DiscreteMLE(state_names={"G": [4, 3, 2, 1]})).get_cpds()
    for prior in {}, {"prior_type": "K2"}, {"prior_type": "dirichlet", "pseudo_counts": 0.5}:
        yield make_structure().fit(data, estimator=DiscreteBayesianEstimator(**prior)).get_cpds()
    yield make_structure().fit(data.astype("category").mask(np.eye(40, 6, dtype=bool))).get_cpds()
    yield DiscreteBayesianNetwork([("L", "unused")]).fit(data).get_cpds()
    model = make_structure().fit(data)
    model.fit_update(sample_cases(90)[40:], n_prev_samples=7)
    yield model.get_cpds()


def exercise_estimator_classes():
    data = sample_cases(60)
    counted, smoothed = (
        MaximumLikelihoodEstimator(make_structure(), data),
        BayesianEstimator(make_structure(), data),
    )
    yield counted.get_parameters(), counted.estimate_cpd("G"), counted.state_names
    yield counted.state_counts("G"), counted.state_counts("D")
    yield smoothed.get_parameters(equivalent_sample_size=dict(zip("DIGSL", range(1, 6), strict=True)))
    yield smoothed.estimate_cpd("G", "dirichlet", np.arange(12).reshape(3, 4))
    yield MaximumLikelihoodEstimator(make_structure(), data.assign(_weight=data.G / 2)).get_parameters(
        weighted=True
    )
    yield lambda: smoothed.estimate_cpd("G", "dirichlet", [[1, 2]])
    yield lambda: smoothed.estimate_cpd("G", "jeffreys")
    yield lambda: make_structure().fit(data.drop(columns="G"))


def exercise_scores():
    data = sample_cases(300)
    for home in estimators, structure_score:
        for score in home.K2(data), home.BDeu(data), home.BDeu(data, 3), home.BIC(data), home.AIC(data):
            yield (
                score.score(make_student()),
                score.local_score("L", ("G", "D")),
                score.local_score("D", ()),
            )
    yield structure_score.LogLikelihood(data).score(make_student())
    gaps = data.astype("category").mask(np.eye(300, 5, dtype=bool))
    yield (
        structure_score.BIC(gaps).score(make_student()),
        structure_score.BDeu(gaps).score(make_student()),
    )


def exercise_hill_climbing():
    """Ties between the directions of an arc are broken differently, so these leave none open."""
    data = sample_cases(2000).astype(str)
    tiers = ExpertKnowledge(temporal_order=[["D"], ["I"], ["G"], ["S"], ["L"]])
    for score in None, "bdeu", estimators.K2(data):
        yield set(HillClimbSearch(data).estimate(score, expert_knowledge=tiers, show_progress=False).edges())
    start = DAG([("D", "I"), ("G", "L"), ("I", "S")])
    rules = ExpertKnowledge([("I", "G")], [("D", "S")], tiers.temporal_order)
    search = causal_discovery.HillClimbSearch("bic-d", start, max_indegree=2, expert_knowledge=rules)
    yield set(search.fit(data).causal_graph_.edges()), search.adjacency_matrix_.sort_index()


def exercise_pc():
    data = sample_cases(1500).astype(str)
    yield set(PC(data).estimate(variant="stable", show_progress=False).edges())
    yield set(PC(data).estimate("stable", "g_sq", "dag", show_progress=False).to_pdag().edges())
    rules = ExpertKnowledge(required_edges=[("S", "I")])
    learner = causal_discovery.PC("stable", "chi_square", expert_knowledge=rules, show_progress=False).fit(
        data
    )
    yield learner.causal_graph_.directed_edges, learner.separating_sets_[frozenset("GS")]
    fixed = data[["D", "I", "S"]].assign(either=((data.D == "hard") | (data.I == "True")).astype(str))
    fixed["sign"] = fixed.either.where(np.arange(1500) % 9 > 0, "False")
    for frame in data[:40], data[:90], data[:250], fixed:
        skeleton, _ = PC(frame).estimate(
            "parallel", "chi_square", "skeleton", 0.05, n_jobs=1, show_progress=False
        )
        yield {frozenset(edge) for edge in skeleton.edges()}


def exercise_trees():
    data = sample_cases(500)
    for root, kind, target in (None, "chow-liu", None), ("S", "chow-liu", None), ("D", "tan", "L"):
        yield set(TreeSearch(data, root, n_jobs=1).estimate(kind, target, show_progress=False).edges())


def exercise_priors():
    data = sample_cases(30)
    apart = data.assign(D=data.D.where(data.index < 9), I=data.I.where(data.index > 9))  # none has both
    for prior in (
        {"prior_type": "dirichlet"},
        {"prior_type": "dirichlet", "pseudo_counts": {"D": [[1], [2]], "L": [[1, 2, 3], [4, 5, 6]]}},
        {"equivalent_sample_size": 0},
        {"equivalent_sample_size": {"D": 3}},
    ):
        yield make_structure().fit(sample_cases(200), DiscreteBayesianEstimator(**prior)).get_cpds()
    estimator = DiscreteBayesianEstimator(prior_type="dirichlet", pseudo_counts=2)
    yield (
        make_structure().fit(apart, estimator).get_cpds(),
        make_structure().fit(apart).get_cpds(),
    )
    yield make_structure().fit(data, estimator, sample_weight=np.arange(30)).get_cpds()


def exercise_counts():
    data = sample_cases(9)
    yield MaximumLikelihoodEstimator(make_structure(), data).state_counts("L", reindex=False)
    score = estimators.K2(data)
    yield score.state_counts("L", ["G", "I"]), score.state_counts("L", ["G", "I"], reindex=False)
    yield score.score(DAG()), score.structure_prior_ratio("+")


def exercise_searches_by_position():
    data = sample_cases(300).astype(str)
    yield set(TreeSearch(data, "L", 1).estimate("chow-liu", None, "mutual_info", False).edges())
    for frame in data, data[["D", "G"]]:
        search = TreeSearch(frame, n_jobs=1)
        yield set(search.estimate(show_progress=False).edges()), search.root_node
    skeleton, _ = PC(data).build_skeleton("stable", "chi_square", 0.05, show_progress=False)
    yield {frozenset(edge) for edge in skeleton.edges()}


def exercise_exhaustive_search():
    data = sample_cases(300)[["I", "G", "D"]].astype(str)
    for score in None, estimators.K2(data), estimators.BDeu(data, equivalent_sample_size=3):
        search = estimators.ExhaustiveSearch(data, scoring_method=score)
        yield {frozenset(dag.edges()): value for value, dag in search.all_scores()}
        yield [value for value, _ in search.all_scores()]
        yield list(search.estimate().edges()), list(search.estimate().nodes())
    yield [list(dag.edges()) for dag in search.all_dags()], len(list(search.all_dags("wxyz")))


def exercise_independence_tests():
    data = sample_cases(300)
    for test in chi_square, g_sq, log_likelihood:
        for given in [], ["I"]:
            yield (
                test("S", "G", given, data, boolean=False),
                test("S", "G", given, data, significance_level=0.05),
            )
    yield power_divergence("S", "G", ["I"], data, boolean=False, lambda_="pearson")
    yield lambda: chi_square("S", "G", ["S"], data, boolean=False)
    for test in ci_tests.ChiSquare(data), ci_tests.get_ci_test("g_sq", data):
        yield test.run_test("L", "D", ["I"]), test.dof_, test("L", "D", significance_level=0.5), test.p_value_
    numbers = data[["G", "L", "I"]] + np.random.default_rng(0).normal(size=(300, 3))
    yield pearsonr("G", "L", [], numbers, boolean=False)
    for test in ci_tests.Pearsonr(numbers), ci_tests.FisherZ(numbers):
        yield test.run_test("G", "L", ["I"]), test.effect_size_, test.is_independent("L", "I", ["G"])
    skeleton, _ = PC(data).estimate("parallel", chi_square, "skeleton", n_jobs=1, show_progress=False)
    yield set(map(frozenset, skeleton.edges()))
