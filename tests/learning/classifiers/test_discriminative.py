"""The default `NetworkClassifier`, against known generating models and enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import sepset as ss
from sepset.learning.structure.constraints import Constraints, index_constraints

pytest.importorskip("sklearn")
from sepset.learning.classifiers.decomposition import ClassifierGraph, decompose_factors


def generate_patients(row_count, seed):
    """Return features, classes and true risks, with a U-shaped effect, an interaction and a proxy column."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(row_count, 3)), columns=["age", "dose", "noise"])
    frame["proxy"] = frame["dose"] + random.normal(0, 0.3, row_count)
    frame[["sex", "smoker"]] = random.choice(["no", "yes"], (row_count, 2))
    risks = expit(frame["age"] ** 2 - 2 + 1.5 * frame["dose"] + 2 * (frame["sex"] == frame["smoker"]))
    return frame, (risks > random.random(row_count)).rename("sick"), risks.to_numpy()


def compute_excess_loss(risks, predicted):
    truth = np.column_stack([1 - risks, risks]).clip(1e-300)
    return (truth * np.log(truth / predicted)).sum(axis=1).mean()


X, Y, _ = generate_patients(2000, 0)
TEST_X, TEST_Y, TEST_RISKS = generate_patients(3000, 1)


@pytest.fixture(scope="module")
def model():
    return ss.NetworkClassifier().fit(X, Y)


def test_approaches_the_true_risks(model):
    assert compute_excess_loss(TEST_RISKS, model.predict_proba(TEST_X)) < 0.02
    result = ss.evaluate(TEST_X.assign(sick=TEST_Y), "sick", model=model.to_network())
    assert 0.9 < result.predictions.calibration_slope < 1.1


def test_proxy_replaces_a_missing_cell(model):
    with_proxy, without_proxy = (
        compute_excess_loss(TEST_RISKS, model.predict_proba(TEST_X.assign(**dict.fromkeys(names, np.nan))))
        for names in (["dose"], ["dose", "proxy"])
    )
    assert with_proxy < 0.05 < 0.1 < without_proxy


def test_marginals_match_the_training_data(model):
    for name in "sick", "sex":
        expected = X.assign(sick=Y)[name].value_counts(normalize=True).sort_index().to_numpy()
        assert model.to_network().query(name).to_numpy() == pytest.approx(expected, abs=0.02)


def test_learns_from_rows_with_missing_cells():
    masked = X.mask(np.random.default_rng(0).random(X.shape) < 0.2)
    assert compute_excess_loss(TEST_RISKS, ss.NetworkClassifier().fit(masked, Y).predict_proba(TEST_X)) < 0.04


def test_sampling_by_class_preserves_the_risks(monkeypatch):
    monkeypatch.setattr("sepset.learning.classifiers.discriminative._MAX_MODEL_ROWS", 600)
    is_rare = Y & (X["noise"] > 0.5)
    predicted = ss.NetworkClassifier().fit(X, is_rare).predict_proba(X)
    assert predicted[:, 1].mean() == pytest.approx(is_rare.mean(), abs=0.02)


@pytest.mark.parametrize(
    ("options", "max_excess_loss"),
    [
        ({"tiers": [["age", "sex", "smoker"], ["sick"], ["dose", "proxy"]]}, 0.02),
        ({"tiers": [list(X), ["sick"]]}, 0.05),
        ({"required": [("noise", "sick"), ("age", "dose")], "forbidden": [("sick", "sex")]}, 0.03),
        ({"forbidden": [("sick", "dose"), ("dose", "sick")]}, 0.05),
        ({"max_parents": 1}, 0.12),
        (
            {"required": [("sick", "age"), ("sex", "age")], "forbidden": [("sick", "sex"), ("sex", "sick")]},
            0.3,
        ),
    ],
)
def test_respects_constraints(options, max_excess_loss):
    model = ss.NetworkClassifier(**options).fit(X, Y)
    dag = model.to_network().dag
    ranks = {name: rank for rank, tier in enumerate(options.get("tiers", [])) for name in tier}
    assert set(options.get("required", [])) <= set(dag.arcs)
    assert set(options.get("forbidden", [])).isdisjoint(dag.arcs)
    assert all(ranks.get(parent, 0) <= ranks.get(child, 9) for parent, child in dag.arcs)
    assert max(len(dag.parents(name)) for name in dag) <= options.get("max_parents", 9)
    assert compute_excess_loss(TEST_RISKS, model.predict_proba(TEST_X)) < max_excess_loss


def test_rejects_an_unknown_name_in_a_constraint():
    with pytest.raises(ss.ModelError, match="Did you mean 'sick'"):
        ss.NetworkClassifier(tiers=[["age"], ["sik"]]).fit(X, Y)


def test_generative_option_gives_the_network_of_learn():
    classifier = ss.NetworkClassifier(method="hc").fit(X, Y.astype(str))
    assert classifier.to_network() == ss.learn(
        X.assign(sick=Y.astype(str)), method="hc", prior="bdeu", bins=4
    )


@pytest.mark.parametrize("seed", range(12))
def test_decomposition_preserves_the_posterior_of_the_class(seed):
    random, names = np.random.default_rng(seed), list("yabcde")
    sizes = random.integers(2, 4, 6).tolist()
    constraints = Constraints(forbidden=[("y", name) for name in names[1 : 1 + seed % 3]])
    graph = ClassifierGraph(sizes, 0, index_constraints(constraints, names))
    scopes = [(0, *(random.permutation(5)[:count] + 1).tolist()) for count in (0, 1, 1, 2, 2, 3)]
    assert all(graph.add_scopes(scopes))
    factors = [(scope, random.normal(size=[sizes[member] for member in scope])) for scope in scopes]
    tables = {}
    for child, family in graph.families.items():
        logits = random.normal(size=[sizes[member] if member else 1 for member in family])
        tables[child] = softmax(logits, axis=-1 if child else None)
    tables |= decompose_factors(graph.families, 0, factors, tables)
    joint, log_scores = np.empty(sizes), np.empty(sizes)
    for states in itertools.product(*map(range, sizes)):
        joint[states] = np.prod(
            [tables[child][*(states[i] for i in family)] for child, family in graph.families.items()]
        )
        log_scores[states] = sum(table[*(states[i] for i in scope)] for scope, table in factors)
    assert joint.sum() == pytest.approx(1)
    np.testing.assert_allclose(joint / joint.sum(axis=0), softmax(log_scores, axis=0))


def test_screening_of_many_features_does_not_cause_overconfidence(monkeypatch):
    monkeypatch.setattr("sepset.learning.classifiers.discriminative._MAX_FEATURES", 15)
    generator = np.random.default_rng(0)
    features, classes = generator.integers(2, size=(500, 120)), generator.random(500) < 0.3
    model = ss.NetworkClassifier().fit(features[:100], classes[:100])
    risks = model.predict_proba(features[100:])[:, 1]
    assert risks.std() < 0.1  # the features are noise
    assert risks.mean() == pytest.approx(classes[:100].mean(), abs=0.03)
