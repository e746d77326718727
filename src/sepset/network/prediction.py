"""Queries on every row of a data table: posteriors, predictions and log-likelihoods.

A frame in memory is scored as one batch. A large file is scored chunk by chunk, and a Dask frame lazily,
partition by partition.
"""

from __future__ import annotations  # `inspect.signature` would evaluate the names of TYPE_CHECKING

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.error_advice import restrict_error_advice
from sepset._utils.lazy_imports import pd
from sepset._utils.memory import require_memory
from sepset._utils.threads import use_single_thread
from sepset._utils.validation import validate_choice, validate_limit
from sepset.errors import DataError, EvidenceError, ImpossibleEvidence, format_names
from sepset.inference.discrete.batch_query import BatchQuery, to_log_probabilities
from sepset.inference.discrete.rounding import round_posteriors
from sepset.inference.query import EVIDENCE_PROBABILITY, MARGINALS, Query
from sepset.model import Node
from sepset.model.bins import infer_edges, parse_interval
from sepset.model.labels import find_state_index, parse_typed_states
from sepset.model.state_numbers import compute_state_numbers
from sepset.network.network import Network
from sepset.network.options import ImpossiblePolicy, UnknownPolicy
from sepset.network.session import InferenceSession
from sepset.tables import (
    EMPTY,
    CellFormat,
    EncodedFrame,
    build_label_series,
    build_number_series,
    build_probability_frame,
    encode_frame,
)
from sepset.tables.column_matching import check_absent_variables, match_columns, warn_absent_variables
from sepset.tables.factorization import has_boolean_column
from sepset.tables.result_frames import build_interval_series, find_column_intervals, make_intervals
from sepset.tables.source import (
    convert_array,
    get_column_names,
    is_path,
    is_read_from_file,
    load_frame,
    open_frame,
)
from sepset.tables.streams import TableScan, TableStream, is_dask_frame, open_data

if TYPE_CHECKING:
    from sepset.network.hybrid_prediction import HybridBatch
    from sepset.network.hybrid_session import HybridSession

_IMPOSSIBLE_POLICIES = get_args(ImpossiblePolicy.__value__)
_BLOCK_ROWS = 2**13  # so that the temporary arrays of a block fit in the CPU cache
_OVERHEAD_BYTES_PER_ROW = 16
_TIE_TOLERANCE = 1e-12  # probabilities with a smaller relative difference differ only by rounding


class ScoringOptions(NamedTuple):
    """The arguments of `Network.predict_proba`. `target` is None for the log-likelihood."""

    target: str | None
    unknown: UnknownPolicy = "error"
    impossible: ImpossiblePolicy = "error"
    memory_limit: float | None = None


type Session = InferenceSession | HybridSession
type ScoreFunction = Callable[[Session, Any, ScoringOptions], Any]  # scores one frame in memory


def score_table(session: Session, data: Any, options: ScoringOptions, score: ScoreFunction) -> Any:
    """Check the column names of `data`, and apply `score` to all of it or to each of its partitions."""
    target = options.target
    if target is not None:
        session.encoder.get_variable_index(target)  # report an unknown target before any column
    if not is_dask_frame(data):
        data = open_data(convert_array(data, session.variables, target), keep_empty_rows=True)
    is_partitioned = isinstance(data, TableStream) or is_dask_frame(data)
    columns = list(data.columns) if is_partitioned else get_column_names(data)
    absent = check_absent_variables(columns, session.variables, optional_variables=[target] if target else [])
    if is_partitioned:
        scorer = _PartitionScorer(session, options, score)
        evidence_columns = list(map(str, match_columns(columns, session.variables).values()))
        score_partitions = _score_stream if isinstance(data, TableStream) else _score_dask_frame
        result = score_partitions(data, evidence_columns, scorer)
    else:
        result = score(session, data, options)
    warn_absent_variables(absent)
    return result


