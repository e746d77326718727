"""Learning from a data table in chunks gives the same result as from one frame in memory."""

import numpy as np
import pandas as pd
import pytest

import sepset as ss
from sepset.learning import sufficient_statistics
from sepset.learning.preprocessing.encoding import encode_dataset
from sepset.tables.datasets import PartitionedTable
from sepset.tables.executors import sizes
from tests.scale.tables import (
    ASIA,
    STUDENT,
    assert_same_evaluation,
    assert_same_network,
    make_mixed_frame,
    sample_strings,
    write_parquet_directory,
)

pytestmark = [
    pytest.mark.usefixtures("small_partitions"),
    pytest.mark.filterwarnings("ignore::sepset.SepsetWarning"),
]
FILE_ENDS = [0, 7, 1500, 1500, 2999]


@pytest.fixture
def write_partitioned(tmp_path):
    """Return a function that writes a frame as uneven files, and also reads it back as one frame."""

    def write_files(frame, ends=FILE_ENDS):
        frame.to_parquet(tmp_path / "whole.parquet", index=False)
        return write_parquet_directory(frame, tmp_path / "parts", ends), ss.read_table(
            tmp_path / "whole.parquet"
        )

    return write_files


def assert_same_encoding(data, frame, **options):
    streamed, in_memory = encode_dataset(data, options), encode_dataset(frame, options)
    assert isinstance(streamed.cases, PartitionedTable) and len(streamed.cases.partitions) > 1
    assert streamed.variables == in_memory.variables
    assert streamed.build_column_reports() == in_memory.build_column_reports()
    assert streamed.source.notes == in_memory.source.notes
    assert np.array_equal(streamed.cases.collect_rows().codes, in_memory.cases.codes)
    return {column.name: column for column in streamed.build_column_reports()}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bins": False},
        {"bins": ss.Binning("width", 7), "missing": ["<5", 18, 0]},
        {"bins": ss.Binning("mdl", target="Difficulty")},
        {"bins": 50, "weights": "age", "states": {"rare": ["usual", "a late one", "never"]}},
    ],
    ids=str,
)
def test_column_types_depend_on_all_chunks(options, write_partitioned):
    columns = assert_same_encoding(*write_partitioned(make_mixed_frame()), **options)
    if not options:
        assert columns["token"].remark.endswith("(3,999 distinct values in 4,000 cells)")
        uses = {name: columns[name].use for name in ("serial", "one_repeat", "marked", "stray", "rare")}
        assert list(uses.values()) == ["left out", "binned", "binned", "left out", "states"]


def test_streamed_csv_matches_in_memory_csv(tmp_path, monkeypatch):
    monkeypatch.setattr("sepset.tables.reading.delimited._CELLS_PER_CHUNK", 1)
    frame = make_mixed_frame(5000).assign(doubtful="1,234", text=["1,5"] * 4999 + ["x"])[
        ["rare", "token", "doubtful", "text", "stray", "hours"]
    ]
    frame["stray"] = frame["stray"].str.replace(".", ",")
    frame.loc[:4500, "hours"] = frame["hours"].round()
    frame[""] = None
    lines = frame.to_csv(sep=";", decimal=",", index=False).splitlines()
    path = tmp_path / "cases.csv"
    path.write_text("\n".join(["Export;;", *lines[:3000], ";;;;;;", *lines[3000:], "Source: us;;;;;;", ""]))
    in_memory = ss.read_table(path)
    assert len(in_memory) == 5000
    assert_same_encoding(path, in_memory)


@pytest.mark.parametrize("seed", range(6))
def test_streamed_bin_edges_are_exact(seed, write_partitioned):
    random = np.random.default_rng(seed)
    x = [random.normal(size=3000), random.standard_cauchy(3000) ** 9, random.poisson(900, 3000) * 0.1][
        seed % 3
    ]
    x[random.random(3000) < 0.3 * (seed % 2)] = 0
    classes = (np.sin(np.argsort(np.argsort(x)) / 200) + random.normal(size=3000)).round().clip(-2, 2)
    frame = pd.DataFrame(
        {"x": x, "noise": random.random(3000), "y": classes, "w": random.random(3000).round(1)}
    )
    directory, in_memory = write_partitioned(frame.mask(random.random(frame.shape) < [0.1, 0, 0.1, 0]))
    for rule in ss.Binning("quantile", 9), ss.Binning("width"), ss.Binning("mdl", target="y"):
        assert_same_encoding(directory, in_memory, bins=rule, weights="w" if seed > 2 else np.ones(3000))


@pytest.mark.parametrize("method", ["order", "hc", "tabu", "pc", "chow-liu", "exact"])
def test_every_search_method_gives_the_same_network(method, write_partitioned):
    directory, frame = write_partitioned(sample_strings(ASIA, 4000))
    assert_same_network(ss.learn(directory, method=method), ss.learn(frame, method=method))


def test_search_batches_many_families_per_pass(write_partitioned, monkeypatch):
    calls, compute_uncached = [], sufficient_statistics.PartitionedCounter._compute_uncached
    monkeypatch.setattr(
        sufficient_statistics.PartitionedCounter,
        "_compute_uncached",
        lambda *arguments: calls.append(len(arguments[2])) or compute_uncached(*arguments),
    )
    ss.learn_structure(write_partitioned(sample_strings(ASIA, 4000))[0])
    assert len(calls) < 40 < sum(calls) / 10


