"""The E step of a hybrid network: each incomplete row becomes a set of weighted complete cases.

A missing cell without an observed descendant sums out, and is dropped. The other missing cells of a row fall
into *components*: cells that share a family are in the same one, and components are independent given the
observed cells. The discrete cells of a component are enumerated. Given each such *configuration*, its m
continuous cells are jointly normal, and 2m sigma points have exactly their mean and covariance (Julier and
Uhlmann, 1997). If a logistic node depends on those cells, they are not normal: the sigma points are then
replaced by a quadrature rule, and reweighted by the logistic probabilities.

The layout of the cases depends only on which cells are missing, so it is built once for all iterations.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise, product
from math import prod, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset._utils.array_types import FloatArray
from sepset._utils.memory import require_memory
from sepset.errors import TooLarge, format_names
from sepset.learning.moments import GroupedColumns, MomentRequest, find_request_rows, select_request_rows
from sepset.learning.parameters.gaussian import LOG_ROOT_TWO_PI, GaussianRegression
from sepset.learning.parameters.logistic import LogisticRegression
from sepset.tables.datasets import EncodedTable

type _Indices = NDArray[np.intp]

_MAX_CONFIGURATIONS = 2**20  # of one component
_BLOCK_CELLS = 2**20  # configurations times continuous cells times points
_HERMITE_ORDERS = {1: 24, 2: 9, 3: 5}  # by dimension; higher ones use random points
_MIN_RANDOM_POINTS = 128
_SIMPLIFY_ADVICE = "Give the variables fewer parents, drop the emptiest rows, or pass continuous=False."


class LogTable(NamedTuple):
    """The flat logarithm of a CPT, in which a case's group is the index of its entry."""

    entries: FloatArray

    def compute_log_densities(self, columns: Sequence[FloatArray], groups: NDArray[Any]) -> FloatArray:
        return self.entries.take(groups)


type LocalModel = LogTable | GaussianRegression | LogisticRegression


class HybridFamilies(NamedTuple):
    """The families of a hybrid network, as indices of a dataset's variables.

    Attributes:
        requests: Each variable's family. The variable is the last of its continuous or discrete members.
        order: The variables in topological order.
    """

    requests: Sequence[MomentRequest]
    order: Sequence[int]

    def list_members(self, variable: int) -> list[int]:
        return [*self.requests[variable].discrete, *self.requests[variable].continuous]


