"""Estimation of causal effects from observational data: the public functions, and the choice of estimator.

The formula from `identify` is evaluated by `plug_in_estimator` or, where an adjustment has numeric
confounders or too many strata, by `model_estimator`.

The mean of a continuous outcome uses the same formulas. The outcome is replaced by a binary variable whose
probability in each row is the row's value, rescaled to [0, 1]. The probability of that variable under an
intervention is then the rescaled mean.

`sepset.learning` is slow to import, so it is imported on first use.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, product
from math import prod
from typing import TYPE_CHECKING, Any, Unpack, get_args

import numpy as np

import sepset as ss
from sepset._utils import text
from sepset._utils.lazy_imports import pd
from sepset._utils.random_state import Seed, validate_seed
from sepset._utils.validation import validate_choice, validate_integer, validate_number
from sepset.causal.effects import (
    ContrastValues,
    Effect,
    EstimationReport,
    EstimatorName,
    describe_assumed_zero,
    describe_binned_values,
    describe_post_treatment_conditions,
    resolve_baseline,
)
from sepset.causal.formula import (
    EmptyStratumError,
    Formula,
    Setting,
    build_setting,
)
from sepset.causal.id_algorithm import iterate_formulas
from sepset.causal.plug_in_estimator import MissingDataEstimator, PlugInEstimator, RowCounts
from sepset.causal.query import (
    CausalGraph,
    CausalQuery,
    Domain,
    build_causal_query,
    format_stratum,
    validate_conditions,
)
from sepset.errors import DataError, EvidenceError, TooLarge, format_names, suggest_choices
from sepset.graph.names import Arc, Names
from sepset.model.cpds.table import Table
from sepset.model.factor import Factor
from sepset.model.intervention import Interventions, validate_interventions
from sepset.network import Network
from sepset.network.evidence import Evidence
from sepset.results import Distribution

if TYPE_CHECKING:
    from sepset.causal.model_estimator import ModelEstimator
    from sepset.tables.datasets import EncodedDataset

MAX_RESAMPLED_VALUES = 10**8
_MIN_TAIL_RESAMPLES = 5
_MIN_MEAN_STRATUM_CASES = 50  # with fewer, and a small stratum, "auto" uses regression
_MAX_PRINTED_ROWS = 32


class Estimate(Distribution):
    """The result of `estimate`: a `Distribution` under an intervention, with bootstrap intervals.

    Attributes:
        formula: The formula that was evaluated.
        cases: The number of cases, or their total weight.
        level: The confidence level of the intervals.
        resamples: The number of bootstrap resamples.
        notes: Caveats about the data and the estimate.
        estimator: The estimator that was used, which is never "auto".
        overlap: The overlap diagnostics, or None for the estimator "frequencies".

    Example:
        >>> data = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1], "n": [40, 10, 20, 30]})
        >>> result = ss.causal.estimate([("X", "Y")], data, "Y", {"X": 1}, weights="n")
        >>> result.cases, result.resamples, str(result.formula)
        (100.0, 1000, 'P(Y | do(X)) = P(Y | X)')
    """

    exact = False

    def __init__(
        self, states: Mapping[str, Sequence[str]], values: Table, resampled: Table, report: EstimationReport
    ) -> None:
        super().__init__(states, values)
        self._resampled, self._report = resampled, report
        self.formula, self.cases, self.level, self.notes, self.estimator, self.overlap = report
        self.resamples = len(resampled)

    def _require_resamples(self) -> Table:
        if not self.resamples:
            raise EvidenceError("This estimate has no intervals. Ask for them with resamples=200 or more.")
        return self._resampled

    @property
    def lower(self) -> Factor:
        """The lower bound of each probability's interval."""
        return Factor(self.states, self._report.compute_bounds(self._require_resamples())[0])

    @property
    def upper(self) -> Factor:
        """The upper bound of each probability's interval."""
        return Factor(self.states, self._report.compute_bounds(self._require_resamples())[1])

    @property
    def stderr(self) -> Table:
        """The standard deviation over the resamples, shaped like `to_numpy()`."""
        return np.asarray(self._require_resamples().std(axis=0))

    def interval(self, *states: object) -> tuple[Any, Any]:
        """Return the bounds of the bootstrap intervals.

        Args:
            *states: One state for each outcome, or none for all intervals.

        Returns:
            The lower and the upper bound: two numbers or, without `states`, two arrays like `to_numpy()`.

        Raises:
            EvidenceError: If the estimate has no resamples.

        Example:
            >>> data = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1], "n": [40, 10, 20, 30]})
            >>> lower, upper = ss.causal.estimate([("X", "Y")], data, "Y", {"X": 1}, weights="n").interval(1)
            >>> round(lower, 1), round(upper, 1)
            (0.5, 0.7)
        """
        if not states:
            return self.lower.to_numpy(), self.upper.to_numpy()
        key = states[0] if len(states) == 1 else states
        return self.lower[key], self.upper[key]

    def _build_columns(self) -> dict[str, list[float]]:
        columns = {"probability": self._values}
        if self.resamples:
            columns["lower"], columns["upper"] = self._report.compute_bounds(self._resampled)
        return {name: values.ravel().tolist() for name, values in columns.items()}

    def summary(self) -> pd.DataFrame:
        """Convert the estimate to a data frame.

        Returns:
            A frame with each probability and, if there are resamples, its standard error and interval.

        Example:
            >>> data = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1], "n": [40, 10, 20, 30]})
            >>> list(ss.causal.estimate([("X", "Y")], data, "Y", {"X": 1}, weights="n").summary())
            ['probability', 'stderr', 'lower', 'upper']
        """
        frame = pd.DataFrame(self._build_columns(), index=self.to_pandas().index)
        if self.resamples:
            frame.insert(1, "stderr", self.stderr.ravel())
        return frame

    def to_text(self, most: int | None = None) -> str:
        """Format the estimate as a table.

        Args:
            most: The maximum number of rows to list; by default, all.

        Returns:
            The table, with the formula and the notes.

        Example:
            >>> data = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1], "n": [40, 10, 20, 30]})
            >>> result = ss.causal.estimate([("X", "Y")], data, "Y", {"X": 1}, weights="n", resamples=0)
            >>> print(result.to_text())
            Y  probability
            0       0.4000
            1       0.6000
            From 100 cases, by P(Y | do(X)) = P(Y | X)
        """
        heading = (*self.variables, "probability", self._report.format_heading() if self.resamples else "")
        rows = [
            (*labels, f"{value:.4f}", " to ".join(f"{bound:.4f}" for bound in bounds))
            for labels, value, *bounds in zip(
                product(*self._states), *self._build_columns().values(), strict=True
            )
        ]
        lines = [text.format_columns([heading, *rows[:most]], right_aligned=[len(self.variables)])]
        if omitted_count := len(rows) - len(rows[:most]):
            lines.append(text.format_omitted_count(omitted_count))
        return "\n".join([*lines, *map(text.escape_unprintable, self._report.format_footer())])

    def __repr__(self) -> str:
        return self.to_text(_MAX_PRINTED_ROWS)

    def __reduce__(self) -> tuple[Any, ...]:
        return Estimate, (self.states, self._values, self._resampled, self._report)


