"""Penalised likelihoods of networks with discrete and continuous variables.

Each family is scored as the node that `fit` would give it, so the total is a proper joint likelihood:

- A continuous child has one linear regression in each stratum, which is a configuration of its discrete
  parents. This is the conditional Gaussian score of bnlearn. A stratum with too few rows for a regression is
  scored under the child's marginal normal distribution, so a perfect fit to a few rows gains nothing.
- A discrete child with only discrete parents has a table.
- A discrete child with a continuous parent has a logistic regression in each stratum.

A logistic regression takes several passes over the rows. A search skips it if a linear probability model
shows that one of the parents gains much less than its penalty. The family then gets the likelihood of the
other parents, which is a lower bound. So is the likelihood on a long table, where a search fits the weights
to evenly spaced rows and evaluates them on all rows.
"""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sepset._utils.array_types import FloatArray
from sepset.learning.cholesky import MIN_RESIDUAL_FRACTION, NO_TERM, fit_nested_regressions
from sepset.learning.design_matrix import DesignMatrix, get_members
from sepset.learning.moments import MomentRequest, Moments, select_request_rows
from sepset.learning.parameters.logistic import LogisticRegression, estimate_logistic
from sepset.learning.scores import LocalScore, Penalties, compute_tolerance, estimate_arc_cost
from sepset.learning.scores.discrete import DiscreteScore
from sepset.learning.scores.gaussian import MIN_RESIDUAL, compute_log_likelihoods
from sepset.learning.sufficient_statistics import Requests, build_requests
from sepset.tables.datasets import EncodedTable, thin_rows

type Family = tuple[int, ...]  # the child, and then the sorted parents

_FAMILY_NS = 1000
_MIN_DEGREES_FOR_EXACT_FIT = 5  # with fewer residual degrees of freedom, tied values can fit by chance
_MAX_CACHED_FAMILIES = 2**19
_LOGISTIC_ROW_COUNT = 20_000
_LOGISTIC_TOLERANCE = 0.05  # in a search. The likelihood is then within about half as many nats of its limit
_MIN_GAIN_FRACTION = 0.5  # of a parent's penalty, for a logistic regression to be fitted


