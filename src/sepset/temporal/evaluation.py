"""Evaluation of dynamic networks on held-out steps, which are always scored given their past alone.

A fold holds out whole sequences, or the next block of steps after its training steps: evaluation on a rolling
forecast origin (Tashman, 2000).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, starmap
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np

from sepset import progress
from sepset._utils.array_types import Array
from sepset._utils.lazy_imports import pd
from sepset._utils.validation import validate_choice, validate_integer
from sepset.errors import DataError, ModelError, suggest_choices
from sepset.inference.query import ImpossibleStepError
from sepset.learning.evaluation.metrics import PredictedRows, accumulate_metrics, compute_metrics
from sepset.learning.evaluation.result import Evaluation, build_prediction_frame
from sepset.learning.evaluation.scoring import DiscreteScorer
from sepset.learning.options import (
    Options,
    get_seed,
    validate_options,
    validate_scoring_options,
)
from sepset.learning.parameters.fitting import HiddenVariables
from sepset.learning.preprocessing.encoding import find_learned_bin_rules
from sepset.network.options import UnknownPolicy
from sepset.network.session import InferenceSession
from sepset.tables.datasets import EncodedTable, get_missing_code
from sepset.temporal.baum_welch import (
    DynamicGraph,
    DynamicStructure,
    SequenceOptions,
    fit_sequences,
    get_prior_model,
    is_interface_tractable,
)
from sepset.temporal.dynamic_network import DynamicNetwork
from sepset.temporal.sequence_dataset import (
    SequenceDataset,
    split_sequence_options,
    to_encoded_sequences,
)
from sepset.temporal.structure_learning import DynamicLearnOptions, DynamicSearch
from sepset.temporal.timeline import SequenceLayout

type FoldSplit = Literal["sequence", "time"]
type _Fold = tuple[Array, Array]  # for each sequence, the number of training steps, and the end of the test

_SPLIT_NOTES = {
    "sequence": "Each fold held out whole sequences.",
    "time": "Each fold was trained on the steps before those that it held out.",
}


@dataclass(frozen=True, eq=False, repr=False)
class DynamicEvaluation(Evaluation):
    """An `Evaluation` whose cases are steps, and whose predictions are made one step ahead.

    Attributes:
        persistence: The accuracy of predicting the target's latest observed state, or None without a target.

    Example:
        >>> chain = ss.MarkovChain(["on", "off"], [[0.1, 0.9], [0.9, 0.1]])
        >>> result = ss.evaluate(["on", "off", "on", "on", "off"], "State", model=chain)
        >>> result.accuracy, result.persistence
        (0.75, 0.25)
    """

    persistence: float | None = None

    def to_pandas(self) -> pd.Series:
        """Convert the scalar metrics to a series.

        Returns:
            Those of `Evaluation.to_pandas` and, with a target, `persistence`.

        Example:
            >>> chain = ss.MarkovChain(["on", "off"], [[0.1, 0.9], [0.9, 0.1]])
            >>> float(ss.evaluate(["on", "on"], "State", model=chain).to_pandas()["persistence"])
            1.0
        """
        metrics = super().to_pandas()
        if self.persistence is not None:
            metrics["persistence"] = self.persistence
        return metrics


class _FoldScores(NamedTuple):
    """The results on one fold's held-out steps. The arrays have a row for each predicted step."""

    step_count: int
    skipped_count: int
    log_likelihood: float
    impossible_count: int
    steps: Array
    actual: Array
    previous: Array
    posteriors: Array


