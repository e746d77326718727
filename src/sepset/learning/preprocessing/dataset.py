"""`Dataset`: encoded cases, with the metadata of the columns that they came from."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset._utils.array_types import FloatArray
from sepset._utils.memory import get_memory_allowance, require_memory
from sepset._utils.threads import get_thread_count, map_in_parallel
from sepset.learning.preprocessing.binning import (
    BinEdges,
    Binning,
    BinningResult,
    find_bin_edges,
    get_supervisor,
)
from sepset.learning.preprocessing.column_options import are_frequency_weights
from sepset.learning.preprocessing.column_types import ColumnVariable, sum_value_weights
from sepset.model.bins import make_bin_labels
from sepset.model.learning_report import ColumnReport
from sepset.tables.datasets import (
    EncodedDataset,
    EncodedTable,
    StateCodes,
    get_missing_code,
    get_row_bytes,
    is_small_dataset,
)
from sepset.tables.executors import identity
from sepset.tables.factorization import FactorizedColumn, Keys, map_keys
from sepset.tables.source import FrameSource
from sepset.tables.state_encoding import EMPTY

_MDL_BYTES_PER_COUNT = 48
_MIN_PARALLEL_CELLS = 2**14  # calls on fewer cells mostly hold the GIL
_CALL_BYTES_PER_CELL, _CALL_BYTES_PER_ROW = 6, 100  # one call's copies of the rows, and its row indices


class NumericColumn(NamedTuple):
    """A numeric column before binning. Row `i` holds `numbers[keys[i]]`, which is NaN for a missing cell."""

    keys: Keys
    numbers: FloatArray
    rule: Binning | BinEdges

    def discretize(
        self, weights: FloatArray | None, classes: StateCodes | None, out: StateCodes
    ) -> BinningResult:
        """Choose edges from the rows with positive weight, and write every row's bin to `out`."""
        if isinstance(self.rule, Binning):
            result = find_bin_edges(self.rule, *self.compute_histogram(weights, classes))
        else:
            result = BinningResult(self.rule)
        bin_indices = np.searchsorted(result.edges, self.numbers)
        map_keys(np.where(np.isnan(self.numbers), EMPTY, bin_indices), self.keys, out)
        return result

    def sum_by_bin(self, edges: BinEdges, weights: FloatArray | None) -> tuple[FloatArray, FloatArray]:
        """Return the total weight of the finite numbers in each bin, and their weighted sum."""
        is_finite = np.isfinite(self.numbers)
        numbers = np.where(is_finite, self.numbers, 0.0)
        value_weights = (
            sum_value_weights(FactorizedColumn(self.keys, range(len(numbers))), weights) * is_finite
        )
        bin_indices, bin_count = np.searchsorted(edges, numbers), len(edges) + 1
        with np.errstate(over="ignore"):
            sums = np.bincount(bin_indices, value_weights * numbers, bin_count)
        return np.bincount(bin_indices, value_weights, bin_count), sums

    def compute_histogram(
        self, weights: FloatArray | None, classes: StateCodes | None
    ) -> tuple[FloatArray, FloatArray]:
        """Return the distinct finite values in increasing order, and their weights `counts[value, class]`."""
        is_finite = np.isfinite(self.numbers)
        values, finite_ranks = np.unique(self.numbers[is_finite], return_inverse=True)
        rank_by_key = np.full(len(self.numbers) + 1, -1)
        rank_by_key[:-1][is_finite] = finite_ranks
        entries = rank_by_key[self.keys]
        is_counted, class_count = entries >= 0, 1
        if classes is not None:
            is_counted &= classes != get_missing_code(classes)
            class_count = int(classes.max(initial=0, where=is_counted)) + 1
            entries = entries * class_count + classes
            subject = f"MDL binning of {len(values):,} values against {class_count:,} classes needs"
            require_memory(
                _MDL_BYTES_PER_COUNT * len(values) * class_count, None, subject, "Use another rule."
            )
        weights = None if weights is None else weights[is_counted]
        counts = np.bincount(entries[is_counted], weights, len(values) * class_count)
        return values, counts.reshape(-1, class_count).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Dataset:
    """A data table that is ready for learning.

    Attributes:
        cases: The encoded rows.
        variables: The metadata of each variable of `cases`.
        source: The origin of the rows, for notes and error messages.
        column_names: Every column of the data table, in order.
        excluded_columns: A report for each column that is not a variable, and for each hidden variable.
        numeric_columns: By variable index, the raw columns that `rebin_from_rows` discretizes again.
        target_numbers: For a binned target, its raw number in each row, or NaN. Otherwise None.
    """

    cases: EncodedDataset
    variables: tuple[ColumnVariable, ...]
    source: FrameSource
    column_names: tuple[str, ...]
    excluded_columns: Mapping[str, ColumnReport]
    numeric_columns: Mapping[int, NumericColumn] = field(default_factory=dict)
    target_numbers: FloatArray | None = None

    @property
    def hidden_indices(self) -> list[int]:
        return [index for index, name in enumerate(self.cases.variables) if name in self.excluded_columns]

    @property
    def binned_indices(self) -> list[int]:
        return [index for index, variable in enumerate(self.variables) if variable.bins]

    @property
    def continuous_variables(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables if not variable.states)

    @property
    def omission_notes(self) -> tuple[str, ...]:
        """A sentence for each column that type inference excluded."""
        reports = self.excluded_columns.values()
        return tuple(f"Column {item.name!r} was {item.remark}." for item in reports if item.use == "left out")

    @property
    def weight_notes(self) -> tuple[str, ...]:
        """A sentence if the scale of the weights seems arbitrary. It is the sample size in every score."""
        if not self.cases.is_weighted:
            return ()
        row_count, is_fractional = self.cases.partitions.map_reduce(_summarize_partition_weights)
        if not is_fractional or 0.5 <= (mean := self.cases.total_weight / row_count) <= 2:
            return ()
        return (
            f"The weights average {mean:.4g}, and each counts as that many cases. "
            "If they are only relative, as in a survey, divide them by their mean.",
        )

    def collect_in_memory(self) -> Dataset:
        """Return the dataset with all its partitions in one array."""
        return replace(self, cases=self.cases.collect_rows())

    def rebin_from_rows(self, is_training: NDArray[np.bool_]) -> Dataset:
        """Return all rows, discretized with edges that are chosen from the training rows alone."""
        if not self.numeric_columns:
            return self
        cases, variables = self.cases.collect_rows(), list(self.variables)
        codes, weights = cases.codes.copy(), compute_training_weights(cases, is_training)
        for index, column in self.numeric_columns.items():
            supervisor = get_supervisor(column.rule)
            classes = cases.codes[cases.variables.index(supervisor)] if supervisor else None
            edges = column.discretize(weights, classes, codes[index]).edges
            variables[index] = variables[index]._replace(states=make_bin_labels(edges), bins=edges)
        states = tuple(variable.states for variable in variables)
        return replace(self, cases=replace(cases, states=states, codes=codes), variables=tuple(variables))

    def build_column_reports(self) -> tuple[ColumnReport, ...]:
        """Return a report for each column in order, and then for each hidden variable."""
        reports = dict(self.excluded_columns)
        for variable, missing_count in zip(self.variables, self.cases.missing_counts.tolist(), strict=True):
            if (name := variable.name) not in reports:
                reports[name] = ColumnReport(
                    name,
                    "binned" if variable.bins else "states" if variable.states else "continuous",
                    len(variable.states),
                    missing_count,
                    variable.remark,
                )
        return tuple(reports[name] for name in dict.fromkeys([*self.column_names, *reports]))


