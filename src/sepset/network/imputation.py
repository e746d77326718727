"""Imputation of the missing cells of a data table, jointly within each row.

A single imputation of a discrete network is a batch of marginal MAP queries, and a multiple imputation a
batch of posterior samples. The results are converted to the type of value that each column holds.
"""

from typing import Any, get_args

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.error_advice import restrict_error_advice
from sepset._utils.memory import require_memory
from sepset._utils.random_state import Seed, validate_seed
from sepset._utils.validation import validate_choice, validate_integer
from sepset.errors import DataError, EvidenceError
from sepset.inference.discrete.batch_query import BatchQuery
from sepset.inference.discrete.component_explanation import complete_rows
from sepset.inference.query import EVIDENCE_PROBABILITY, MARGINALS, Query
from sepset.model.bins import find_bin_indices
from sepset.model.labels import find_state_index, infer_value_type, parse_typed_states
from sepset.model.state_numbers import compute_state_numbers
from sepset.network.network import Network
from sepset.network.options import ImpossiblePolicy
from sepset.network.prediction import ScoringOptions, build_batch, build_impossible_row_error
from sepset.network.session import InferenceSession
from sepset.tables import EMPTY, CellFormat, EncodedFrame
from sepset.tables.cell_filling import classify_dtype, fill_cells
from sepset.tables.column_matching import check_absent_variables, match_columns, warn_absent_variables
from sepset.tables.datasets import get_missing_code, select_state_dtype
from sepset.tables.factorization import FactorizedColumn, factorize_column
from sepset.tables.result_frames import are_intervals, make_intervals
from sepset.tables.source import FrameLibrary, collect_frame, convert_array, get_column_names, open_frame
from sepset.tables.state_encoding import encode_values
from sepset.tables.values import convert_to_numbers

_BYTES_PER_CELL = 16  # a cell of the result, and its imputed value

# For each variable with missing cells: their rows, and their states or numbers as [imputation, cell].
type _Imputations = dict[str, tuple[Array, Array]]


@restrict_error_advice
def impute_table(
    network: Network[Any], data: Any, options: ScoringOptions, draw_count: int | None, seed: Seed
) -> Any:
    """Implement `Network.impute_missing`."""
    validate_choice(
        options.impossible, "policy for impossible rows", get_args(ImpossiblePolicy.__value__), DataError
    )
    generator = None
    if draw_count is not None:
        draw_count = validate_integer(draw_count, "draw_count", 1, error_type=DataError)
        generator = np.random.default_rng(validate_seed(seed, DataError))
    frame = collect_frame(convert_array(data, network.variables))
    names = get_column_names(frame)
    absent = check_absent_variables(names, network.variables)
    result_bytes = _BYTES_PER_CELL * len(frame) * max(len(names), len(network)) * (draw_count or 1)
    require_memory(result_bytes, None, "The imputed tables need", "Pass fewer rows, or a lower draw_count.")

    source, columns = open_frame(frame, network.variables)
    session = network._batch_session
    table, batch = build_batch(session, frame, options, EVIDENCE_PROBABILITY, bytes_per_row=0)
    impute = _impute_discrete if isinstance(session, InferenceSession) else _impute_hybrid
    imputations = impute(
        session, table, batch, [network._index[name] for name in columns], options, draw_count or 1, generator
    )

    positions = {
        variable: names.index(str(name)) for variable, name in match_columns(names, network.variables).items()
    }
    fills: list[dict[int, tuple[Array, FactorizedColumn]]] = [{} for _ in range(draw_count or 1)]
    for name, (rows, values) in imputations.items():
        decoder = _ColumnDecoder(network, name, source.library, columns[name])
        if generator is None and decoder.has_binned_numbers and isinstance(batch, BatchQuery):
            means = _compute_binned_means(network, name, batch, rows)
            if means is not None:
                fills[0][positions[name]] = rows, decoder.decode_numbers(means)
                continue
        for fill, draw in zip(fills, values, strict=True):
            fill[positions[name]] = rows, decoder.decode_values(draw, generator)
    frames = [fill_cells(source.library, frame, fill) for fill in fills]
    warn_absent_variables(absent)
    return frames[0] if draw_count is None else frames


