"""A table in any supported dialect is read with every row and value, or raises `DataError`."""

import csv
import io
import random
import warnings

import pandas as pd
import pytest

import sepset as ss
from sepset.tables.reading import get_notes, line_of, read_cells, read_chunks


def get_rows(frame):
    return [[None if pd.isna(cell) else cell for cell in row] for row in frame.to_numpy().tolist()]


def read_text(text, **options):
    return read_cells(io.BytesIO(text.encode()), **options)


def read_streamed(data, **options):
    return pd.concat([chunk.frame for chunk in read_chunks(io.BytesIO(data), **options)])


def write_workbook(rows, merged_ranges=()):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in rows:
        book.active.append(row)
    for cell_range in merged_ranges:
        book.active.merge_cells(cell_range)
    book.save(stream := io.BytesIO())
    return io.BytesIO(stream.getvalue())


LABELS = [
    "yes",
    "no",
    "New York",
    "a;b",
    "x, y",
    'say "hi"',
    "#1",
    "#ff0",
    "Total",
    "kg",
    "Note: x",
    "Größe",
    "<5",
]
COLUMN_GENERATORS = {
    "label": lambda rng: rng.choice(LABELS),
    "integer": lambda rng: str(rng.randrange(3000)),
    "decimal": lambda rng: f"{rng.uniform(0, 99):.{rng.randint(1, 2)}f}",
    "three_decimals": lambda rng: f"{rng.uniform(1, 2):.3f}",
    "censored": lambda rng: rng.choice(["<5", ">90", "7", "12", "40"]),
    "multiple_choice": lambda rng: rng.choice(["1", "3", "1,2", "1,20", "2,4"]),
}


def generate_table(rng):
    """Return a file's bytes, the options for reading it, and the expected rows."""
    separator = rng.choice(",;\t| ")
    mark = rng.choice(".,") if separator == ";" else "."
    kinds = rng.choices(list(COLUMN_GENERATORS), k=rng.randint(2, 5))
    has_header = rng.random() < 0.8
    if not has_header:  # without numbers, nothing distinguishes the first case from a header
        kinds += ["integer", "decimal", "integer", "decimal"]
    rows = [[COLUMN_GENERATORS[kind](rng) for kind in kinds] for _ in range(rng.randint(6, 30))]
    for index, kind in enumerate(kinds):
        if kind == "multiple_choice":
            rows[1][index], rows[2][index] = "1,2", "1,20"
    if separator != " ":
        for row in rng.sample(rows[3:], 2):
            row[rng.randrange(len(kinds))] = ""
    text, newline = io.StringIO(), rng.choice(["\n", "\r\n"])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=separator, lineterminator=newline, quoting=quoting)
    padding = [""] * (len(kinds) - 1) * (separator != " ") * rng.randint(0, 1)
    if has_header and rng.random() < 0.3:
        writer.writerows([["Annual survey", *padding], []])
    if has_header:
        writer.writerow([f"{kind}_{index}" for index, kind in enumerate(kinds)])
    for row in rows:
        cells = zip(row, kinds, strict=True)
        writer.writerow([cell.replace(".", mark) if "decimal" in kind else cell for cell, kind in cells])
    if rng.random() < 0.3:
        writer.writerow(["Source: the ministry", *padding])
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    # One accented word is too little for chardet to identify a legacy encoding.
    options = {"encoding": encoding} if encoding == "cp1252" else {}
    return text.getvalue().encode(encoding), options, [[cell or None for cell in row] for row in rows]


