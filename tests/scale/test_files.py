"""Directories and patterns as input, and files and directories as output."""

import gzip
import io
import os
import stat
import tempfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sepset as ss
from sepset.tables.executors import sizes
from tests.scale.tables import (
    ASIA,
    STUDENT,
    assert_same_network,
    sample_strings,
    split_frame,
    write_parquet_directory,
)

pytestmark = pytest.mark.usefixtures("small_partitions")
FRAME = sample_strings(STUDENT, 3000)


@pytest.fixture
def directory(tmp_path):
    return write_parquet_directory(FRAME, tmp_path / "cases", list(range(0, 3000, 250)))


def test_directory_is_read_in_natural_sort_order(directory):
    (directory / "_SUCCESS").touch()
    (directory / ".part.1.parquet.crc").touch()
    for path in directory, directory / "*.parquet", directory.parent / "**" / "part.*":
        assert ss.read_table(path).astype(str).equals(FRAME)


def test_hive_directories_add_columns(tmp_path):
    frame = FRAME.assign(year=[2023, 2024, 2025] * 1000, site=["a/b", "é =", None] * 1000)
    pq.write_to_dataset(pa.Table.from_pandas(frame), tmp_path / "log", partition_cols=["year", "site"])
    net = ss.fit([("year", "Grade"), ("year", "site")], tmp_path / "log")
    assert (net["year"].value_type, net["site"].states) == ("integer", ("a/b", "é ="))
    assert net["Grade"].counts.tolist() == ss.fit([("year", "Grade")], frame)["Grade"].counts.tolist()
    assert ss.read_table(tmp_path / "log" / "year=202[34]" / "*")["year"].nunique() == 2


def test_text_files_may_differ_in_layout(tmp_path):
    first, second = split_frame(FRAME, [1000])
    first.to_csv(tmp_path / "a.csv", index=False)
    second[FRAME.columns[::-1]].to_csv(tmp_path / "b.csv.gz", sep=";", index=False)
    assert_same_network(ss.fit(STUDENT, tmp_path / "*.csv*"), ss.fit(STUDENT, FRAME))
    (tmp_path / "c.csv").write_text(",".join(FRAME.columns) + "\neasy,low,A,low,weak\neasy,low,F,low,weak\n")
    with pytest.raises(ss.DataError, match=r"line 3 of .*c\.csv: 'F'"):
        ss.fit(STUDENT, tmp_path)


def test_large_row_group_is_read_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(sizes, "PARTITION_BYTES", 10_000)
    FRAME.assign(Grade=[*FRAME["Grade"][:-1], "F"]).to_parquet(path := tmp_path / "one.parquet")
    assert_same_network(ss.learn(path), ss.learn(ss.read_table(path)))
    with pytest.raises(ss.DataError, match=r"row 2999 \(counting from 0\)"):
        ss.fit(STUDENT, path)


def test_streams_and_gzip_are_scanned_too():
    for content in FRAME.to_csv(index=False).encode(), gzip.compress(FRAME.to_parquet()):
        assert_same_network(ss.fit(STUDENT, ss.scan_table(io.BytesIO(content))), ss.fit(STUDENT, FRAME))


def test_numbers_of_different_widths_are_one_column(tmp_path):
    columns = [pa.array([1], pa.int8()), pa.array([0.1], pa.float32()), pa.array([0.1, 1.0]), pa.nulls(1)]
    for number, column in enumerate(columns):
        pq.write_table(
            pa.table({"x": column, "d": [Decimal("1.10")] * len(column)}), tmp_path / f"{number}.pq"
        )
    net = ss.learn(tmp_path)
    assert (net["x"].states, net["d"].states) == (("0.1", "1"), ("1.1",))


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda path: FRAME.drop(columns="SAT").assign(x=1).to_parquet(path), "lacks 'SAT' and adds 'x'"),
        (lambda path: FRAME.assign(SAT=1).to_parquet(path), "'SAT' holds int64 in"),
        (lambda path: path.write_bytes(path.read_bytes()[:-20]), "damaged or cut short"),
        (lambda path: path.write_bytes(b"PAR1" + bytes(200) + path.read_bytes()[204:]), "damaged"),
        (lambda path: path.write_bytes(b""), "is not"),
    ],
)
def test_error_names_incompatible_file(corrupt, message, directory):
    corrupt(directory / "part.7.parquet")
    with pytest.raises(ss.DataError, match=message) as caught:
        ss.fit(STUDENT, directory)
    assert "part.7.parquet" in str(caught.value)


def test_rejects_empty_directory_and_unmatched_pattern(tmp_path):
    with pytest.raises(ss.DataError, match="No file is in this directory"):
        ss.learn(tmp_path)
    with pytest.raises(ss.DataError, match="No file matches"):
        ss.learn(tmp_path / "*.csv")
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ss.DataError, match="Delta"):
        ss.learn(tmp_path)


