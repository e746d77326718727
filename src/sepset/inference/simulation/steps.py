"""The steps of a simulation. Each sets one variable in a batch of rows, or weights the rows by a finding.

A batch takes its randomness from a generator or from *noise*: a matrix of standard normal coordinates, one
for each random choice, which a step maps through a quantile function. The posterior is then a distribution
over the noise, whatever the types of the variables, so one sampler can search it.
"""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.lazy_imports import special
from sepset.errors import EvidenceError
from sepset.model.cpds.table import compute_row_index
from sepset.model.expressions.conditional import (
    build_conditional,
    find_pivots,
    solve_equation,
    wrap_distribution,
)
from sepset.model.expressions.conditional_forms import is_close
from sepset.model.expressions.distributions import ParametricDistribution, TruncNormal, list_random_terms
from sepset.model.expressions.evaluation import Scope, build_distribution, evaluate_expression, take_rows
from sepset.model.expressions.functions import Numbers
from sepset.model.expressions.syntax import (
    Call,
    Expression,
    iterate_subexpressions,
    list_variables,
    locate_errors,
)
from sepset.model.logistic_node import LogisticNode

# An observed value that is an atom is infinitely more likely than one that only has a density (lexicographic
# likelihood weighting: Wu et al., 2018). So each density factor lowers the log weight by this much.
DENSITY_PENALTY = 1000.0
_HASH_MULTIPLIER = 1_000_003


class Batch:
    """The rows of a simulation.

    Attributes:
        values: For each variable so far, a number or an array over the rows.
        log_weights: The log likelihood of the findings that each row satisfies, less the density penalties.
        violations: 0 in a row that satisfies every finding. Otherwise it grows with the distance to them.
        density_counts: The number of density penalties in `log_weights`.
        configurations: With noise, a hash of each row's discrete choices: its states and Bernoulli draws.
        scope: The scope of expressions. With noise, an undefined value marks its row instead of raising.
    """

    def __init__(
        self,
        row_count: int,
        source: np.random.Generator | Mapping[int, Array],
        constants: Mapping[str, float],
    ) -> None:
        """`source` is a generator, or the noise of each of the steps' `noise_keys`."""
        self.row_count, self._source = row_count, source
        self.values: dict[str, Numbers] = dict(constants)
        self.log_weights: Numbers = 0.0
        self.violations: Numbers = 0.0
        self.density_counts: Numbers = 0
        self.configurations: Array | None = None
        if isinstance(source, np.random.Generator):
            self.scope = Scope(self.values, row_count, source)
        else:
            configurations = self.configurations = np.zeros(row_count, np.int64)

            def transform_noise(call: Call, distribution: ParametricDistribution, scope: Scope) -> Numbers:
                value = distribution.transform_normal(take_rows(source[id(call)], scope.rows))
                if call.function == "Bernoulli":
                    rows = slice(None) if scope.rows is None else scope.rows
                    configurations[rows] = _extend_hash(configurations[rows], value)
                return value

            self.scope = Scope(self.values, row_count, transform_noise, None, np.zeros(row_count, bool))

    def draw_uniform(self, noise_key: int) -> Array:
        """Return a number in [0, 1) for each row."""
        if isinstance(self._source, np.random.Generator):
            return self._source.random(self.row_count)
        uniform: Array = np.minimum(special.ndtr(self._source[noise_key]), math.nextafter(1, 0))
        return uniform

    def add_log_likelihood(self, log_likelihood: Numbers) -> None:
        """Weight the rows. A likelihood of 0 counts as a violation of 1."""
        if not np.all(is_possible := log_likelihood > -np.inf):
            self.violations = self.violations + ~np.asarray(is_possible)
            log_likelihood = np.where(is_possible, log_likelihood, 0.0)
        self.log_weights = self.log_weights + log_likelihood

    def compute_log_likelihoods(self) -> Array:
        """Return `log_weights` for each row, with -inf where a finding is violated."""
        return np.broadcast_to(np.where(self.violations == 0, self.log_weights, -np.inf), self.row_count)

    def add_log_density(self, log_value: Numbers, is_atom: Numbers) -> None:
        is_density = np.logical_not(is_atom)
        self.density_counts = self.density_counts + is_density
        self.add_log_likelihood(log_value - DENSITY_PENALTY * is_density)