def evaluate_dynamic(
    data: Any,
    target: str | None = None,
    *,
    model: DynamicNetwork | None = None,
    structure: DynamicStructure | None = None,
    max_lag: int | None = None,
    folds: int = 5,
    split: FoldSplit | None = None,
    static: str | Iterable[str] | None = None,
    hidden: HiddenVariables | None = None,
    unknown: UnknownPolicy = "error",
    **options: Unpack[DynamicLearnOptions],
) -> DynamicEvaluation:
    """Cross-validate the learning of a dynamic network, or score a fitted one, on held-out steps.

    Each fold chooses its bins, graph and tables from its training steps. `evaluate` calls this function if
    its `model`, `structure` or options are those of a dynamic network.

    Args:
        data: A file or frame with a row for each step; a list of steps, each a dict; or a list of sequences.
        target: A variable to predict at each step from the earlier steps, once it has been observed.
        model: A fitted network to score on all of `data`, without cross-validation.
        structure: A graph to fit in each fold, as for `fit_dynamic`. By default, one is learned.
        max_lag: The longest lag of a learned graph; 1 by default.
        folds: The number of folds, at least 2.
        split: "sequence" holds out whole sequences, and is the default if each fold can have one. "time"
            cuts each sequence into `folds` + 1 blocks, and tests each but the first after those before it.
        static: The static variables of a `structure` of arcs.
        hidden: The variables of `structure` or `model` that have no column.
        unknown: Whether a value that is not a state of `model` is an "error" or "missing".
        **options: `sequence`, `time` and `every`, and those of `evaluate`; see `DynamicLearnOptions`.

    Returns:
        The mean log-likelihood of a step given its past and, with a `target`, the metrics of its
        predictions and the accuracy of `persistence`.

    Raises:
        DataError: If the target is unknown or never predicted, or there is too little data for the folds.
        ModelError: If the arguments conflict.
        TooLarge: If the interface has hidden variables, and too many joint states.

    Example:
        >>> data = pd.DataFrame({"Light": ["on", "on", "off", "off"] * 30})
        >>> result = ss.evaluate_dynamic(data, "Light", max_lag=2)
        >>> result.accuracy, result.persistence
        (1.0, 0.5)
    """
    if sum(argument is not None for argument in (model, structure, max_lag)) > 1:
        raise ModelError("Pass only one of a fitted model, a structure to fit, and the max_lag of a search.")
    if structure is None and (static or (hidden and model is None)):
        raise ModelError("Static and hidden variables need a given graph. Pass it as structure=.")
    settings, layout = split_sequence_options(options, DynamicLearnOptions)
    if model is not None:
        sequences = _encode_for_model(model, data, settings, layout, hidden, unknown)
        lengths, target_index = sequences.timeline.lengths, _find_target_index(sequences, target)
        scores = _score_steps(model, sequences, (np.zeros_like(lengths), lengths), target_index)
        return _build_evaluation(sequences, target_index, [scores], None)

    fold_count = validate_integer(folds, "folds", 2, error_type=DataError)
    sequences, get_graph = _prepare_folds(
        data, structure, 1 if max_lag is None else max_lag, static, hidden, settings, layout
    )
    lengths, target_index = sequences.timeline.lengths, _find_target_index(sequences, target)
    split = split or ("sequence" if len(lengths) >= fold_count else "time")
    if validate_choice(split, "split", tuple(_SPLIT_NOTES), DataError) == "sequence":
        bounds = list(_split_by_sequence(lengths, fold_count, get_seed(settings)))
    elif getattr(structure, "terminal", ()):
        raise ModelError('A terminal variable follows a whole sequence, so it needs split="sequence".')
    else:
        bounds = _split_by_time(lengths, fold_count)
        sequences = sequences.rebin_from_prefixes(bounds[0][0])
    # The target's bins define the classes, so they stay the same in all folds.
    rebinned = {
        key: column for key, column in sequences.dataset.numeric_columns.items() if key != target_index
    }
    sequences = sequences._replace(dataset=replace(sequences.dataset, numeric_columns=rebinned))
    fold_scores = []
    for fold in progress.iterate_with_progress("Cross-validating", bounds):
        binned = sequences.rebin_from_prefixes(fold[0])
        training = binned.select_prefixes(fold[0])
        fitted = fit_sequences(get_graph(training), training, settings)
        fold_scores.append(_score_steps(fitted, binned, fold, target_index))
    return _build_evaluation(sequences, target_index, fold_scores, split)


def _encode_for_model(
    model: DynamicNetwork,
    data: Any,
    settings: Options,
    layout: SequenceLayout,
    hidden: HiddenVariables | None,
    unknown: UnknownPolicy,
) -> SequenceDataset:
    if not isinstance(model, DynamicNetwork):
        raise ModelError(f"For sequences, model must be a DynamicNetwork, not a {type(model).__name__}.")
    settings = validate_scoring_options(settings)
    if hidden is None and model.report is not None:
        hidden = [column.name for column in model.report.columns if column.use == "hidden"]
    graph = DynamicGraph.from_structure(model, None)
    return graph.encode_data(data, settings, layout, hidden, allow_empty=True, unknown=unknown)


def _prepare_folds(
    data: Any,
    structure: DynamicStructure | None,
    max_lag: int,
    static: str | Iterable[str] | None,
    hidden: HiddenVariables | None,
    settings: Options,
    layout: SequenceLayout,
) -> tuple[SequenceDataset, Callable[[SequenceDataset], DynamicGraph]]:
    """Return the encoded data, and the function that gives the graph for a fold's training steps."""
    if structure is None:
        search = DynamicSearch(settings, max_lag)
        sequences = search.encode_data(data, settings, layout, allow_rebinning=True)
        return sequences, lambda steps: DynamicGraph.from_structure(search.find_graph(steps)[0], None)
    validate_options(settings, SequenceOptions)
    graph = DynamicGraph.from_structure(structure, static)
    rules = _find_rebinning_rules(graph.template, settings)
    sequences = graph.encode_data(
        data, settings, layout, hidden, allow_rebinning=True, learned_bin_rules=rules
    )
    return sequences, lambda _: graph


