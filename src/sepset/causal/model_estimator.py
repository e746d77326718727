"""The estimator that applies `regression_adjustment` to a query and a dataset.

Rows with missing cells are completed by multiple imputation, each from a network fitted by EM to a Bayesian
bootstrap sample. Intervals come from the normal approximation, on the log scale for probabilities. It is
simulated, so that differences and ratios get percentile intervals as they do from a bootstrap, and pooling
the simulations of all imputations adds the variance between them (Rubin, 1987).
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np
from scipy.special import softmax

import sepset as ss
from sepset import progress
from sepset._utils.array_types import Array
from sepset._utils.lazy_imports import pd
from sepset.causal.effects import EstimatorName
from sepset.causal.formula import Formula, Setting
from sepset.causal.latent_projection import LatentProjection
from sepset.causal.overlap import ArmOverlap, Overlap, describe_poor_overlap
from sepset.causal.query import Domains, format_stratum
from sepset.causal.regression_adjustment import AdjustedMeans, AdjustmentData, estimate_adjusted_means
from sepset.errors import DataError
from sepset.learning.preprocessing.column_options import are_frequency_weights
from sepset.tables.datasets import EncodedTable

_MIN_IMPUTATIONS, _MAX_IMPUTATIONS = 5, 30  # otherwise, one for each percent of incomplete cases
_EM_TOLERANCE = 1e-4
# A state of one confounder, or a joint stratum, is a structural zero if it lacks this many expected cases.
_MAX_ABSENT_IN_STATE, _MAX_ABSENT_IN_STRATUM = 10, 30

type _Columns = Mapping[str, Array]  # state indices, or floats


class ModelEstimator:
    """An adjustment formula, estimated by regression. The constructor raises `DataError` without overlap.

    Attributes:
        values: The estimate, with axes (setting, *outcomes). A continuous outcome's mean is given as the
            weights of the two numbers in `outcome_range`.
    """

    default_resamples = 10_000

    def __init__(
        self,
        name: EstimatorName,
        formula: Formula,
        cases: EncodedTable,
        domains: Domains,
        settings: Sequence[Setting],
        outcome_range: tuple[float, float] | None,
        seed: int,
    ) -> None:
        self.name, self.formula, self.notes = name, formula, list[str]()
        self._query, self._domains, self._outcome_range = formula._query, domains, outcome_range
        self._treatments = [name for name in self._query.treatments if name in formula.variables]
        self._conditions = {name: int(settings[0][name].argmax()) for name in self._query.given}
        self._shape = [len(domains[name].states) for name in self._query.outcomes]
        # An intervention is a mixture of arms, which are tuples of the treatments' states.
        mixtures = [self._list_arms(setting) for setting in settings]
        self._arms = list(dict.fromkeys(arm for mixture in mixtures for arm in mixture))
        self._mixing = np.array([[mixture.get(arm, 0.0) for arm in self._arms] for mixture in mixtures])

        cases = cases.select_rows(np.flatnonzero(cases.row_weights))
        self._fits = [
            self._fit_columns(columns, cases.row_weights)
            for columns in self._iterate_completions(cases, seed)
        ]
        self.values = self._mix_arms(np.mean([fit.values for fit in self._fits], axis=0))
        self.overlap = Overlap(
            ArmOverlap(arms[0].treatment, *np.mean([arm[1:] for arm in arms], axis=0).tolist())
            for arms in zip(*(fit.overlap for fit in self._fits), strict=True)
        )
        self.notes += describe_poor_overlap(self.overlap)

    def _list_arms(self, setting: Setting) -> dict[tuple[int, ...], float]:
        rows = [setting[name] for name in self._treatments]
        return {
            arm: prod(row[state] for row, state in zip(rows, arm, strict=True))
            for arm in product(*(np.flatnonzero(row).tolist() for row in rows))
        }

    def _iterate_completions(self, cases: EncodedTable, seed: int) -> Iterator[_Columns]:
        """Yield the columns as they are if the formula's variables are complete, or else each imputation."""
        indices = {name: cases.variables.index(name) for name in self._domains}
        is_missing = {name: cases.codes[index] == cases.missing_code for name, index in indices.items()}
        columns: dict[str, Any] = {
            name: cases.numbers[index]
            if index in cases.numbers
            else np.where(is_missing[name], -1, cases.codes[index].astype(np.intp))
            for name, index in indices.items()
        }
        is_incomplete = np.any([is_missing[name] for name in self.formula.variables], axis=0)
        if not is_incomplete.any():
            yield columns
            return
        weights, generator = cases.row_weights, np.random.default_rng(seed)
        fraction = np.average(is_incomplete, weights=weights)
        count = int(np.clip(100 * fraction, _MIN_IMPUTATIONS, _MAX_IMPUTATIONS))
        self.notes.append(
            f"{100 * fraction:.3g}% of the cases lack a cell that is needed. They are used through {count} "
            "imputations, which take the cells to be missing at random."
        )
        states = {name: cases.states[index] for name, index in indices.items() if index not in cases.numbers}
        frame = pd.DataFrame(
            {
                name: pd.Categorical.from_codes(column, pd.Index(states[name])) if name in states else column
                for name, column in columns.items()
            }
        )
        dag = LatentProjection(self._query.dag, self._query.hidden).build_observed_dag()
        shapes = weights if are_frequency_weights(weights) else np.ones(len(weights))
        for _ in progress.iterate_with_progress("Imputing", range(count)):
            with progress.suppress_reports():
                factors = generator.standard_gamma(shapes) * weights / shapes
                network = ss.fit(
                    dag, frame, weights=factors * shapes.sum() / factors.sum(), states=states,
                    continuous=[name for name in columns if name not in states], tolerance=_EM_TOLERANCE,
                )  # fmt: skip
                [filled] = network.impute_missing(frame, draw_count=1, seed=generator)
            yield {
                name: filled[name].cat.codes.to_numpy(np.intp) if name in states else filled[name].to_numpy()
                for name in columns
            }

    def _fit_columns(self, columns: _Columns, weights: Array) -> AdjustedMeans:
        is_selected = np.ones(len(weights), bool)
        for name, state in self._conditions.items():
            is_selected &= columns[name] == state
        columns = {name: columns[name][is_selected] for name in self.formula.variables}
        weights = weights[is_selected]
        arms, labels = _encode_strata([columns[name] for name in self._treatments], len(weights)), {}
        for arm in self._arms:
            states = dict(zip(self._treatments, arm, strict=True))
            is_in_arm = np.ones(len(weights), bool)
            for name, state in states.items():
                is_in_arm &= columns[name] == state
            self._require_cases(columns, weights, is_in_arm, states | self._conditions)
            labels[int(arms[is_in_arm.argmax()])] = format_stratum(states, self._domains) or "all cases"
        outcome: Array
        outcomes = [columns[name] for name in self._query.outcomes]
        if self._outcome_range:
            low, high = self._outcome_range
            outcome, state_count = (outcomes[0] - low) / (high - low or 1), 0
        else:
            outcome, state_count = np.ravel_multi_index(outcomes, self._shape), prod(self._shape)
        confounders = [columns[name] for name in self.formula.through]
        return estimate_adjusted_means(
            AdjustmentData(outcome, state_count, arms, confounders, weights), labels, self.name
        )

    def _require_cases(
        self, columns: _Columns, weights: Array, is_in_arm: Array, arm: dict[str, int]
    ) -> None:
        """Raise if an arm has no cases, in all the data or in a stratum too large for that to be chance."""
        stratum: dict[str, int] | None = None if is_in_arm.any() else {}
        counts = weights if are_frequency_weights(weights) else np.ones(len(weights))
        discrete = [name for name in self.formula.through if columns[name].dtype.kind != "f"]
        checks = [([name], _MAX_ABSENT_IN_STATE) for name in discrete] + [(discrete, _MAX_ABSENT_IN_STRATUM)]
        for names, max_count in checks if stratum is None else ():
            strata = _encode_strata([columns[name] for name in names], len(counts))
            expected_counts = np.bincount(strata, counts) * np.average(is_in_arm, weights=counts)
            expected_counts[strata[is_in_arm]] = 0
            if expected_counts.max() >= max_count:
                row = (strata == expected_counts.argmax()).argmax()
                stratum = {name: int(columns[name][row]) for name in names}
                break
        if stratum is not None:
            raise DataError(
                f"The data has no cases with {format_stratum(stratum | arm, self._domains)}, which the "
                f"effect of {self._query} needs. The treatments have no overlap there. Merge states, or ask "
                "about a group that has cases, with given=."
            )

    def _mix_arms(self, values: Array) -> Array:
        """Convert [..., arm, state] to [..., setting, *outcomes]."""
        values = self._mixing @ values
        if self._outcome_range:
            return np.concatenate([1 - values, values], axis=-1)
        return np.asarray(values.reshape(*values.shape[:-1], *self._shape))

    def resample_values(self, count: int, seed: int) -> Array:
        """Return `count` draws from the sampling distribution of `values`, along a new first axis."""
        generator, draws = np.random.default_rng(seed), []
        for index, (values, covariance, overlap, is_absent) in enumerate(self._fits):
            size = len(range(index, count, len(self._fits)))
            errors = generator.multivariate_normal(
                np.zeros(values.size), covariance, size, check_valid="ignore", method="eigh"
            ).reshape(size, *values.shape)
            if self._outcome_range:
                draws.append(values + errors)
            else:
                with np.errstate(divide="ignore"):
                    logits = np.log(values) + errors / np.where(values > 0, values, 1)
                # An outcome that never occurred in an arm is drawn from its Jeffreys posterior.
                case_counts = np.array([arm.effective_cases for arm in overlap])[is_absent.nonzero()[0]]
                logits[:, is_absent] = np.log(
                    generator.standard_gamma(0.5, (size, len(case_counts))) / case_counts
                )
                draws.append(softmax(logits, axis=-1) if size else logits)
        return self._mix_arms(np.concatenate(draws))


def _encode_strata(columns: Sequence[Array], row_count: int) -> Array:
    """Return each row's index among the distinct combinations of the codes in `columns`."""
    strata = np.zeros(row_count, np.intp)
    for codes in columns:
        strata = pd.factorize(strata * (codes.max(initial=0) + 1) + codes)[0]
    return strata