class MixedScore(LocalScore):
    """The log-likelihood minus `penalties`, on complete cases with any interventions.

    Args:
        family_count: An estimate of how many families will be scored.
        is_exact: Whether to compute the likelihood even of families that no search would choose.
    """

    def __init__(
        self, design: DesignMatrix, penalties: Penalties, family_count: float, *, is_exact: bool = False
    ) -> None:
        cases, self._design, self._penalties, self._is_exact = design.cases, design, penalties, is_exact
        self.clock, self.row_count, self.total_weight = design.clock, cases.row_count, cases.total_weight
        self.tolerance, self.cost_ns = compute_tolerance(self.total_weight), family_count * _FAMILY_NS
        self._tables = DiscreteScore(cases, "aic", 1.0, family_count, self.clock, allow_continuous=True)
        self.arc_cost = estimate_arc_cost(self.total_weight, len(cases.variables)) * max(
            1, *cases.cardinalities
        )
        self._log_likelihoods: dict[Family, float] = {}
        # Both are indexed by variable, with a last entry for `NO_TERM`.
        self._stratum_factors = np.append(np.maximum(design.state_counts, 1), 1.0)
        self._is_continuous = np.append(~design.is_discrete, False)
        self.cardinalities = np.where(design.is_discrete, design.state_counts, 2)
        continuous = np.flatnonzero(self._is_continuous).astype(np.int32)[:, None]
        for indices, (_, positions, moments) in design.iterate_groups(continuous, continuous[:, :0]):
            variables = continuous[indices, 0]
            spreads = moments.scatter[:, positions[variables], positions[variables]].sum(axis=0)
            self.cardinalities[variables[(spreads == 0) & (not cases.has_interventions)]] = 1

    def find_degenerate(self, parents: list[list[int]]) -> tuple[list[int], list[int]]:
        return self._design.find_degenerate(parents)

    def score_families(self, requests: Requests, *, likelihood: bool = False) -> FloatArray:
        members = get_members(requests)
        families = [(row[0], *sorted(row[1:])[row.count(NO_TERM) :]) for row in members.tolist()]
        if len(self._log_likelihoods) > _MAX_CACHED_FAMILIES:
            self._log_likelihoods.clear()
        log_likelihoods = self._get_log_likelihoods(families)
        if likelihood:
            return log_likelihoods
        children, parents = members[:, 0], members[:, 1:]
        is_gaussian, is_slope = self._is_continuous[children], self._is_continuous[parents]
        row_parameters = np.where(
            is_gaussian,
            2 + (self._design.term_counts[parents] * is_slope).sum(axis=1),
            (self._stratum_factors[children] - 1) * (1 + is_slope.sum(axis=1)),
        )
        parameter_counts = row_parameters * self._stratum_factors[parents].prod(axis=1)
        # An arc into a logistic node costs twice as much, so that a tie keeps inference exact.
        arc_counts = requests[:, 0] - 1 + is_slope.sum(axis=1) * ~is_gaussian
        penalties = self._penalties.parameter * parameter_counts + self._penalties.arc * arc_counts
        return np.asarray(log_likelihoods - penalties)

    def _get_log_likelihoods(self, families: list[Family]) -> FloatArray:
        cache, is_continuous = self._log_likelihoods, self._is_continuous
        if missing := list(dict.fromkeys(family for family in families if family not in cache)):
            requests = build_requests(missing)
            members, values = get_members(requests), np.empty(len(missing))
            is_gaussian, is_table = is_continuous[members[:, 0]], ~is_continuous[members].any(axis=1)
            if is_table.any():
                values[is_table] = self._tables.score_families(requests[is_table], likelihood=True)
            if is_gaussian.any():
                values[is_gaussian] = self._fit_gaussian_families(members[is_gaussian])
            if (is_logistic := ~is_gaussian & ~is_table).any():
                values[is_logistic] = self._fit_logistic_families(members[is_logistic])
            cache.update(zip(missing, values.tolist(), strict=True))
        return np.array([cache[family] for family in families])

    def _fit_gaussian_families(self, members: NDArray[np.int32]) -> FloatArray:
        design = self._design
        regressed, discrete = design.split_members(members)
        if not self._is_exact:  # with more strata than cases, the penalty alone rules the family out
            has_excess_strata = self._stratum_factors[members].prod(axis=1) > self.total_weight
            regressed[has_excess_strata, 1:] = discrete[has_excess_strata] = NO_TERM
        terms = np.hstack([regressed[:, :1], design.list_terms(regressed[:, 1:])])
        term_counts, log_likelihoods = (terms[:, 1:] != NO_TERM).sum(axis=1), np.zeros(len(members))
        for indices, (_, positions, moments) in design.iterate_groups(regressed, discrete):
            if len(moments.counts):  # otherwise every row intervenes on the child
                local_terms = positions[terms[indices]]
                fits = fit_nested_regressions(moments.scatter, local_terms, 1, self.clock, self.cost_ns)
                log_likelihoods[indices] = _sum_strata(
                    moments, local_terms[:, 0], fits.full_residuals, term_counts[indices]
                )
        return log_likelihoods

    def _fit_logistic_families(self, members: NDArray[np.int32]) -> FloatArray:
        families = [tuple(member for member in row if member != NO_TERM) for row in members.tolist()]
        weakest_parents = [NO_TERM] * len(families) if self._is_exact else self._find_weak_parents(members)
        is_bounded, log_likelihoods = np.not_equal(weakest_parents, NO_TERM), np.empty(len(families))
        log_likelihoods[is_bounded] = self._get_log_likelihoods(
            [
                tuple(member for member in family if member != parent)
                for family, parent in zip(families, weakest_parents, strict=True)
                if parent != NO_TERM
            ]
        )
        for index in np.flatnonzero(~is_bounded).tolist():
            self.clock.check_deadline()
            child, *parents = families[index]
            continuous = [parent for parent in parents if self._is_continuous[parent]]
            discrete = [parent for parent in parents if parent not in continuous]
            request = MomentRequest(continuous, [*discrete, child], child)
            log_likelihoods[index] = self._fit_logistic_family(request)
        return log_likelihoods

    def _fit_logistic_family(self, request: MomentRequest) -> float:
        cases = self._design.cases
        if self._is_exact:
            return estimate_logistic(cases, request).log_likelihood
        if cases.row_count <= 2 * _LOGISTIC_ROW_COUNT:
            return estimate_logistic(cases, request, _LOGISTIC_TOLERANCE).log_likelihood
        model = estimate_logistic(self._thinned_rows, request, _LOGISTIC_TOLERANCE)
        return math.fsum(cases.partitions.iterate_results(_sum_log_densities, model, request))

    @cached_property
    def _thinned_rows(self) -> EncodedTable:
        return thin_rows(self._design.cases, _LOGISTIC_ROW_COUNT)

    def _find_weak_parents(self, members: NDArray[np.int32]) -> list[int]:
        """Return a parent of each family that is not worth its penalty given the others, or `NO_TERM`."""
        design = self._design
        families, columns = np.nonzero(members[:, 1:] != NO_TERM)
        others, tested = members[families, 1:], members[families, columns + 1][:, None]
        others[np.arange(len(others)), columns] = NO_TERM
        responses = design.list_terms(members[families, :1])
        given_terms, tested_terms = design.list_terms(others), design.list_terms(tested)
        gains = np.zeros(len(families))
        for indices, (_, positions, moments) in design.iterate_groups(members[families], others[:, :0]):
            for state in range(responses.shape[1] if len(moments.counts) else 0):
                rows = indices[responses[indices, state] != NO_TERM]
                given = np.hstack([responses[rows, state::-1], given_terms[rows]])
                terms = positions[np.hstack([given, tested_terms[rows]])]
                fits = fit_nested_regressions(
                    moments.scatter, terms, given.shape[1], self.clock, self.cost_ns
                )
                ratios = (fits.reduced_residuals + MIN_RESIDUAL) / (fits.full_residuals + 1e-9)
                gains[rows] += moments.counts[0] / 2 * np.log(np.maximum(ratios[0], 1))
        # The parameters that each parent adds, given the others.
        state_counts = self._stratum_factors[members[families, 0]]
        factors = self._stratum_factors[tested[:, 0]]
        slope_counts = self._is_continuous[others].sum(axis=1)
        added_counts = np.where(factors > 1, (factors - 1) * (slope_counts + 1), 1) * (state_counts - 1)
        added_counts *= self._stratum_factors[others].prod(axis=1)
        min_gains = _MIN_GAIN_FRACTION * (self._penalties.parameter * added_counts + self._penalties.arc)
        ratios = np.full(members.shape, np.inf)
        ratios[families, columns + 1] = gains / np.maximum(min_gains, MIN_RESIDUAL)
        weakest = np.take_along_axis(members, ratios.argmin(axis=1)[:, None], axis=1)[:, 0]
        return list(np.where(ratios.min(axis=1) < 1, weakest, NO_TERM).tolist())


