"""Out-of-fold predictions, their curves against scikit-learn, and grouped, repeated and given folds."""

import numpy as np
import pandas as pd
import pytest

import sepset as ss
from tests.learning.data import STUDENT, mask_cells

metrics = pytest.importorskip("sklearn.metrics")
FRAME = STUDENT.sample(200, seed=2).set_axis([f"case {index}" for index in range(200)])


@pytest.mark.parametrize("target", ["SAT", "Grade"])
def test_auc_and_roc_match_scikit_learn(target):
    frame, weights = mask_cells(FRAME, 0.1), np.random.default_rng(0).integers(4, size=200)
    result = ss.evaluate(frame, target, structure=STUDENT.dag, weights=weights, repeats=2)
    rows, areas = result.out_of_fold, []
    for state, curve in result.roc.groupby("state"):
        arguments = rows["actual"] == state, rows[f"P({state})"]
        expected = metrics.roc_curve(*arguments, sample_weight=rows["weight"], drop_intermediate=False)
        columns = ["false_positive_rate", "true_positive_rate", "threshold"]
        np.testing.assert_allclose(curve[columns].T, expected, atol=1e-12)
        areas.append(metrics.roc_auc_score(*arguments, sample_weight=rows["weight"]))
    assert len(areas) == {"SAT": 1, "Grade": 3}[target]
    assert result.predictions.auc == pytest.approx(np.mean(areas))
    assert result.accuracy == pytest.approx(
        np.average(rows["actual"] == rows["predicted"], weights=rows["weight"])
    )
    assert result.predictions.cases == weights[frame[target].notna()].sum()
    assert (result.folds, len(result.fold_log_likelihoods)) == (5, 10)
    assert not np.array_equal(*(repeat["fold"] for _, repeat in rows.groupby("repeat")))


def test_calibration_matches_logistic_regression_and_wilson_intervals():
    from scipy.stats import binomtest
    from sklearn.linear_model import LogisticRegression

    result = ss.evaluate(FRAME, "Intelligence", model=STUDENT)
    risks, is_high = result.out_of_fold["P(high)"], FRAME["Intelligence"] == "high"
    expected = LogisticRegression(alpha=0, tol=1e-10).fit(np.log(risks / (1 - risks)).to_frame(), is_high)
    assert result.predictions.calibration_slope == pytest.approx(expected.coef_.item(), rel=1e-5)
    groups = result.risk_calibration
    assert groups["cases"] @ groups[["predicted", "observed"]].to_numpy() == pytest.approx(
        [risks.sum(), is_high.sum()]
    )
    for group in groups.itertuples():
        interval = binomtest(round(group.observed * group.cases), int(group.cases)).proportion_ci(
            method="wilson"
        )
        assert (group.low, group.high) == pytest.approx(tuple(interval), abs=1e-12)


def test_multiclass_slope_recovers_the_exponent_of_overconfident_predictions():
    table = np.array([[0.6, 0.3, 0.1], [0.2, 0.2, 0.6]])
    squares = table**2 / (table**2).sum(axis=1, keepdims=True)
    model = ss.Network([ss.Node("X", [0, 1], [0.5, 0.5]), ss.Node("Y", [0, 1, 2], squares, "X")])
    frame = pd.DataFrame({"X": [0, 0, 0, 1, 1, 1], "Y": [0, 1, 2] * 2})
    result = ss.evaluate(frame, "Y", model=model, weights=table.ravel())
    assert result.predictions.calibration_slope == pytest.approx(0.5)


def test_undefined_metrics_are_none():
    separable = pd.DataFrame({"A": [0, 1] * 10, "B": [0, 1] * 10})
    result = ss.evaluate(separable, "B")
    assert (result.predictions.auc, result.predictions.calibration_slope) == (1, None)
    assert result.out_of_fold["predicted"].tolist() == [0, 1] * 10
    one_class = ss.evaluate(FRAME[FRAME["SAT"] == "low"], "SAT", model=STUDENT)
    assert (one_class.predictions.auc, one_class.predictions.calibration_slope) == (None, None)
    with pytest.raises(ss.DataError, match="'SAT' has only one state"):
        _ = one_class.roc


