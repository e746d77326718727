import json
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest

import sepset as ss
from sepset.causal.plug_in_estimator import RowCounts
from sepset.tables.datasets import EncodedTable
from tests.causal.helpers import (
    BACK_DOOR,
    BOW,
    FRONT_DOOR,
    MODIFIER,
    NAPKIN,
    compute_joint,
    make_binary_node,
    make_expected_counts,
    make_random_network,
)

estimate, estimate_effect, effect = ss.causal.estimate, ss.causal.estimate_effect, ss.causal.effect


def make_cases(net, variables, total):
    rows = make_expected_counts(net, variables, total)
    return rows.loc[rows.index.repeat(rows.pop("n").round().astype(int))].reset_index(drop=True)


def test_front_door_estimate_without_confounder_column(tmp_path):
    data = make_cases(FRONT_DOOR, ["X", "M", "Y"], 10_000)
    result = estimate(FRONT_DOOR.dag, data, "Y", do={"X": "1"}, hidden=["U"])
    assert result.to_numpy() == pytest.approx([0.43, 0.57])
    assert result.lower["1"] < result["1"] < result.upper["1"] and result.interval(1) == (
        result.lower["1"],
        result.upper["1"],
    )
    assert (result.exact, result.cases, result.formula.method) == (False, 10_000, "front door")
    assert list(result.summary()) == ["probability", "stderr", "lower", "upper"]
    assert np.array_equal(result.interval(), result.summary()[["lower", "upper"]].T)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)

    data.to_csv(tmp_path / "cases.csv", index=False)
    for equivalent in tmp_path / "cases.csv", data.astype(int), data.sample(frac=1, random_state=0):
        assert repr(estimate(FRONT_DOOR.dag, equivalent, "Y", do={"X": 1}, hidden=["U"])) == repr(result)
    assert estimate(FRONT_DOOR, data, "Y", {"X": 1}, hidden="U", seed=1).interval(1) != result.interval(1)


def test_conditions_joints_and_soft_interventions():
    data = make_expected_counts(MODIFIER, ["Z", "W", "X", "Y"])
    assert estimate(MODIFIER, data, "Y", {"X": 1}, given={"W": 1}, weights="n")["1"] == pytest.approx(0.9)
    soft = estimate(MODIFIER, data, ["Y", "W"], {"X": [0.4, 0.6]}, weights="n")
    assert soft.allclose(MODIFIER.do({"X": [0.4, 0.6]}).query(["Y", "W"]))


def test_napkin_estimate_matches_truncated_factorization():
    net = make_random_network(np.random.default_rng(4), NAPKIN)
    data = make_expected_counts(net, ["W", "Z", "X", "Y"])
    result = estimate(NAPKIN, data, "Y", {"X": 1}, hidden=["U", "V"], weights="n", resamples=50)
    assert result.allclose(compute_joint(net, {"X": 1}).marginal("Y"), atol=1e-7)


def test_interval_coverage_matches_level():
    rng, rows = np.random.default_rng(0), make_expected_counts(BACK_DOOR, ["Z", "X", "Y"], 1)
    covered = 0
    for _ in range(300):
        data = rows.assign(n=rng.multinomial(1000, rows["n"]))
        row = estimate_effect(BACK_DOOR.dag, data, "Y", {"X": 1}, weights="n", level=0.9, resamples=400)["1"]
        covered += row.lower <= 0.3 <= row.upper
    assert 0.85 < covered / 300 < 0.95


def test_interval_is_invariant_to_survey_weight_scale():
    data = make_cases(BACK_DOOR, ["Z", "X", "Y"], 1000)
    unweighted = estimate(BACK_DOOR.dag, data, "Y", {"X": 1})
    scaled = estimate(BACK_DOOR.dag, data, "Y", {"X": 1}, weights=np.full(len(data), 123.4))
    assert scaled.stderr == pytest.approx(unweighted.stderr, rel=0.1)


