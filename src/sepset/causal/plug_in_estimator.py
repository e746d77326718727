"""The plug-in estimator of a formula, with Bayesian bootstrap intervals (Rubin, 1981).

The formula is evaluated on the empirical distribution. If its variables have missing values, dropping the
incomplete rows would bias the result. The joint distribution of all observed variables is then fitted by EM,
and the formula is evaluated on that. This is consistent if the values are missing at random.

`sepset.learning` is slow to import, so it is imported on first use.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import TYPE_CHECKING

import numpy as np

import sepset as ss
from sepset import progress
from sepset._utils.array_types import Array
from sepset._utils.lazy_imports import pd
from sepset.causal.effects import EstimatorName
from sepset.causal.formula import (
    Formula,
    FormulaEvaluator,
    MarginalFunction,
    Setting,
    make_marginal_function,
)
from sepset.causal.latent_projection import LatentProjection
from sepset.causal.query import Domains, Variables, format_stratum
from sepset.errors import DataError
from sepset.model.cpds.table import Table
from sepset.network import Network

if TYPE_CHECKING:
    from sepset.tables.datasets import EncodedDataset, EncodedTable

_MIN_STRATUM_CASES = 5  # a smaller stratum gets a note
_MAX_BATCH_ENTRIES = 2**20
_MAX_REFITTED_CELLS = 100_000  # in the distinct rows; for more, EM is bootstrapped only on request
_RESAMPLE_TOLERANCE = 1e-3  # in total log-likelihood, where one standard error corresponds to 0.5
_MAX_UNSUPPORTED_SHIFT = 0.01  # the largest change in a result that CPT rows without data may cause


@dataclass(frozen=True, eq=False)
class RowCounts:
    """The distinct rows of some columns with their weights: the sufficient statistics of an estimate.

    Attributes:
        columns: For each variable, its code in each distinct row.
        cardinalities: The number of states of each variable.
        counts: float64[batch, rows]. The total weight of each row, in the data or in each resample.
        case_weights: float64[rows]. The weight of one effective case: 1, unless the data has survey weights.
        is_paired: Whether row i and row i + rows / 2 are the same cases, divided between two outcome states.
    """

    columns: dict[str, Array]
    cardinalities: dict[str, int]
    counts: Table
    case_weights: Table
    is_paired: bool = False

    @classmethod
    def from_dataset(cls, cases: EncodedDataset, variables: Sequence[str]) -> RowCounts:
        from sepset.learning.sufficient_statistics import sum_over_equal_rows

        cases = cases.select_variables([cases.variables.index(name) for name in variables])
        *arrays, are_frequencies = zip(*cases.partitions.iterate_results(_count_rows), strict=True)
        rows, (counts, squares) = sum_over_equal_rows(*map(np.hstack, arrays))
        return cls(
            dict(zip(variables, rows, strict=True)),
            dict(zip(variables, cases.cardinalities, strict=True)),
            counts[None],
            np.ones(len(counts)) if all(are_frequencies) else squares / counts,
        )

    @classmethod
    def from_continuous_outcome(cls, cases: EncodedTable, bounds: tuple[float, float]) -> RowCounts:
        """Count `cases`, whose one continuous variable becomes binary, with states that stand for `bounds`.

        The values in each stratum are replaced by two that have the same mean, variance and skewness (a Gauss
        quadrature rule). The bootstrap of the mean keeps those moments, at a cost independent of the cases.
        """
        from sepset.learning.preprocessing.column_options import are_frequency_weights
        from sepset.learning.sufficient_statistics import compute_row_keys

        cases = cases.select_rows(np.flatnonzero(cases.row_weights))
        [(outcome, numbers)], weights = cases.numbers.items(), cases.row_weights
        keys = compute_row_keys(cases.codes, cases.row_count)
        _, first_rows, strata = np.unique(keys, return_index=True, return_inverse=True)
        totals = np.bincount(strata, weights)
        fractions = np.nan_to_num((numbers - bounds[0]) / (bounds[1] - bounds[0] or 1))
        means = np.bincount(strata, weights * fractions) / totals
        deviations = fractions - means[strata]
        variances, cubes = (np.bincount(strata, weights * deviations**power) / totals for power in (2, 3))
        centers = cubes / np.where(variances > 0, 2 * variances, 1)
        radii = np.sqrt(centers**2 + variances)
        signs = np.array([[-1], [1]])
        points = (means + centers + signs * radii).clip(0, 1).ravel()
        counts = (totals * (1 - signs * centers / np.where(radii > 0, radii, 1)) / 2).ravel()
        codes = np.tile(cases.codes[:, first_rows], 4)
        is_observed = codes[outcome] == 0
        codes[outcome, is_observed & (np.arange(len(is_observed)) >= len(counts))] = 1
        case_weights = (
            np.ones(len(totals))
            if are_frequency_weights(weights)
            else np.bincount(strata, weights**2) / totals
        )
        return cls(
            dict(zip(cases.variables, codes, strict=True)),
            {name: len(states) or 2 for name, states in zip(cases.variables, cases.states, strict=True)},
            np.concatenate([counts * (1 - points), counts * points])[None],
            np.tile(case_weights, 4),
            is_paired=True,
        )

    def __len__(self) -> int:
        return len(self.case_weights)

    def find_complete_rows(self, variables: Variables) -> Array:
        """Return whether each row has a value for all of `variables`."""
        from sepset.tables.datasets import get_missing_code

        columns = [self.columns[name] for name in variables]
        return np.asarray(np.all([codes != get_missing_code(codes) for codes in columns], axis=0))

    def compute_marginal(self, variables: Variables) -> Table:
        """Return the contingency table of `variables` for each batch entry, from their complete rows."""
        from sepset.learning.sufficient_statistics import count_cells

        shape = [self.cardinalities[name] for name in variables]
        is_complete = self.find_complete_rows(variables)
        cells = np.ravel_multi_index([self.columns[name][is_complete] for name in variables], shape)
        counts = self.counts if is_complete.all() else self.counts[:, is_complete]
        return np.reshape([count_cells(cells, weights, prod(shape)) for weights in counts], [-1, *shape])

    def draw_resamples(self, count: int, generator: np.random.Generator) -> RowCounts:
        """Give each case an exponential weight, so that a row's total has a gamma distribution.

        Drawing cases with replacement would empty small strata, and leave some resamples without an estimate.
        """
        if self.is_paired:
            totals = self.counts.reshape(2, -1).sum(axis=0)
            shapes = totals / self.case_weights[: len(totals)]
            factors = generator.standard_gamma(shapes, (count, len(shapes))) / np.where(shapes > 0, shapes, 1)
            return replace(self, counts=self.counts * np.tile(factors, 2))
        draws = generator.standard_gamma(self.counts[0] / self.case_weights, (count, len(self)))
        return replace(self, counts=draws * self.case_weights)


def _count_rows(partition: EncodedTable) -> tuple[Array, Table, Table, bool]:
    """Return the distinct rows, their sums of weights and of squares, and whether the weights are counts."""
    from sepset.learning.preprocessing.column_options import are_frequency_weights
    from sepset.learning.sufficient_statistics import sum_over_equal_rows

    if (weights := partition.weights) is None:
        rows, (counts,) = sum_over_equal_rows(partition.codes, None)
        return rows, counts, counts, True
    rows, (counts, squares) = sum_over_equal_rows(partition.codes, weights, weights**2)
    has_weight = counts > 0
    return rows[:, has_weight], counts[has_weight], squares[has_weight], are_frequency_weights(weights)


class PlugInEstimator:
    """A formula evaluated on counts. The constructor may raise `EmptyStratumError`.

    Attributes:
        values: The estimate, with axes (setting, *outcomes).
    """

    name: EstimatorName = "frequencies"
    overlap = None
    default_resamples = 1000

    def __init__(
        self, formula: Formula, rows: RowCounts, domains: Domains, settings: Sequence[Setting]
    ) -> None:
        self.formula, self._rows, self._domains, self._settings = formula, rows, domains, settings
        evaluator = FormulaEvaluator(domains, rows.compute_marginal)
        self.values: Table = evaluator.evaluate_formula(formula, settings)[0]
        self._batch_size = max(1, _MAX_BATCH_ENTRIES // max(evaluator.max_entry_count, len(rows)))
        self.notes = []
        case_count = evaluator.min_stratum_weight / rows.case_weights.mean()
        self.has_small_stratum = case_count < _MIN_STRATUM_CASES
        if self.has_small_stratum:
            self.notes.append(
                f"The smallest stratum has {case_count:.3g} case{'' if case_count == 1 else 's'}, "
                "so the intervals may be too narrow."
            )

    def resample_values(self, count: int, seed: int) -> Table:
        """Return `values` for each of `count` resamples, along a new first axis."""
        generator = np.random.default_rng(seed)
        batches = [np.empty((0, *self.values.shape))]
        for start in range(0, count, self._batch_size):
            progress.report("Resampling", start, count)
            rows = self._rows.draw_resamples(min(self._batch_size, count - start), generator)
            batches.append(self._evaluate_formula(self._fit_resamples(rows)))
        progress.report("Resampling", count, count)
        return np.concatenate(batches)

    def _fit_resamples(self, rows: RowCounts) -> MarginalFunction:
        return rows.compute_marginal

    def _evaluate_formula(self, compute_marginal: MarginalFunction) -> Table:
        return FormulaEvaluator(self._domains, compute_marginal).evaluate_formula(
            self.formula, self._settings
        )


class MissingDataEstimator(PlugInEstimator):
    """A formula evaluated on an EM fit. `rows` has all variables, since any may predict missingness."""

    def __init__(
        self, formula: Formula, rows: RowCounts, domains: Domains, settings: Sequence[Setting]
    ) -> None:
        from sepset.tables.datasets import get_missing_code

        super().__init__(formula, rows, domains, settings)
        self._batch_size = 1
        self.default_resamples = 200 if len(rows) * len(rows.columns) <= _MAX_REFITTED_CELLS else 0
        self._dag = LatentProjection(formula._query.dag, formula._query.hidden).build_observed_dag()
        codes = {
            name: np.where(row == get_missing_code(row), -1, row.astype(np.int32))
            for name, row in rows.columns.items()
        }
        self._frame = pd.DataFrame(
            {name: pd.Categorical.from_codes(codes[name], pd.Index(domains[name].states)) for name in codes}
        )
        network = self._fit_network(rows, tolerance=1e-11)
        self.values = self._evaluate_formula(make_marginal_function(network))[0]
        self._check_unsupported_rows(network)
        incomplete_fraction = rows.counts[0] @ ~rows.find_complete_rows(formula.variables) / rows.counts.sum()
        self.notes.append(
            f"{100 * incomplete_fraction:.3g}% of the cases lack a cell that is needed. They are used "
            "through EM, which takes the cells to be missing at random."
        )

    def _fit_network(self, rows: RowCounts, tolerance: float) -> Network:
        return ss.fit(
            self._dag,
            self._frame,
            weights=rows.counts[0],
            states={name: self._domains[name].states for name in self._dag},
            prior="mle",
            tolerance=tolerance,
            max_iterations=10_000,
        )

    def _fit_resamples(self, rows: RowCounts) -> MarginalFunction:
        case_count = float((self._rows.counts / rows.case_weights).sum())
        with progress.suppress_reports():
            return make_marginal_function(self._fit_network(rows, _RESAMPLE_TOLERANCE / case_count))

    def _check_unsupported_rows(self, network: Network) -> None:
        """Raise if the estimate depends on CPT rows that no complete case supports."""
        relevant = {*self.formula.variables, *self._dag.ancestors(self.formula.variables)}
        masks = {
            node.name: is_empty
            for node in network.nodes
            if node.name in relevant
            and (
                is_empty := self._rows.compute_marginal((*node.parents, node.name))[0].sum(axis=-1) == 0
            ).any()
        }
        for state in (0, -1) if masks else ():
            nodes = []
            for name, is_empty in masks.items():
                table = network[name].table
                # Nearly deterministic, since an exact zero could empty a stratum.
                extreme = 1e-6 * table + (1 - 1e-6) * np.eye(table.shape[-1])[state]
                nodes.append(network[name].replace(table=np.where(is_empty[..., None], extreme, table)))
            perturbed = self._evaluate_formula(make_marginal_function(network.with_nodes(*nodes)))[0]
            if np.abs(perturbed - self.values).max() > _MAX_UNSUPPORTED_SHIFT:
                raise self._build_unsupported_row_error(network, masks)

    def _build_unsupported_row_error(self, network: Network, masks: Mapping[str, Table]) -> DataError:
        """Build an error that names the most probable of the CPT rows in `masks`."""
        masses = {
            name: network.query(network[name].parents).to_numpy() * mask for name, mask in masks.items()
        }
        name = max(masses, key=lambda name: masses[name].max())
        row = map(int, np.unravel_index(masses[name].argmax(), masses[name].shape))
        stratum = format_stratum(dict(zip(network[name].parents, row, strict=True)), self._domains)
        return DataError(
            f"No case with {stratum} has a value for {name!r}, and the effect depends on it. "
            "Fill in those cells, or merge states."
        )