def estimate(
    dag: CausalGraph,
    data: Any,
    outcome: Names,
    do: Interventions,
    *,
    given: Evidence | None = None,
    hidden: Names = (),
    bidirected: Iterable[Arc] = (),
    estimator: EstimatorName = "auto",
    level: float = 0.95,
    resamples: int | None = None,
    seed: Seed = 0,
    **columns: Unpack[ss.ColumnOptions],
) -> Estimate:
    """Estimate the distribution of `outcome` under an intervention, from observational data.

    The formula of `identify` is evaluated on the data's frequencies or, if it is an adjustment, by
    regression. Missing values are assumed to be missing at random.

    Args:
        dag: The causal graph, including hidden variables: a `Dag`, a list of arcs, or a network, whose states
            and bins are then used.
        data: A file or a data frame, with a column for each variable that is not hidden.
        outcome: One or more outcomes.
        do: A state or a distribution for each treatment.
        given: A state for each variable that is observed after the intervention.
        hidden: The variables that are never observed. Columns with these names are ignored.
        bidirected: Pairs of variables that have a hidden common cause, which `dag` need not contain.
        estimator: The method.

            - "auto" is "doubly-robust" for numeric confounders or sparse strata, and otherwise "frequencies".
            - "frequencies" evaluates the formula on counts, with no smoothing, and bins the numbers.
            - "standardization" averages the predictions of a regression of the outcome.
            - "weighting" weights each case by the inverse of its fitted probability of treatment.
            - "doubly-robust" uses both regressions, and is consistent if either is correct.
        level: The confidence level of the intervals.
        resamples: The number of bootstrap resamples, or 0 for no intervals. The default is 1,000. If missing
            values require EM, it is 200, or 0 if the distinct rows have more than 100,000 cells. A
            regression instead has 10,000 draws from its normal approximation.
        seed: The random seed of the bootstrap.
        **columns: The `ColumnOptions` `ignore`, `states`, `bins`, `missing` and `weights`.

    Returns:
        The distribution, with an interval for each probability.

    Raises:
        NotIdentifiable: If the graph does not determine the effect.
        DataError: If a variable has no column, or the formula needs a stratum that has no cases.

    Example:
        >>> data = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1], "n": [40, 10, 20, 30]})
        >>> round(ss.causal.estimate([("X", "Y")], data, "Y", {"X": 1}, weights="n")[1], 3)
        0.6
    """
    query = build_causal_query(
        dag, outcome, validate_interventions(do), validate_conditions(given), hidden, bidirected
    )
    problem = _EstimationProblem(query, dag, data, columns, estimator, allows_mean=False)
    problem.require_observed_values(do, given)
    values, resampled, report = problem.run_bootstrap([do], given, level, resamples, seed)
    if report.formula.method == "no effect":
        note = f"The graph assumes that there is no effect of {query}, so this is the observed distribution."
        report = report._replace(notes=(*report.notes, note))
    states = {name: problem.domains[name].states for name in query.outcomes}
    return Estimate(states, values[0], resampled[:, 0], report)