def predict_states(session: Session, data: Any, target: str, options: ScoringOptions) -> Any:
    """Return the most probable state of `target` in each row, typed to compare equal with its column.

    For a continuous target, return its mean.
    """
    node = session.nodes[session.encoder.get_variable_index(target)]
    if not node.states:
        return score_table(session, data, options, partial(_predict_means, np.ones(1)))
    data = convert_array(data, session.variables, target)
    prototype = None if is_path(data) or isinstance(data, TableScan) else data  # shows the column types
    if is_dask_frame(data):
        from dask.dataframe.utils import make_meta

        prototype = make_meta(data)
    if intervals := _find_state_intervals(node, prototype, session.variables):
        return score_table(session, data, options, partial(_predict_intervals, intervals))
    values = parse_typed_states(node.states, node.value_type)
    if prototype is not None:
        # A "True" learned from a file is a string, which would not equal the boolean that pandas reads.
        if values is None and (booleans := parse_typed_states(node.states, "boolean")):
            values = booleans if has_boolean_column(prototype, session.variables, target) else None
        if values is not None and _has_string_column(prototype, target):
            values = None
    is_nullable = options.impossible == "mark" and is_dask_frame(data)  # all partitions need the same dtype
    return score_table(
        session, data, options, partial(_predict_labels, values or list(node.states), is_nullable)
    )


def predict_means(network: Network[Any], data: Any, target: str, options: ScoringOptions) -> Any:
    """Return the posterior mean of `target` in each row."""
    session = network._batch_session
    node = session.nodes[session.encoder.get_variable_index(target)]
    return score_table(session, data, options, partial(_predict_means, compute_mean_weights(network, node)))


def compute_mean_weights(network: Network[Any], node: Any) -> Array:
    """Return the vector whose product with a row of `compute_posteriors` is the mean of `node`."""
    target = node.name
    numbers = compute_state_numbers(node, network.report) if node.states else np.ones(1)
    if numbers is None:
        raise EvidenceError(
            f"{target!r} has no mean, because its states are not numbers or bins: "
            f"{format_names(node.states)}. Use predict or predict_proba."
        )
    if not np.isfinite(numbers).all():
        raise EvidenceError(
            f"{target!r} has no mean, because its bin {node.states[np.isfinite(numbers).argmin()]!r} is "
            "unbounded. Include the two outer edges in its bins, or weight the result of predict_proba."
        )
    return numbers


def _find_state_intervals(node: Node, frame: object, variables: Sequence[str]) -> list[Any]:
    """Return the pandas `Interval` of each state, or an empty list if predictions are of another type."""
    if frame is None or not all(map(parse_interval, node.states)):
        return []
    intervals = find_column_intervals(frame, variables, node.name, node.states)
    if intervals is not None:
        return intervals
    return make_intervals(node.states) if node.bins and node.bins == infer_edges(node.states) else []


def _has_string_column(frame: Any, column: str) -> bool:
    """Return whether `frame` is from `read_table` and `column` holds strings, as it does for numbers."""
    if not is_read_from_file(frame) or column not in frame:
        return False
    if not len(frame):
        return bool(frame[column].dtype.kind == "O")
    return any(isinstance(cell, str) for cell in frame[column].dropna().head(1))


# Scoring one frame in memory


def compute_probability_frame(session: Session, frame: object, options: ScoringOptions) -> Any:
    """Return the posterior of the target in each row, as a frame with one column for each state."""
    if not session.nodes[session.encoder.get_variable_index(options.target)].states:
        raise EvidenceError(
            f"{options.target!r} is continuous, so it has no states. Use predict for its mean, "
            "or convert the network with Network.discretize."
        )
    table, node, posteriors = compute_posteriors(session, frame, options)
    return build_probability_frame(table.source, node.states, posteriors)


@restrict_error_advice
def compute_log_likelihood_series(session: Session, frame: object, options: ScoringOptions) -> Any:
    """Return the log-probability of the observed cells in each row, as a series."""
    table, batch = build_batch(session, frame, options, EVIDENCE_PROBABILITY, bytes_per_row=32)
    logs = (
        to_log_probabilities(*batch.run(2))
        if isinstance(batch, BatchQuery)
        else batch.compute_log_probabilities()
    )
    return build_number_series(table.source, "log_likelihood", logs)