def test_reports_empty_stratum_only_if_it_has_weight():
    data = make_cases(BACK_DOOR, ["Z", "X", "Y"], 1000)
    incomplete = data[(data.X != "1") | (data.Z != "0")]
    with pytest.raises(ss.DataError, match="no cases with Z='0', X='1'"):
        estimate(BACK_DOOR.dag, incomplete, "Y", {"X": 1})
    assert estimate(BACK_DOOR.dag, incomplete, "Y", {"X": 0})["1"] == pytest.approx(
        (400 * 0.1 + 500 * 0.5) / 900
    )
    assert estimate(BACK_DOOR.dag, incomplete, "Y", {"X": 1}, given={"Z": 1})["1"] == pytest.approx(0.9)
    assert estimate(BACK_DOOR, data[data.Z == "1"], "Y", {"X": 1})["1"] == pytest.approx(0.9)


def test_falls_back_to_second_formula():
    net = ss.Network(
        [
            make_binary_node("Z", 0.5),
            make_binary_node("X", [0, 0.8], "Z"),
            make_binary_node("M", [0.1, 0.9], "X"),
            make_binary_node("Y", [0.1, 0.5, 0.3, 0.9], "M", "Z"),
        ]
    )
    result = estimate(net, make_expected_counts(net, list(net)), "Y", {"X": 1}, weights="n")
    assert (result["1"], result.formula.method) == (pytest.approx(0.57), "general")


def test_single_case_stratum_survives_resampling():
    data = pd.DataFrame({"Z": [0, 0, 0, 1, 1, 1], "X": [1, 0, 0, 1, 1, 0], "Y": [1, 0, 1, 0, 1, 0]})
    result = estimate(BACK_DOOR.dag, data, "Y", {"X": 1})
    assert result.lower[1] < result[1] == 0.75 < result.upper[1]
    assert "smallest stratum has 1 case," in repr(result)


def with_missing_values(rows, column, fraction):
    """Return the counts with `column` missing in `fraction` of each row's cases."""
    incomplete = rows.assign(n=rows.n * fraction, **{column: None})
    return pd.concat([rows.assign(n=rows.n - incomplete.n), incomplete], ignore_index=True).round({"n": 0})


@pytest.mark.parametrize(("column", "reason"), [("Y", "Z"), ("Z", "Y"), ("X", "Y")])
def test_missing_at_random_values_cause_no_bias(column, reason):
    rows = make_expected_counts(BACK_DOOR, ["Z", "X", "Y"])
    data = with_missing_values(rows, column, 0.8 * (rows[reason] == "1"))
    result = estimate(BACK_DOOR.dag, data, "Y", {"X": 1}, weights="n", resamples=10)
    assert result["1"] == pytest.approx(0.6, abs=1e-4)
    assert result.lower["1"] < 0.6 < result.upper["1"] and "through EM" in repr(result)
    assert abs(estimate(BACK_DOOR.dag, data.dropna(), "Y", {"X": 1}, weights="n")["1"] - 0.6) > 0.05


def test_missingness_may_depend_on_variable_outside_formula():
    net = ss.Network(
        [
            make_binary_node("X", 0.5),
            make_binary_node("M", [0.2, 0.7], "X"),
            make_binary_node("Y", [0.1, 0.9], "M"),
        ]
    )
    rows = make_expected_counts(net, list(net))
    result = estimate(
        net.dag,
        with_missing_values(rows, "Y", 0.9 * (rows.M == "1")),
        "Y",
        {"X": 1},
        weights="n",
        resamples=0,
    )
    assert result["1"] == pytest.approx(0.66)
    with pytest.raises(ss.DataError, match="No case with M='1' has a value for 'Y'"):
        estimate(net.dag, with_missing_values(rows, "Y", rows.M == "1"), "Y", {"X": 1}, weights="n")


def test_missing_values_with_hidden_confounder():
    rows = make_expected_counts(FRONT_DOOR, ["X", "M", "Y"])
    data = with_missing_values(rows, "M", 0.5 * (rows.Y == "1"))
    result = estimate(FRONT_DOOR.dag, data, "Y", {"X": 1}, hidden="U", weights="n", resamples=0)
    assert result["1"] == pytest.approx(0.57, abs=1e-4)
    with pytest.raises(ss.EvidenceError, match="no intervals"):
        result.interval("1")


