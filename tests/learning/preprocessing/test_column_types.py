"""Column type inference, and the options and models that override it."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sepset as ss
from sepset.learning.preprocessing import encoding
from sepset.tables.reading import read_table
from tests.learning.data import STUDENT, get_column_report

LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]


def fit_single_column(cells, make_frame=pd.DataFrame, **options):
    return ss.fit(ss.Dag([], ["X"]), make_frame({"X": cells}), prior="mle", **options)


def write_csv(tmp_path, text):
    (tmp_path / "cases.csv").write_text(text, encoding="utf-8")
    return tmp_path / "cases.csv"


@pytest.mark.parametrize("make_frame", LIBRARIES)
@pytest.mark.parametrize(
    ("cells", "states", "value_type", "counts"),
    [
        (["b", "a", "b", None], ("a", "b"), None, [1, 2]),
        ([" b", "b ", "", "a"], ("a", "b"), None, [1, 2]),
        ([10, 9, -1, 9], ("-1", "9", "10"), "integer", [1, 2, 1]),
        ([300, 200, 300], ("200", "300"), "integer", [1, 2]),
        ([2.0, None, 1.0, float("nan")], ("1", "2"), "integer", [1, 1]),
        ([0.5, 10.0, 2.0], ("0.5", "2", "10"), "float", [1, 1, 1]),
        ([True, False, True], ("False", "True"), "boolean", [1, 2]),
        ([True, True], ("True",), "boolean", [2]),
        (["10", "9", "9.0", "many"], ("9", "10", "many"), None, [2, 1, 1]),
        (["0_5", "5", "007"], ("5", "007", "0_5"), None, [1, 1, 1]),
        ([2**60 + 1, 2**60], (str(2**60), str(2**60 + 1)), "integer", [1, 1]),
        (["None", "Mild", "NA", "?"], ("Mild", "None"), None, [1, 1]),
        (["1", "None", "-", "2"], ("1", "2"), None, [1, 1]),
    ],
)
def test_states_are_sorted_distinct_values(make_frame, cells, states, value_type, counts):
    node = fit_single_column(cells, make_frame)["X"]
    assert (node.states, node.value_type, node.counts.tolist()) == (states, value_type, counts)


def test_categorical_keeps_order_unused_categories_and_markers():
    levels = ["low", "NA", "high"]
    for cells, make_frame in [
        (pd.Categorical(["high", "NA"], levels), pd.DataFrame),
        (pl.Series(["high", "NA"], dtype=pl.Enum(levels)), pl.DataFrame),
    ]:
        node = fit_single_column(cells, make_frame)["X"]
        assert (list(node.states), node.counts.tolist()) == (levels, [0, 1, 1])


@pytest.mark.parametrize("count", [30, 200, 255])
def test_supports_many_declared_categories(count):
    levels = [str(level) for level in range(count, 0, -1)]
    node = fit_single_column(pd.Categorical([*levels * 3, levels[-1], None], levels))["X"]
    assert (list(node.states), node.counts.tolist()) == (levels, [3] * (count - 1) + [4])


def test_fast_path_matches_column_profile(monkeypatch):
    frame = STUDENT.sample(50, seed=0)
    frame = frame.join(frame.astype(str).add_suffix(" text")).assign(dense=[3, 4] * 25, sparse=[7, -2] * 25)
    frame["long"] = pd.Categorical([f"s{i % 22}" for i in range(50)])
    fast_result = encoding.encode_dataset(frame, {})
    monkeypatch.setattr(encoding, "encode_simple_column", lambda *_: None)
    profiled_result = encoding.encode_dataset(frame, {})
    assert fast_result.variables == profiled_result.variables
    assert np.array_equal(fast_result.cases.codes, profiled_result.cases.codes)


@pytest.fixture(scope="module")
def mixed_frame():
    random = np.random.default_rng(0)
    size = random.normal(size=500)
    return pd.DataFrame(
        {
            "row": np.arange(500),
            "patient_id": random.integers(1000, 1100, 500),
            "comment": [f"note {i}" for i in range(500)],
            "size": size,
            "large": size + random.normal(size=500) / 4 > 0,
            "planet": "Earth",
            "coin": random.choice(["heads", "tails"], 500),
            "blank": None,
            "dose": ["<5", *map(str, random.random(499))],
        }
    )


def test_infers_and_reports_each_column_type(mixed_frame):
    network = ss.learn(mixed_frame)
    assert network.variables == ("size", "large", "planet", "coin")
    assert {report.name: report.use for report in network.report.columns if report.use != "states"} == {
        "size": "binned",
        **dict.fromkeys(["row", "patient_id", "comment", "blank", "dose"], "left out"),
    }
    assert network.report.isolated == ("planet", "coin")
    assert network.report.rows == 500
    for expected in (
        "planet: constant",
        "blank: left out: every cell is empty",
        "text such as '<5'",
        "size: 5 bins",
    ):
        assert expected in str(network.report)


def test_learn_structure_warns_about_excluded_columns(mixed_frame):
    with pytest.warns(ss.SepsetWarning, match="'comment' was left out"):
        dag = ss.learn_structure(mixed_frame, ignore="coin", tiers=[["row", "large"], ["size"]])
    assert dag == ss.Dag([("large", "size")], ["size", "large", "planet"])


def test_required_column_is_never_excluded(mixed_frame):
    assert len(ss.fit([("row", "coin")], mixed_frame)["row"].states) == 4
    with pytest.raises(ss.DataError, match=r"'comment' cannot be a variable: too many states \(500"):
        ss.fit([("comment", "coin")], mixed_frame)
    with pytest.raises(ss.DataError, match="'blank' cannot be a variable: every cell is empty"):
        ss.fit([("blank", "coin")], mixed_frame)


def test_missing_markers_are_reported_and_overridable():
    cells = ["y", "n", "?", "y", "skip"]
    assert get_column_report(fit_single_column(cells), "X").remark == "'?' read as missing"
    assert fit_single_column(cells, missing=[])["X"].states == ("?", "n", "skip", "y")
    network = fit_single_column(cells, missing={"X": ["skip"]})
    assert network["X"].states == ("?", "n", "y")
    assert get_column_report(network, "X").remark == "'skip' read as missing; '?' read as a state"
    assert get_column_report(network, "X").missing == 1


def test_numeric_marker_is_missing_in_predictions():
    frame = pd.DataFrame({"X": [*range(100), -99, -99], "Y": ["a"] * 50 + ["b"] * 52})
    network = ss.fit([("X", "Y")], frame, missing=[-99], bins=2)
    assert network["X"].bins == (49,)
    posteriors = network.predict_proba(pd.DataFrame({"X": [-99.0, None, -98.0]}), "Y")["a"]
    assert posteriors[0] == pytest.approx(posteriors[1])
    assert posteriors[2] > 0.95


def test_model_states_take_precedence_over_default_markers(tmp_path):
    model = ss.Network(
        [
            ss.Node("A", ["None", "NA", "TRUE"], [0.5, 0.25, 0.25]),
            ss.Node("B", ["no", "yes"], [[0.9, 0.1], [0.2, 0.8], [0.5, 0.5]], ["A"]),
        ]
    )
    path = write_csv(tmp_path, "A,B\nNone,no\nNA,yes\nNA,NA\nTRUE,?\n?,\n")
    assert ss.fit(model, path, prior="mle")["A"].counts.tolist() == [1, 2, 1]
    assert model.predict_proba(path, "B")["yes"].tolist() == pytest.approx([0.1, 0.8, 0.8, 0.5, 0.375])
    assert np.exp(model.log_likelihood(path)).tolist() == pytest.approx([0.45, 0.2, 0.25, 0.25, 1])


def test_unknown_value_error_names_the_line(tmp_path):
    network = ss.learn(write_csv(tmp_path, "A,B\n" + "x,1\ny,2\n" * 20))
    path = write_csv(tmp_path, "A,B\nx,1\nz,2\n")
    for call in (
        lambda: network.predict(path, "B"),
        lambda: ss.fit(network, path),
        lambda: ss.update(network, path),
    ):
        with pytest.raises(ss.DataError, match="Column 'A', line 3: 'z' is not one of its states"):
            call()
    assert network.predict_proba(path, "B", unknown="missing")["1"][1] == pytest.approx(0.5)


def test_predictions_match_the_dtype_of_the_input(tmp_path):
    path = write_csv(tmp_path, "A,B\n" + "x,1\ny,2\n" * 20)
    network = ss.learn(path)
    assert network.predict(path, "B").tolist()[:2] == [1, 2]
    for frame in read_table(path), pd.read_csv(path):
        assert (network.predict(frame, "B") == frame["B"]).all()


@pytest.mark.parametrize("make_frame", LIBRARIES)
@pytest.mark.parametrize("values", [[7, 3], [True, False], [0.5, 2.5], ["7", "3"]])
def test_predictions_have_the_learned_value_type(make_frame, values):
    frame = make_frame({"A": ["x", "y"] * 5, "B": values * 5})
    predicted = ss.fit([("A", "B")], frame).predict(frame, "B")
    actual = predicted.to_pylist() if make_frame is pa.table else predicted.to_list()
    assert (actual, type(actual[0])) == (values * 5, type(values[0]))


@pytest.mark.parametrize("make_frame", LIBRARIES)
def test_impossible_rows_can_be_marked(make_frame):
    network = ss.fit(
        [("A", "B"), ("B", "C")], make_frame({"A": [0, 1], "B": [0, 1], "C": [5, 6]}), prior="mle"
    )
    frame = make_frame({"A": [1, 0, 0], "B": [1, 1, 0]})
    with pytest.raises(ss.ImpossibleEvidence, match=r'row 1 .*impossible="mark"'):
        network.predict(frame, "C")
    labels = pl.Series(pa.array(network.predict(frame, "C", impossible="mark")))
    assert labels.to_list() == [6, None, 5]
    posteriors = np.asarray(network.predict_proba(frame, "C", impossible="mark")["6"])
    np.testing.assert_array_equal(posteriors, [1, np.nan, 0])


def test_states_option_fixes_order_and_rejects_other_values():
    node = fit_single_column([1, 3, 3], states={"X": [3, 2, 1]})["X"]
    assert (node.states, node.value_type, node.counts.tolist()) == (("3", "2", "1"), "integer", [2, 0, 1])
    with pytest.raises(ss.DataError, match=r"row 1 .*4 is not one of its states"):
        fit_single_column([1, 4], states={"X": [1, 2]})


def test_zero_padded_codes_are_not_numeric():
    codes = [f"{number:03}" for number in range(30)]
    assert list(fit_single_column(codes * 5)["X"].states) == codes
    assert get_column_report(ss.learn(pd.DataFrame({"X": codes, "Y": 1})), "X").use == "left out"


def test_frequency_weighted_column_is_not_an_identifier():
    frame = pd.DataFrame({"X": [f"kind {i}" for i in range(30)], "n": 50})
    assert len(ss.learn(frame, weights="n")["X"].states) == 30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, -1]}, r"row 1 .*-1 cannot be a weight"),
        ({"weights": [1, None]}, "an empty cell cannot be a weight"),
        ({"weights": [1, float("inf")]}, "inf cannot be a weight"),
        ({"weights": "T"}, "Column 'T', row 0 .*'p' cannot be a weight"),
        ({"weights": [0, 0]}, "every weight is zero"),
        ({"weights": [1]}, "each of the 2 rows"),
        ({"weights": "w"}, "no column 'w' for the weights"),
        ({"weights": "B"}, "'B' cannot be a variable too"),
        ({"states": {"C": [1]}}, "no column 'C' for states="),
        ({"bins": {"A": 2}}, "'A' cannot be binned, because 'x'"),
        ({"bins": "quantiles"}, "Did you mean 'quantile'"),
        ({"bins": "mdl"}, "need a column to supervise"),
        ({"bins": 1}, "2 or more"),
        ({"interventions": "T"}, "'p', is neither a column's name"),
        ({"interventions": {"C": [True, False]}}, "no variable 'C' to intervene on"),
        ({"interventions": {"A": [2, 0]}}, "2 is not true or false"),
        ({"prior": "bdue"}, "Did you mean 'bdeu'"),
        ({"equivalent_sample_size": 0}, "above 0"),
        ({"restarts": 0}, "restarts must be"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_rejects_invalid_options(options, message):
    with pytest.raises(ss.DataError, match=message):
        ss.fit([("A", "B")], pd.DataFrame({"A": ["x", "y"], "B": [1, 2], "T": ["p", "q"]}), **options)


def test_rejects_unusable_data_tables():
    with pytest.raises(ss.DataError, match=r"no column for 'Grades'. Did you mean 'Grade'.*hidden="):
        ss.fit([("Grades", "Letter")], STUDENT.sample(5, seed=0))
    with pytest.raises(ss.DataError, match="no rows"):
        ss.learn(STUDENT.sample(0))
    with pytest.raises(ss.DataError, match=r"No column .*'X' .*empty"):
        ss.learn(pd.DataFrame({"X": [None, None]}))
    with pytest.raises(TypeError, match="Did you mean 'max_parents'"):
        ss.learn(STUDENT.sample(5, seed=0), max_parent=1)