def _impute_discrete(
    session: InferenceSession,
    table: EncodedFrame,
    batch: Any,
    targets: list[int],
    options: ScoringOptions,
    draw_count: int,
    generator: np.random.Generator | None,
) -> _Imputations:
    network, is_missing = session.flat_network, table.codes == EMPTY
    if not is_missing.any():
        return {}
    is_incomplete = is_missing.any(axis=0)
    rows = np.flatnonzero(is_incomplete)
    cells = np.full((network.variable_count, len(rows)), EMPTY, table.codes.dtype)
    cells[batch.columns] = table.codes if is_incomplete.all() else table.codes.take(rows, axis=1)
    missing_indices = {target: np.flatnonzero(cells[target] == EMPTY) for target in targets}
    if generator is None:
        draws, is_possible = cells[None], _explain_rows(session, cells, targets, options.memory_limit)
    else:
        families, tables = session.list_factors()
        sampler = session.create_expectation_step(
            families,
            network.cardinalities,
            cells.astype(select_state_dtype(network.cardinalities)),
            None,
            None,
        )
        draws = np.array(
            [
                sampler.sample_missing_cells(tables, seed)
                for seed in generator.integers(2**63, size=draw_count).tolist()
            ]
        )
        is_possible = (draws[0, targets] != get_missing_code(draws)).all(axis=0)
    if not is_possible.all():
        _reject_impossible_row(session, batch, table, int(rows[is_possible.argmin()]), options)
        missing_indices = {
            target: indices[is_possible[indices]] for target, indices in missing_indices.items()
        }
    return {
        session.variables[target]: (rows[indices], draws[:, target].take(indices, axis=1))
        for target, indices in missing_indices.items()
        if len(indices)
    }


def _explain_rows(
    session: InferenceSession, cells: Array, targets: list[int], memory_limit: float | None
) -> Array:
    """Write the marginal MAP of `targets` to `cells[variable, row]`. Return which rows are possible."""
    variable_count, row_count = cells.shape
    is_possible = np.zeros(row_count, np.bool_)
    if len(targets) == variable_count and cells.itemsize == 1:  # no variable or gate link is summed out
        is_possible = complete_rows(session.flat_network, cells)
    if len(pending := np.flatnonzero(~is_possible)):
        query = session.build_explanation_query(
            None if len(targets) == len(session.nodes) else tuple(sorted(targets))
        )
        batch = BatchQuery(
            session.engine, query, np.arange(variable_count), cells.take(pending, axis=1), memory_limit
        )
        states, is_possible[pending] = batch.run(variable_count, lambda block: block.astype(cells.dtype))
        cells[:, pending] = states.T
    return is_possible


def _impute_hybrid(
    session: Any,
    table: EncodedFrame,
    batch: Any,
    targets: list[int],
    options: ScoringOptions,
    draw_count: int,
    generator: np.random.Generator | None,
) -> _Imputations:
    from sepset.inference.gaussian.imputation import HybridImputer
    from sepset.network.sampled_imputation import SampledImputer

    values = np.tile(session.exact_session.engine.unobserved_values, (table.row_count, 1))
    batch.fill_rows(values, slice(None))
    rows = np.flatnonzero(np.isnan(values)[:, targets].any(axis=1))
    values = values[rows]
    imputer = (
        HybridImputer(session.engine, targets, options.memory_limit)
        if session.has_exact_engine
        else SampledImputer(session.network, targets, options.memory_limit)
    )
    draws = (
        imputer.impute_rows(values)[:, None]
        if generator is None
        else imputer.draw_rows(values, draw_count, generator)
    )
    is_filled = ~np.isnan(draws)[..., targets].any(axis=(1, 2))
    if not is_filled.all():
        is_impossible = imputer.find_impossible_rows(values[~is_filled])
        row = int(rows[~is_filled][is_impossible.argmin()])
        if not is_impossible.all():
            raise EvidenceError(
                f"The missing cells of {table.source.describe_row(row)} have no exact posterior within the "
                "limits, and sampling did not converge. Check the row for outliers, or convert the network "
                "with Network.discretize."
            )
        _reject_impossible_row(session, batch, table, row, options)
    return {
        session.variables[target]: (rows[indices], draws[indices, :, target].T)
        for target in targets
        if len(indices := np.flatnonzero(np.isnan(values[:, target]) & is_filled))
    }


def _compute_binned_means(network: Network, name: str, batch: BatchQuery, rows: Array) -> Array | None:
    """Return the posterior mean of a binned variable in `rows`, which has less error than its modal bin.

    Return None if a bin has no mean, or if a zero in a CPT could make the bin of that mean impossible.
    """
    numbers, target = np.array(compute_state_numbers(network[name], network.report)), network._index[name]
    factors = zip(*network._session.list_factors(), strict=True)
    if not (np.isfinite(numbers).all() and all(table.all() for family, table in factors if target in family)):
        return None
    query, cells = Query(MARGINALS, (target,)), batch.cells.take(rows, axis=1)
    return np.asarray(
        network._session.run_batch_query(query, batch.columns, cells, len(numbers), batch.memory_limit)[0]
        @ numbers
    )


