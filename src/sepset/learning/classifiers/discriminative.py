"""Discriminative learning of a discrete network: its graph and CPTs maximize the likelihood of the class.

`log_linear` models the class given the features, with the terms for which `decomposition` has a graph. A
spanning forest of the features' strongest dependencies joins that graph, so that the observed cells of a row
inform its missing ones.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import compress, islice
from math import exp, log
from typing import cast

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.ndimage import gaussian_filter

from sepset._utils.array_types import FloatArray
from sepset._utils.deadline import Deadline
from sepset._utils.memory import require_memory
from sepset._utils.validation import validate_number
from sepset.errors import DataError
from sepset.learning.classifiers.decomposition import (
    MAX_FAMILY_ENTRIES,
    ClassifierGraph,
    Scope,
    decompose_factors,
)
from sepset.learning.classifiers.feature_basis import FeatureBasis, build_basis, evaluate_bases
from sepset.learning.classifiers.log_linear import (
    MAX_INTERACTION_COLUMNS,
    LogLinearModel,
    LogLinearTerm,
    list_main_effects,
)
from sepset.learning.learners import prepare_search
from sepset.learning.options import Options, get_seed
from sepset.learning.parameters.expectation_maximization import compute_row_log_likelihoods
from sepset.learning.parameters.maximum_likelihood import count_free_parameters
from sepset.learning.preprocessing.dataset import Dataset
from sepset.learning.structure.constraints import Constraints, IndexedConstraints, index_constraints
from sepset.learning.sufficient_statistics import count_families
from sepset.model import Node
from sepset.model.labels import ValueType
from sepset.model.learning_report import Report
from sepset.network import Network
from sepset.tables.datasets import EncodedTable

_BIN_COUNT, _MIN_BIN_COUNT = 24, 3
_MAX_MODEL_ROWS = 100_000
_MAX_FEATURES = 256
_SCREENING_FOLDS = 3
_MAX_SCREENING_BIAS_ROWS = 20_000  # with more rows, features that pass by chance have little weight
_MAIN_EFFECT_COLUMNS = 384  # shared by the features
_MAX_ROUNDS = 4
_INTERACTIONS_PER_ROUND = 4
_INITIAL_STEPS, _STEPS_PER_ROUND = 10, 6
_BYTES_PER_ENTRY = 40  # of the design matrix and the Hessian, with their temporary copies
_MIN_GAIN = 1.0  # of an interaction in the leave-one-out log-likelihood, which its selection inflates
_RELATIVE_BANDWIDTH = 0.2  # of the kernel that smooths counts, as a fraction of the bins, for one case


def learn_discriminatively(frame: object, target: str, options: Options) -> tuple[Dataset, Network] | None:
    """Return the encoded data and the network, or None if no graph of this form has the required arcs.

    `options` are `LearnOptions`. A column without a rule in `bins`, or with True, gets fine bins.
    """
    seconds = options.get("seconds")
    deadline = Deadline(
        None if seconds is None else validate_number(seconds, "seconds", error_type=DataError)
    )
    dataset, constraints = prepare_search(frame, options, target=target)
    target_index = dataset.cases.variables.index(target)
    indexed = index_constraints(constraints or Constraints(), dataset.cases.variables)
    if isinstance(rules := options.get("bins", {}), Mapping):
        rules = {**rules, **_select_bin_counts(dataset, target_index, indexed, rules)}
        dataset = prepare_search(frame, {**options, "bins": rules}, target=target)[0]
    graph = ClassifierGraph(dataset.cases.cardinalities, target_index, indexed)
    if not graph.families:
        return None
    return dataset, _fit_network(dataset, graph, deadline, get_seed(options))


def _select_bin_counts(
    dataset: Dataset, target: int, constraints: IndexedConstraints, rules: Mapping[str, object]
) -> dict[str, int]:
    """Return the bin count of each column with the default rule. Parents of the class share one table."""
    variables = dataset.variables
    binned = {
        index
        for index, variable in enumerate(variables)
        if variable.bin_means and rules.get(variable.name, True) is True
    }
    can_only_be_parent = constraints.allowed[target] & ~constraints.allowed[:, target]
    parents = set(np.flatnonzero(can_only_be_parent | constraints.required[target]).tolist())
    log_size = sum(log(len(variables[index].states)) for index in {target} | (parents - binned))
    shared_count = int(exp((log(MAX_FAMILY_ENTRIES) - log_size) / (len(parents & binned) or 1)))
    parent_count = min(max(shared_count, _MIN_BIN_COUNT), _BIN_COUNT)
    return {variables[index].name: parent_count if index in parents else _BIN_COUNT for index in binned}


def _fit_network(dataset: Dataset, graph: ClassifierGraph, deadline: Deadline, seed: int) -> Network:
    cases, target = dataset.cases.collect_rows(), graph.target
    all_bases = _build_bases(dataset, cases, target)
    bases = _screen_features(cases, target, all_bases)
    sample, class_fractions = _sample_by_class(cases, target, seed)
    column_count = (
        sum(len(basis.variances) for basis in bases.values())
        + _MAX_ROUNDS * _INTERACTIONS_PER_ROUND * MAX_INTERACTION_COLUMNS
    )
    size_bytes = _BYTES_PER_ENTRY * column_count * (sample.row_count + len(class_fractions) * column_count)
    require_memory(size_bytes, None, "The classifier needs", 'Use fewer columns, or pass method="order".')
    values = evaluate_bases(sample, bases)
    model, scale = _fit_class_model(sample, graph, bases, values, deadline)
    if (
        len(bases) < len(all_bases)
        and sample.row_count <= _MAX_SCREENING_BIAS_ROWS
        and not deadline.has_expired
    ):
        model.shrink_weights(_cross_validate_screening(sample, target, all_bases, seed))
        scale = 1.0
    graph.add_scopes(_find_dependence_forest(sample, bases, values, model.terms))
    log_factors: list[tuple[Scope, FloatArray]] = [
        ((target, *term.features), _tabulate_term(term, scale * weights, bases))
        for term, weights in model.iterate_term_weights()
    ]
    log_factors.append(((target,), scale * model.weights[:, 0] - np.log(class_fractions)))
    families = graph.families
    tables = {
        child: _estimate_feature_table(dataset, cases, family, target) for child, family in families.items()
    }
    tables |= decompose_factors(families, target, log_factors, tables)
    indices = range(len(families))
    return _build_network(dataset, cases, [families[i] for i in indices], [tables[i] for i in indices])


def _sample_by_class(cases: EncodedTable, target: int, seed: int) -> tuple[EncodedTable, FloatArray]:
    """Return about `_MAX_MODEL_ROWS` rows at most, and the fraction of each class that they are.

    Frequent classes are thinned first. That shifts only the intercept of a logistic regression.
    """
    codes = cases.codes[target]
    counts = np.bincount(codes, minlength=cases.cardinalities[target])
    if cases.row_count <= _MAX_MODEL_ROWS:
        return cases, np.ones(len(counts))
    sizes = np.sort(counts)
    max_count = ((_MAX_MODEL_ROWS - sizes.cumsum() + sizes) / np.arange(len(sizes), 0, -1)).max()
    fractions = max_count / counts.clip(max_count)
    is_sampled = np.random.default_rng(seed).random(cases.row_count) < fractions[codes]
    return cases.select_rows(np.flatnonzero(is_sampled)), fractions


def _build_bases(dataset: Dataset, cases: EncodedTable, target: int) -> dict[int, FeatureBasis]:
    """Return the bases of the features that vary."""
    features = [index for index in range(len(cases.variables)) if index != target]
    counts = dict(zip(features, count_families(cases, [(target, index) for index in features]), strict=True))
    features = [index for index in features if np.count_nonzero(counts[index].sum(axis=0)) > 1]
    max_rank = max(_MAIN_EFFECT_COLUMNS // max(len(features), 1) - 1, 2)
    return {
        index: build_basis(dataset.variables[index], counts[index].sum(axis=0), max_rank)
        for index in features
    }


def _screen_features(
    cases: EncodedTable, target: int, bases: dict[int, FeatureBasis]
) -> dict[int, FeatureBasis]:
    """Return the `_MAX_FEATURES` of `bases` that are most related to the class."""
    if len(bases) <= _MAX_FEATURES:
        return bases
    counts = dict(zip(bases, count_families(cases, [(target, index) for index in bases]), strict=True))

    def compute_association(feature: int) -> float:
        sums = counts[feature] @ bases[feature].functions[:, 1:]
        return float((sums**2 / (counts[feature].sum(axis=1, keepdims=True) + 1)).sum())

    return {index: bases[index] for index in sorted(sorted(bases, key=compute_association)[-_MAX_FEATURES:])}


def _cross_validate_screening(
    cases: EncodedTable, target: int, bases: dict[int, FeatureBasis], seed: int
) -> FloatArray:
    """Return the logits `[class, row]` of main effects that were screened and fitted without the row.

    Leave-one-out loss cannot calibrate a screened model, since each row has helped to select the features.
    """
    order = np.random.default_rng(seed).permutation(cases.row_count)
    folds = order[cases.codes[target, order].argsort(kind="stable")].argsort() % _SCREENING_FOLDS
    logits = np.empty((cases.cardinalities[target], cases.row_count))
    for fold in range(_SCREENING_FOLDS):
        training = replace(cases, weights=cases.row_weights * (folds != fold))
        selected = _screen_features(training, target, bases)
        model = _fit_main_effects(training, target, selected, evaluate_bases(cases, selected))
        logits[:, folds == fold] = model.compute_logits()[:, folds == fold]
    return logits


def _fit_main_effects(
    cases: EncodedTable, target: int, bases: Mapping[int, FeatureBasis], values: Mapping[int, FloatArray]
) -> LogLinearModel:
    is_actual = np.arange(cases.cardinalities[target])[:, None] == cases.codes[target]
    model = LogLinearModel(values, is_actual, cases.row_weights)
    model.add_terms([term for index, basis in bases.items() for term in list_main_effects(index, basis)])
    model.fit_weights(_INITIAL_STEPS)
    return model


def _fit_class_model(
    cases: EncodedTable,
    graph: ClassifierGraph,
    bases: Mapping[int, FeatureBasis],
    values: Mapping[int, FloatArray],
    deadline: Deadline,
) -> tuple[LogLinearModel, float]:
    """Return the model, whose scopes are added to `graph`, and the factor that calibrates its weights."""
    target = graph.target
    model, importances = _fit_main_effects(cases, target, bases, values), dict.fromkeys(bases, 0.0)
    for term, weights in model.iterate_term_weights():
        [feature] = term.features
        variance = (weights**2).sum(axis=0) @ bases[feature].variances[term.functions[0]]
        importances[feature] += variance / log(cases.cardinalities[feature])
    features = sorted(bases, key=lambda feature: -importances[feature])
    if not all(is_added := graph.add_scopes([(target, feature) for feature in features])):
        model = _fit_main_effects(
            cases, target, {index: bases[index] for index in compress(features, is_added)}, values
        )
    loss, scale = model.estimate_held_out_loss()
    for _ in range(_MAX_ROUNDS):
        if deadline.has_expired:
            break
        extended_graph, extended = copy(graph), copy(model)
        candidates = model.rank_interactions(bases)[: 4 * _INTERACTIONS_PER_ROUND]
        feasible = (term for term in candidates if all(extended_graph.add_scopes([(target, *term.features)])))
        if not (terms := list(islice(feasible, _INTERACTIONS_PER_ROUND))):
            break
        extended.add_terms(terms)
        extended.fit_weights(_STEPS_PER_ROUND)
        extended_loss, extended_scale = extended.estimate_held_out_loss()
        if extended_loss > loss - _MIN_GAIN * len(terms):
            break
        graph.add_scopes([(target, *term.features) for term in terms])
        model, loss, scale = extended, extended_loss, extended_scale
    return model, scale


def _tabulate_term(term: LogLinearTerm, weights: FloatArray, bases: Mapping[int, FeatureBasis]) -> FloatArray:
    """Return the term's value by class and by the state of each of its features."""
    grids = np.ix_(*(range(len(bases[feature].functions)) for feature in term.features))
    values = {
        feature: bases[feature].functions.T[:, grid]
        for feature, grid in zip(term.features, grids, strict=True)
    }
    return np.tensordot(weights, term.evaluate_columns(values), 1)