def test_spill_file_is_unlinked(directory, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    listings = []
    with ss.progress.listening(lambda *_: listings.append(os.listdir(scratch))):
        ss.learn(directory)
    assert listings and not any(listings)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch / "absent"))
    with pytest.raises(ss.TooLarge, match="TMPDIR"):
        ss.learn(directory)


def test_streamed_predictions_match_in_memory_result(directory):
    pd.testing.assert_frame_equal(
        STUDENT.predict_proba(directory, "Grade"), STUDENT.predict_proba(FRAME, "Grade")
    )
    pd.testing.assert_series_equal(STUDENT.predict(directory, "Grade"), STUDENT.predict(FRAME, "Grade"))
    pd.testing.assert_series_equal(STUDENT.log_likelihood(directory), STUDENT.log_likelihood(FRAME))


@pytest.mark.parametrize("name", ["out", "out.parquet", "out.csv.gz"])
def test_predictions_are_written(name, directory, tmp_path):
    assert ss.write_predictions(STUDENT, directory, "SAT", tmp_path / name, keep="Grade") == (3000, 0)
    written = ss.read_table(tmp_path / name)
    assert list(written) == ["Grade", "predicted SAT", "P(SAT=low)", "P(SAT=high)"]
    assert written["Grade"].tolist() == FRAME["Grade"].tolist()
    np.testing.assert_allclose(written.iloc[:, 2:].astype(float), STUDENT.predict_proba(FRAME, "SAT"))


@pytest.mark.parametrize("name", ["out", "out.parquet", "out.csv"])
def test_interrupted_prediction_leaves_no_output(name, directory, tmp_path):
    def interrupt(task, done, total):
        if task == "Scoring rows" and done > 4:
            assert not (tmp_path / name).exists()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), ss.progress.listening(interrupt):
        ss.write_predictions(STUDENT, directory, "SAT", tmp_path / name)
    assert os.listdir(tmp_path) == ["cases"]


def test_typed_cells_are_copied_verbatim(tmp_path):
    table = pa.table({"Grade": ["A", " B"], "f": pa.array([0.1, None], pa.float32()), "l": [[1], None]})
    pq.write_table(table, path := tmp_path / "typed.parquet")
    for name in "out.csv", "out.parquet":
        ss.write_predictions(STUDENT, path, "SAT", tmp_path / name)
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert [line.split(",")[:3] for line in lines[1:]] == [["A", "0.1", "[1]"], ['" B"', "", ""]]
    assert pq.read_table(tmp_path / "out.parquet").select(range(3)).to_pylist() == table.to_pylist()


@pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
def test_output_directory_keeps_its_mode_during_write(directory, tmp_path):
    (tmp_path / "out").mkdir(0o700)
    modes = set()

    def record_modes(*_):
        modes.update(stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob(".sepset-*"))

    with ss.progress.listening(record_modes):
        ss.write_predictions(STUDENT, directory, "SAT", tmp_path / "out")
    assert modes == {stat.S_IMODE((tmp_path / "out").stat().st_mode)} == {0o700}


def test_working_directory_is_not_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(OSError, match=r"new (folder|directory) inside it"):
        ss.write_samples(ASIA, 5, "./")


def test_sample_format_follows_extension(tmp_path):
    for name in "rows", "rows.csv", "rows.tsv.gz", "rows.parquet.gz":
        ss.write_samples(ASIA, 50, tmp_path / name, seed=0)
        assert (tmp_path / name).is_dir() == (name == "rows")
        assert ss.read_table(tmp_path / name).astype(str).equals(ss.read_table(tmp_path / "rows").astype(str))
    with pytest.raises(ss.DataError, match="not as"):
        ss.write_samples(ASIA, 50, tmp_path / "rows.xlsx")