def _reject_impossible_row(
    session: Any, batch: Any, table: EncodedFrame, row: int, options: ScoringOptions
) -> None:
    if options.impossible == "error":
        raise build_impossible_row_error(session, batch, table, row, options.memory_limit)


class _ColumnDecoder:
    """Converts the imputed states or numbers of one variable to values like those in its column."""

    def __init__(self, network: Network[Any], name: str, library: FrameLibrary, column: Any) -> None:
        self._node = node = network[name]
        self._kind = classify_dtype(library, column)
        self._donors: list[Array] = []  # for each bin, the rows that have a number in it
        if not node.states:
            return
        self._cells = cells = factorize_column(library, column, node.states)
        codes = encode_values(
            cells.values, node.states, CellFormat(node.bins, node.missing), find_state_index
        )
        states, indices = np.unique(codes, return_index=True)
        examples = {
            state: cells.values[index]
            for state, index in zip(states.tolist(), indices.tolist(), strict=True)
            if state >= 0
        }
        has_labels = any(find_state_index(node.states, str(value)) is not None for value in examples.values())
        if (
            node.bins
            and not has_labels
            and not are_intervals(list(examples.values()))
            and (examples or self._kind != "string")
        ):
            row_states = np.append(codes, EMPTY)[cells.keys]
            self._donors = [np.flatnonzero(row_states == state) for state in range(len(node.states))]
            self._state_values = list(self._convert_numbers(self._select_bin_numbers(network)))
            return
        defaults: Any = None
        if are_intervals(list(examples.values())):
            defaults = make_intervals(node.states)
        elif self._kind != "string" and not any(isinstance(value, str) for value in examples.values()):
            value_type = (
                (self._kind if examples else None)
                or infer_value_type(examples.values() or [""])
                or node.value_type
            )
            defaults = parse_typed_states(node.states, value_type or self._kind)
        self._state_values = [
            examples.get(state, value) for state, value in enumerate(defaults or node.states)
        ]

    @property
    def has_binned_numbers(self) -> bool:
        return bool(self._donors)

    def decode_numbers(self, numbers: Array) -> FactorizedColumn:
        return FactorizedColumn(np.arange(len(numbers)), self._convert_numbers(numbers))

    def _select_bin_numbers(self, network: Network[Any]) -> Array:
        """Return a number inside each bin: its mean or midpoint, its median, or one near its edge."""
        node, edges = self._node, np.array(self._node.bins)
        numbers = np.array(compute_state_numbers(node, network.report))
        for state, donors in enumerate(self._donors):
            if not np.isfinite(numbers[state]):
                observed = convert_to_numbers([self._cells.values[key] for key in self._cells.keys[donors]])
                edge = edges[0] if state == 0 else edges[-1]
                gap = (np.diff(edges).mean() if len(edges) > 1 else 1.0) / 2
                numbers[state] = np.median(observed) if len(observed) else edge + (gap if state else -gap)
        if self._kind == "integer":  # the nearest integer may be in the adjacent bin
            numbers = numbers.round()
            numbers += np.sign(np.arange(len(numbers)) - find_bin_indices(node.states, node.bins, numbers))
        return numbers

    def _convert_numbers(self, numbers: Array) -> Any:
        if self._kind == "string":
            return [f"{number:.15g}" for number in numbers.tolist()]
        return numbers.round().astype(np.int64) if self._kind == "integer" else numbers

    def decode_values(self, values: Array, generator: np.random.Generator | None) -> FactorizedColumn:
        """Return the cells for `values`. With a `generator`, a bin gives a random observed number."""
        if not self._node.states:
            return self.decode_numbers(values)
        is_used = np.bincount(values := values.astype(np.intp)) > 0
        states, keys = np.flatnonzero(is_used), (is_used.cumsum() - 1)[values]
        cells = [self._state_values[state] for state in states]
        if generator is not None and self._donors:
            for state in states:
                if len(self._donors[state]):
                    is_drawn = values == state
                    donors = generator.choice(self._donors[state], is_drawn.sum())
                    keys[is_drawn] = len(cells) + np.arange(len(donors))
                    cells += [self._cells.values[key] for key in self._cells.keys[donors].tolist()]
        return FactorizedColumn(keys, cells)