@cache
def get_normal_points(dimension: int, is_linear: bool) -> tuple[FloatArray, FloatArray]:
    """Return `points[dimension, point]` and their weights, with the moments of a standard normal vector.

    If `is_linear`, they are the fewest that give the mean and covariance. Otherwise they suit any smooth
    integrand: a Gauss-Hermite product rule, or whitened antithetic draws in higher dimensions.
    """
    if not dimension:
        return np.empty((0, 1)), np.ones(1)
    if is_linear:
        half = np.sqrt(dimension) * np.eye(dimension)
    elif dimension in _HERMITE_ORDERS:
        nodes, weights = np.polynomial.hermite_e.hermegauss(_HERMITE_ORDERS[dimension])
        indices = np.array(list(product(range(len(nodes)), repeat=dimension))).T
        return nodes[indices], (weights / weights.sum())[indices].prod(axis=0)
    else:
        draws = np.random.default_rng(0).normal(size=(max(_MIN_RANDOM_POINTS // 2, dimension), dimension))
        half = np.sqrt(len(draws)) * np.linalg.qr(draws).Q.T
    return np.hstack([half, -half]), np.full(2 * half.shape[1], 0.5 / half.shape[1])


class _FamilyCases(NamedTuple):
    """One family in the configurations of a block whose component contains one of its members.

    Attributes:
        indices: Shape (cases,). The configurations.
        groups: Shape (cases,). The index of the states of the discrete members.
        values: Shape (continuous members, cases). A missing cell holds its column's mean.
        slots: The same shape. A missing cell's position in the component, and -1 for an observed cell.
    """

    indices: _Indices
    groups: NDArray[Any]
    values: FloatArray
    slots: NDArray[np.int32]

    def add_offsets(self, offsets: FloatArray) -> FloatArray:
        """Return `values` plus `offsets[configuration, slot, ...]`, indexed by `[member, case, ...]`."""
        return (
            self.values.reshape(*self.values.shape, *[1] * (offsets.ndim - 2))
            + offsets[self.indices, self.slots]
        )


class _ComponentBlock(NamedTuple):
    """Components with the same number of continuous cells. Their configurations are consecutive.

    Attributes:
        rows: Each component's row in the table.
        sizes: Each component's number of configurations.
        dimension: The number of continuous cells in each component.
        is_linear: Whether no logistic node depends on those cells.
        families: By variable, the cases of its family.
    """

    rows: _Indices
    sizes: _Indices
    dimension: int
    is_linear: bool
    families: dict[int, _FamilyCases]


class CompletedBlock(NamedTuple):
    """The posterior of a block's components, as weighted points.

    Attributes:
        layout: The block.
        offsets: Shape (configurations, dimension + 1, points). The last slot is 0, for observed cells.
        probabilities: Shape (configurations, points). They sum to 1 in each possible component.
        log_likelihoods: For each component, the log density of the observed cells of its families.
    """

    layout: _ComponentBlock
    offsets: FloatArray
    probabilities: FloatArray
    log_likelihoods: FloatArray

    def get_family_cases(self, variable: int, group_count: int) -> tuple[GroupedColumns, _Indices]:
        """Return the completed cases of a family, weighted by probability, and the table row of each."""
        family, rows = self.layout.families[variable], self.layout.rows.repeat(self.layout.sizes)
        weights = self.probabilities[family.indices]
        if not len(family.values):
            weights = weights.sum(axis=1, keepdims=True)
        is_possible = weights > 0
        columns = [column[is_possible] for column in family.add_offsets(self.offsets)]
        cases = is_possible.nonzero()[0]
        completed = GroupedColumns(columns, family.groups[cases], group_count, weights[is_possible])
        return completed, rows[family.indices[cases]]


class RowCompleter:
    """Completes the rows of one partition.

    Args:
        cases: The rows.
        families: The network's families.
        targets: Variables whose missing cells are completed even if they have no observed descendant.
    """

    def __init__(self, cases: EncodedTable, families: HybridFamilies, targets: Sequence[int] = ()) -> None:
        self.cases, self.families = cases, families
        self._blocks = (
            [] if cases.is_complete else list(_ComponentLayout(cases, families, targets).iterate_blocks())
        )

    def iterate_completed_blocks(self, models: Sequence[LocalModel]) -> Iterator[CompletedBlock]:
        return (_complete_block(block, models) for block in self._blocks)

    def find_steep_rows(self, models: Sequence[LocalModel]) -> _Indices:
        """Return the rows in which a logistic node changes too fast between the Gauss-Hermite points."""
        is_steep = np.zeros(self.cases.row_count, np.bool_)
        for block in self._blocks:
            if not block.is_linear and block.dimension in _HERMITE_ORDERS:
                max_spread = sqrt(_HERMITE_ORDERS[block.dimension])  # a logit then moves by about π per step
                is_steep[
                    block.rows.repeat(block.sizes)[_compute_logit_spreads(block, models) > max_spread]
                ] = True
        return np.flatnonzero(is_steep)

    def compute_observed_log_likelihoods(self, models: Sequence[LocalModel]) -> FloatArray:
        """Return each row's log density in the families that it observes entirely."""
        log_likelihoods = np.zeros(self.cases.row_count)
        for request, model in zip(self.families.requests, models, strict=True):
            columns, groups, *_ = select_request_rows(self.cases, request)
            log_likelihoods[find_request_rows(self.cases, request)] += model.compute_log_densities(
                columns, groups
            )
        return log_likelihoods

    def draw_missing_cells(self, models: Sequence[LocalModel], random: np.random.Generator) -> EncodedTable:
        """Return the rows with one draw from the posterior of each component."""
        codes = self.cases.codes.copy()
        numbers = {i: values.copy() for i, values in self.cases.numbers.items()}
        for block in self._blocks:
            _, offsets, probabilities, _ = _complete_block(block, models)
            with np.errstate(divide="ignore"):  # the Gumbel-max trick, within each component
                keys = np.log(probabilities) + random.gumbel(size=probabilities.shape)
            components = np.arange(len(block.sizes)).repeat(block.sizes)
            is_drawn = np.zeros(len(keys), np.bool_)
            is_drawn[np.lexsort((keys.max(axis=1), components))[block.sizes.cumsum() - 1]] = True
            if block.is_linear:
                draws, roots = _condition_gaussians(block, models)
                draws[:, :-1] += np.matvec(roots, random.normal(size=roots.shape[:2]))
            else:
                draws = offsets[np.arange(len(keys)), :, keys.argmax(axis=1)]
            for variable, family in block.families.items():
                is_selected = is_drawn[family.indices]
                rows = block.rows[components[family.indices[is_selected]]]
                if variable in numbers:
                    numbers[variable][rows] = family.add_offsets(draws)[-1, is_selected]
                codes[variable, rows] = family.groups[is_selected] % (len(self.cases.states[variable]) or 1)
        return replace(self.cases, codes=codes, numbers=numbers)

    def compute_log_likelihoods(self, models: Sequence[LocalModel]) -> FloatArray:
        """Return the log density of each row's observed cells."""
        log_likelihoods = self.compute_observed_log_likelihoods(models)
        for block in self.iterate_completed_blocks(models):
            np.add.at(log_likelihoods, block.layout.rows, block.log_likelihoods)
        return log_likelihoods


def _complete_block(block: _ComponentBlock, models: Sequence[LocalModel]) -> CompletedBlock:
    means, roots = _condition_gaussians(block, models)
    points, point_weights = get_normal_points(block.dimension, block.is_linear)
    offsets = means[:, :, None].repeat(len(point_weights), axis=2)
    offsets[:, :-1] += roots @ points
    # The integral of a normal density is its value at the mean, divided by the conditional density there.
    log_peaks = np.log(np.einsum("nii->ni", roots)).sum(axis=1) + block.dimension * LOG_ROOT_TWO_PI
    log_weights = np.log(point_weights) + np.zeros((len(means), 1))
    for variable, family in block.families.items():
        model = models[variable]
        if block.is_linear or not isinstance(model, LogisticRegression):
            log_peaks[family.indices] += model.compute_log_densities(
                list(family.add_offsets(means)), family.groups
            )
        else:
            columns = [column.ravel() for column in family.add_offsets(offsets)]
            terms = model.compute_log_densities(columns, family.groups.repeat(len(point_weights)))
            log_weights[family.indices] += terms.reshape(len(family.indices), -1)
    log_weights += log_peaks[:, None]
    starts = block.sizes.cumsum() - block.sizes
    maxima = np.maximum.reduceat(log_weights.max(axis=1), starts)
    weights = np.exp(log_weights - np.where(np.isfinite(maxima), maxima, 0).repeat(block.sizes)[:, None])
    totals = np.add.reduceat(weights.sum(axis=1), starts).clip(min=1)  # an impossible component stays zero
    return CompletedBlock(
        block, offsets, weights / totals.repeat(block.sizes)[:, None], maxima + np.log(totals)
    )


def _compute_logit_spreads(block: _ComponentBlock, models: Sequence[LocalModel]) -> FloatArray:
    """Return each configuration's largest standard deviation of a logit, given the Gaussian families."""
    roots = np.pad(_condition_gaussians(block, models)[1], [(0, 0), (0, 1), (0, 0)])  # 0 for an observed cell
    spreads = np.zeros(len(roots))
    for variable, (indices, groups, _, slots) in block.families.items():
        if isinstance(model := models[variable], LogisticRegression):
            slopes = model.weights[groups.astype(np.intp) // model.weights.shape[2], 1:]
            loadings = slopes.mT @ roots[indices[:, None], slots.T]  # by case, state and dimension
            spreads[indices] = np.maximum(spreads[indices], np.linalg.norm(loadings, axis=2).max(axis=1))
    return spreads


def _condition_gaussians(
    block: _ComponentBlock, models: Sequence[LocalModel]
) -> tuple[FloatArray, FloatArray]:
    """Return each configuration's mean offsets, with 0 in the last slot, and a triangular covariance root."""
    count, slot_count = int(block.sizes.sum()), block.dimension + 1
    precisions, shifts = np.zeros((count, slot_count, slot_count)), np.zeros((count, slot_count))
    for variable, (indices, groups, values, slots) in block.families.items():
        if block.dimension and isinstance(model := models[variable], GaussianRegression):
            weights = model.residual_weights[groups].T
            precisions[indices, slots[:, None], slots] += weights[:, None] * weights
            shifts[indices, slots] -= weights * model.compute_residuals(list(values), groups)
    precisions = precisions[:, :-1, :-1]
    np.einsum("nii->ni", precisions)[:] *= 1 + 1e-15 * slot_count  # rounding must not make one indefinite
    roots = np.linalg.inv(np.linalg.cholesky(precisions)).mT if block.dimension > 1 else precisions**-0.5
    shifts[:, :-1], shifts[:, -1] = np.matvec(roots, np.vecmat(shifts[:, :-1], roots)), 0.0
    return shifts, roots


class _ComponentLayout:
    """Finds the components of a table's rows, and numbers them so that each block is a range.

    Attributes:
        is_latent: By variable and row, whether the cell is missing and belongs to a component.
        family_components: By variable and row, the component that contains a member of its family, or -1.
        positions: By variable and row, a latent cell's slot if it is continuous, and otherwise the stride of
            its state in the index of a configuration. It is -1 for any other cell.
        rows, sizes, dimensions, is_linear: By component, as in `_ComponentBlock`.
    """

    sizes: _Indices
    dimensions: _Indices

    def __init__(self, cases: EncodedTable, families: HybridFamilies, targets: Sequence[int]) -> None:
        self.cases, self.families = cases, families
        require_memory(24 * cases.codes.size, None, "Locating the missing cells needs", _SIMPLIFY_ADVICE)
        is_active = self._find_latent_cells(targets)
        labels = self._label_components(is_active)
        # Each component is labelled with its first variable, which identifies it within its row.
        first_variables, self.rows = np.nonzero(labels == np.arange(len(labels))[:, None])
        identifiers = np.full((len(labels) + 1, cases.row_count), -1, np.int32)
        identifiers[first_variables, self.rows] = np.arange(len(self.rows))
        components = np.take_along_axis(identifiers, labels, axis=0)
        self._assign_positions(components)
        self.is_linear = np.ones(len(self.rows), np.bool_)
        self.family_components = np.empty_like(components)
        for variable, request in enumerate(families.requests):
            members = components[families.list_members(variable)].max(axis=0)
            self.family_components[variable] = members = np.where(is_active[variable], members, -1)
            if variable not in cases.numbers:
                has_latent_parent = self.is_latent[list(request.continuous)].any(axis=0)
                self.is_linear[members[has_latent_parent & (members >= 0)]] = False
        order = np.lexsort((self.is_linear, self.dimensions))
        self.family_components = np.append(order.argsort(), -1).astype(np.int32)[self.family_components]
        self.rows, self.sizes = self.rows[order], self.sizes[order]
        self.dimensions, self.is_linear = self.dimensions[order], self.is_linear[order]

    def _find_latent_cells(self, targets: Sequence[int]) -> NDArray[np.bool_]:
        """Set `is_latent`. Return, by variable and row, whether its family is a factor of the likelihood."""
        is_missing = self.cases.codes == self.cases.missing_code
        is_active: NDArray[np.bool_] = ~is_missing
        is_active[list(targets)] = True
        is_active &= self.cases.row_weights > 0
        for variable in reversed(self.families.order):
            if self.cases.intervened is not None:
                is_active[variable] &= ~self.cases.intervened[variable]
            is_active[self.families.list_members(variable)] |= is_active[variable]
        self.is_latent = is_missing & is_active
        return is_active

    def _label_components(self, is_active: NDArray[np.bool_]) -> NDArray[np.int32]:
        """Return the first variable of each latent cell's component, and the variable count elsewhere."""
        variable_count = len(is_active)
        labels = np.where(self.is_latent, np.arange(variable_count, dtype=np.int32)[:, None], variable_count)
        links = []  # for each family, the cells of the rows in which it has several latent members
        for variable in self.families.order:
            members = self.families.list_members(variable)
            rows = np.flatnonzero((self.is_latent[members].sum(axis=0) > 1) & is_active[variable])
            links.append(np.ix_(members, rows))
        has_changed = True
        while has_changed:
            has_changed = False
            links.reverse()
            for cells in links:
                old = labels[cells]
                labels[cells] = new = np.where(old < variable_count, old.min(axis=0), old)
                has_changed |= bool((new != old).any())
        return labels

    def _assign_positions(self, components: NDArray[np.int32]) -> None:
        """Set `positions`, `sizes` and `dimensions`, given the component of each cell."""
        self.positions = np.full(components.shape, -1, np.int32)
        self.sizes, self.dimensions = np.ones(len(self.rows), np.intp), np.zeros(len(self.rows), np.intp)
        for variable, cardinality in enumerate(self.cases.cardinalities):
            rows = np.flatnonzero(self.is_latent[variable])
            indices = components[variable, rows]
            self.positions[variable, rows] = (self.sizes if cardinality else self.dimensions)[indices]
            self.sizes[indices] *= cardinality or 1
            self.dimensions[indices] += not cardinality
            if self.sizes[indices].max(initial=0) > _MAX_CONFIGURATIONS:
                members = np.flatnonzero((components == self.sizes.argmax()).any(axis=1))
                raise TooLarge(
                    f"A row lacks {format_names(self.cases.variables[member] for member in members)}, which "
                    f"together have over {_MAX_CONFIGURATIONS:,} configurations. {_SIMPLIFY_ADVICE}"
                )

    def iterate_blocks(self) -> Iterator[_ComponentBlock]:
        sizes, requests = self.sizes, self.families.requests
        point_counts = np.where(self.is_linear, 2 * self.dimensions, _MIN_RANDOM_POINTS)
        cell_counts = sizes * (self.dimensions + 1) * (point_counts + 1)
        keys = np.stack([self.dimensions, self.is_linear, cell_counts.cumsum() // _BLOCK_CELLS])
        bounds = np.append(np.flatnonzero(np.diff(keys, prepend=-1).any(axis=0)), len(sizes))
        size_bytes = 64 * cell_counts.max(initial=0) + sum(
            sizes[components[components >= 0]].sum() * (16 + 12 * len(request.continuous))
            for request, components in zip(requests, self.family_components, strict=True)
        )
        require_memory(int(size_bytes), None, "Completing the incomplete rows needs", _SIMPLIFY_ADVICE)
        sorted_components = [np.sort(components[components >= 0]) for components in self.family_components]
        means = {
            variable: values[is_observed].mean() if (is_observed := ~np.isnan(values)).any() else 0.0
            for variable, values in self.cases.numbers.items()
        }
        for start, stop in pairwise(bounds.tolist()):
            offsets, families = sizes[start:stop].cumsum() - sizes[start:stop], {}
            for variable, components in enumerate(sorted_components):
                selected = components[slice(*components.searchsorted([start, stop]))]
                if len(selected):
                    families[variable] = self._expand_family(
                        requests[variable], selected, offsets[selected - start], means
                    )
            dimension, is_linear = int(self.dimensions[start]), bool(self.is_linear[start])
            yield _ComponentBlock(self.rows[start:stop], sizes[start:stop], dimension, is_linear, families)

    def _expand_family(
        self,
        request: MomentRequest,
        components: NDArray[np.int32],
        offsets: _Indices,
        means: dict[int, float],
    ) -> _FamilyCases:
        """Return a family's case in each configuration of `components`, which start at `offsets`."""
        cases, sizes = self.cases, self.sizes[components]
        rows = self.rows[components].repeat(sizes)
        configurations = np.arange(len(rows)) - (sizes.cumsum() - sizes).repeat(sizes)
        groups = np.zeros_like(rows)
        for member in request.discrete:
            strides, cardinality = self.positions[member, rows], len(cases.states[member])
            states = np.where(strides > 0, configurations // strides % cardinality, cases.codes[member, rows])
            groups = groups * cardinality + states
        slots = self.positions[np.ix_(request.continuous, rows)]
        values = np.empty(slots.shape)
        for index, member in enumerate(request.continuous):
            values[index] = np.where(slots[index] < 0, cases.numbers[member][rows], means[member])
        group_type = np.min_scalar_type(prod(len(cases.states[member]) for member in request.discrete))
        return _FamilyCases(offsets.repeat(sizes) + configurations, groups.astype(group_type), values, slots)
