"""Multinomial logistic regression of a discrete variable on its continuous parents, by Newton's method.

The log-likelihood, its gradient and its Hessian add over partitions, so each step is one pass. A weak normal
prior on the standardized weights keeps them finite on separable data. It is centred on zero for the pooled
regression, and on the pooled regression for each row of the discrete parents.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset._utils.array_types import FloatArray
from sepset._utils.memory import require_memory
from sepset.learning.moments import (
    GroupedColumns,
    MomentRequest,
    Moments,
    compute_moments,
    select_request_rows,
)
from sepset.tables.datasets import EncodedDataset, EncodedTable
from sepset.tables.executors import Partitions

_PRIOR_PRECISION = 0.1  # of each state's standardized weights
_MAX_NEWTON_STEPS = 100
_TOLERANCE = 1e-8
_INITIAL_RIDGE = 0.05  # bounds the initial weights on separable data
_BLOCK_CELLS = 2**16  # one block of rows fits in the CPU cache
_MIN_BLOCK_ROWS = 2**10
_TILES_PER_ROW = 4  # so that padding adds at most a quarter to the cases


class LogisticRegression(NamedTuple):
    """The parameters of a `LogisticNode`. A case's group is its row times the state count, plus its state.

    Attributes:
        weights: Shape (rows, 1 + parents, states). The intercept and the coefficients; 0 for the first state.
        log_likelihood: That of the cases to which the weights were fitted.
        pooled_weights: The weights of one regression for all rows, if they were fitted.
    """

    weights: FloatArray
    log_likelihood: float = 0.0
    pooled_weights: FloatArray | None = None

    def compute_log_densities(self, columns: Sequence[FloatArray], groups: NDArray[Any]) -> FloatArray:
        """Return the log probability of each case's state."""
        rows, states = np.divmod(groups.astype(np.intp), self.weights.shape[2])
        intercepts, *slopes = self.weights.transpose(1, 2, 0)
        logits = intercepts.take(rows, axis=1)
        for coefficients, column in zip(slopes, columns, strict=True):
            logits = logits + coefficients.take(rows, axis=1) * column
        logits -= logits.max(axis=0)
        log_totals: FloatArray = np.log(np.exp(logits).sum(axis=0))
        return np.asarray(np.take_along_axis(logits, states[None], axis=0)[0] - log_totals)


def estimate_logistic(
    cases: EncodedDataset, request: MomentRequest, tolerance: float = _TOLERANCE
) -> LogisticRegression:
    """Fit the family of `request`, whose last discrete member is the child, to the rows that observe it."""
    [moments] = compute_moments(cases, [request])
    rows = cases.partitions.map_lazily(list_request_rows, request)
    return fit_logistic(rows, moments, len(cases.states[request.discrete[-1]]), tolerance=tolerance)


def list_request_rows(cases: EncodedTable, request: MomentRequest) -> list[GroupedColumns]:
    return [select_request_rows(cases, request)]


def fit_logistic(
    rows: Partitions[list[GroupedColumns]],
    moments: Moments,
    state_count: int,
    prior_rows: Sequence[GroupedColumns] = (),
    start: LogisticRegression | None = None,
    tolerance: float = _TOLERANCE,
) -> LogisticRegression:
    """Maximize the posterior density of the weights.

    Args:
        rows: The cases, grouped as `LogisticRegression` describes.
        moments: The moments of the cases and of `prior_rows`, in the same groups.
        state_count: The number of the child's states.
        prior_rows: Pseudo-cases, which the log-likelihood of the result excludes.
        start: The current estimate in EM. It is improved by one Newton step, since the cases will change.
        tolerance: The Newton decrement at which the search stops, in nats, without `start`.
    """
    pooled, row_count = moments.pool_groups(), len(moments.counts) // state_count
    center, scales = pooled.means[0], np.sqrt(np.diag(pooled.scatter[0]) / (pooled.counts[0] or 1.0))
    scales[scales == 0] = 1.0
    shape = row_count, state_count - 1, len(center) + 1
    advice = "Give the discrete child of continuous parents fewer states or fewer parents."
    require_memory(48 * row_count * (shape[1] * shape[2]) ** 2, None, "A logistic regression needs", advice)
    blocks = rows.map(_build_blocks, center, scales, state_count)
    prior_blocks = _build_blocks(prior_rows, center, scales, state_count)
    to_raw_units = np.eye(shape[2]) / np.append(1.0, scales)
    to_raw_units[0, 1:] = -center / scales
    zeros, tolerance = np.zeros((1, *shape[1:])), tolerance if start is None else np.inf

    def standardize(weights: FloatArray) -> FloatArray:
        return np.linalg.solve(to_raw_units, weights[:, :, 1:]).mT

    if start is None or start.pooled_weights is None:
        initial = _fit_linear_discriminant(moments, pooled, scales, state_count)
    else:
        initial = standardize(start.pooled_weights)
    weights, log_likelihood = _maximize_posterior(blocks, prior_blocks, zeros, initial, tolerance)
    pooled_weights = weights
    if row_count > 1:
        initial = weights.repeat(row_count, axis=0) if start is None else standardize(start.weights)
        weights, log_likelihood = _maximize_posterior(blocks, prior_blocks, weights, initial, tolerance)
    raw_weights = np.insert(to_raw_units @ np.concatenate([pooled_weights, weights]).mT, 0, 0.0, axis=2)
    return LogisticRegression(raw_weights[1:], log_likelihood, raw_weights[:1])


