"""Imputation of missing cells: speed and error against R's bnlearn, and growth with the number of rows."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from timeit import repeat
from typing import Any

import numpy as np
import pandas as pd

import sepset as ss
from benchmarks import networks
from benchmarks.report import Section, Target, format_number, format_ratio, make_speedup_target
from benchmarks.runner import Runner

_MISSING_FRACTION = 0.1
_MAX_ERROR_RATIO = 1.02  # allows for the sampling error of a few thousand cells
_HYBRID_MODELS = {
    "gaussian.test": "[A][B][E][G][C|A:B][D|B][F|A:D:E:G]",
    "clgaussian.test": "[A][B][C][H][D|A:H][F|B:C][E|B:D][G|A:D:E:F]",
}
# bnlearn's default ignores a cell's children. The other method conditions on the whole row, as sepset does.
_METHODS = ("parents", "bayes-lw")
_SAMPLED_CELLS = 20_000  # of the table for "bayes-lw", which takes milliseconds for each row
_PROGRAM = """
suppressMessages(library(bnlearn)); set.seed(0); arguments = commandArgs(TRUE); setwd(arguments[1])
read = function(path) {
  data = read.csv(path, stringsAsFactors = TRUE, na.strings = "", tryLogical = FALSE)
  as.data.frame(lapply(data, function(column) if (is.integer(column)) as.numeric(column) else column))
}
fitted = bn.fit(model2network(arguments[2]), read("complete.csv"), replace.unidentifiable = TRUE)
incomplete = read("incomplete.csv")
for (index in 1:2) {
  data = incomplete[seq_len(as.integer(arguments[4 + index])), ]; method = arguments[2 + index]
  cat(system.time(filled <- impute(fitted, data, method = method, strict = FALSE))[["elapsed"]], "")
  write.csv(filled, paste0(method, ".csv"), row.names = FALSE, na = "")
}
"""


def _remove_cells(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.mask(np.random.default_rng(0).random(frame.shape) < _MISSING_FRACTION)


def _compute_error(filled: pd.DataFrame, truth: pd.DataFrame, is_missing: pd.DataFrame) -> float:
    """Return the mean loss of the imputed cells: 1 for a wrong state, or a standardized squared error."""
    losses = pd.DataFrame({
        name: ((filled[name] - column) / column.std()) ** 2
        if column.dtype.kind == "f"
        else filled[name].astype(object) != column.astype(object)
        for name, column in truth[: len(filled)].items()
    })  # fmt: skip
    return float(losses.to_numpy(float)[is_missing[: len(filled)].to_numpy()].mean())


def _load_generator(name: str) -> ss.Network[Any]:
    if name not in _HYBRID_MODELS:
        return ss.load(networks.DEFAULT_DIRECTORY / f"{name}.bif.gz")
    path = networks.DEFAULT_DIRECTORY.with_name("tables") / f"{name}.csv"
    return ss.fit(ss.Dag.from_text(_HYBRID_MODELS[name]), path, continuous=True)


def _run_bnlearn(
    rscript: str, dag: ss.Dag, truth: pd.DataFrame, row_counts: list[int]
) -> dict[str, tuple[float, pd.DataFrame]]:
    """Return the seconds and the result of each of `_METHODS`, on its number of leading rows."""
    with tempfile.TemporaryDirectory() as directory:
        truth.to_csv(Path(directory, "complete.csv"), index=False)
        _remove_cells(truth).to_csv(Path(directory, "incomplete.csv"), index=False)
        command = [rscript, "-", directory, dag.to_text("bnlearn"), *_METHODS, *map(str, row_counts)]
        result = subprocess.run(command, input=_PROGRAM, capture_output=True, text=True, check=True)
        return {
            method: (float(seconds), pd.read_csv(Path(directory, f"{method}.csv")))
            for method, seconds in zip(_METHODS, result.stdout.split(), strict=True)
        }


def measure_against_bnlearn(names: list[str], rscript: str | None, row_count: int) -> Section:
    rows, error_ratios = [], []
    speedups: dict[str, list[float]] = {method: [] for method in _METHODS}
    for name in names:
        generator = _load_generator(name)
        truth = generator.sample(row_count, seed=0)
        for column in truth.select_dtypes("category"):  # so that R reads no label as a number or as NA
            truth[column] = truth[column].cat.rename_categories(lambda label: f"s{label}")
        network, frame = ss.fit(generator.dag, truth, continuous=True, prior="mle"), _remove_cells(truth)
        counts = [row_count, min(_SAMPLED_CELLS // len(network), row_count // 10)]
        peer_results = _run_bnlearn(rscript, network.dag, truth, counts) if rscript else {}
        for method, count in zip(_METHODS, counts, strict=True):
            seconds = min(repeat(partial(network.impute_missing, frame[:count]), number=1, repeat=3))
            error = _compute_error(network.impute_missing(frame[:count]), truth, frame.isna())
            peer_cells = ["not measured"] * 3
            if rscript:
                peer_seconds, filled = peer_results[method]
                peer_error = _compute_error(filled, truth, frame.isna())
                speedups[method].append(peer_seconds / seconds)
                error_ratios.append(error / peer_error)
                peer_cells = [
                    format_number(1e3 * peer_seconds),
                    format_ratio(peer_seconds / seconds),
                    f"{peer_error:.4f}",
                ]
            rows.append(
                [
                    name,
                    f"`{method}`",
                    f"{count:,}",
                    format_number(1e3 * seconds),
                    *peer_cells[:2],
                    f"{error:.4f}",
                    peer_cells[2],
                ]
            )
    targets = [
        make_speedup_target(f"`impute_missing`, against `{method}`, at worst", 20, min(ratios, default=None))
        for method, ratios in speedups.items()
    ]
    goal = Target("Worst error, relative to bnlearn's", f"at most {_MAX_ERROR_RATIO}")
    if error_ratios:
        goal = goal._replace(figure=f"{max(error_ratios):.3f}", met=max(error_ratios) <= _MAX_ERROR_RATIO)
    header = [
        "Network",
        "bnlearn's method",
        "Rows",
        "sepset, ms",
        "bnlearn, ms",
        "Speed-up",
        "Error",
        "bnlearn's",
    ]
    note = (
        f"Both fit the true graph to the complete rows, and {_MISSING_FRACTION:.0%} of the cells are then "
        "removed. `parents`, bnlearn's default, ignores a cell's children; `bayes-lw` uses the whole row, "
        "and gets fewer rows. The error is the mean over those cells of 1 for a wrong state, or of the "
        "squared error in standard deviations."
    )
    return Section("Single imputation", header, rows, [*targets, goal], note)


def measure_growth(names: list[str], row_counts: list[int]) -> Section:
    rows = []
    for name in names:
        network = _load_generator(name)
        frames = [_remove_cells(network.sample(count, seed=0)) for count in row_counts]
        for draw_count in None, 5:
            calls = [partial(network.impute_missing, frame, draw_count=draw_count) for frame in frames]
            times = [format_number(1e3 * min(repeat(call, number=1, repeat=2))) for call in calls]
            rows.append([name, str(draw_count), *times])
    return Section(
        "Growth", ["Network", "`draw_count`", *(f"{count:,} rows, ms" for count in row_counts)], rows
    )


def main() -> None:
    runner = Runner("imputation", __doc__, quick="two networks and 5,000 rows")
    runner.add_argument("--rscript", default=shutil.which("Rscript"), help="default: Rscript on the PATH")
    options = runner.parse_args()
    names = ["alarm", "clgaussian.test"]
    all_names = names if options.quick else ["child", "alarm", "hepar2", *_HYBRID_MODELS]
    sections = [
        measure_against_bnlearn(all_names, options.rscript, 5_000 if options.quick else 30_000),
        measure_growth(names, [100, 10_000] if options.quick else [100, 10_000, 100_000]),
    ]
    runner.finish("Imputation", sections, options)


if __name__ == "__main__":
    main()
