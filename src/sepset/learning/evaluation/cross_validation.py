"""`evaluate`: cross-validation of a learner, or the scores of a fitted network on held-out rows."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, Unpack, cast

import numpy as np
from numpy.typing import NDArray

import sepset as ss
from sepset._utils.array_types import FloatArray
from sepset.errors import DataError, ModelError
from sepset.graph import Dag
from sepset.learning.evaluation.folds import Folds, RowLabels, create_folds
from sepset.learning.evaluation.metrics import (
    MAX_STORED_PREDICTIONS,
    PredictedRows,
)
from sepset.learning.evaluation.result import Evaluation, build_prediction_frame
from sepset.learning.evaluation.scoring import (
    ScoreTotals,
    build_predictions,
    filter_rows,
    score_network,
    split_numbers,
)
from sepset.learning.learners import find_network_graph, prepare_search
from sepset.learning.options import (
    FitOptions,
    LearnOptions,
    Options,
    apply_learn_defaults,
    get_seed,
    validate_options,
    validate_scoring_options,
)
from sepset.learning.parameters.expectation_maximization import get_observed_mask
from sepset.learning.parameters.fitting import (
    HiddenVariables,
    StructureLike,
    encode_for_network,
    encode_for_structure,
    estimate_tables,
    fit_dataset,
)
from sepset.learning.parameters.priors import get_prior_network, inherit_auto_prior
from sepset.learning.preprocessing.binning import Binning, compute_bin_means, get_supervisor
from sepset.learning.preprocessing.column_options import (
    get_column,
    list_referenced_columns,
    list_reserved_columns,
)
from sepset.learning.preprocessing.dataset import Dataset, map_over_dataset
from sepset.learning.preprocessing.encoding import find_learned_bin_rules
from sepset.learning.structure.constraints import Constraints
from sepset.learning.structure.search import estimate_search_bytes
from sepset.learning.sufficient_statistics import count_cells, count_families
from sepset.model import Node
from sepset.model.state_numbers import compute_state_numbers
from sepset.network import Network
from sepset.network.options import UnknownPolicy
from sepset.tables.datasets import (
    EncodedDataset,
    EncodedTable,
    split_by_partition,
)
from sepset.tables.streams import list_columns, open_data

type GraphLearner = Callable[[Any], Dag]  # its argument is a fold's `EncodedDataset`


def evaluate(
    data: Any,
    target: str | None = None,
    *,
    model: Network[Any] | ss.DynamicNetwork | None = None,
    structure: StructureLike | GraphLearner | ss.DynamicNetwork | None = None,
    folds: int | RowLabels = 5,
    groups: RowLabels | None = None,
    repeats: int = 1,
    max_lag: int | None = None,
    split: ss.FoldSplit | None = None,
    hidden: HiddenVariables | None = None,
    unknown: UnknownPolicy = "error",
    **options: Unpack[ss.DynamicLearnOptions],
) -> Evaluation:
    """Cross-validate a learner, or score a fitted network, on held-out rows.

    By default this cross-validates `learn`: each fold chooses its bins, graph and tables from its training
    rows. Folds are stratified by the target. Its bins are chosen once, since they define the classes.

    With a dynamic `model` or `structure`, or an option for sequences, this is `evaluate_dynamic`.

    Args:
        data: A data table: a path, a frame, an array, or the result of `scan_table`.
        target: A variable to predict from the other cells of each row, for accuracy or RMSE.
        model: A fitted network to score on all of `data`, without cross-validation.
        structure: A graph to fit in each fold, in any form that `fit` accepts; or a function from a fold's
            encoded training rows to a `Dag`.
        folds: The number of folds, at least 2; or each row's fold, as a column's name or a label per row.
        groups: A column's name or a label per row. Rows with the same label are held out together. A column
            that `folds` or `groups` names is not a variable.
        repeats: The number of cross-validations, each with another shuffle.
        max_lag: For sequences, the longest lag of the graph that each fold learns.
        split: For sequences, whether a fold holds out a whole "sequence" or a block of "time".
        hidden: The variables that have no column, as for `fit`. It needs a `model` or a fixed `structure`.
        unknown: Whether a value that is not a state of `model` is an "error" or "missing".
        **options: The `LearnOptions`. With a `model`, those that apply are `ignore`, `missing`, `weights` and
            `interventions`. With a `structure`, also `states`, `bins`, `continuous`, `prior`,
            `equivalent_sample_size`, `restarts`, `max_iterations`, `tolerance` and `seed`. With neither, also
            `method`, `score`, `required`, `forbidden`, `tiers`, `max_parents`, `seconds`, `start`, `alpha`,
            `test` and `max_given`. For sequences, also `sequence`, `time` and `every`; see
            `DynamicLearnOptions`.

    Returns:
        The held-out log-likelihood and, with a `target`, the out-of-fold predictions; their accuracy, AUC and
        calibration if it is discrete; and their RMSE if it is numeric.

    Raises:
        DataError: If the target is unknown, never observed or has one class, there are fewer rows or groups
            than folds, given or grouped folds leave one class to train on, or an option is invalid.
        ModelError: If both `model` and `structure` are given, or `model` is not a network.

    Example:
        >>> data = pd.DataFrame({"Rain": ["no", "yes"] * 10, "Wet": ["no", "yes"] * 10})
        >>> ss.evaluate(data, "Wet", structure=[("Rain", "Wet")], folds=2).accuracy
        1.0
    """
    arguments: dict[str, Any] = {"model": model, "structure": structure, "max_lag": max_lag, "split": split}
    is_dynamic = _is_dynamic(data, {**arguments, **options})
    if (is_dynamic or model is not None) and (
        isinstance(folds, Iterable) or groups is not None or repeats != 1
    ):
        raise DataError(
            "groups=, repeats= and labels in folds= do not apply to a fitted model or to sequences."
        )
    if is_dynamic:
        arguments |= {"folds": folds, "hidden": hidden, "unknown": unknown}
        return ss.evaluate_dynamic(data, target, **arguments, **options)
    model = cast("Network[Any] | None", model)
    structure = cast("StructureLike | GraphLearner | None", structure)
    if model is not None:
        if structure is not None:
            raise ModelError(
                "Pass either a model, to be scored as it is, or a structure, to be fitted in each fold."
            )
        return _evaluate_model(model, data, target, hidden, unknown, options)
    settings = validate_options(options, LearnOptions if structure is None else FitOptions)
    settings = (
        apply_learn_defaults(settings) if structure is None else inherit_auto_prior(settings, structure)
    )
    if label_columns := list_referenced_columns(folds, groups):
        data = open_data(data)
        if target in label_columns:
            raise DataError(
                f"The target {target!r} cannot also label the folds or groups. Use another column."
            )
        for name in label_columns:
            get_column(name, dict.fromkeys(list_columns(data)), "folds=" if name is folds else "groups=")
        settings["ignore"] = [*list_reserved_columns({"ignore": settings.get("ignore", ())}), *label_columns]
    dataset, learner = _prepare_cross_validation(data, target, structure, hidden, settings)
    template = structure if isinstance(structure, Network) else None
    target_index = _find_target_index(dataset.cases, target)
    if target_index is not None:
        _require_two_classes(dataset.cases, target_index)
    row_folds = create_folds(data, dataset, target_index, folds, groups, repeats, get_seed(settings))
    stores_rows = _can_store_predictions(dataset, target_index, repeats)
    score_fold = partial(
        _score_fold,
        learner=learner,
        options=settings,
        template=template,
        target=target_index,
        stores_rows=stores_rows,
    )
    masks, fold_count = row_folds.iterate_masks(), len(row_folds.labels) * repeats
    method, max_parents = settings.get("method", "order"), settings.get("max_parents")
    search_bytes = estimate_search_bytes(dataset.cases, method, max_parents) if structure is None else 0
    scores = map_over_dataset(  # the caller's function may not be thread-safe
        dataset, score_fold, masks, "Cross-validating", fold_count, search_bytes, not callable(structure)
    )
    return _build_evaluation(dataset, target_index, list(scores), row_folds)


def _is_dynamic(data: object, arguments: Options) -> bool:
    """Return whether the `arguments` of `evaluate` describe sequences. A column may be named like a lag."""
    if any(arguments.get(name) is not None for name in ("sequence", "time", "every", "max_lag", "split")):
        return True
    structure = arguments["structure"]
    if hasattr(arguments["model"], "unroll") or hasattr(structure, "unroll"):
        return True
    if not isinstance(structure, Dag | list | tuple | set):
        return False
    dag = structure if isinstance(structure, Dag) else Dag(structure)
    lagged = {name for name in dag if "[t-" in name}
    return bool(lagged) and (
        isinstance(data, list) or not lagged <= set(list_columns(open_data(data, warn=False)))
    )


def _evaluate_model(
    model: Network[Any],
    data: object,
    target: str | None,
    hidden: HiddenVariables | None,
    unknown: UnknownPolicy,
    options: Options,
) -> Evaluation:
    if not isinstance(model, Network):
        advice = "Pass its to_network()." if hasattr(model, "to_network") else "Pass a graph as structure=."
        raise ModelError(f"model must be a Network, not a {type(model).__name__}. {advice}")
    options = validate_scoring_options(options)
    dataset = encode_for_network(model, data, options, hidden, unknown, target)
    target_index = _find_target_index(dataset.cases, target)
    state_numbers = (
        compute_state_numbers(model[target], model.report) if target and model[target].states else None
    )
    positions = (
        np.arange(dataset.cases.row_count) if _can_store_predictions(dataset, target_index, 1) else None
    )
    scores = score_network(
        dataset.cases, model, target_index, state_numbers, dataset.target_numbers, positions
    )
    return _build_evaluation(dataset, target_index, [scores], None)


def _can_store_predictions(dataset: Dataset, target: int | None, repeats: int) -> bool:
    cases = dataset.cases
    return (
        target is not None
        and cases.row_count * repeats * max(cases.cardinalities[target], 2) <= MAX_STORED_PREDICTIONS
    )


def _find_target_index(cases: EncodedDataset, target: str | None) -> int | None:
    if target is None:
        return None
    index = cases.variables.index(target)
    if not cases.partitions.map_reduce(_count_labelled_rows, index):
        raise DataError(f"The target {target!r} is observed in no row, so predictions cannot be checked.")
    return index


def _require_two_classes(cases: EncodedDataset, target: int) -> None:
    """Raise `DataError` if a discrete `target` has one class, which any model would predict perfectly."""
    if cases.states[target] and np.count_nonzero(counts := count_families(cases, [(target,)])[0]) == 1:
        raise DataError(
            f"The target {cases.variables[target]!r} has only the class "
            f"{cases.states[target][counts.argmax()]!r}, and cross-validation needs two."
        )


def _count_labelled_rows(cases: EncodedTable, target: int) -> int:
    return int(np.count_nonzero(get_observed_mask(cases, target) & (cases.row_weights > 0)))


def _prepare_cross_validation(
    data: object,
    target: str | None,
    structure: StructureLike | GraphLearner | None,
    hidden: HiddenVariables | None,
    options: Options,
) -> tuple[Dataset, GraphLearner]:
    """Return the encoded data, and the function that gives the graph of each fold."""
    if structure is not None and not callable(structure):
        dag, dataset = encode_for_structure(
            structure,
            data,
            options,
            hidden,
            target=target,
            allow_rebinning=True,
            learned_bin_rules=_select_rebinning_rules(structure, target, options),
        )
        return dataset, lambda _: dag
    if hidden:
        raise ModelError("Hidden variables need a given graph. Pass it as structure=.")
    prior_network = get_prior_network(options)
    nodes = prior_network.nodes if prior_network else ()
    dataset, constraints = prepare_search(
        data, options, known_nodes=nodes, target=target, allow_rebinning=True
    )
    return dataset, structure or partial(
        _learn_graph, options=options, constraints=constraints, binned=dataset.binned_indices
    )


def _select_rebinning_rules(
    structure: StructureLike, target: str | None, options: Options
) -> dict[str, Binning]:
    """Return the rules of a network's learned bins, whose edges may depend on the held-out rows.

    The target's bins define the task. A prior network or a noisy gate refers to the bins by their labels.
    """
    if not isinstance(structure, Network) or structure.report is None or get_prior_network(options):
        return {}
    gate_nodes = [node for node in structure.nodes if isinstance(node, Node) and node.gate]
    fixed_variables = {target}.union(*((node.name, *node.parents) for node in gate_nodes))
    return {
        name: rule
        for name, rule in find_learned_bin_rules(structure.report.columns).items()
        if name not in fixed_variables and (get_supervisor(rule) or name) in structure.dag
    }


def _learn_graph(
    cases: EncodedDataset, options: Options, constraints: Constraints | None, binned: list[int]
) -> Dag:
    return find_network_graph(cases, options, constraints, binned).dag


def _score_fold(
    dataset: Dataset,
    is_held_out: NDArray[np.bool_],
    learner: GraphLearner,
    options: Options,
    template: Network[Any] | None,
    target: int | None,
    stores_rows: bool,
) -> ScoreTotals:
    rebinned, raw_numbers = dataset.rebin_from_rows(~is_held_out), dataset.target_numbers
    cases = rebinned.cases
    is_training = split_by_partition(~is_held_out, cases.partition_lengths)
    training = cases.map_partitions(filter_rows, is_training)
    dag = learner(training)
    if dataset.continuous_variables or (template is not None and not template.is_discrete):
        model = fit_dataset(dag, replace(rebinned, cases=training), options, template)
    else:
        estimate = estimate_tables(dag, replace(rebinned, cases=training), options, template)[1]
        cpds = [estimate.gates.get(index, table) for index, table in enumerate(estimate.tables)]
        parents = map(dag.parents, cases.variables)
        model = Network(map(Node, cases.variables, cases.states, cpds, parents, strict=True))
    held_out = cases.map_partitions(filter_rows, split_by_partition(is_held_out, cases.partition_lengths))
    if target is None:
        return score_network(held_out, model, None, None, None, None)
    variable = dataset.variables[target]
    state_numbers = compute_state_numbers(variable, None) if variable.states else None
    if raw_numbers is not None:
        sums = cases.partitions.map_reduce(
            _sum_by_state, target, split_numbers(raw_numbers, cases), is_training
        )
        state_numbers = np.array(compute_bin_means(variable.bins, *sums) or state_numbers)
        raw_numbers = raw_numbers[is_held_out]
    positions = np.flatnonzero(is_held_out) if stores_rows else None
    return score_network(held_out, model, target, state_numbers, raw_numbers, positions)


def _sum_by_state(
    cases: EncodedTable, target: int, numbers: FloatArray, mask: NDArray[np.bool_]
) -> tuple[FloatArray, FloatArray]:
    """Return, by state of `target`, the weight and the weighted sum of `numbers` in the rows of `mask`."""
    mask = mask & ~np.isnan(numbers) & (cases.codes[target] != cases.missing_code)
    states = cases.codes[target][mask].astype(np.int64)
    weights = cases.row_weights[mask]
    state_count = cases.cardinalities[target]
    sums = count_cells(states, weights * numbers[mask], state_count)
    return count_cells(states, weights, state_count), sums


def _build_evaluation(
    dataset: Dataset, target: int | None, scores: list[ScoreTotals], folds: Folds | None
) -> Evaluation:
    """Combine the `scores` of each of the `folds`, or the one of a fitted network."""
    cases, totals = dataset.cases, reduce(ScoreTotals.merge, scores)
    notes = dataset.omission_notes
    repeats = len(folds.assignments) if folds else 1
    rows = None
    build_frame = None
    if folds:
        notes += folds.notes
        if cases.is_weighted:
            notes += ("Each row was held out with all of its weight.", *dataset.weight_notes)
    if target is not None and totals.predicted_rows:
        rows = PredictedRows._make(map(np.concatenate, zip(*totals.predicted_rows, strict=True)))
        row_counts = [sum(len(block.positions) for block in fold.predicted_rows) for fold in scores]
        fold_columns = folds.build_columns(row_counts) if folds else {}
        build_frame = partial(
            build_prediction_frame, rows, dataset.variables[target], dataset.source.index, fold_columns
        )
    return Evaluation(
        rows=cases.row_count,
        log_likelihood=totals.log_likelihood / totals.total_weight,
        fold_log_likelihoods=tuple(fold.log_likelihood / fold.total_weight for fold in scores if folds),
        impossible=-(-totals.impossible_count // repeats),
        predictions=None if target is None else build_predictions(dataset, target, totals, rows, repeats),
        notes=notes,
        repeats=repeats,
        _build_out_of_fold=build_frame,
    )