def _fit_linear_discriminant(
    moments: Moments, pooled: Moments, scales: FloatArray, state_count: int
) -> FloatArray:
    """Return the standardized weights of linear discriminant analysis, which halve the Newton steps."""
    sums = moments.counts[:, None] * (moments.means - pooled.means) / scales
    counts = moments.counts.reshape(-1, state_count).sum(axis=0) + 0.5
    means = sums.reshape(len(sums) // state_count, state_count, len(scales)).sum(axis=0) / counts[:, None]
    scatter = pooled.scatter[0] / np.outer(scales, scales) - (means.T * counts) @ means
    slopes = np.linalg.solve(scatter / counts.sum() + _INITIAL_RIDGE * np.eye(len(scales)), means.T).T
    weights = np.column_stack([np.log(counts) - np.vecdot(slopes, means) / 2, slopes])
    return np.asarray(weights[None, 1:] - weights[0])


class _DesignBlock(NamedTuple):
    """Equal tiles of cases. A tile has one row of the discrete parents, and its padding has weight 0.

    Attributes:
        rows: Shape (tiles,).
        design: Shape (tiles, terms, cases). Ones, and then the standardized parents.
        is_actual: Shape (tiles, states - 1, cases). The indicators of the states after the first.
        weights: Shape (tiles, 1, cases).
    """

    rows: NDArray[np.intp]
    design: FloatArray
    is_actual: NDArray[np.bool_]
    weights: FloatArray


def _build_blocks(
    chunks: Sequence[GroupedColumns], center: FloatArray, scales: FloatArray, state_count: int
) -> list[_DesignBlock]:
    size = state_count * (len(center) + 1)
    blocks, block_rows = [], max(_BLOCK_CELLS // size, _MIN_BLOCK_ROWS)
    for columns, groups, _, weights in chunks:
        rows, states = np.divmod(groups, state_count)
        order, sizes = rows.argsort(kind="stable"), np.bincount(rows)
        if not (row_count := np.count_nonzero(sizes)):
            continue
        width = min(math.ceil(len(rows) / (_TILES_PER_ROW * row_count)), block_rows)
        tile_counts, stops = -(-sizes // width), sizes.cumsum()
        tile_rows = np.arange(len(sizes)).repeat(tile_counts)
        row_offsets = stops - sizes - width * (tile_counts.cumsum() - tile_counts)
        starts = width * np.arange(len(tile_rows)) + row_offsets[tile_rows]
        step = max(min(block_rows // width, _BLOCK_CELLS // size**2), 1)  # each tile has its own Hessian
        for first in range(0, len(tile_rows), step):
            tiles = slice(first, first + step)
            positions = starts[tiles, None, None] + np.arange(width)
            is_case = positions < stops[tile_rows[tiles], None, None]
            indices = order.take(positions, mode="clip")
            design = np.hstack([np.ones(indices.shape), *(column[indices] for column in columns)])
            design[:, 1:] = (design[:, 1:] - center[:, None]) / scales[:, None]
            is_actual = states[indices] == np.arange(1, state_count)[:, None]
            case_weights = is_case * (1.0 if weights is None else weights[indices])
            blocks.append(_DesignBlock(tile_rows[tiles], design, is_actual, case_weights))
    return blocks


def _maximize_posterior(
    blocks: Partitions[list[_DesignBlock]],
    prior_blocks: list[_DesignBlock],
    prior_mean: FloatArray,
    weights: FloatArray,
    tolerance: float,
) -> tuple[FloatArray, float]:
    """Return the best `weights[row, state - 1, term]`, and the log-likelihood.

    Each row halves its own step until its objective rises. The search stops once every row has taken a step
    and its Newton decrement is below `tolerance`.
    """
    row_count, free_state_count, term_count = weights.shape
    # Penalizing each state's distance from the mean of all states treats the first state like the others.
    precision = _PRIOR_PRECISION * np.kron(
        np.eye(free_state_count) - 1 / (free_state_count + 1), np.eye(term_count)
    )
    objectives, log_likelihoods = np.full(row_count, -np.inf), np.zeros(row_count)
    steps, decrements = np.zeros(weights.shape), np.full(row_count, np.inf)
    step_counts = np.full(row_count, -1)  # the first trial is `weights` itself
    for _ in range(_MAX_NEWTON_STEPS):
        trial = weights + steps
        values, gradients, hessians = blocks.map_reduce(_sum_derivatives, trial)
        prior_values, prior_gradients, prior_hessians = _sum_derivatives(prior_blocks, trial)
        offsets = (trial - prior_mean).reshape(row_count, -1)
        trial_objectives = values + prior_values - np.vecdot(offsets @ precision, offsets) / 2
        gradients = gradients + prior_gradients - offsets @ precision
        newton_steps = np.linalg.solve(hessians + prior_hessians + precision, gradients[..., None])[..., 0]
        is_better = trial_objectives >= objectives - 1e-13 * np.abs(objectives)  # allows for rounding
        weights = np.where(is_better[:, None, None], trial, weights)
        objectives = np.where(is_better, trial_objectives, objectives)
        log_likelihoods = np.where(is_better, values, log_likelihoods)
        steps = np.where(is_better[:, None, None], newton_steps.reshape(weights.shape), steps / 2)
        decrements = np.where(is_better, np.vecdot(gradients, newton_steps), decrements / 2)
        step_counts += is_better
        if (decrements < np.where(step_counts > 0, tolerance, _TOLERANCE)).all():
            break
    return weights, float(log_likelihoods.sum())


def _sum_derivatives(
    blocks: list[_DesignBlock], weights: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each row's log-likelihood, gradient and negated Hessian. One row of `weights` pools all rows."""
    row_count, free_state_count, term_count = weights.shape
    size = free_state_count * term_count
    values = np.zeros(row_count)
    gradients = np.zeros((row_count, size))
    hessians = np.zeros((row_count, size, size))
    for rows, design, is_actual, case_weights in blocks:
        rows = np.minimum(rows, row_count - 1)
        logits = weights[rows] @ design
        maxima = logits.max(axis=1, keepdims=True, initial=0)
        probabilities = np.exp(logits - maxima)
        totals = probabilities.sum(axis=1, keepdims=True) + np.exp(-maxima)
        probabilities /= totals
        log_densities = (logits * is_actual).sum(axis=1, keepdims=True) - maxima - np.log(totals)
        np.add.at(values, rows, (log_densities * case_weights).sum(axis=(1, 2)))
        weighted_design = (design * case_weights).mT
        np.add.at(gradients, rows, ((is_actual - probabilities) @ weighted_design).reshape(len(rows), size))
        products = (probabilities[:, :, None] * design[:, None]).reshape(len(rows), size, design.shape[2])
        tile_hessians = (products * -case_weights) @ products.mT
        diagonal_blocks = np.einsum("tsisj->tsij", tile_hessians.reshape(len(rows), *2 * weights.shape[1:]))
        diagonal_blocks += (products @ weighted_design).reshape(diagonal_blocks.shape)
        np.add.at(hessians, rows, tile_hessians)
    return values, gradients, hessians