def test_given_folds_match_separate_fits(tmp_path):
    frame = FRAME.assign(site=np.resize(["north", "south", "east"], 200))
    rows = ss.evaluate(frame, "SAT", structure=STUDENT.dag, folds="site").out_of_fold
    assert rows["fold"].to_dict() == frame["site"].to_dict()
    for site, held_out in frame.groupby("site"):
        expected = ss.fit(STUDENT.dag, frame[frame["site"] != site]).predict_proba(held_out, "SAT")["high"]
        np.testing.assert_allclose(rows.loc[held_out.index, "P(high)"], expected)
    frame.to_csv(path := tmp_path / "cases.csv", index=False)
    for data, folds in (FRAME, frame["site"][::-1]), (path, "site"):
        result = ss.evaluate(data, "SAT", structure=STUDENT.dag, folds=folds)
        np.testing.assert_allclose(result.out_of_fold["P(high)"], rows["P(high)"])


def test_groups_prevent_leakage_between_duplicate_rows():
    patients = pd.DataFrame({"clinic": list("abcdefghijklmnopqrst"), "sick": [0, 1] * 10})
    visits = patients.loc[patients.index.repeat(6)].reset_index(names="patient")
    assert ss.evaluate(visits, "sick", ignore="patient").predictions.auc == 1
    result = ss.evaluate(visits, "sick", groups="patient")
    assert result.predictions.auc == pytest.approx(0.5)
    assert (result.out_of_fold.groupby(visits["patient"])["fold"].nunique() == 1).all()
    assert result.out_of_fold.groupby(["fold", "actual"]).size().tolist() == [12] * 10


@pytest.mark.parametrize("continuous", [False, True])
def test_out_of_fold_means_give_the_rmse(continuous):
    values = np.random.default_rng(0).normal(size=(100, 2)).cumsum(axis=1)
    frame = pd.DataFrame(values, columns=["X", "Y"])
    result = ss.evaluate(frame, "Y", structure=[("X", "Y")], continuous=continuous, repeats=2)
    actual, predicted = result.out_of_fold[
        ["actual", "predicted"] if continuous else ["value", "mean"]
    ].T.values
    assert actual.tolist() == frame["Y"].repeat(2).tolist()
    assert result.predictions.rmse == pytest.approx(metrics.root_mean_squared_error(actual, predicted))


def test_predictions_over_the_limit_are_not_stored(monkeypatch):
    monkeypatch.setattr("sepset.learning.evaluation.cross_validation.MAX_STORED_PREDICTIONS", 399)
    result = ss.evaluate(FRAME, "SAT", model=STUDENT)
    assert result.predictions.auc is None and result.accuracy > 0.5
    with pytest.raises(ss.TooLarge, match="were not stored"):
        _ = result.out_of_fold


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": FRAME["SAT"]}, "Fold 'high' holds out every row in which 'SAT' is 'high'"),
        ({"folds": [0] * 200}, "at least 2 distinct"),
        ({"folds": [0, 1]}, "each of the 200 rows"),
        ({"folds": "Letter", "repeats": 2}, "omit groups= and repeats="),
        ({"groups": "Leter"}, "Did you mean 'Letter'"),
        ({"groups": "Letter"}, "at least 5 groups"),
        ({"groups": [*range(199), None]}, "empty cell in row 199"),
        ({"repeats": 0}, "repeats"),
        ({"repeats": 2, "model": STUDENT}, "do not apply"),
    ],
)
def test_rejects_invalid_folds(options, message):
    with pytest.raises(ss.DataError, match=message):
        ss.evaluate(FRAME, "SAT", **options)


def test_predictions_of_sequences_carry_the_labels_of_their_rows():
    frame = pd.DataFrame({"t": range(60), "Light": ["on", "on", "off"] * 20}).sample(frac=1, random_state=0)
    result = ss.evaluate(frame, "Light", time="t", max_lag=2)
    rows = result.out_of_fold
    assert rows["actual"].tolist() == frame.loc[rows.index, "Light"].tolist()
    assert result.predictions.auc == pytest.approx(metrics.roc_auc_score(rows["actual"], rows["P(on)"]))


def test_rejects_a_target_with_one_class_or_that_labels_the_folds():
    with pytest.raises(ss.DataError, match="only the class 'low'"):
        ss.evaluate(FRAME[FRAME["SAT"] == "low"], "SAT")
    with pytest.raises(ss.DataError, match="'SAT' cannot also label the folds"):
        ss.evaluate(FRAME, "SAT", folds="SAT")