def test_generated_table_round_trips_or_raises():
    table_count, error_count = 150, 0
    for seed in range(table_count):
        data, options, expected = generate_table(random.Random(seed))
        try:
            frame = read_cells(io.BytesIO(data), **options)
        except ss.DataError:
            error_count += 1
            with pytest.raises(ss.DataError):
                read_streamed(data, **options)
        else:
            assert get_rows(frame) == expected, (seed, data)
            assert get_rows(read_streamed(data, **options)) == expected, (seed, data)
    assert error_count < table_count / 10


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a,b\n1.005,1\n1.012,"1,2"\n1.025,3\n', [["1.005", "1"], ["1.012", "1,2"], ["1.025", "3"]]),
        ("a\tb\nx\t1,2\ny\t1,20\n", [["x", "1,2"], ["y", "1,20"]]),
        ('a,b\nx,"61,5"\ny,"1,20"\n', [["x", "61.5"], ["y", "1.20"]]),
        ("a;b\n1,005;61,5\n", [["1.005", "61.5"]]),
        ("a;b\n1.5;61,5\n", [["1.5", "61.5"]]),
        ("a;b\nx;n.d.\ny;61,5\nz;<0,1\n", [["x", "n.d."], ["y", "61.5"], ["z", "<0,1"]]),
        ("a;b\nx;1,2\ny;1,2,3\n", [["x", "1,2"], ["y", "1,2,3"]]),
        ("a,b,c\nx,u,1\ny,v,2\n,Total,3\n", [["x", "u", "1"], ["y", "v", "2"]]),
        ("# by Ann, 2024\na,b\nx,2\n", [["x", "2"]]),
        ("# a,b\n1,2\n", [["1", "2"]]),
        ('"South";20\n Source: the ministry', [["South", "20"]]),
        ("// ~->[CASE-1]->~\nA B\nyes x\n// checked\nno *\n", [["yes", "x"], ["no", None]]),
        ("a;b\n#DIV/0!;1,5\n2,5;#N/A\n", [[None, "1.5"], ["2.5", None]]),
        ("a,b\n<5,<0.1\n7,3\n9,4\n8,5\n", [["<5", "<0.1"], ["7", "3"], ["9", "4"], ["8", "5"]]),
        ("id,a,b\n,(kg),mg/dL\nP1,7,3\n", [["P1", "7", "3"]]),
        ("#1,2.5,7\n#2,3.5,9\n#3,1.5,8\n", [["#1", "2.5", "7"], ["#2", "3.5", "9"], ["#3", "1.5", "8"]]),
        ("a,b\nx,1\nNew York,\n", [["x", "1"], ["New York", None]]),
        ("a,b\nTotal,1\nBP,2\nTotal,3\n", [["Total", "1"], ["BP", "2"], ["Total", "3"]]),
    ],
)
def test_cases_are_neither_dropped_nor_changed(text, expected):
    assert get_rows(read_text(text)) == expected


@pytest.mark.parametrize(
    "footer",
    [
        " Source: the ministry\n",
        "Source: the ministry;\n",
        ";\nNotes:;\nFigures are rounded;\n",
        "\nAll figures are provisional\n",
        "Total;30\n\n* provisional figures\n",
        "(2 rows)\n",
    ],
)
def test_footer_is_skipped(footer):
    text = '"region";"count"\n"North";10\n"South";20\n' + footer
    for frame in read_text(text), read_streamed(text.encode()):
        assert get_rows(frame) == [["North", "10"], ["South", "20"]]
        assert "were skipped" in " ".join(get_notes(frame))


@pytest.mark.parametrize(
    ("text", "message", "options", "row_count"),
    [
        ("a,b\nBP,1\nShell,2\nTotal,7\n", "Line 4 .*skip_footer=0", {"skip_footer": 0}, 3),
        ("a,b\nx,1\ny,2\nExported by the ministry,\n", "Line 4 .*skip_footer=1", {"skip_footer": 1}, 2),
        ("id,a,b\nP1,low,low\nP2,1,2\nP3,3,4\nP4,5,6\n", "Line 2 .*skip=0", {"skip": 0}, 4),
        ("x,,\n\ny,2.5,7\nz,3.5,9\n", "Line 1 .*skip=0", {"skip": 0, "header": False}, 3),
        ("Name:,Ann\nDate:,today\n\na,b\nx,2\ny,4\n", "Line 4 .*skip=3", {"skip": 3}, 2),
        ("a,b\nx,2\ny,4\nz,5\n,11\n", "Line 5 .*skip_footer=1", {"skip_footer": 1}, 3),
        ("a\nx\ny\nSource: the ministry\n", "Line 4 .*skip_footer=1", {"skip_footer": 1}, 2),
        ("P1,<5,3.5\nP2,7,2.5\nP3,9,1.5\n", "Line 1 .*header=False", {"header": False}, 3),
        ("a;b\n1.005;1\n1.012;1,2\n", "'1.005' on line 2 .*decimal=", {"decimal": "."}, 2),
        ('a,b\n"1,005",1.2\n', "'1,005' on line 2 .*decimal=", {"decimal": ","}, 1),
        ("1,5 2,5\n3,5 4,5\n", "Line 1 .*separator='space'", {"separator": "space"}, 2),
    ],
)
def test_ambiguity_error_names_resolving_option(text, message, options, row_count):
    with pytest.raises(ss.DataError, match=message):
        read_text(text)
    assert len(read_text(text, **options)) == row_count