def _sum_log_densities(cases: EncodedTable, model: LogisticRegression, request: MomentRequest) -> float:
    columns, groups, _, weights = select_request_rows(cases, request)
    log_densities = model.compute_log_densities(columns, groups)
    return float(log_densities.sum() if weights is None else log_densities @ weights)


def _sum_strata(
    moments: Moments, children: NDArray[np.int32], residuals: FloatArray, term_counts: FloatArray
) -> FloatArray:
    """Return the log-likelihood of each regression, given its `residuals[stratum, regression]`."""
    counts, total = moments.counts[:, None], float(moments.counts.sum())
    offsets = moments.means[:, children] - moments.means[0, children]
    offsets -= moments.counts @ offsets / total
    squares = moments.scatter[:, children, children] + counts * offsets**2  # about the overall mean
    variances = np.maximum(squares.sum(axis=0) / total, MIN_RESIDUAL)
    marginal = -(counts * np.log(2 * math.pi * variances) + squares / variances) / 2
    min_residuals = MIN_RESIDUAL_FRACTION * counts * variances
    fitted = compute_log_likelihoods(counts, np.maximum(residuals, min_residuals), term_counts)
    min_degrees = np.where(residuals > min_residuals, 1, _MIN_DEGREES_FOR_EXACT_FIT)
    return np.asarray(np.where(counts - term_counts - 1 >= min_degrees, fitted, marginal).sum(axis=0))