def _find_dependence_forest(
    cases: EncodedTable,
    bases: Mapping[int, FeatureBasis],
    values: Mapping[int, FloatArray],
    terms: Sequence[LogLinearTerm],
) -> list[Scope]:
    """Return the pairs that Kruskal's algorithm adds to the interactions, among those that BIC accepts.

    The dependence of two features is the chi-squared statistic of their two leading eigenfunctions.
    """
    if not (features := list(bases)):
        return []
    blocks = [values[index][1:3] / np.sqrt(bases[index].variances[1:3, None]) for index in features]
    columns, starts = np.vstack(blocks), np.cumsum([0, *map(len, blocks[:-1])])
    gains = ((columns * cases.row_weights) @ columns.T) ** 2 / cases.total_weight - log(
        cases.total_weight + 1
    )
    gains = np.triu(np.add.reduceat(np.add.reduceat(gains, starts), starts, axis=1), 1).round(6)
    components = DisjointSet(features)
    for term in terms:
        for feature in term.features:
            components.merge(term.features[0], feature)
    ranked = np.argwhere(gains > 0)[np.argsort(-gains[gains > 0], kind="stable")]
    pairs = [(features[first], features[second]) for first, second in ranked.tolist()]
    return [pair for pair in pairs if components.merge(*pair)]