def test_spaces_inside_cells_do_not_split_a_table_without_a_header():
    frame = read_text("".join(f"Town Number{i},{i}.5,{i},{i}.25\n" for i in range(1, 41)))
    assert frame.shape == (40, 4)
    assert get_rows(frame)[0] == ["Town Number1", "1.5", "1", "1.25"]


def test_footer_may_span_chunks(monkeypatch):
    monkeypatch.setattr("sepset.tables.reading.delimited._CELLS_PER_CHUNK", 1)
    text = "a,b\n" + "x,1\n" * 4095 + "Source: the ministry\nNote: provisional\n"
    assert len(read_text(text)) == len(read_streamed(text.encode())) == 4095


def test_rejects_decimal_mark_that_changes_between_chunks(monkeypatch):
    monkeypatch.setattr("sepset.tables.reading.delimited._CELLS_PER_CHUNK", 1)
    data = ("a\tb\n" + "x\t1.250\n" * 5000 + "x\t0,5\n" * 100).encode()
    with pytest.raises(ss.DataError, match=r"'1\.250' on line 2|line \d+.*decimal="):
        read_streamed(data)


@pytest.mark.parametrize("decimal", [None, ".", ","])
def test_number_cells_of_a_workbook_are_never_rescaled(decimal):
    book = write_workbook([["gravity", "symptoms"], [1.005, 1], [1.012, "1,2"], [1.025, 3]])
    frame = read_cells(book, decimal=decimal)
    assert frame["gravity"].tolist() == ["1.005", "1.012", "1.025"]
    assert frame["symptoms"].tolist() == ["1", "1.2" if decimal == "," else "1,2", "3"]


def test_merged_cells_errors_and_formulas_without_values():
    rows = [
        ["Survey"],
        ["ward", "age", "dose"],
        ["A", 30, "#REF!"],
        [None, 40, "=B4*2"],
        [None, 50, 5],
        ["B", 60, 6],
    ]
    frame = read_cells(write_workbook([*rows, ["Source: the ministry"]], ["A1:C1", "A3:A5", "A7:C7"]))
    assert get_rows(frame) == [["A", "30", None], ["A", "40", None], ["A", "50", "5"], ["B", "60", "6"]]
    notes = " ".join(get_notes(frame))
    assert "'#REF!' in column 'dose'" in notes
    assert "'C4' have no stored value" in notes


ARFF = """\
% The weather
@RELATION weather

@attribute 'the outlook' {sunny, 'light, rain'}
@attribute temperature numeric
@attribute remark string
@data
sunny, 1.005, 'it\\'s 50% "dry"' % a comment
% another
'light, rain',?,none
"""