def _extend_hash(hashes: Array, states: Array) -> Array:
    return np.asarray(hashes * _HASH_MULTIPLIER + states.astype(np.int64))


@dataclass(eq=False)
class Step(ABC):
    """The simulation of the variable `name`."""

    name: str

    @property
    @abstractmethod
    def inputs(self) -> Sequence[str]:
        """The variables that the step reads."""

    @property
    @abstractmethod
    def noise_keys(self) -> Sequence[int]:
        """An identifier for each random choice of the step."""

    @property
    @abstractmethod
    def has_finding(self) -> bool:
        """Whether the step weights or rejects rows."""

    @abstractmethod
    def run(self, batch: Batch) -> None: ...


@dataclass(eq=False)
class DiscreteStep(Step):
    """Draws a state, in proportion to its probability times its entry in `likelihood`.

    Attributes:
        parents: The variables on which the probabilities depend.
        distribution: A table with an axis for each parent and for the states, or a logistic node.
        likelihood: The weight of each state under the finding, if there is one.
    """

    parents: Sequence[str]
    distribution: Array | LogisticNode
    likelihood: Array | None = None

    @property
    def inputs(self) -> Sequence[str]:
        return self.parents

    @property
    def noise_keys(self) -> Sequence[int]:
        return () if self.observed_state is not None else (id(self),)

    @property
    def has_finding(self) -> bool:
        return self.likelihood is not None

    @cached_property
    def observed_state(self) -> int | None:
        """The only state that the finding allows, or None."""
        if self.likelihood is None or np.count_nonzero(self.likelihood) > 1:
            return None
        return int(self.likelihood.argmax())

    def run(self, batch: Batch) -> None:
        if isinstance(self.distribution, LogisticNode):
            log_probabilities = np.atleast_2d(self.distribution._compute_log_probabilities(batch.values))
            with np.errstate(divide="ignore"):
                log_probabilities += 0.0 if self.likelihood is None else np.log(self.likelihood)
            offsets = log_probabilities.max(axis=1)
            log_totals, thresholds = _build_thresholds(np.exp(log_probabilities - offsets[:, None]))
            log_totals += offsets
            rows: Numbers = np.arange(batch.row_count) if len(offsets) > 1 else 0
        else:
            log_totals, thresholds = self._table_thresholds
            rows = compute_row_index(
                [batch.values[parent] for parent in self.parents], self.distribution.shape[:-1]
            )
        if self.likelihood is not None:
            batch.add_log_likelihood(log_totals.take(rows))
        if self.observed_state is None:
            batch.values[self.name] = _search_thresholds(thresholds, rows, batch.draw_uniform(id(self)))
            if batch.configurations is not None:
                batch.configurations[:] = _extend_hash(batch.configurations, batch.values[self.name])

    @cached_property
    def _table_thresholds(self) -> tuple[Array, Array]:
        assert isinstance(self.distribution, np.ndarray)
        table = self.distribution.reshape(-1, self.distribution.shape[-1])
        return _build_thresholds(table if self.likelihood is None else table * self.likelihood)


def _build_thresholds(weights: Array) -> tuple[Array, Array]:
    """Return the log sum of each row of `weights[row, state]`, and its normalized cumulative sums."""
    cumulative = weights.cumsum(axis=1)
    totals = cumulative[:, -1:]
    with np.errstate(divide="ignore"):
        log_totals = np.log(totals[:, 0])
    return log_totals, np.divide(cumulative, totals, out=np.ones_like(cumulative), where=totals > 0)


