"""Untidy data tables are read like clean ones, or the report says how they were read."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sepset as ss
from sepset.tables.reading import read_table
from tests.learning.data import STUDENT, get_column_report

AGES = [str(age) for age in range(18, 78)] * 5


def learn_column(cells, **options):
    return ss.learn(pd.DataFrame({"X": cells, "Y": "y"}), **options)


@pytest.mark.parametrize("stray_strings", [["4o"], ["unknown"] * 100])
def test_stray_strings_exclude_a_numeric_column(stray_strings):
    report = get_column_report(learn_column(AGES + stray_strings), "X")
    assert report.use == "left out" and f"text such as {stray_strings[0]!r}" in report.remark
    assert learn_column(AGES + stray_strings, missing=stray_strings[0])["X"].bins
    network = ss.fit([("X", "Y")], pd.DataFrame({"X": AGES + stray_strings, "Y": "y"}))
    assert "61 states, for it has numbers mixed with text" in get_column_report(network, "X").remark


def test_merged_frame_from_a_file_is_binned(tmp_path):
    pd.DataFrame({"X": [*AGES, "NA"], "Y": "y"}).to_csv(tmp_path / "cases.csv", index=False)
    frame = read_table(tmp_path / "cases.csv")
    merged = frame.merge(pd.DataFrame({"Y": ["y"], "Z": ["z"]}))
    assert ss.learn(merged)["X"].bins == ss.learn(frame)["X"].bins != ()
    assert len(learn_column(pd.Categorical(AGES, ordered=True))["X"].states) == 60


@pytest.mark.parametrize(
    ("cells", "remark"),
    [
        (pd.Categorical(["y", "n", "?"]), "'?' read as a state"),
        (["Yes", "Yes", "yes", "no"], "'yes' merged with the same in another letter case"),
        (["Aa", "aa", "b"], "'Aa', 'aa' kept apart; to merge them, give them one letter case"),
        (["1.1", "1.10", "2", "2.0"], "'1.10' merged with an equal number"),
        ([f"town {i}" for i in range(40)] * 3, "40 states"),
    ],
)
def test_unexpected_states_are_reported(cells, remark):
    assert get_column_report(learn_column(cells), "X").remark == remark


def test_mixed_letter_case_matches_clean_table(tmp_path):
    rng = np.random.default_rng(0)
    plans = rng.choice(["Basic", "Pay as you go", "Élite"], 600)
    clean = pd.DataFrame(
        {"Plan": plans, "Left": np.where(rng.random(600) < 0.1 + 0.6 * (plans == "Basic"), "Yes", "No")}
    )
    mixed_case = clean.map(
        lambda text: rng.choice([text, text.lower(), text.upper(), text.title()], p=[0.7, 0.1, 0.1, 0.1])
    )
    mixed_case.to_csv(file := tmp_path / "typed.csv", index=False)
    expected = ss.learn(clean)
    assert len(expected.dag.arcs) == 1
    for table in mixed_case, file:
        assert ss.learn(table).nodes == ss.fit(expected, table).nodes == expected.nodes
        assert np.array_equal(expected.predict_proba(table, "Left"), expected.predict_proba(clean, "Left"))


@pytest.mark.parametrize(
    "cells",
    [
        ["AA", "Aa", "aa"],
        ["AABB", "aabb"],
        ["AaBb", "AABb"],
        ["ABC", "Abc", "aBc", "abc"],
        ["mW", "MW"],
        ["CO", "Co"],
        ["a", "A"],
        ["Type Aa", "Type aa"],
        ["5 mW", "5 MW"],
        pd.Categorical(["Yes", "yes"]),
    ],
)
def test_significant_letter_case_is_preserved(cells):
    assert set(learn_column(cells)["X"].states) == set(cells)


def test_boolean_strings_merge_in_any_letter_case():
    assert learn_column(["TRUE", "TRUE", "tRUE", "true", "FALSE"])["X"].states == ("FALSE", "TRUE")


def test_case_sensitive_state_rejects_other_spellings():
    cases = (["AA", "Aa"], "aa"), (["MW", "kW"], "mW"), (["Yes", "YES"], "yes"), (["ABC", "aBc"], "abc")
    for states, cell in cases:
        net = ss.Network([ss.Node("X", states, [0.5, 0.5])])
        with pytest.raises(ss.DataError, match="not one of its states"):
            net.log_likelihood(pd.DataFrame({"X": [cell]}))


@pytest.mark.parametrize(
    "format_dates", [list, lambda days: days.strftime("%d/%m/%Y"), lambda days: days.astype(str)]
)
@pytest.mark.parametrize("repeat_count", [1, 12])
def test_date_columns_are_reported_as_dates(format_dates, repeat_count):
    days = pd.date_range("2020-01-01", periods=40).repeat(repeat_count)
    assert get_column_report(learn_column(format_dates(days)), "X").remark.startswith(
        "left out: dates (40 distinct"
    )


@pytest.mark.parametrize("size", [10, 12, 13, 15])
@pytest.mark.parametrize("leading_weights", [[], [2], [0], [0, 2], [0, 0, 0, 3]])
def test_frequency_weights_and_repeated_rows_give_the_same_bins(size, leading_weights):
    frame, weights = (
        pd.DataFrame({"X": np.arange(size) + 0.5}),
        leading_weights + [1] * (size - len(leading_weights)),
    )
    graph = ss.Dag(variables=["X"])
    expected = ss.fit(graph, frame.loc[frame.index.repeat(weights)])
    assert ss.fit(graph, frame, weights=weights)["X"].bins == expected["X"].bins


def test_booleans_merge_with_their_strings():
    node = learn_column([True, "TRUE", "True", False, "FALSE"], prior="mle")["X"]
    assert (node.states, node.counts.tolist()) == (("False", "True"), [2, 3])


def test_few_distinct_integers_are_not_an_identifier():
    assert learn_column([23, 25, 21, 30, 28, 22, 27, 31, 24, 33])["X"].bins
    assert "X" not in learn_column(range(10))


@pytest.mark.parametrize("second", ["2020-01-02 00:00", "2020-01-02 12:30"])
def test_dates_match_between_file_and_frame(tmp_path, second):
    frame = pd.DataFrame({"X": pd.to_datetime(["2020-01-01 00:00", second] * 5), "Y": ["a", "b"] * 5})
    frame.to_csv(path := tmp_path / "cases.csv", index=False)
    network = ss.fit([("X", "Y")], frame)
    assert network == ss.fit([("X", "Y")], path)
    for table in frame, path, pl.from_pandas(frame):
        assert list(network.predict(table, "Y")) == ["a", "b"] * 5
    assert list(network.predict(pd.DataFrame({"X": ["2020-01-01", "2020-01-01T00:00:00"]}), "Y")) == ["a"] * 2


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_boolean_predictions_match_the_dtype_of_the_input(tmp_path, make_frame):
    (path := tmp_path / "cases.csv").write_text("X,Y\n" + "a,TRUE\nb,FALSE\n" * 5)
    network = ss.fit([("X", "Y")], path)
    assert np.array(network.predict(make_frame({"X": ["a"], "Y": [False]}), "Y")).tolist() == [True]
    assert np.array(network.predict(make_frame({"X": ["a"]}), "Y")).tolist() == ["TRUE"]


def test_identifier_is_detected_despite_survey_weights():
    names = [f"name {i}" for i in range(100)]
    assert "X" not in learn_column(names, weights=np.linspace(500, 1500, 100))


@pytest.mark.parametrize("weight", [0.01, 999.5])
def test_arbitrarily_scaled_weights_are_reported(weight):
    frame = STUDENT.sample(100, seed=0).assign(w=weight)
    assert f"The weights average {weight}" in str(ss.learn(frame, weights="w").report)
    with pytest.warns(ss.SepsetWarning, match="divide them by their mean"):
        ss.learn_structure(frame, weights="w")
    assert not ss.learn(frame.assign(w=1000), weights="w").report.notes


def test_rejects_intervention_on_the_intervention_column():
    with pytest.raises(ss.DataError, match=r"row 1 .*refers to the column 'INT' itself"):
        ss.learn(pd.DataFrame({"INT": [0, 1], "X": [1, 2]}), interventions="INT")


def test_rejects_column_in_both_states_and_bins():
    with pytest.raises(ss.DataError, match="both states= and bins="):
        learn_column([0, 1, 2], states={"X": [0, 1, 2]}, bins={"X": [1]})


def test_control_characters_in_column_names_are_escaped():
    assert "P(\\x1b[2J)" in str(ss.learn(pd.DataFrame({"\x1b[2J": ["a", "b"]})))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_low_precision_float_on_an_edge_falls_in_the_lower_bin(dtype):
    assert learn_column(np.array([0.1, 0.7], dtype), bins={"X": [0.1, 0.7]}, prior="mle")["X"].counts[2] == 0


@pytest.mark.parametrize("row_count", [30, 300_000])
def test_merged_frame_from_a_file_keeps_its_missing_markers(tmp_path, row_count):
    cells = np.resize(["a", "b", "?"], row_count)
    pd.DataFrame({"X": cells, "Y": "y"}).to_csv(tmp_path / "cases.csv", index=False)
    regions = pd.DataFrame({"Y": "y", "Region": pd.Categorical(["EU", "NA"])})
    merged = read_table(tmp_path / "cases.csv").merge(regions)
    network = ss.fit([("Region", "X")], merged[merged.Y == "y"].copy())
    assert network["X"].states == ("a", "b")
    assert network["Region"].states == ("EU", "NA")


@pytest.mark.parametrize("convert_frame", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("weight", [1, 0.75])
def test_zero_weight_rows_act_as_absent_rows(convert_frame, weight):
    frame = STUDENT.sample(300, seed=0).astype(str).assign(Age=AGES, w=weight)
    extra_rows = frame[:3].assign(Grade=["Z", None, "?"], Age=["unknown", "900", None], w=0)
    data = convert_frame(pd.concat([extra_rows, frame], ignore_index=True))
    expected = ss.learn(frame, weights="w")
    assert ss.learn(data, weights="w") == expected
    assert ss.fit(expected, data, weights="w") == expected
    assert ss.graph_score(expected, data, weights="w") == pytest.approx(expected.report.bic, rel=0.01)
    assert ss.evaluate(data, "Grade", weights="w").log_likelihood == pytest.approx(
        ss.evaluate(frame, "Grade", weights="w").log_likelihood
    )
