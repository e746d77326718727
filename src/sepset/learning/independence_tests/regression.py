"""Conditional independence tests for continuous and mixed data, by nested linear regressions.

The discrete variables of the conditioning set split the rows into strata, so they may interact with anything.
In each stratum, one end of the test is regressed on the terms of the continuous conditioning variables, with
and without the terms of the other end (see `design_matrix`). The statistics and degrees of freedom add up.

- A continuous response gives the likelihood ratio with Bartlett's correction. Between two continuous
  variables, that is the test of their partial correlation.
- A discrete response is one regression for each indicator, and gives the score statistic (Pillai's trace).
- The response is never expanded into powers, whose means would depend on products of the conditioning
  variables. The other end is expanded only if the response depends on it by a curve. If each end depends on
  the other so, both directions are tested, with Bonferroni's correction.

A test of discrete variables only is the default G² test. "fisher-z" is Fisher's z transform of the partial
correlation, for continuous variables only. Its statistic is z², with one degree of freedom.
"""

import math

import numpy as np
from numpy.typing import NDArray

from sepset._utils.array_types import FloatArray
from sepset.jit import kernel
from sepset.jit.primitives import Bytes, Floats
from sepset.learning.cholesky import MIN_RESIDUAL_FRACTION, NO_TERM, fit_nested_regressions
from sepset.learning.design_matrix import DesignMatrix, get_members
from sepset.learning.independence_tests import IndependenceOutcomes, IndependenceTester
from sepset.learning.independence_tests.contingency import (
    MIN_COUNT,
    ContingencyTester,
    compute_chi_squared_tails,
)
from sepset.learning.sufficient_statistics import Requests

_FALSE_NEIGHBOUR_RATE = 0.05
_TEST_NS = 200
_MAX_BATCH_CELLS = 2**20  # strata times requests
_STATISTIC, _DEGREES, _ROW_SURPLUS, _TESTABLE_STRATA = range(4)  # the sums over strata


@kernel
def add_strata(
    counts: Floats,
    stratum_count: int,
    is_indicator: Bytes,
    request_count: int,
    is_fisher_z: bool,
    reduced_residuals: Floats,
    full_residuals: Floats,
    reduced_ranks: Floats,
    full_ranks: Floats,
    sums: Floats,
) -> None:
    """Add the test of each request in each stratum to its sums.

    Args:
        counts: float64 (stratum_count,), in. The cases of each stratum.
        is_indicator: uint8 (request_count,), in. Whether the response is a state of a discrete variable.
        reduced_residuals, full_residuals, reduced_ranks, full_ranks: in. See `NestedRegressions`.
        sums: float64 (4, request_count), in/out. Its rows are `_STATISTIC` and the other indices.
    """
    for stratum in range(stratum_count):
        count = counts[stratum]
        for request in range(request_count):
            cell = stratum * request_count + request
            degrees, residual_degrees = full_ranks[cell] - reduced_ranks[cell], count - 1 - full_ranks[cell]
            has_power = residual_degrees >= MIN_COUNT * max(degrees, 1.0)
            sums[_ROW_SURPLUS * request_count + request] += count if has_power else -count
            if residual_degrees < 1:
                continue
            sums[_TESTABLE_STRATA * request_count + request] += 1
            if degrees <= 0 or reduced_residuals[cell] <= 0:
                continue
            ratio = min(max(full_residuals[cell] / reduced_residuals[cell], MIN_RESIDUAL_FRACTION), 1.0)
            if is_fisher_z:
                z = math.log1p(math.sqrt(1 - ratio)) - math.log(ratio) / 2  # atanh of the correlation
                statistic = (residual_degrees - 1) * z * z
            elif is_indicator[request] or (full_residuals[cell] == 0 and residual_degrees < MIN_COUNT):
                statistic = (residual_degrees + degrees) * (1 - ratio)
            else:
                statistic = (1 - residual_degrees - degrees / 2) * math.log(ratio)
            sums[_STATISTIC * request_count + request] += abs(statistic)
            sums[_DEGREES * request_count + request] += degrees