def _estimate_feature_table(dataset: Dataset, cases: EncodedTable, family: Scope, target: int) -> FloatArray:
    """Return one of the `feature_tables` of `decompose_factors`, or the CPT of a family without the class.

    The counts are smoothed across adjacent bins, and drawn towards the child's marginal distribution.
    """
    scope = tuple(member for member in family if member != target)
    if not scope:
        return np.ones(1)
    [counts] = count_families(cases, [scope])
    width = _RELATIVE_BANDWIDTH / (counts.sum() + 1) ** (1 / (4 + len(scope)))
    widths = [
        width * size * bool(dataset.variables[member].bins)
        for member, size in zip(scope, counts.shape, strict=True)
    ]
    counts = gaussian_filter(counts.astype(np.float64), widths) if len(scope) > 1 else counts
    if family[-1] == target:
        return np.asarray((counts + 1 / counts.size)[..., None] / (counts.sum() + 1))
    marginal = counts.reshape(-1, counts.shape[-1]).sum(axis=0) + 0.5
    counts = counts + marginal / marginal.sum()
    table: FloatArray = counts / counts.sum(axis=-1, keepdims=True)
    return np.expand_dims(table, family.index(target)) if target in family else table


def _build_network(
    dataset: Dataset, cases: EncodedTable, families: Sequence[Scope], tables: Sequence[FloatArray]
) -> Network:
    nodes = [
        Node(
            variable.name,
            variable.states,
            table,
            [cases.variables[parent] for parent in family[:-1]],
            bins=variable.bins or None,
            value_type=cast("ValueType | None", variable.value_type),
            missing=variable.missing or None,
        )
        for variable, family, table in zip(dataset.variables, families, tables, strict=True)
    ]
    report = Report(
        rows=cases.row_count,
        cases=cases.total_weight,
        columns=dataset.build_column_reports(),
        prior="fitted discriminatively, with priors chosen by marginal likelihood",
        log_likelihood=float(compute_row_log_likelihoods(cases, families, tables) @ cases.row_weights),
        free_parameters=count_free_parameters(tables),
        search="discriminative search",
        notes=dataset.source.notes + dataset.weight_notes,
        bin_means={variable.name: variable.bin_means for variable in dataset.variables if variable.bin_means},
    )
    return Network(nodes, report=report)