def _search_thresholds(thresholds: Array, rows: Numbers, uniform: Array) -> Array:
    """Return, by bisection, the first state of each of `rows` whose threshold exceeds `uniform`."""
    state_count = thresholds.shape[1]
    starts, thresholds = rows * state_count, thresholds.ravel()
    states: Numbers = 0 if state_count > 1 else np.zeros(len(uniform), np.intp)
    while state_count > 1:
        half = state_count // 2
        states = states + half * (thresholds.take(starts + (half - 1) + states) <= uniform)
        state_count -= half
    return np.asarray(states)


@dataclass(eq=False)
class ExpressionStep(Step):
    """Draws the value of `expression`. `source` is the node's text, for error messages."""

    expression: Expression
    source: str

    @cached_property
    def inputs(self) -> Sequence[str]:
        return list_variables(self.expression)

    @property
    def noise_keys(self) -> Sequence[int]:
        pivots = set(map(id, self._list_integrated_terms()))
        return [id(term) for term in list_random_terms(self.expression) if id(term) not in pivots]

    @property
    def has_finding(self) -> bool:
        return type(self) is not ExpressionStep

    def run(self, batch: Batch) -> None:
        with locate_errors(f"Node {self.name!r}", self.source):
            self._simulate_rows(batch)

    def _simulate_rows(self, batch: Batch) -> None:
        batch.values[self.name] = evaluate_expression(self.expression, batch.scope)

    def _list_integrated_terms(self) -> Sequence[Call]:
        """Return the random terms that the step does not draw."""
        return ()


@dataclass(eq=False)
class RejectionStep(ExpressionStep):
    """Draws a value, and records its distance from the range `low` to `high` as a violation."""

    low: float
    high: float

    def _simulate_rows(self, batch: Batch) -> None:
        self._store_value(batch, evaluate_expression(self.expression, batch.scope))

    def _truncate_normal(self, batch: Batch) -> TruncNormal | None:
        """Return the truncation of a plain normal term, whose log-space methods do not underflow."""
        if not (isinstance(self.expression, Call) and self.expression.function == "Normal"):
            return None
        mean, std = build_distribution(self.expression, batch.scope).arguments
        return None if np.any(std == 0) else TruncNormal(mean, std, self.low, self.high)

    def _store_value(self, batch: Batch, value: Numbers) -> None:
        # A rejected row continues with a value in range, so that it raises no error in a descendant.
        clipped = batch.values[self.name] = np.clip(value, self.low, self.high)
        relative_distance = np.abs(value - clipped) / np.where(
            np.abs(clipped) < sys.float_info.min, 1.0, np.abs(clipped)
        )
        batch.violations = batch.violations + np.log1p(relative_distance) * ~is_close(value, clipped)


@dataclass(eq=False)
class RangeLikelihoodStep(RejectionStep):
    """Weights the rows by the probability of the range, for a variable whose value is not needed."""

    def _simulate_rows(self, batch: Batch) -> None:
        if normal := self._truncate_normal(batch):
            batch.add_log_likelihood(normal.compute_log_mass(self.low, self.high))
            return
        probability = build_conditional(self.expression, batch.scope).compute_probability(self.low, self.high)
        with np.errstate(divide="ignore"):
            batch.add_log_likelihood(np.log(probability))

    def _list_integrated_terms(self) -> Sequence[Call]:
        return find_pivots(self.expression) or ()


@dataclass(eq=False)
class TruncationStep(RejectionStep):
    """Draws a continuous random term within the range, and weights the rows by the range's probability."""

    def _simulate_rows(self, batch: Batch) -> None:
        assert isinstance(self.expression, Call)
        uniform = batch.draw_uniform(id(self.expression))
        if normal := self._truncate_normal(batch):
            batch.add_log_likelihood(normal.compute_log_mass(self.low, self.high))
            batch.values[self.name] = normal.compute_quantile(uniform, 1 - uniform)
            return
        distribution = build_distribution(self.expression, batch.scope)
        conditional = wrap_distribution(distribution)
        probability = conditional.compute_probability(self.low, self.high)
        below = conditional.compute_tails(self.low, inclusive=False)[0]
        above = conditional.compute_tails(self.high)[1]
        with np.errstate(all="ignore"):
            batch.add_log_likelihood(np.log(probability))
            value = distribution.compute_quantile(
                below + uniform * probability, above + (1 - uniform) * probability
            )
        finite_bound = self.low if self.low > -math.inf else self.high
        batch.values[self.name] = np.clip(
            np.where(np.isfinite(value), value, finite_bound), self.low, self.high
        )