class RegressionTester(IndependenceTester):
    """The test "regression", or "fisher-z". It skips the rows in which x was intervened on."""

    def __init__(self, design: DesignMatrix, *, is_fisher_z: bool = False) -> None:
        self.design, self._is_fisher_z, self.clock = design, is_fisher_z, design.clock
        self.cardinalities = np.where(design.is_discrete, design.state_counts, 2)
        self._is_discrete = np.append(design.is_discrete, False)  # the last entry is for `NO_TERM`
        self._tables, self._cost_ns = None, 0.0
        if design.is_discrete.any():
            self._tables = ContingencyTester(design.cases, "g2", self.clock, allow_continuous=True)
            self.max_degrees_of_freedom = self._tables.max_degrees_of_freedom
        else:
            self.false_neighbour_rate = _FALSE_NEIGHBOUR_RATE

    def expect_tests(self, test_count: float) -> None:
        self._cost_ns = max(self._cost_ns, test_count * _TEST_NS)
        if self._tables:
            self._tables.expect_tests(test_count)

    def run_tests(self, requests: Requests, alpha: float | None = None) -> IndependenceOutcomes:
        members, keeps_determined = get_members(requests), alpha is not None
        if self.design.is_linear_gaussian and len(members):  # one stratum, whose terms are the variables
            terms = members.take([0, *range(2, members.shape[1]), 1], axis=1)
            counts = np.array([self.design.cases.total_weight], np.float64)
            scatter = self.design.compute_scatter()
            is_indicator = np.zeros(len(terms), np.bool_)
            sums = self._sum_strata(counts, scatter[None], terms, terms.shape[1] - 1, is_indicator)
            return self._compute_outcomes(sums, (requests[:, 0] > 2) & keeps_determined)
        outcomes = np.zeros((4, len(requests)))
        is_table = (self._is_discrete[members] | (members == NO_TERM)).all(axis=1)
        if self._tables and is_table.any():
            outcomes[:, is_table] = self._tables.run_tests(requests[is_table], alpha)
        if not is_table.all():
            outcomes[:, ~is_table] = self._test_regressions(members[~is_table], keeps_determined)
        return IndependenceOutcomes(outcomes[0], outcomes[1], outcomes[2], outcomes[3] > 0)

    def _test_regressions(self, members: NDArray[np.int32], keeps_determined: bool) -> FloatArray:
        """Return the fields of `IndependenceOutcomes` as rows."""
        ends, pairs = members[:, :2].astype(np.int64), self.design.curves.pairs
        is_curved = np.isin(ends * len(self.cardinalities) + ends[:, ::-1], pairs)  # as the other's predictor
        is_swapped = np.where(is_curved.any(axis=1), is_curved[:, 0], self._is_discrete[ends[:, 0]])
        outcomes = self._test_direction(members, is_swapped, is_curved.any(axis=1), keeps_determined)
        if (is_two_way := is_curved.all(axis=1)).any():
            is_true = is_two_way[is_two_way]
            reverse = self._test_direction(members[is_two_way], ~is_true, is_true, keeps_determined)
            best = np.where(reverse[2] < outcomes[2, is_two_way], reverse, outcomes[:, is_two_way])
            best[2] = np.minimum(2 * best[2], 1)
            outcomes[:, is_two_way] = best
        return outcomes

    def _test_direction(
        self,
        members: NDArray[np.int32],
        is_swapped: NDArray[np.bool_],
        uses_powers: NDArray[np.bool_],
        keeps_determined: bool,
    ) -> FloatArray:
        """Test each x as the response, or y where `is_swapped`. `uses_powers` expands the other end."""
        design, given = self.design, members[:, 2:]
        ends = np.where(is_swapped[:, None], members[:, 1::-1], members[:, :2])
        continuous, discrete = design.split_members(given)
        responses, is_indicator = design.list_terms(ends[:, :1]), self._is_discrete[ends[:, 0]]
        responses[~is_indicator, 1:] = NO_TERM
        given_terms, tested_terms = design.list_terms(continuous), design.list_terms(ends[:, 1:])
        tested_terms[~uses_powers & ~self._is_discrete[ends[:, 1]], 1:] = NO_TERM
        sums = np.zeros((4, len(members)))
        regressed = np.hstack([members[:, :2], continuous])
        for group, (_, positions, moments) in design.iterate_groups(regressed, discrete):
            step = max(_MAX_BATCH_CELLS // max(len(moments.counts), 1), 1)
            for state in range(responses.shape[1]):
                indices = group[responses[group, state] != NO_TERM]
                for start in range(0, len(indices), step):
                    rows = indices[start : start + step]
                    reduced = np.hstack([responses[rows, state::-1], given_terms[rows]])
                    terms = positions[np.hstack([reduced, tested_terms[rows]])]
                    sums[:, rows] += self._sum_strata(
                        moments.counts, moments.scatter, terms, reduced.shape[1], is_indicator[rows]
                    )
        return np.array(self._compute_outcomes(sums, (continuous != NO_TERM).any(axis=1) & keeps_determined))

    def _sum_strata(
        self,
        counts: FloatArray,
        scatters: FloatArray,
        terms: NDArray[np.int32],
        split: int,
        is_indicator: NDArray[np.bool_],
    ) -> FloatArray:
        """Return the sums of `add_strata`, for the regressions that `fit_nested_regressions` takes."""
        fits = fit_nested_regressions(scatters, terms, split, self.clock, self._cost_ns)
        function = self.clock.load_kernel(add_strata, max(self._cost_ns, fits.full_ranks.size * _TEST_NS))
        sums, batch = np.zeros((4, len(terms))), (is_indicator.view(np.uint8), len(terms), self._is_fisher_z)
        function(np.ascontiguousarray(counts), len(counts), *batch, *fits, sums)
        return sums

    def _compute_outcomes(
        self, sums: FloatArray, rejects_determined: NDArray[np.bool_]
    ) -> IndependenceOutcomes:
        """Return the outcomes, with a p-value of 0 where `rejects_determined` and an end is determined."""
        statistics, degrees, p_values = sums[_STATISTIC], sums[_DEGREES], np.empty(sums.shape[1])
        compute_tails = self.clock.load_kernel(compute_chi_squared_tails, self._cost_ns)
        compute_tails(len(p_values), statistics, degrees, p_values)
        p_values[(degrees == 0) & (sums[_TESTABLE_STRATA] > 0) & rejects_determined] = 0.0
        return IndependenceOutcomes(statistics, degrees, p_values, sums[_ROW_SURPLUS] <= 0)