def _find_rebinning_rules(template: DynamicNetwork | None, settings: Options) -> Mapping[str, Any]:
    """Return the rules of the learned bins of `template`, which have seen the held-out steps."""
    if template is None or template.report is None:
        return {}
    # A prior, an override or a gate refers to the bins by label, so they cannot be chosen again.
    if get_prior_model(settings) or template.overrides or any(node.gate for node in template.nodes):
        return {}
    return find_learned_bin_rules(template.report.columns)


def _find_target_index(sequences: SequenceDataset, target: str | None) -> int | None:
    variables = sequences.dataset.cases.variables
    if target is not None and target not in variables:
        raise DataError(f"The target {target!r} is not a variable. {suggest_choices(target, variables)}")
    return None if target is None else variables.index(target)


def _split_by_sequence(lengths: Array, fold_count: int, seed: int) -> Iterator[_Fold]:
    if len(lengths) < fold_count:
        raise DataError(
            f"{fold_count} folds need at least {fold_count} sequences, and the data has {len(lengths)}. "
            'Use fewer folds, or split="time".'
        )
    sequence_folds = np.random.default_rng(seed).permutation(len(lengths)) % fold_count
    for fold in range(fold_count):
        yield lengths * (sequence_folds != fold), lengths


def _split_by_time(lengths: Array, fold_count: int) -> list[_Fold]:
    if lengths.max() <= fold_count:
        raise DataError(
            f"{fold_count} folds in time need a sequence of {fold_count + 1} steps, and the longest has "
            f"{lengths.max()}. Use fewer folds."
        )
    return list(pairwise(lengths * block // (fold_count + 1) for block in range(1, fold_count + 2)))


def _score_steps(
    model: DynamicNetwork, sequences: SequenceDataset, fold: _Fold, target: int | None
) -> _FoldScores:
    """Score the steps from `fold[0]` up to `fold[1]` of each sequence, given the steps before them."""
    starts, ends = (np.where(fold[0] < fold[1], bounds, 0) for bounds in fold)
    if target is not None and model.variables[target] in (*model.static, *model.terminal):
        raise DataError(f"The target {model.variables[target]!r} does not change from step to step.")
    timeline, is_selected = sequences.timeline, sequences.get_prefix_mask(ends)
    codes = sequences.build_codes(model.static, model.terminal)[:, is_selected]
    is_start, is_training = timeline.is_start[is_selected], sequences.get_prefix_mask(starts)[is_selected]
    posteriors = np.zeros((len(is_start), 0 if target is None else len(model.nodes[target].states)))
    is_missing = codes == (missing_code := get_missing_code(codes))
    is_scored = is_held_out = ~is_training & ~is_missing.all(axis=0)
    if is_missing.all(axis=1).any() or is_interface_tractable(model, is_missing.any(axis=1), len(is_start)):
        log_likelihood, impossible_count = _run_forward(model, codes, is_start, target, posteriors)
        if is_training.any() and not impossible_count:
            past = to_encoded_sequences(codes[:, is_training], is_start[is_training])
            log_likelihood -= model._session.engine.compute_log_likelihood(past, None)
    else:
        is_scored = is_held_out & (timeline.step_indices[is_selected] >= model._schedule.steady_step)
        for name, lag in (*model._lagged_parents, *((name, 0) for name in model.static)):
            is_scored &= ~np.roll(is_missing[model.variables.index(name)], lag)
        log_likelihoods = _score_windows(model, codes, np.flatnonzero(is_scored), target, posteriors)
        log_likelihood, impossible_count = float(log_likelihoods.sum()), int(np.isinf(log_likelihoods).sum())
    step_counts = int(is_scored.sum()), int((is_held_out & ~is_scored).sum())

    states = codes[target] if target is not None else np.full(len(is_start), missing_code)
    rows = np.flatnonzero(states != missing_code)
    sequence_indices = is_start.cumsum()[rows]
    is_predicted = (np.diff(sequence_indices) == 0) & is_scored[rows[1:]]
    rows, previous_rows = rows[1:][is_predicted], rows[:-1][is_predicted]
    return _FoldScores(
        *step_counts,
        log_likelihood,
        impossible_count,
        np.flatnonzero(is_selected)[rows],
        states[rows],
        states[previous_rows],
        posteriors[rows],
    )


def _score_windows(
    model: DynamicNetwork, codes: Array, rows: Array, target: int | None, posteriors: Array
) -> Array:
    """Return the log-probability of each of `rows` given its lagged parents and the static variables.

    Those must be observed. Write the distribution of `target` given them to `posteriors`.
    """
    network = model._slices[model._schedule.phases[-1][1]]
    past = [codes[model.variables.index(name), rows - lag] for name, lag in model._lagged_parents]
    states = tuple([node.states for node in network.nodes])
    cases = EncodedTable(network.variables, states, np.vstack([codes[:, rows], *past]))
    scorer = DiscreteScorer(*network._session.list_factors())
    is_given = np.array([name not in model or name in model.static for name in network])
    uniform_log_probability = -np.log(cases.cardinalities)[is_given].sum()  # of the slice's placeholders
    log_likelihoods: Array = scorer.compute_log_likelihoods(cases) - uniform_log_probability
    if target is not None:
        cases.codes[~is_given] = cases.missing_code
        posteriors[rows] = scorer.predict_target(cases, target)
    return log_likelihoods


def _run_forward(
    model: DynamicNetwork, codes: Array, is_start: Array, target: int | None, posteriors: Array
) -> tuple[float, int]:
    """Return the log-likelihood, and the number of steps at or after an impossible one in their sequence.

    For all other steps, write the distribution of `target` given the earlier steps to `posteriors`.
    """
    if not len(is_start):
        return 0.0, 0
    recursion = model._session.engine.create_recursion(to_encoded_sequences(codes, is_start), "", None)
    try:
        if target is None:
            return recursion.compute_log_likelihood(), 0
        posteriors[:] = recursion.compute_filtered_marginals((target,), is_predictive=True)
        return recursion.log_total, 0
    except ImpossibleStepError as error:
        starts = np.flatnonzero(is_start).tolist()
        bounds = [*starts, len(is_start)] if len(starts) > 1 else [0, error.row]
    impossible_count = len(is_start) - bounds[-1]
    for part in starmap(slice, pairwise(bounds)):
        impossible_count += _run_forward(model, codes[:, part], is_start[part], target, posteriors[part])[1]
    return -math.inf, impossible_count


def _build_evaluation(
    sequences: SequenceDataset, target: int | None, scores: list[_FoldScores], split: FoldSplit | None
) -> DynamicEvaluation:
    skipped_count = sum(fold.skipped_count for fold in scores)
    cases, scores = sequences.dataset.cases, [fold for fold in scores if fold.step_count]
    if not scores:
        raise DataError("No held-out step can be scored: each is empty, or has an unobserved lagged parent.")
    notes, predictions, persistence, build_frame = [*sequences.dataset.omission_notes], None, None, None
    notes += [_SPLIT_NOTES[split]] if split else []
    if skipped_count:
        notes.append(
            f"Filtering would need too many joint states, so {skipped_count:,} held-out steps that lack the "
            "state of a lagged parent were not scored."
        )
    step_counts, _, log_likelihoods, impossible_counts, *arrays = zip(*scores, strict=True)
    if target is not None:
        name, (steps, actual, previous, posteriors) = cases.variables[target], map(np.concatenate, arrays)
        if not len(actual):
            raise DataError(f"The target {name!r} is never observed twice in a sequence, so it has no past.")
        data_rows = np.zeros(sequences.timeline.step_count, np.intp)  # by step of the timeline
        data_rows[sequences.rows] = np.arange(len(sequences.rows))
        weights, numbers = np.ones(len(actual)), np.full(len(actual), np.nan)
        totals = accumulate_metrics(actual, posteriors, weights)
        rows = PredictedRows(
            data_rows[steps], weights, actual, InferenceSession.round_posteriors(posteriors), numbers, numbers
        )
        fold_indices = np.arange(len(scores)).repeat([len(fold.actual) for fold in scores])
        variable, fold_columns = sequences.dataset.variables[target], {"fold": fold_indices} if split else {}
        build_frame = partial(
            build_prediction_frame, rows, variable, sequences.dataset.source.index, fold_columns
        )
        predictions = compute_metrics(name, cases.states[target], totals, rows)
        persistence = float(np.mean(actual == previous))
        notes.append(
            f"Predictions are one step ahead. Repeating the last state has accuracy {persistence:.4f}."
        )
    return DynamicEvaluation(
        rows=cases.row_count,
        log_likelihood=sum(log_likelihoods) / sum(step_counts),
        fold_log_likelihoods=tuple([fold.log_likelihood / fold.step_count for fold in scores if split]),
        impossible=sum(impossible_counts),
        predictions=predictions,
        notes=tuple(notes),
        persistence=persistence,
        _build_out_of_fold=build_frame,
    )