def compute_training_weights(cases: EncodedTable, is_training: NDArray[np.bool_]) -> FloatArray:
    """Return the row weights, with 0 for each held-out row."""
    return np.where(is_training, 1.0 if cases.weights is None else cases.weights, 0.0)


def summarize_weights(weights: FloatArray) -> tuple[int, int]:
    """Return the number of positive weights, and 1 if any is fractional. Both add over partitions."""
    return int(np.count_nonzero(weights)), int(not are_frequency_weights(weights))


def _summarize_partition_weights(cases: EncodedTable) -> tuple[int, int]:
    return (cases.row_count, 0) if cases.weights is None else summarize_weights(cases.weights)


def map_over_dataset[Result](
    dataset: Dataset,
    function: Callable[[Dataset, Any], Result],
    items: Iterable[Any],
    task_name: str,
    item_count: int,
    search_bytes: float,
    is_thread_safe: bool = True,
) -> Iterable[Result]:
    """Return `function(dataset, item)` for each item, such as a fold or a resample, and report progress.

    On a cluster, a small dataset is copied to the workers, which run the calls in parallel. A dataset in
    memory is shared by as many threads as the free memory allows, if each needs `search_bytes` besides its
    rows. Otherwise the calls run in sequence, each over all partitions.
    """
    cases, max_threads = dataset.cases, 1
    executor = cases.partitions.executor
    if executor.is_remote and is_small_dataset(cases):
        [handle] = executor.store_results(identity, [(dataset.collect_in_memory(),)]).handles
        return executor.run_calls(function, ((handle, item) for item in items), task_name, item_count)
    if is_thread_safe and isinstance(cases, EncodedTable) and cases.codes.size >= _MIN_PARALLEL_CELLS:
        row_bytes = _CALL_BYTES_PER_CELL * get_row_bytes(cases) + _CALL_BYTES_PER_ROW
        call_bytes = search_bytes + row_bytes * cases.row_count
        allowed_bytes = get_memory_allowance(call_bytes * get_thread_count(), None)
        max_threads = max(int(min(get_thread_count(), allowed_bytes / call_bytes)), 1)
    return map_in_parallel(partial(function, dataset), items, item_count, task_name, max_threads)