def test_every_level_of_a_named_index_is_copied(tmp_path):
    frame = FRAME.assign(school=7, pupil=range(3000)).set_index(["school", "pupil"])
    ss.write_predictions(STUDENT, frame, "SAT", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().startswith("school,pupil,Difficulty")


@pytest.mark.parametrize("cells", [["b", "a"], [True, False], [2, 1]])
@pytest.mark.parametrize("blank", [[np.nan] * 2, np.empty(0), pd.array([None], "string")], ids=range(3))
@pytest.mark.parametrize("names", ["12", "21"])
def test_null_column_does_not_determine_type(cells, blank, names, tmp_path):
    for name, values in zip(names, [cells, blank], strict=True):
        pd.DataFrame({"x": values, "y": 1}).to_parquet(tmp_path / f"{name}.parquet")
    net, expected = ss.fit([("y", "x")], tmp_path), ss.fit([("y", "x")], pd.DataFrame({"x": cells, "y": 1}))
    assert (net["x"].states, net["x"].value_type) == (expected["x"].states, expected["x"].value_type)
    assert ss.read_table(tmp_path)["x"].dropna().tolist() == cells


def test_null_does_not_change_struct_values(tmp_path):
    for number, cells in enumerate([[{"a": 1}], [{"a": 1}, None]]):
        pq.write_table(pa.table({"x": cells}), tmp_path / f"{number}.parquet")
    assert list(map(str, ss.read_table(tmp_path)["x"].dropna())) == ["{'a': 1}"] * 2


def test_lossy_integer_cast_reports_type_conflict(tmp_path):
    for number, cell in enumerate([2**53 + 1, 0.5]):
        pd.DataFrame({"claim": [cell]}).to_parquet(tmp_path / f"{number}.parquet")
    with pytest.raises(ss.DataError, match=r"0\.parquet: Column 'claim' holds int64 here and double"):
        ss.read_table(tmp_path)


@pytest.mark.parametrize("ordered", [False, True])
def test_parquet_keeps_the_order_of_categories(ordered, tmp_path, monkeypatch):
    size = pd.Categorical([None] * 9 + ["small"] * 2990 + ["big"], ["small", "unseen", "big"], ordered)
    frame = STUDENT.sample(3000, seed=0).assign(size=size)
    frame.to_parquet(tmp_path / "one.parquet", row_group_size=9)
    expected = ss.learn(frame, method="chow-liu")
    for path in write_parquet_directory(frame, tmp_path / "parts", [0, 9, 2000]), tmp_path / "one.parquet":
        assert_same_network(ss.learn(path, method="chow-liu"), expected)
        assert ss.read_table(path)["size"].equals(frame["size"])
        assert ss.read_table(path)["size"].cat.categories.tolist() == ["small", "unseen", "big"]
    monkeypatch.setattr(sizes, "PARTITION_BYTES", 10_000)
    assert_same_network(ss.learn(tmp_path / "parts", method="chow-liu"), expected)


@pytest.mark.parametrize("ordered", [False, True])
def test_categories_that_differ_between_files_are_sorted(ordered, tmp_path):
    for number, values in enumerate([["z", "unseen", "b"], ["m", "a"]]):
        cells = pd.Categorical([values[0], values[-1]], values, ordered)
        pd.DataFrame({"x": cells, "y": 1}).to_parquet(tmp_path / f"{number}.parquet")
    for data in tmp_path, ss.read_table(tmp_path):
        assert ss.fit([("y", "x")], data)["x"].states == ("a", "b", "m", "z")


def test_polars_category_order_is_ignored(tmp_path):
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"x": ["z", "a"], "y": [1, 1]}, {"x": pl.Categorical, "y": pl.Int8})
    frame.write_parquet(tmp_path / "cases.parquet")
    assert ss.fit([("y", "x")], tmp_path)["x"].states == ss.fit([("y", "x")], frame)["x"].states


def test_no_output_replaces_data(directory):
    with pytest.raises(FileExistsError, match="not an empty directory"):
        ss.write_predictions(STUDENT, directory, "SAT", directory)
    with pytest.raises(ss.DataError, match="also an input"):
        ss.write_predictions(STUDENT, directory, "SAT", directory / "part.3.parquet")


def test_samples_are_written_from_independent_streams(tmp_path, monkeypatch):
    monkeypatch.setattr("sepset.formats.table_export._SAMPLE_PARTITION_CELLS", 8000)
    for name in "parts", "one.parquet":
        ss.write_samples(ASIA, 4500, tmp_path / name, seed=1, evidence={"xray": "yes"})
    parts = [pd.read_parquet(path) for path in sorted((tmp_path / "parts").iterdir())]
    assert list(map(len, parts)) == [1000] * 4 + [500]
    assert not parts[0].equals(parts[1])
    combined = pd.read_parquet(tmp_path / "one.parquet")
    assert combined.equals(pd.concat(parts, ignore_index=True))
    assert tuple(combined["lung"].cat.categories) == ASIA["lung"].states
    assert (combined["lung"] == "yes").mean() == pytest.approx(
        ASIA.query("lung", {"xray": "yes"})["yes"], abs=0.03
    )
    with pytest.raises(ss.ImpossibleEvidence):
        ss.write_samples(ASIA, 10, tmp_path / "none", evidence={"either": "no", "lung": "yes"})
    assert not (tmp_path / "none").exists()


def test_symlinked_file_is_read_once(tmp_path):
    for year, state in (2023, "a"), (2024, "b"):
        (tmp_path / f"year={year}").mkdir()
        (tmp_path / f"year={year}" / "part.csv").write_text(f"X,Y\n{state},c\n{state},d\n")
    for link in "latest", "zlatest":
        (tmp_path / link).symlink_to(tmp_path / "year=2024")
    fitted = ss.fit([("year", "X")], tmp_path, prior="mle")
    assert fitted["year"].counts.tolist() == [2, 2]