def find_best_states(session: Session, frame: object, target: str, unknown: UnknownPolicy) -> Array:
    """Return the index of the most probable state of `target` in each row."""
    return compute_posteriors(session, frame, ScoringOptions(target, unknown), best_only=True)[2]


def _predict_means(numbers: Array, session: Session, frame: object, options: ScoringOptions) -> Any:
    """Return the posteriors times `numbers`, which is [1] for a continuous target."""
    table, node, posteriors = compute_posteriors(session, frame, options)
    return build_number_series(table.source, node.name, posteriors @ numbers)


def _predict_intervals(
    intervals: Sequence[object], session: Session, frame: object, options: ScoringOptions
) -> Any:
    table, node, codes = compute_posteriors(session, frame, options, best_only=True)
    return build_interval_series(table.source, node.name, intervals, codes)


def _predict_labels(
    labels: Sequence[object],
    is_nullable: bool,
    session: Session,
    frame: object,
    options: ScoringOptions,
) -> Any:
    table, node, codes = compute_posteriors(session, frame, options, best_only=True)
    return build_label_series(table.source, node.name, labels, codes, is_nullable)


@restrict_error_advice
def compute_posteriors(
    session: Session, frame: object, options: ScoringOptions, *, best_only: bool = False
) -> tuple[EncodedFrame, Node, Array]:
    """Return the encoded frame, the target's node, and the target's posterior in each row.

    With `best_only`, each posterior is reduced to the index of its most probable state. A row that is marked
    as impossible gets NaN, or `EMPTY` with `best_only`. The posterior of a continuous target is its mean.
    """
    validate_choice(options.impossible, "policy for impossible rows", _IMPOSSIBLE_POLICIES, DataError)
    target = session.encoder.get_variable_index(options.target)
    node = session.nodes[target]
    is_reduced_early = best_only and isinstance(session, InferenceSession)
    bytes_per_row = 8 * (2 if is_reduced_early else len(node.states) or 1)
    table, batch = build_batch(session, frame, options, Query(MARGINALS, (target,)), bytes_per_row)
    reduce_posteriors = find_most_probable_states if best_only else round_posteriors
    if isinstance(batch, BatchQuery):
        results, is_possible = batch.run(len(node.states), reduce_posteriors)
    else:
        results, is_possible = batch.compute_posteriors(target)
        if node.states:
            results = reduce_posteriors(results / results.sum(axis=1, keepdims=True))
    if not is_possible.all():
        if options.impossible == "error":
            raise build_impossible_row_error(
                session, batch, table, int(is_possible.argmin()), options.memory_limit
            )
        results[~is_possible] = EMPTY if best_only else np.nan
    return table, node, results


def build_impossible_row_error(
    session: Session,
    batch: BatchQuery | HybridBatch,
    table: EncodedFrame,
    row: int,
    memory_limit: float | None,
) -> ImpossibleEvidence:
    evidence: Any = batch.encode_row(row)
    error = session.build_impossible_error(
        evidence, memory_limit, f"The evidence in {table.source.describe_row(row)}"
    )
    error.args = (f'{error} To leave such rows empty and continue, pass impossible="mark".',)
    return error