def test_rejects_stratum_without_observed_outcomes():
    rows = make_expected_counts(BACK_DOOR, ["Z", "X", "Y"])
    with pytest.raises(ss.DataError, match="no complete cases with Z='0', X='1'"):
        estimate(
            BACK_DOOR,
            with_missing_values(rows, "Y", (rows.X == "1") & (rows.Z == "0")),
            "Y",
            {"X": 1},
            weights="n",
        )


def test_large_incomplete_table_is_not_resampled_by_default():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(2, size=(4000, 30)), columns=["X", "Y", *map(str, range(28))])
    data["Y"] = data.Y.map({0: "NA", 1: "None"}).mask(data.index < 100)
    result = estimate(ss.Dag([("X", "Y")], data.columns), data, "Y", {"X": 1}, states={"Y": ["NA", "None"]})
    assert result["NA"] == pytest.approx((data.dropna().query("X == 1").Y == "NA").mean())
    assert result.resamples == 0 and "pass resamples=200" in repr(result)


def test_row_counts_distinguish_rows_with_many_columns():
    codes = np.random.default_rng(0).integers(2, size=(90, 50), dtype=np.uint8).repeat(3, axis=1)
    names = tuple(map(str, range(90)))
    row_counts = RowCounts.from_dataset(EncodedTable(names, (("0", "1"),) * 90, codes), names)
    assert row_counts.counts.tolist() == [[3] * 50]
    assert row_counts.compute_marginal(("89",))[0, 1] == codes[89].sum()


def test_notes_binned_confounder():
    rng = np.random.default_rng(0)
    age = rng.normal(size=2000)
    data = pd.DataFrame({"Z": age, "X": rng.normal(age) > 0, "Y": rng.normal(age) > 0})
    assert "Confounding within a bin" in repr(estimate(BACK_DOOR.dag, data, "Y", {"X": True}, bins=4))


def test_rejects_invalid_arguments():
    data = make_cases(FRONT_DOOR, ["X", "M", "Y"], 1000)
    with pytest.raises(ss.DataError, match=r"no column for 'U'.*hidden="):
        estimate(FRONT_DOOR.dag, data, "Y", {"X": 1})
    with pytest.raises(ss.NotIdentifiable):
        estimate(BOW, data, "Y", {"X": 1}, hidden="U")
    for do, options, message in [
        ({"X": 2}, {}, "no cases with X=2"),
        ({"Y": 1}, {}, "both an outcome and a treatment"),
        (["X"], {}, "maps each variable"),
        ({"X": 1}, {"given": ["M"]}, "given= maps"),
        ({"X": 1}, {"level": 95}, "above 0 and below 1"),
        ({"X": 1}, {"resamples": -1}, "must be an integer"),
        ({"X": 1}, {"resamples": 10**9}, "fewer resamples"),
        ({"X": 1}, {"interventions": "M"}, "observational data"),
    ]:
        with pytest.raises(ss.SepsetError, match=message):
            estimate(FRONT_DOOR.dag, data, "Y", do, hidden="U", **options)


def test_average_effects():
    exact = effect(BACK_DOOR, "Y", {"X": 1})
    assert exact["1"][1:4] == exact[1][1:4] == pytest.approx((0.6, 0.3, 0.3))
    assert effect(MODIFIER, "Y", {"X": 1}, given={"W": 1})["1"].difference == pytest.approx(0.4)
    assert effect(BACK_DOOR, "Y", {"X": [0.5, 0.5]}, {"X": 0})["1"].difference == pytest.approx(0.15)
    assert "different groups" in repr(effect(FRONT_DOOR, "Y", {"X": 1}, given={"M": 1}))

    estimated = estimate_effect(BACK_DOOR.dag, make_cases(BACK_DOOR, ["Z", "X", "Y"], 1000), "Y", {"X": 1})
    assert estimated["1"].lower < estimated["1"].difference == pytest.approx(0.3)
    assert json.loads(json.dumps(estimated.to_dict()))["states"] == estimated.to_pandas().to_dict("records")
    assert pickle.loads(pickle.dumps(estimated)) == estimated


