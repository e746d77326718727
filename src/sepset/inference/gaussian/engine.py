"""The exact engine of one hybrid network: it runs the kernel, and reads posteriors from its workspace."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.memory import require_memory
from sepset._utils.threads import run_cancellable, run_in_parallel
from sepset.errors import EvidenceError, TooLarge, format_names
from sepset.inference import layout as L
from sepset.inference.gaussian import buckets as B
from sepset.inference.gaussian import givens_elimination as G
from sepset.inference.gaussian.dense_conditioning import MAX_DENSE_VARIABLES, DenseGaussian
from sepset.inference.gaussian.hybrid_network import HybridNetwork
from sepset.inference.gaussian.logistic_quadrature import (
    LogisticFactor,
    find_dependent_variables,
    integrate_factors,
)
from sepset.inference.gaussian.mixture import (
    MAX_INDEPENDENT_CORRELATION,
    Mixture,
    exponentiate_weights,
    standardize_ranges,
)
from sepset.inference.gaussian.posterior import ComponentRanges, Propagation
from sepset.inference.gaussian.propagation import (
    SCRATCH_INTS_PER_VARIABLE,
    propagate_rows,
)

ESTIMATE_ADVICE = 'For an estimate, use method="sample", or convert the network with Network.discretize.'
POSTERIOR_OPTIONS = L.RETAIN_TABLES
PROBABILITY_OPTIONS = L.KEEP_SEPARATED | L.ROOT_ONLY

_DEFAULT_SECONDS = 60.0
_OPERATIONS_PER_SECOND = 5e7
_MEMBER_COST_NS = 40.0  # of one member of one family
_MAX_REPORTED_FLOATS = 1e17
_GROWTH_FACTOR = 4
_MAX_RETAINED_ITEMS = 2**18  # a larger workspace is not allocated again unless a query needs it
_MAX_MIXTURE_VARIABLES = 64  # a mixture over more discrete variables cannot fit
_MAX_STANDARD_SCORE = 1e154  # the square of a larger one overflows
_CELLS_PER_TASK = 2**17
# An option bit that the kernel ignores: raise `_WorkspaceLimitError` rather than allocate a large workspace.
_SMALL_WORKSPACE = 1024
_NO_INTS = np.zeros(0, np.int64)


@dataclass(slots=True)
class HybridEvidence:
    """Findings by variable index.

    Attributes:
        values: float64 [variable_count]. A number or a state index, or NaN.
        log_weights: The soft findings: the logarithm of a weight for each state.
        ranges: The low and the high bound of continuous variables.
    """

    values: Array
    log_weights: Mapping[int, Array]
    ranges: Mapping[int, tuple[float, float]]

    def list_variables(self) -> list[int]:
        """Return the variables that have findings."""
        return [*np.flatnonzero(~np.isnan(self.values)).tolist(), *self.log_weights, *self.ranges]

    def select_findings(self, variables: Sequence[int]) -> HybridEvidence:
        """Return the findings on `variables` only."""
        values, selected = np.full_like(self.values, np.nan), set(variables)
        values[list(variables)] = self.values[list(variables)]
        return HybridEvidence(
            values,
            {variable: item for variable, item in self.log_weights.items() if variable in selected},
            {variable: item for variable, item in self.ranges.items() if variable in selected},
        )


class HybridOptions(NamedTuple):
    """The limits of a query, and an elimination order of all variables to use in place of the planned one."""

    memory_limit: float | None = None
    seconds: float | None = None
    order: Array | None = None


DEFAULT_OPTIONS = HybridOptions()


class ZeroDensityError(Exception):
    """The evidence is impossible."""


class UnobservedPredictorError(Exception):
    """The logistic node `variable` affects the query, and has an unobserved continuous parent."""

    def __init__(self, variable: int) -> None:
        self.variable = variable


class _WorkspaceLimitError(Exception):
    """A run with the flag `_SMALL_WORKSPACE` needs a large one."""


class HybridEngine:
    """Answers exact queries on `network`. It is safe to share between threads.

    The methods raise `ZeroDensityError` for impossible evidence, `TooLarge` beyond a limit, and
    `EvidenceError` if there is no exact answer.
    """

    def __init__(self, network: HybridNetwork) -> None:
        self.network, flat = network, network.flat_network
        count, member_count = flat.variable_count, len(flat.family_members)
        self.unobserved_values = np.full(count, np.nan)
        self._no_roles, self._all_roles = np.zeros(count, np.int64), np.full(count, L.MARGINAL_TARGET)
        self._neutral_log_weights = np.zeros(flat.state_count)
        self._network_arguments = (
            flat.variables, flat.family_members, network.node_records, network.parameters, count,
            flat.state_count,
        )  # fmt: skip
        self._order_arguments = network.order, np.argsort(network.order)
        self._cost_ns = _MEMBER_COST_NS * member_count
        # The scopes of the families and of the components, and one separator.
        self._reserved_ints = 2 * member_count + 3 * count
        self._int_count = (
            B.locate_record(count + 1) + SCRATCH_INTS_PER_VARIABLE * (count + 1) + 3 * self._reserved_ints
        )
        self._float_count = 2 * flat.state_count + 16 * member_count + 256

    @cached_property
    def _dense_prior(self) -> DenseGaussian | None:
        is_eligible = len(self.network.nodes) <= MAX_DENSE_VARIABLES and all(self.network.is_continuous)
        return DenseGaussian(self.network) if is_eligible else None

    def _run_kernel(
        self,
        values: Array,
        row_count: int,
        roles: Array,
        flags: int,
        options: HybridOptions,
        log_weights: Array,
        targets: Array,
        joint_count: int,
        outputs: Array | None = None,
    ) -> tuple[Array, Array]:
        """Call `propagate_rows`, enlarging the workspace until it suffices, and return the workspace."""
        run = propagate_rows.select_implementation(self._cost_ns * row_count)
        int_count, float_count = self._int_count, self._float_count
        memory_limit, seconds, order = options
        order_arguments = self._order_arguments if order is None else (order, np.argsort(order))
        while True:
            if memory_limit is not None:
                float_count = max(min(float_count, int(memory_limit / 8)), len(log_weights) + len(roles) + 2)
            ints, floats = np.empty(int_count, np.int64), np.empty(float_count)
            ints[B.IS_CANCELLED] = 0
            arguments = (
                *self._network_arguments, *order_arguments, roles, targets, joint_count, flags, log_weights,
                values, row_count, ints, int_count - self._reserved_ints, floats, float_count,
                (seconds or _DEFAULT_SECONDS) * _OPERATIONS_PER_SECOND,
                floats if outputs is None else outputs, 1 if outputs is None else outputs.shape[1],
            )  # fmt: skip
            if float_count <= _MAX_RETAINED_ITEMS or outputs is not None:
                done_count = run(*arguments)
            else:
                cancel = partial(ints.__setitem__, B.IS_CANCELLED, 1)
                done_count = run_cancellable(partial(run, *arguments), cancel, "Propagating")
            if done_count == row_count:
                return ints, floats
            if outputs is not None:
                values, outputs, row_count = values[done_count:], outputs[done_count:], row_count - done_count
            if flags & _SMALL_WORKSPACE and floats[B.FLOAT_COUNT] > max(_MAX_RETAINED_ITEMS, float_count):
                raise _WorkspaceLimitError
            int_count, float_count = self._enlarge_workspace(ints, floats, memory_limit)

    def _enlarge_workspace(self, ints: Array, floats: Array, memory_limit: float | None) -> tuple[int, int]:
        """Return larger sizes for a workspace that was too small, or raise `TooLarge`."""
        int_count, float_count, required_floats = len(ints), len(floats), float(floats[B.FLOAT_COUNT])
        variable = int(ints[B.FAILED_VARIABLE])
        subject = f"The elimination of {self._describe_variable(variable)} needs"
        if required_floats <= float_count:
            int_count *= _GROWTH_FACTOR
            require_memory(8.0 * int_count, memory_limit, subject, ESTIMATE_ADVICE)
        else:
            if self.network.node_records[variable, B.KIND] == B.GAUSSIAN_NODE:
                scope = Propagation(self.network, floats, ints, floats).get_scope(
                    variable, B.COMPONENT_FACTOR
                )
                if scope:
                    names = format_names(self.network.nodes[member].name for member in sorted(scope))
                    subject = (
                        f"The Gaussian mixture of {self._describe_variable(variable)} has a component for "
                        f"each configuration of {names}, and needs"
                    )
            advice = f"Observe more. {ESTIMATE_ADVICE}"
            if required_floats > _MAX_REPORTED_FLOATS:
                raise TooLarge(f"{subject} more memory than any machine has. {advice}")
            require_memory(8 * required_floats, memory_limit, subject, advice)
            float_count = max(_GROWTH_FACTOR * float_count, int(1.5 * required_floats))
        if max(int_count, float_count) <= _MAX_RETAINED_ITEMS:
            self._int_count, self._float_count = int_count, max(float_count, self._float_count)
        return int_count, float_count

    def _describe_variable(self, variable: int) -> str:
        nodes, flat = self.network.nodes, self.network.flat_network
        if variable == flat.variable_count:
            return "the queried variables"
        return repr(nodes[variable].name) if variable < len(nodes) else "a noisy gate"

    def _build_failure_error(self, ints: Array, options: HybridOptions) -> Exception:
        status, variable = ints[B.STATUS], int(ints[B.FAILED_VARIABLE])
        if status == B.UNOBSERVED_PREDICTOR:
            return UnobservedPredictorError(variable)
        if status == B.OVERFLOW:
            return self._build_overflow_error(variable)
        return TooLarge(
            f"The variables connected to {self._describe_variable(variable)} would take over "
            f"{options.seconds or _DEFAULT_SECONDS:g} seconds to eliminate. Query fewer variables, or raise "
            f"seconds=. {ESTIMATE_ADVICE}"
        )

    def _build_overflow_error(self, variable: int) -> EvidenceError:
        return EvidenceError(
            f"The posterior or the log density of {self._describe_variable(variable)} overflows the range of "
            "a float. Check the findings, or rescale the variables."
        )

    def _build_logistic_error(self, variable: int, values: Array) -> EvidenceError:
        """Return the error for a query that the unobserved parents of a logistic node make inexact."""
        network = self.network
        names = format_names(
            network.nodes[parent].name
            for parent in network.flat_network.families[variable]
            if network.is_continuous[parent] and math.isnan(values[parent])
        )
        return EvidenceError(
            f"There is no exact answer, because the logistic node {self._describe_variable(variable)} "
            f"depends on {names}, for which the evidence has no value. {ESTIMATE_ADVICE}"
        )

    def propagate(
        self,
        evidence: HybridEvidence,
        targets: Sequence[int] | None,
        flags: int,
        options: HybridOptions,
        integrated: Sequence[int] | None = None,
    ) -> Propagation:
        """Propagate `evidence` for `targets`, or for all variables if that is None.

        With `integrated`, the query is joint, and the tables of those logistic nodes are omitted. Any other
        that would need a quadrature raises `UnobservedPredictorError`.
        """
        roles, log_weights, joint_targets = self._all_roles, self._neutral_log_weights, _NO_INTS
        if targets is not None:
            roles = self._no_roles.copy()
            for target in targets:
                roles[target] = L.MARGINAL_TARGET if integrated is None else L.JOINT_TARGET
            if integrated is not None:
                joint_targets = np.array(targets, np.int64)
                for variable in integrated:
                    roles[variable] |= B.INTEGRATED
        if evidence.log_weights:
            roles, log_weights = roles.copy(), log_weights.copy()
            for variable, weights in evidence.log_weights.items():
                roles[variable] |= L.WEIGHTED
                log_weights[self.network.flat_network.get_state_slice(variable)] = weights
        if not evidence.ranges:
            return self._propagate_row(evidence.values, roles, flags, options, log_weights, joint_targets)

        return self._propagate_ranges(evidence, roles, flags, options, log_weights, joint_targets)

    def _propagate_ranges(
        self,
        evidence: HybridEvidence,
        roles: Array,
        flags: int,
        options: HybridOptions,
        log_weights: Array,
        joint_targets: Array,
    ) -> Propagation:
        """Propagate twice: for the Gaussians that the ranges truncate, then with their probabilities."""
        order = self.network.order if options.order is None else options.order
        ranged, roles, flags = list(evidence.ranges), roles.copy(), flags & ~L.ROOT_ONLY | POSTERIOR_OPTIONS
        options = options._replace(order=np.append(order[~np.isin(order, ranged)], ranged))
        roles[ranged] |= L.MARGINAL_TARGET
        first_run = self._propagate_row(evidence.values, roles, flags, options, log_weights, joint_targets)
        components: dict[int, list[int]] = {}
        for variable in ranged:
            components.setdefault(int(first_run.get_record(variable)[B.ROOT]), []).append(variable)
        ranges, parts, offset = {}, [log_weights.copy()], len(log_weights)
        for root, variables in components.items():
            ranges[root], log_masses = self._standardize_component(first_run, variables, evidence)
            roles[root] |= L.WEIGHTED
            parts[0][self.network.flat_network.first_states[root]] = offset
            parts.append(log_masses)
            offset += len(log_masses)
        log_weights = np.concatenate(parts)
        propagation = self._propagate_row(evidence.values, roles, flags, options, log_weights, joint_targets)
        propagation.ranges = ranges
        return propagation

    def _propagate_row(
        self,
        values: Array,
        roles: Array,
        flags: int,
        options: HybridOptions,
        log_weights: Array,
        joint: Array,
    ) -> Propagation:
        ints, floats = self._run_kernel(values, 1, roles, flags, options, log_weights, joint, len(joint))
        if not floats.item(B.LOG_PROBABILITY) > -math.inf:
            if ints[B.STATUS] == B.SUCCESS:
                raise ZeroDensityError
            raise self._build_failure_error(ints, options)
        return Propagation(self.network, values, ints, floats)

    def _standardize_component(
        self, propagation: Propagation, variables: list[int], evidence: HybridEvidence
    ) -> tuple[ComponentRanges, Array]:
        """Return the ranges of one component's `variables`, and their log probability by configuration."""
        rows = {variable: propagation.get_rows(variable) for variable in variables}
        deviations = {variable: np.sqrt(rows[variable][:, G.VARIANCE]) for variable in variables}
        is_possible = propagation.get_log_posteriors(variables[0])[:, B.LOG] > -np.inf
        for variable in variables:  # its separator holds only variables with ranges
            for column, other in enumerate(propagation.get_scope(variable, B.MESSAGE_FACTOR), G.COEFFICIENTS):
                influences = abs(rows[variable][:, column]) * deviations[other]
                if (influences > MAX_INDEPENDENT_CORRELATION * deviations[variable])[is_possible].any():
                    raise EvidenceError(
                        f"There is no exact answer, because {self._describe_variable(variable)} and "
                        f"{self._describe_variable(other)} both have a Range and are correlated. "
                        + ESTIMATE_ADVICE
                    )
        standardized = [
            standardize_ranges(
                rows[variable][:, G.MEAN], deviations[variable], np.c_[list(evidence.ranges[variable])]
            )
            for variable in variables
        ]
        lows, highs, log_masses = np.stack(standardized, axis=-1)
        for variable, (low, high, log_mass) in zip(variables, standardized, strict=True):
            is_too_far = np.maximum(low, -high) > _MAX_STANDARD_SCORE
            if is_too_far.any() and log_mass.max() == -np.inf:
                raise self._build_overflow_error(variable)
        loadings = {
            variable: deviations[variable][:, None] * np.equal(variables, variable) for variable in variables
        }
        return ComponentRanges(variables, lows, highs, loadings), log_masses.sum(1)

    def _propagate_joint(
        self, evidence: HybridEvidence, targets: Sequence[int], flags: int, options: HybridOptions
    ) -> tuple[Propagation, list[int], list[int]]:
        """Propagate for the joint of `targets` and the families of the logistic nodes that need a quadrature.

        Return the result, the variables of the joint (`targets` first), and those logistic nodes.
        """
        members, integrated = list(targets), list[int]()
        while True:
            try:
                return self.propagate(evidence, members, flags, options, integrated), members, integrated
            except UnobservedPredictorError as error:
                integrated.append(error.variable)
                members = list(dict.fromkeys([*members, *self.network.flat_network.families[error.variable]]))

    def _read_joint(
        self, propagation: Propagation, members: Sequence[int], integrated: Sequence[int]
    ) -> tuple[Mixture, list[LogisticFactor]]:
        """Return the components and the omitted tables, for a result of `_propagate_joint`."""
        nodes, is_continuous = self.network.nodes, self.network.is_continuous
        continuous = [member for member in members if is_continuous[member]]
        discrete = [member for member in members if not is_continuous[member]]
        mixture = propagation.read_components(self.network.flat_network.variable_count, continuous, discrete)
        columns = {
            nodes[member].name: index for kind in (continuous, discrete) for index, member in enumerate(kind)
        }
        return mixture, [LogisticFactor.from_node(nodes[node], mixture, columns) for node in integrated]

    def compute_mixture(
        self, evidence: HybridEvidence, targets: Sequence[int], options: HybridOptions
    ) -> Mixture:
        """Return the joint posterior of `targets`, with those of each kind in their given order."""
        propagation, members, integrated = self._propagate_joint(
            evidence, targets, POSTERIOR_OPTIONS, options
        )
        mixture, factors = self._read_joint(propagation, members, integrated)
        if factors:
            count = sum(self.network.is_continuous[target] for target in targets)
            for variable, factor in zip(integrated, factors, strict=True):
                if count and find_dependent_variables([factor], mixture)[:count].any():
                    raise self._build_logistic_error(variable, evidence.values)
            if not (result := integrate_factors(factors, mixture)):
                raise self._build_logistic_error(integrated[0], evidence.values)
            mixture = mixture.select_variables(list(range(count)))._replace(
                weights=mixture.weights + result[0], states=mixture.states[:, : len(targets) - count]
            )
        return exponentiate_weights(mixture)

    def compute_log_probability(self, evidence: HybridEvidence, options: HybridOptions) -> float:
        """Return the log probability or density of `evidence`, which is -inf if it is impossible."""
        try:
            try:
                propagation = self.propagate(evidence, (), PROBABILITY_OPTIONS, options)
                return float(propagation.floats[B.LOG_PROBABILITY])
            except UnobservedPredictorError:
                return float(self.integrate_rows([evidence], None, options)[0, 0])
        except UnobservedPredictorError as error:
            raise self._build_logistic_error(error.variable, evidence.values) from None
        except ZeroDensityError:
            return -math.inf

    def compute_marginals(
        self, evidence: HybridEvidence, targets: Sequence[int] | None, options: HybridOptions
    ) -> Propagation | dict[int, Propagation | Mixture]:
        """Compute the posterior of each of `targets`, which is None for all variables.

        Return one propagation with all of them as marginal targets, if that is cheap. Otherwise, return for
        each target a propagation, or its mixture if it needs a quadrature.
        """
        if targets is None and options is DEFAULT_OPTIONS and not evidence.ranges and self._dense_prior:
            floats = self._dense_prior.compute_marginals(evidence.values)
            if floats is not None:
                return Propagation(self.network, evidence.values, _NO_INTS, floats)
        try:
            return self.propagate(evidence, targets, POSTERIOR_OPTIONS | _SMALL_WORKSPACE, options)
        except _WorkspaceLimitError, UnobservedPredictorError, EvidenceError:
            targets = range(len(self.network.nodes)) if targets is None else targets
        posteriors: dict[int, Propagation | Mixture] = {}
        groups = self._group_targets(evidence, targets)[::-1]
        while groups:
            group = groups.pop()
            try:
                posteriors |= dict.fromkeys(
                    group, self.propagate(evidence, group, POSTERIOR_OPTIONS, options)
                )
            except UnobservedPredictorError:  # bisect, to find the targets that need a quadrature
                if half := len(group) // 2:
                    groups += group[half:], group[:half]
                else:
                    posteriors[group[0]] = self.compute_mixture(evidence, group, options)
        return posteriors

    def _group_targets(self, evidence: HybridEvidence, targets: Sequence[int]) -> list[list[int]]:
        """Group `targets` by the discrete parents that they add to the mixtures, with the largest set first.

        One propagation for all targets would enumerate the discrete parents of all barren nodes together.
        """
        flat, is_continuous = self.network.flat_network, self.network.is_continuous
        is_barren, is_free = [True] * flat.variable_count, np.isnan(evidence.values).tolist()
        for variable in evidence.list_variables():
            is_barren[variable] = False
        for variable in reversed(flat.topological_order):
            for parent in () if is_barren[variable] else flat.families[variable]:
                is_barren[parent] = False
        scopes: list[frozenset[int]] = [frozenset()] * flat.variable_count
        for variable in flat.topological_order:
            if is_barren[variable] and is_continuous[variable]:
                for parent in flat.families[variable][:-1]:
                    added = scopes[parent] if is_continuous[parent] or not is_free[parent] else {parent}
                    if added and len(scopes[variable]) < _MAX_MIXTURE_VARIABLES:
                        scopes[variable] |= added
        groups: dict[frozenset[int], list[int]] = {}
        for target in targets:
            groups.setdefault(scopes[target], []).append(target)
        return [groups[scope] for scope in sorted(groups, key=len, reverse=True)]

    def count_outputs(self, target: int | None) -> int:
        """Return the number of columns in the result of `predict_rows`."""
        return 1 if target is None else 1 + (len(self.network.nodes[target].states) or 1)

    def predict_rows(
        self,
        fill_rows: Callable[[Array, slice], None],
        row_count: int,
        target: int | None,
        options: HybridOptions,
        *,
        with_std: bool = False,
    ) -> Array:
        """Return each row's log probability, followed by the mean or the probabilities of `target`.

        `fill_rows(values, rows)` writes the findings of a slice of the rows into `values[row, variable]`.
        With a target, pruning leaves the log probability meaningful only if it is -inf. It is NaN in a row
        that needs `integrate_rows`, for a quadrature or for the error. `with_std` adds a last column for the
        standard deviation of a continuous target.
        """
        roles, flags, column_count = self._no_roles.copy(), PROBABILITY_OPTIONS, self.count_outputs(target)
        if target is not None:
            roles[target], flags = L.MARGINAL_TARGET, POSTERIOR_OPTIONS if with_std else 0
            column_count += with_std and self.network.is_continuous[target]
        outputs, targets = np.empty((row_count, column_count)), np.array([target or 0])
        chunk_rows = max(_CELLS_PER_TASK // len(roles), 1)
        propagate_rows.select_implementation(self._cost_ns * row_count)  # by the cost of the whole batch

        def predict_chunk(index: int) -> None:
            rows = slice(index * chunk_rows, min((index + 1) * chunk_rows, row_count))
            values = np.full((rows.stop - rows.start, len(roles)), np.nan)
            fill_rows(values, rows)
            self._run_kernel(
                values,
                len(values),
                roles,
                flags,
                options,
                self._neutral_log_weights,
                targets,
                0,
                outputs[rows],
            )

        run_in_parallel(predict_chunk, -(-row_count // chunk_rows), task_name="Scoring rows")
        return outputs

    def integrate_rows(
        self, rows: Sequence[HybridEvidence], target: int | None, options: HybridOptions
    ) -> Array:
        """Return the result of `predict_rows` for `rows`, which have findings on the same variables.

        Only a single row may have ranges or soft findings. An impossible row raises `ZeroDensityError`.
        If no quadrature is accurate enough, the error is `UnobservedPredictorError`.
        """
        targets = [] if target is None else [target]
        flags = POSTERIOR_OPTIONS if targets else POSTERIOR_OPTIONS | L.KEEP_SEPARATED
        propagation, members, integrated = self._propagate_joint(rows[0], targets, flags, options)
        if len(rows) > 1:
            values, size = np.array([row.values for row in rows]), int(propagation.floats[B.FLOAT_COUNT])
            require_memory(
                8.0 * size * len(rows), options.memory_limit, "The quadrature needs", ESTIMATE_ADVICE
            )
            floats = np.array(
                [
                    self.propagate(row, members, flags, options, integrated).floats[:size].copy()
                    for row in rows
                ]
            )
            propagation = Propagation(self.network, values, propagation.ints, floats)
        mixture, factors = self._read_joint(propagation, members, integrated)
        is_continuous = target is not None and self.network.is_continuous[target]
        result = integrate_factors(factors, mixture)
        if not result or (is_continuous and np.isnan(result[1][:, 0]).any()):
            raise UnobservedPredictorError(integrated[0])
        log_weights = (mixture.weights + result[0]).reshape(len(rows), -1)
        log_totals = np.logaddexp.reduce(log_weights, 1, keepdims=True)
        outputs = propagation.floats[..., B.LOG_PROBABILITY, None] + log_totals
        if target is None:
            return np.asarray(outputs)
        states = np.arange(self.network.flat_network.cardinalities[target])
        statistics = result[1][:, :1] if is_continuous else mixture.states[:, :1] == states
        weights = np.exp(log_weights - log_totals)
        return np.hstack([outputs, np.vecmat(weights, statistics.reshape(*weights.shape, -1))])