def build_batch(
    session: Session, frame: object, options: ScoringOptions, query: Query, bytes_per_row: int
) -> tuple[EncodedFrame, BatchQuery | HybridBatch]:
    """Encode `frame`, and prepare `query` for its rows. `bytes_per_row` is the size of one row's result."""
    ignored = [session.variables[target] for target in query.targets or ()]
    cell_formats = {
        node.name: CellFormat(node.bins, node.missing)
        for node in session.nodes
        if node.states and (node.bins or node.missing)
    }
    continuous = {name for name, states in session.states.items() if not states}
    number_columns: dict[str, Any] = {}
    if continuous:
        frame = load_frame(frame)  # a file is read once
        number_columns = open_frame(frame, session.states, {*ignored, *session.states.keys() - continuous})[1]
    table = encode_frame(
        frame,
        session.states,
        find_state_index,
        unknown=options.unknown,
        ignore={*ignored, *continuous},
        cell_formats=cell_formats,
    )
    if not (table.variables or number_columns) and len(ignored) < len(session.variables):
        raise DataError(
            "No column of the frame holds evidence. "
            f"Name its columns after the variables: {format_names(session.variables)}."
        )
    memory_limit = validate_limit(options.memory_limit, "memory_limit")
    copy_count = 1 if table.source.library == "pandas" else 2  # other libraries copy the result by column
    result_bytes = table.row_count * (copy_count * bytes_per_row + _OVERHEAD_BYTES_PER_ROW)
    _require_result_memory(table.row_count, result_bytes, memory_limit)
    if not isinstance(session, InferenceSession):
        from sepset.network.hybrid_prediction import HybridBatch

        return table, HybridBatch(session, table, number_columns, options.unknown, memory_limit)
    variables = np.array([session.encoder.get_variable_index(name) for name in table.variables], np.int64)
    return table, BatchQuery(session.engine, query, variables, table.codes, memory_limit)


def _require_result_memory(row_count: int, result_bytes: float, memory_limit: float | None = None) -> None:
    """Raise `TooLarge` if `result_bytes` exceeds both the default allowance and `memory_limit`."""
    if memory_limit is None or result_bytes > memory_limit:
        advice = "Pass fewer rows at a time, or use write_predictions."
        require_memory(result_bytes, None, f"The results for {row_count:,} rows need", advice)


def find_most_probable_states(posteriors: Array) -> Array:
    """Return the index of each row's maximum: the first in a tie, and `EMPTY` for a row of NaN."""
    indices: Array = np.empty(len(posteriors), np.intp)
    for start in range(0, len(indices), _BLOCK_ROWS):
        block, block_indices = posteriors[start : start + _BLOCK_ROWS], indices[start : start + _BLOCK_ROWS]
        is_tall = len(block) > 100 * block.shape[1]  # NumPy reduces slowly along a short axis
        maxima = reduce(np.maximum, block.T) if is_tall else block.max(axis=1)
        block_indices[:] = (block >= maxima[:, None] * (1 - _TIE_TOLERANCE)).argmax(axis=1)
        block_indices[np.isnan(maxima)] = EMPTY
    return indices


# Scoring a partitioned table


class _PartitionScorer:
    """A picklable function that scores one partition. Each worker process creates only one session."""

    def __init__(self, session: Session, options: ScoringOptions, score: ScoreFunction) -> None:
        from sepset.tables.executors import BroadcastValue

        self._network, self._options, self._score = BroadcastValue(Network(session.nodes)), options, score

    def __call__(self, frame: pd.DataFrame) -> Any:
        return self._score(self._network.value._batch_session, frame, self._options)


def _score_stream(stream: TableStream, columns: list[str], scorer: _PartitionScorer) -> Any:
    results, row_count, result_bytes = [], 0, 0
    for result in stream.iterate_results(scorer, columns, task_name="Scoring rows"):
        results.append(result)
        row_count += len(result)
        result_bytes += int(np.sum(result.memory_usage(index=False)))
        _require_result_memory(row_count, result_bytes)  # concatenation copies the results
    return pd.concat(results, ignore_index=True)


def _score_dask_frame(frame: Any, columns: list[str], scorer: _PartitionScorer) -> Any:
    from dask.dataframe.utils import make_meta

    from sepset.tables.frame_streams import select_dask_columns

    frame = select_dask_columns(frame, columns)
    meta = scorer(make_meta(frame))  # scoring no rows gives the result's dtypes, and validates the options
    return frame.map_partitions(_score_partition, scorer, meta=meta, enforce_metadata=False)


def _score_partition(frame: pd.DataFrame, scorer: _PartitionScorer, partition_info: Any = None) -> Any:
    from sepset.tables.frame_streams import tag_partition

    with use_single_thread():
        return scorer(tag_partition(frame, partition_info["number"]))