@dataclass(eq=False)
class DensityStep(ExpressionStep):
    """Weights the rows by the density of an observed `value`, or only by its probability if `atoms_only`."""

    value: float
    atoms_only: bool = False

    def _simulate_rows(self, batch: Batch) -> None:
        log_value, is_atom = build_conditional(self.expression, batch.scope).compute_density(self.value)
        if np.any(log_value == np.inf):
            raise EvidenceError(
                f"The density of {self.name!r} is infinite at {self.value:g}. Observe a Range."
            )
        batch.add_log_density(
            np.where(is_atom, log_value, -np.inf) if self.atoms_only else log_value, is_atom
        )

    def _list_integrated_terms(self) -> Sequence[Call]:
        return find_pivots(self.expression) or ()


@dataclass(eq=False)
class SolutionStep(RejectionStep):
    """Sets the variable to the solution of `equation`, and weights the rows by its density there.

    `equation` is the observation of a descendant that is an invertible function of this variable. If that
    descendant `has_atoms`, the variable is also drawn, and a row keeps a draw that gives the observed value.
    """

    equation: DensityStep
    has_atoms: bool

    @cached_property
    def inputs(self) -> Sequence[str]:
        return [
            *list_variables(self.expression),
            *(name for name in self.equation.inputs if name != self.name),
        ]

    @property
    def noise_keys(self) -> Sequence[int]:
        sign_keys = [id(self)] if self._has_sign_choice else []
        return [*super().noise_keys, *map(id, list_random_terms(self.equation.expression)), *sign_keys]

    @cached_property
    def _has_sign_choice(self) -> bool:
        terms = iterate_subexpressions(self.equation.expression)
        return any(isinstance(term, Call) and term.function in ("Abs", "^") for term in terms)

    def _simulate_rows(self, batch: Batch) -> None:
        equation, scope = self.equation, batch.scope
        uniform = batch.draw_uniform(id(self)) if self._has_sign_choice else 0.0
        drawn = batch.values[self.name] = (
            evaluate_expression(self.expression, scope) if self.has_atoms else 0.0
        )
        with locate_errors(f"Node {equation.name!r}", equation.source):
            solution, log_weight = solve_equation(
                equation.expression, self.name, equation.value, scope, uniform
            )
            is_atom = self.has_atoms and is_close(
                evaluate_expression(equation.expression, scope), equation.value
            )
        log_value, is_degenerate = build_conditional(self.expression, scope).compute_density(solution)
        is_singular = (is_degenerate | (log_weight == np.inf) | (log_value == np.inf)) & np.logical_not(
            is_atom
        )
        if not scope.accept_rows(~is_singular):
            raise make_density_error(equation.name, equation.value)
        with np.errstate(invalid="ignore"):
            log_density = np.where(is_atom, 0.0, np.where(is_singular, -np.inf, log_value + log_weight))
        batch.add_log_density(log_density, is_atom)
        # A rejected row continues with another row's value, so that it raises no error in a descendant.
        value = np.broadcast_to(np.where(is_atom, drawn, solution), log_density.shape)
        self._store_value(batch, np.where(log_density > -np.inf, value, value.flat[log_density.argmax()]))

    def _list_integrated_terms(self) -> Sequence[Call]:
        return () if self.has_atoms else find_pivots(self.expression) or ()


def make_density_error(name: str, value: float) -> EvidenceError:
    return EvidenceError(
        f"The density of {name!r} at {value:g} cannot be computed, because its expression cannot be solved "
        "for one continuous random term or parent. Observe a narrow Range instead, or add a noise term."
    )
