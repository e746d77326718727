"""The network whose posterior of the class equals a given log-linear model.

Variable elimination rewrites a product of factors as a product of CPTs: a variable's parents are its
neighbours when it is eliminated (Roos, Wettig, Grünwald, Myllymäki and Tirri, 2005). Factors without the
class do not change its posterior in a complete row. They are fitted to the features' own distribution, which
decides how a missing cell is summed out.
"""

from collections.abc import Iterable, Mapping, Sequence
from math import prod

import numpy as np
from scipy.optimize import minimize

from sepset._utils.array_types import FloatArray
from sepset.learning.structure.constraints import IndexedConstraints

type Scope = tuple[int, ...]

MAX_FAMILY_ENTRIES = 2**16
_MAX_ITERATIONS = 40
_MIN_PROBABILITY = 1e-200  # an entry that underflows would rule out a class


class ClassifierGraph:
    """A graph that has a family for each of a growing list of scopes, within the constraints.

    Attributes:
        target: The class variable.
        families: By variable in topological order, its parents in that order and then itself. It is empty if
            the required arcs alone cannot be met.
    """

    def __init__(self, cardinalities: Sequence[int], target: int, constraints: IndexedConstraints) -> None:
        self._cardinalities, self.target, self._max_parents = cardinalities, target, constraints.max_parents
        self._allowed_parents = [set(np.flatnonzero(row).tolist()) for row in constraints.allowed]
        self._required_children = [set(np.flatnonzero(row).tolist()) for row in constraints.required.T]
        self._scopes: list[Scope] = list(map(tuple, np.argwhere(constraints.required).tolist()))
        self.families = self._eliminate_variables(self._scopes)

    def add_scopes(self, scopes: Sequence[Scope]) -> list[bool]:
        """Add each scope that can be added after those before it, and return which were."""
        if families := self._eliminate_variables([*self._scopes, *scopes]):
            self._scopes, self.families = [*self._scopes, *scopes], families
            return [True] * len(scopes)
        if not (middle := len(scopes) // 2):
            return [False] * len(scopes)
        return self.add_scopes(scopes[:middle]) + self.add_scopes(scopes[middle:])

    def _eliminate_variables(self, scopes: Iterable[Scope]) -> dict[int, Scope]:
        """Eliminate by minimum degree, and the class only when no feature can be. Return {} on failure."""
        members = {variable: {variable} for variable in range(len(self._cardinalities))}
        for scope in scopes:
            for variable in scope:
                members[variable].update(scope)
        eliminated = {}
        while members:
            candidates = sorted(
                members, key=lambda variable: (variable == self.target, len(members[variable]), -variable)
            )
            child = next(
                (variable for variable in candidates if self._is_valid_family(variable, members[variable])),
                None,
            )
            if child is None:
                return {}
            eliminated[child] = parents = members.pop(child) - {child}
            for parent in parents:
                members[parent].discard(child)
                if self.target in parents:  # other CPTs sum to 1 in every class, and leave no factor
                    members[parent] |= parents
        order = list(reversed(eliminated))
        return {child: (*sorted(eliminated[child], key=order.index), child) for child in order}

    def _is_valid_family(self, child: int, members: set[int]) -> bool:
        return (
            len(members) <= self._max_parents + 1
            and members - {child} <= self._allowed_parents[child]
            and members.isdisjoint(self._required_children[child])
            and prod(self._cardinalities[member] for member in members) <= MAX_FAMILY_ENTRIES
        )


def decompose_factors(
    families: Mapping[int, Scope],
    target: int,
    log_factors: Iterable[tuple[Scope, FloatArray]],
    feature_tables: Mapping[int, FloatArray],
) -> dict[int, FloatArray]:
    """Return the CPTs of the class and of its children.

    Args:
        families: As `ClassifierGraph.families`.
        target: The class variable.
        log_factors: Scopes that contain the class, each with a table of terms of its log probability.
        feature_tables: The distribution of the features, as tables with the axes of each family, in which
            that of the class has length 1: the CPT of each child, and the joint of the class's parents.
    """
    families = {child: family for child, family in families.items() if target in family}
    order, children = list(families), list(families)[1:]
    potentials = {child: np.zeros(feature_tables[child].shape) for child in order}
    for scope, table in log_factors:
        family = families[max((member for member in scope if member in families), key=order.index)]
        axes = np.argsort([family.index(member) for member in scope])
        expanded = np.expand_dims(table.transpose(axes), _list_other_axes(family, scope))
        potentials[family[-1]] = potentials[family[-1]] + expanded
    # A child's last parent has all of its other parents in its own family.
    hosts = {child: families[child][-2] for child in children}
    host_axes = {child: _list_other_axes(families[host], families[child]) for child, host in hosts.items()}

    def compute_tables(offsets: Mapping[int, FloatArray]) -> tuple[dict[int, FloatArray], FloatArray]:
        """Return the CPTs, and the logarithm of the normalizing constant of each row of the class."""
        logs, tables = {child: potentials[child] + offsets.get(child, 0.0) for child in order}, {}
        for child in reversed(order):
            table = np.exp(logs[child] - (maxima := logs[child].max(axis=-1, keepdims=True)))
            tables[child] = table / (totals := table.sum(axis=-1, keepdims=True))
            log_totals = maxima + np.log(totals)
            if child != target:
                logs[hosts[child]] = logs[hosts[child]] + np.expand_dims(log_totals[..., 0], host_axes[child])
        return tables, log_totals

    def compute_feature_marginals(
        tables: Mapping[int, FloatArray], root: FloatArray
    ) -> dict[int, FloatArray]:
        joints = {target: root}
        for child in children:
            joints[child] = joints[hosts[child]].sum(axis=host_axes[child])[..., None] * tables[child]
        return {child: joints[child].sum(families[child].index(target), keepdims=True) for child in children}

    def unpack_offsets(point: FloatArray) -> dict[int, FloatArray]:
        blocks = np.split(point * scales, bounds[:-1])
        return {
            child: block.reshape(feature_tables[child].shape)
            for child, block in zip(children, blocks, strict=True)
        }

    def compute_loss(point: FloatArray) -> tuple[float, FloatArray]:
        """Return the cross-entropy of the children given the class's parents, and its gradient."""
        tables, log_totals = compute_tables(unpack_offsets(point))
        marginals = _flatten_tables(compute_feature_marginals(tables, root * tables[target]).values())
        return float((root * log_totals).sum() - expected @ (point * scales)), (marginals - expected) * scales

    root, offsets = feature_tables[target], {}
    if children:
        expected = _flatten_tables(compute_feature_marginals(feature_tables, root).values())
        bounds = np.cumsum([feature_tables[child].size for child in children])
        scales = 1 / np.sqrt(expected + 1e-6)  # a diagonal preconditioner
        start = _flatten_tables(
            np.log(feature_tables[child])
            - np.logaddexp.reduce(potentials[child], families[child].index(target), keepdims=True)
            for child in children
        )
        result = minimize(
            compute_loss, start / scales, jac=True, method="L-BFGS-B", options={"maxiter": _MAX_ITERATIONS}
        )
        offsets = unpack_offsets(result.x)
    return {child: table.clip(_MIN_PROBABILITY) for child, table in compute_tables(offsets)[0].items()}


def _list_other_axes(family: Scope, scope: Scope) -> Scope:
    return tuple(axis for axis, member in enumerate(family) if member not in scope)


def _flatten_tables(tables: Iterable[FloatArray]) -> FloatArray:
    return np.concatenate(list(tables), axis=None)