def estimate_effect(
    dag: CausalGraph,
    data: Any,
    outcome: str,
    do: Interventions,
    versus: Interventions | None = None,
    *,
    given: Evidence | None = None,
    hidden: Names = (),
    bidirected: Iterable[Arc] = (),
    estimator: EstimatorName = "auto",
    level: float = 0.95,
    resamples: int | None = None,
    seed: Seed = 0,
    **columns: Unpack[ss.ColumnOptions],
) -> Effect:
    """Estimate the average effect of the intervention `do`, compared with `versus`, from observational data.

    Args:
        dag: The causal graph, as for `estimate`.
        data: A file or a data frame, with a column for each variable that is not hidden.
        outcome: The outcome.
        do: A state or a distribution for each treatment.
        versus: The baseline, which sets the same variables. For one binary treatment, it defaults to the
            other state.
        given: A state for each variable that is observed after the intervention.
        hidden: The variables that are never observed.
        bidirected: Pairs of variables that have a hidden common cause, which `dag` need not contain.
        estimator: The method, as for `estimate`.
        level: The confidence level of the intervals.
        resamples: The number of bootstrap resamples, as for `estimate`.
        seed: The random seed of the bootstrap.
        **columns: The `ColumnOptions` `ignore`, `states`, `bins`, `missing` and `weights`. With
            `continuous=True`, the outcome is not binned, and only its mean is estimated.

    Returns:
        The probability of each outcome state under both interventions, and the difference with its interval.
        For a numeric column, `mean` has the same for its expected value, from the numbers before binning.
        A difference that the graph implies to be zero has a note instead of an interval.

    Raises:
        NotIdentifiable: If the graph does not determine the effect.
        DataError: If a variable has no column, or the formula needs a stratum that has no cases.

    Example:
        >>> data = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1], "n": [40, 10, 20, 30]})
        >>> round(ss.causal.estimate_effect([("X", "Y")], data, "Y", {"X": 1}, weights="n")[1].difference, 3)
        0.4
    """
    query = build_causal_query(
        dag, outcome, validate_interventions(do), validate_conditions(given), hidden, bidirected
    )
    problem = _EstimationProblem(query, dag, data, columns, estimator, allows_mean=True)
    problem.require_observed_values(do, versus, given)
    versus = resolve_baseline(query, problem.domains, do, versus)
    if zero_notes := describe_assumed_zero(query, problem.domains, do, versus):
        resamples = 0
    values, resampled, report = problem.run_bootstrap([do, versus], given, level, resamples, seed)
    notes = [*describe_post_treatment_conditions(query), *zero_notes]
    if problem.outcome_range:
        means = problem.convert_to_means(values, resampled)
        return Effect(Domain(query.outcomes[0], ()), do, versus, given or {}, None, means, notes, report)
    probabilities, mean_values = ContrastValues(values, resampled), None
    if mean_problem := problem.create_mean_problem(report.estimator):
        try:
            *arrays, _ = mean_problem.run_bootstrap([do, versus], given, level, len(resampled), seed)
            mean_values = mean_problem.convert_to_means(*arrays)
        except DataError as error:
            notes.append(str(error))
    return Effect(
        problem.domains[query.outcomes[0]], do, versus, given or {}, probabilities, mean_values, notes, report
    )