def test_search_returns_a_graph_on_timeout(write_partitioned):
    with pytest.warns(ss.SepsetWarning, match="stopped"):
        assert len(ss.learn_structure(write_partitioned(sample_strings(ASIA, 4000))[0], seconds=1e-6)) == 8


def test_sparse_contingency_tables_give_the_same_statistics(write_partitioned):
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 9, (4000, 7))).add_prefix("x")
    directory, in_memory = write_partitioned(frame)
    test_arguments = "x0", "x1", ["x2", "x3", "x4", "x5"]
    assert ss.independence_test(directory, *test_arguments) == pytest.approx(
        ss.independence_test(in_memory, *test_arguments)
    )
    graph = [(f"x{i}", "x0") for i in range(1, 7)]
    assert ss.graph_score(graph, directory) == pytest.approx(ss.graph_score(graph, in_memory), rel=1e-12)
    assert ss.check_graph(graph, directory).tested == 15


def test_weights_and_interventions_align_with_chunks(write_partitioned):
    random = np.random.default_rng(0)
    frame = sample_strings(STUDENT, 4000).assign(
        n=random.integers(0, 4, 4000), set=[""] * 3900 + ["SAT"] * 100
    )
    directory, in_memory = write_partitioned(frame)
    by_name = {"weights": "n", "interventions": "set"}
    by_row = {"weights": frame["n"], "interventions": {"SAT": frame["set"] != ""}, "ignore": ["n", "set"]}
    for options in by_name, by_row, by_name | {"method": "pc"}:
        assert_same_network(ss.learn(directory, **options), ss.learn(in_memory, **options))
    assert ss.bootstrap(directory, 2, method="hc", **by_name) == ss.bootstrap(
        in_memory, 2, method="hc", **by_name
    )


def test_em_and_update_match_in_memory_results(write_partitioned):
    directory, frame = write_partitioned(sample_strings(STUDENT, 4000, gaps=0.2).drop(columns="Intelligence"))
    options = {"hidden": "Intelligence", "max_iterations": 5}
    net = ss.fit(STUDENT, directory, **options)
    assert net.report.convergence.iterations == 5
    assert_same_network(net, ss.fit(STUDENT, frame, **options), exactly=False)
    assert_same_network(ss.update(net, directory, **options), ss.update(net, frame, **options), exactly=False)


def test_structural_em_matches_in_memory_result(write_partitioned, monkeypatch):
    monkeypatch.setattr(sizes, "CELLS_PER_RANDOM_STREAM", 3000)
    directory, frame = write_partitioned(sample_strings(STUDENT, 4000, gaps=0.1))
    assert_same_network(ss.learn(directory, method="hc"), ss.learn(frame, method="hc"), exactly=False)


def test_cross_validation_and_bootstrap_match_in_memory_results(write_partitioned, monkeypatch):
    directory, frame = write_partitioned(make_mixed_frame()[[*STUDENT.variables, "hours"]])
    streamed = ss.evaluate(directory, "Difficulty", folds=3, bins="mdl", method="hc")
    strengths = ss.bootstrap(directory, 3, method="hc")
    scored = ss.evaluate(directory, "Grade", model=STUDENT)
    monkeypatch.setattr(sizes, "MAX_IN_MEMORY_CELLS", 2**26)
    assert_same_evaluation(streamed, ss.evaluate(frame, "Difficulty", folds=3, bins="mdl", method="hc"))
    assert_same_evaluation(streamed, ss.evaluate(directory, "Difficulty", folds=3, bins="mdl", method="hc"))
    assert_same_evaluation(scored, ss.evaluate(frame, "Grade", model=STUDENT))
    assert strengths == ss.bootstrap(frame, 3, method="hc")


def test_many_small_partitions_are_merged(write_partitioned, monkeypatch):
    monkeypatch.setattr("sepset.learning.preprocessing.streaming.encoder._MAX_UNMERGED_PARTITIONS", 2)
    directory, frame = write_partitioned(sample_strings(STUDENT, 1000), list(range(0, 1000, 40)))
    assert encode_dataset(directory, {}).cases.partition_lengths == [800, 200]
    assert_same_encoding(directory, frame)


def test_errors_name_the_file_and_row(write_partitioned):
    frame = sample_strings(STUDENT, 4000).assign(n=1.0)
    frame.loc[3005, ["Grade", "n"]] = "F", -1
    directory, _ = write_partitioned(frame)
    with pytest.raises(ss.DataError, match=r"'Grade', row 6 of .*part\.5\.parquet \(counting from 0\): 'F'"):
        ss.fit(STUDENT, directory)
    with pytest.raises(ss.DataError, match=r"row 6 of .*part\.5\.parquet .* cannot be a weight"):
        ss.learn(directory, weights="n")
    with pytest.raises(ss.DataError, match="each of the 4,000 rows"):
        ss.learn(directory, weights=[1, 2])
    with pytest.raises(ss.DataError, match="no rows"):
        ss.learn(directory / "part.[03].parquet")


def test_zero_weight_rows_add_no_states(write_partitioned):
    frame = sample_strings(STUDENT, 3000).assign(w=1, Hours=np.arange(3000) / 7)
    frame.loc[:20, ["Grade", "w"]] = "Z", 0
    directory, in_memory = write_partitioned(frame)
    assert assert_same_encoding(directory, in_memory, weights="w")["Grade"].states == 3
    network = ss.learn(directory, weights="w")
    assert_same_evaluation(
        *(ss.evaluate(data, "Grade", structure=network, weights="w") for data in (directory, in_memory))
    )