def test_mean_of_numeric_outcome():
    net = ss.Network(
        [make_binary_node("X", 0.5), ss.Node("Y", [0, 10, 20], [[0.5, 0.5, 0], [0, 0.5, 0.5]], ["X"])]
    )
    assert effect(net, "Y", {"X": 1}).mean[1:4] == pytest.approx((15, 5, 10))
    with pytest.raises(ss.EvidenceError, match="Say what to compare with"):
        effect(net, "X", {"Y": 10})
    with pytest.raises(ss.EvidenceError, match="versus= must set 'X'"):
        effect(net, "Y", {"X": 1}, {"Y": 0})
    with pytest.raises(ss.ModelError, match="needs a Network"):
        effect(net.dag, "Y", {"X": 1})


def test_number_for_binned_treatment_selects_its_bin():
    dose = np.arange(400) / 10
    data, arcs, bins = pd.DataFrame({"X": dose, "Y": dose > 15}), [("X", "Y")], {"X": [10, 20]}
    net = ss.fit(arcs, data, bins=bins)
    assert "X=12 stands for its whole bin, (10, 20]." in estimate(arcs, data, "Y", {"X": 12}, bins=bins).notes
    for compare in partial(estimate_effect, arcs, data, bins=bins), partial(effect, net):
        assert "X=25 stands for its whole bin, >20." in repr(compare("Y", {"X": 12}, {"X": 25}))
        for equivalent in 19, "(10, 20]":
            with pytest.raises(ss.EvidenceError, match="same bin"):
                compare("Y", {"X": 12}, {"X": equivalent})


@pytest.mark.parametrize(("do", "given"), [("treated", "old"), ("spared", "young")])
def test_unobserved_label_is_an_empty_stratum(do, given):
    data = pd.DataFrame({"X": "spared", "W": "old", "Y": ["no", "yes"]})
    for call in estimate, estimate_effect:
        with pytest.raises(ss.DataError, match=r"no cases with (X='treated'|W='young')"):
            call([("X", "Y"), ("W", "Y")], data, "Y", {"X": do}, given={"W": given})


def test_notes_too_few_resamples():
    data = make_cases(BACK_DOOR, ["Z", "X", "Y"], 1000)
    assert "Ask for 200 or more" in repr(estimate(BACK_DOOR.dag, data, "Y", {"X": 1}, resamples=20))
    assert not estimate(BACK_DOOR.dag, data, "Y", {"X": 1}, resamples=200).notes


def test_rejects_evidence_that_the_intervention_excludes():
    with pytest.raises(ss.ImpossibleEvidence, match=r"'either' cannot occur under do\(lung=yes\)"):
        effect(ss.example("asia"), "dysp", {"lung": "yes"}, given={"either": "no"})


@pytest.mark.parametrize("has_missing", [False, True])
def test_partitioned_table_gives_same_estimate(has_missing):
    dask = pytest.importorskip("dask.dataframe")
    data = FRONT_DOOR.sample(900, seed=0).drop(columns="U")
    data.loc[has_missing & (data.index % 7 == 0), "M"] = None
    single, partitioned = (
        estimate(FRONT_DOOR.dag, table, "Y", {"X": 1}, hidden="U", resamples=3)
        for table in (data, dask.from_pandas(data, npartitions=3))
    )
    assert partitioned.summary().to_numpy() == pytest.approx(single.summary().to_numpy())


@pytest.mark.parametrize(
    ("convert", "message"), [(ss.Pag.from_dag, "a Pag. .* hidden"), (ss.Dag.cpdag, "a Pdag. .*to_dag")]
)
def test_a_partial_graph_is_rejected_with_a_remedy(convert, message):
    graph = convert(ss.Dag([("X", "Y")]))
    with pytest.raises(ss.ModelError, match=message):
        ss.causal.identify(graph, "Y", "X")
    with pytest.raises(ss.ModelError, match=message):
        ss.causal.estimate_effect(graph, pd.DataFrame({"X": [0, 1], "Y": [0, 1]}), "Y", {"X": 1})