class _EstimationProblem:
    """An identifiable query with its encoded data.

    Attributes:
        domains: The domain of each observed variable. That of a continuous outcome is binary.
        outcome_range: The minimum and the maximum of the outcome if it is continuous, and otherwise None.
    """

    def __init__(
        self,
        query: CausalQuery,
        graph: CausalGraph,
        data: Any,
        columns: Mapping[str, Any],
        estimator: EstimatorName,
        *,
        allows_mean: bool,
    ) -> None:
        from sepset.learning.options import ColumnOptions, validate_options
        from sepset.learning.parameters.fitting import encode_for_structure
        from sepset.tables.streams import open_data

        options = validate_options(columns, ColumnOptions)
        if "interventions" in options:
            raise DataError("An estimate needs observational data. For interventions=, use fit.")
        formulas = iterate_formulas(query)
        self._query = query
        first = next(formulas)  # raises `NotIdentifiable` before any data is read
        listed = [first, *formulas] if first.method == "general" else [first]
        self._formulas = chain(listed, formulas)
        self._adjustment = _find_adjustment(listed, estimator)
        self._estimator_name, confounders = estimator, self._adjustment.through if self._adjustment else ()
        structure = graph if isinstance(graph, Network) else query.dag
        data = open_data(data, warn=False)  # the warnings become notes of the result
        hidden = {name: 1 for name in query.hidden if name in structure}
        outcome, continuous = query.outcomes[0], options.pop("continuous", None)
        rejects_binned_outcome = continuous is True and not allows_mean
        # Confounders stay numbers unless the caller asks for bins, by an option or by a discrete network.
        self._keeps_numbers = continuous is not False and not (
            isinstance(structure, Network) and structure.is_discrete
        )
        self._continuous_confounders: list[str] = []
        if continuous and not isinstance(continuous, bool) and continuous != "auto":
            names = _validate_continuous_columns(continuous, [*confounders, *[outcome] * allows_mean])
            self._continuous_confounders = [name for name in names if name != outcome]
            continuous = outcome in names
        if isinstance(structure, Network) and not structure.is_discrete:
            # Its continuous variables are binned like any numeric column, apart from the outcome.
            continuous = continuous or not structure[outcome].states
            options["states"] = _get_unbinned_states(structure, hidden) | dict(options.get("states") or {})
            structure = structure.dag
        if continuous and allows_mean:
            options["continuous"] = [outcome]
        self._arguments, self._hidden = (structure, data, options), hidden
        _, dataset = encode_for_structure(structure, data, options, hidden)
        self._dataset = dataset.collect_in_memory()
        self.domains = {
            variable.name: Domain(variable.name, variable.states, variable.bins)
            for variable in self._dataset.variables
            if variable.name not in query.hidden
        }
        if rejects_binned_outcome and (
            binned := [name for name in query.outcomes if self.domains[name].bins]
        ):
            raise DataError(
                f"estimate gives the probabilities of states, so it must bin {format_names(binned)} despite "
                "continuous=True. Omit that option, or use estimate_effect for a difference of means."
            )
        self.outcome_range: tuple[float, float] | None = None
        if not self.domains[outcome].states:
            cases = self._dataset.cases.collect_rows()
            numbers = cases.numbers[cases.variables.index(outcome)]
            self.outcome_range = float(np.nanmin(numbers)), float(np.nanmax(numbers))
            self.domains[outcome] = Domain(outcome, ("min", "max"))

    def create_mean_problem(self, estimator: EstimatorName) -> _EstimationProblem | None:
        """Return this problem with a continuous outcome, if the outcome's bins were cut from its numbers."""
        (structure, data, options), outcome = self._arguments, self._query.outcomes[0]
        if isinstance(structure, Network) or not self.domains[outcome].bins:
            return None
        columns: dict[str, Any] = {**options, "continuous": [outcome, *self._continuous_confounders]}
        if isinstance(rules := columns.get("bins"), Mapping):
            columns["bins"] = {name: rule for name, rule in rules.items() if name != outcome}
        try:
            problem = _EstimationProblem(self._query, structure, data, columns, estimator, allows_mean=True)
        except DataError:  # the column holds intervals, or infinite numbers
            return None
        problem._keeps_numbers = self._keeps_numbers
        return problem

    def convert_to_means(self, values: Table, resampled: Table) -> ContrastValues:
        """Convert the results of `run_bootstrap` for a continuous outcome to its means."""
        bounds = np.array(self.outcome_range)[:, None]
        return ContrastValues(values @ bounds, resampled @ bounds)

    def require_observed_values(self, *assignments: object) -> None:
        """Raise if an assignment has a label that is not in the data. `build_setting` checks the rest."""
        for assignment in assignments:
            for name, value in assignment.items() if isinstance(assignment, Mapping) else ():
                if (domain := self.domains.get(name)) and not domain.bins and domain.is_unknown_label(value):
                    advice = suggest_choices(value, domain.states)
                    raise DataError(f"The data has no cases with {name}={value!r}. {advice}")

    def run_bootstrap(
        self,
        interventions: Sequence[Interventions],
        given: Evidence | None,
        level: float,
        resamples: int | None,
        seed: Seed,
    ) -> tuple[Table, Table, EstimationReport]:
        """Return the estimates by intervention, the same by resample and intervention, and a report."""
        query, domains = self._query, self.domains
        level = validate_number(level, "level", 0, 1, error_type=DataError)
        seed = validate_seed(seed, DataError) or 0
        estimator = self._select_estimator(
            [build_setting(query, domains, do, given) for do in interventions], seed
        )
        count = estimator.default_resamples if resamples is None else resamples
        count = validate_integer(count, "resamples", 0, error_type=DataError)
        if count * estimator.values.size > MAX_RESAMPLED_VALUES:
            raise TooLarge(
                f"{count:,} resamples of {estimator.values.size:,} probabilities exceed the limit of "
                f"{MAX_RESAMPLED_VALUES:,} values. Ask for fewer resamples."
            )
        resampled = estimator.resample_values(count, seed)

        notes = [*self._dataset.source.notes, *estimator.notes]
        notes += describe_binned_values(domains, *interventions, given or {})
        if 0 < count < (min_count := round(2 * _MIN_TAIL_RESAMPLES / (1 - level))):
            notes.append(
                f"With so few resamples the intervals are too narrow. Ask for {min_count:,} or more."
            )
        if not count and resamples is None:
            notes.append("For intervals, pass resamples=200. Each resample is one more fit by EM.")
        if count and np.ptp(resampled, axis=0).min() < 1e-12:
            notes.append("A probability is the same in every resample, so its interval is too narrow.")
        covariates = set(estimator.formula.variables).difference(
            query.outcomes, query.treatments, self._continuous_confounders
        )
        if binned := [name for name in domains if name in covariates and domains[name].bins]:
            notes.append(
                f"{format_names(binned)} was cut into bins. Confounding within a bin is not removed."
            )
        report = EstimationReport(
            estimator.formula,
            self._dataset.cases.total_weight,
            level,
            tuple(notes),
            estimator.name,
            estimator.overlap,
        )
        return estimator.values, resampled, report

    def _select_estimator(self, settings: Sequence[Setting], seed: int) -> PlugInEstimator | ModelEstimator:
        """Create the requested estimator. "auto" uses regression only where frequencies do not suffice."""
        formula, name = self._adjustment, self._estimator_name
        if formula is None:
            return self._create_plug_in_estimator(settings)
        dataset = self._encode_numeric_confounders(formula)
        if name == "auto" and not self._continuous_confounders:
            if len(formula.through) < 2:  # a regression would have a parameter for each stratum
                return self._create_plug_in_estimator(settings)
            with suppress(DataError, TooLarge):
                estimator = self._create_plug_in_estimator(settings)
                stratum_count = prod(len(self.domains[name].states) for name in formula.through)
                is_sparse = dataset.total_weight < _MIN_MEAN_STRATUM_CASES * stratum_count
                if not (is_sparse and estimator.has_small_stratum):
                    return estimator
        from sepset.causal.model_estimator import ModelEstimator

        name = "doubly-robust" if name == "auto" else name
        return ModelEstimator(
            name, formula, dataset.collect_rows(), self.domains, settings, self.outcome_range, seed
        )

    def _encode_numeric_confounders(self, formula: Formula) -> EncodedDataset:
        """Add the confounders binned by default to `_continuous_confounders`, and encode all as numbers."""
        from sepset.learning.parameters.fitting import encode_for_structure

        _, data, options = self._arguments
        rules = options.get("bins")
        if self._keeps_numbers and (rules is None or isinstance(rules, Mapping)):
            binned = {variable.name for variable in self._dataset.variables if variable.bin_means}
            self._continuous_confounders += [
                name
                for name in formula.through
                if name in binned and name not in [*(rules or ()), *self._continuous_confounders]
            ]
        if not self._continuous_confounders:
            return self._dataset.cases
        options = {**options, "continuous": [*options.get("continuous", ()), *self._continuous_confounders]}
        return encode_for_structure(self._query.dag, data, options, self._hidden)[1].cases

    def _create_plug_in_estimator(self, settings: Sequence[Setting]) -> PlugInEstimator:
        """Use the first formula that the data supports. If none does, raise the error of the first."""
        errors: list[Exception] = []
        for formula in self._formulas:
            rows = self._count_rows(formula.variables)
            is_complete = rows.find_complete_rows(formula.variables).all()
            if self.outcome_range and self._conditions_on_outcome(formula, is_complete=bool(is_complete)):
                message = (
                    f"The mean of {self._query.outcomes[0]!r} cannot be estimated, since the formula, or "
                    "the model for the missing cells, conditions on its exact value. Use its bins instead."
                )
                errors.append(DataError(message))
                continue
            try:
                if is_complete:
                    return PlugInEstimator(formula, rows, self.domains, settings)
                rows = self._count_rows(list(self.domains))
                return MissingDataEstimator(formula, rows, self.domains, settings)
            except TooLarge as error:
                errors.append(error)
            except EmptyStratumError as error:
                stratum = f" with {format_stratum(error.states, self.domains)}" if error.states else ""
                message = (
                    f"The data has no {'' if is_complete else 'complete '}cases{stratum}, which the effect "
                    f"of {self._query} needs. Merge states or use fewer bins, or ask about a group that has "
                    "cases, with given=."
                )
                errors.append(DataError(message))
        raise errors[0]

    def _count_rows(self, variables: Sequence[str]) -> RowCounts:
        if self.outcome_range is None:
            return RowCounts.from_dataset(self._dataset.cases, variables)
        cases = self._dataset.cases.collect_rows()
        cases = cases.select_variables([cases.variables.index(name) for name in variables])
        return RowCounts.from_continuous_outcome(cases, self.outcome_range)

    def _conditions_on_outcome(self, formula: Formula, *, is_complete: bool) -> bool:
        query, outcome = self._query, self._query.outcomes[0]
        has_children = not is_complete and not set(query.dag.descendants(outcome)) <= set(query.hidden)
        return has_children or any(outcome in term.given for term in formula._terms)