def test_reads_dense_arff_and_rejects_sparse():
    frame = read_text(ARFF)
    assert list(frame) == ["the outlook", "temperature", "remark"]
    assert get_rows(frame) == [["sunny", "1.005", 'it\'s 50% "dry"'], ["light, rain", "?", "none"]]
    assert line_of(frame, 1) == 10
    with pytest.raises(ss.DataError, match="Sparse"):
        read_text(ARFF + "{0 sunny}\n")


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "NumCases\tA\n900\tyes\n100\tno\n",
        "// ~->[CASE-1]->~\n// By Ann\n\nIDnum  NumCases  A\n1  900  yes\n2  100  no\n3 50 *\n",
    ],
)
def test_netica_weights_identifier_and_missing_values(text, is_streamed, tmp_path):
    (tmp_path / "cases.txt").write_text(text)
    network = ss.learn(tmp_path if is_streamed else tmp_path / "cases.txt")
    assert list(network.variables) == ["A"]
    assert network["A"].states == ("no", "yes")
    assert network.query("A")["yes"] == pytest.approx(0.9, abs=1e-3)


def test_rejects_netica_uncertain_findings():
    with pytest.raises(ss.DataError, match="'A' has uncertain findings"):
        read_text("IDnum\tA\n1\t{yes,no}\n2\tno\n")


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/x", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("pattern", ["", "data", "data/*.parquet", "**/*.parquet"])
def test_rejects_files_of_versioned_table(log, pattern, tmp_path):
    for name in log, "data/part.parquet":
        (tmp_path / name).parent.mkdir()
        pd.DataFrame({"a": [1]}).to_parquet(tmp_path / name)
    with pytest.raises(ss.DataError, match="since deleted"):
        ss.read_table(tmp_path / pattern)


def test_lock_and_system_files_in_a_directory_are_skipped(tmp_path):
    for name in "cases.csv", "cases.csv~", "~$book.xlsx", "desktop.ini", "Thumbs.db":
        (tmp_path / name).write_text("a,b\nx,y\n")
    assert get_rows(ss.read_table(tmp_path)) == [["x", "y"]]


def test_concatenation_keeps_many_categories(tmp_path):
    for part in range(2):
        (tmp_path / f"{part}.csv").write_text("name\n" + "".join(f"n{part}_{i}\n" for i in range(15_000)))
    assert ss.read_table(tmp_path)["name"].nunique() == 30_000


@pytest.fixture
def survey_path(tmp_path):
    rows = "yes,yes,1\nno,no,1\nyes,no,1\nyes,yes,1\n" * 5
    (path := tmp_path / "in" / "survey.csv").parent.mkdir()
    path.write_text(f"Survey\n\nA,B,n\n{rows},,\n{rows}Total,,40\nSource: the ministry\n")
    return path


OPERATIONS = {
    "predict": lambda network, path: network.predict(path, "B"),
    "predict_proba": lambda network, path: network.predict_proba(path, "B"),
    "log_likelihood": lambda network, path: network.log_likelihood(path),
    "write_predictions": lambda network, path: ss.write_predictions(network, path, "B", "out.csv"),
    "learn_structure": lambda _, path: ss.learn_structure(path, ignore="n"),
    "independence_test": lambda _, path: ss.independence_test(path, "A", "B"),
    "check_graph": lambda network, path: ss.check_graph(network, path),
}


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_assumptions_give_one_warning(operation, is_streamed, survey_path, monkeypatch):
    monkeypatch.chdir(survey_path.parent.parent)
    path = survey_path.parent if is_streamed else survey_path
    with warnings.catch_warnings(action="error"):
        network = ss.fit([("A", "B")], path)
        assert "title" in str(ss.learn(path).report)
    with pytest.warns(ss.SepsetWarning) as caught:
        OPERATIONS[operation](network, path)
    assert [warning.filename for warning in caught if "title" in str(warning.message)] == [__file__]


@pytest.mark.filterwarnings("ignore::sepset.SepsetWarning")
def test_learning_predicting_and_tracking_read_the_same_rows(survey_path, tmp_path):
    network = ss.fit([("A", "B")], survey_path)
    chain = ss.fit_dynamic([("A[t-1]", "A"), ("A", "B")], survey_path)
    assert network.report.rows == 40
    assert len(network.predict(survey_path, "B")) == len(network.predict(survey_path.parent, "B")) == 41
    assert ss.write_predictions(network, survey_path, "B", tmp_path / "out.csv").rows == 41
    assert len(chain.filter(survey_path).to_pandas()) == 41