def _validate_continuous_columns(option: str | Iterable[str], allowed: Iterable[str]) -> list[str]:
    """Return the columns that the option `continuous` names, if all are `allowed`."""
    names = [option] if isinstance(option, str) else list(option)
    if others := set(names).difference(allowed):
        raise DataError(
            f"continuous= lists {format_names(sorted(others))}, but only the outcome of estimate_effect, and "
            "the confounders of a regression, can be continuous. For others, use fit and then effect."
        )
    return names


def _get_unbinned_states(network: Network[Any], hidden: Container[str]) -> dict[str, tuple[str, ...]]:
    """Return the states of each observed discrete variable that has no bins."""
    nodes = (node for node in network.nodes if node.name not in hidden)
    return {node.name: node.states for node in nodes if node.states and not node.bins}


def _find_adjustment(formulas: Sequence[Formula], estimator: EstimatorName) -> Formula | None:
    """Validate `estimator`, and return the formula for a regression, or None if there must be none."""
    validate_choice(estimator, "estimator", get_args(EstimatorName.__value__), DataError)
    adjustment = next(
        (formula for formula in formulas if formula.method in ("adjustment", "no effect")), None
    )
    if adjustment is None and estimator not in ("auto", "frequencies"):
        raise DataError(
            f"estimator={estimator!r} needs an adjustment set, and the effect of {formulas[0]._query} "
            'has none. Use estimator="frequencies".'
        )
    return None if estimator == "frequencies" else adjustment
