"""`fit` and `update`: from a graph and a data table to a network with its learning report."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Unpack

import numpy as np

from sepset._utils.validation import validate_integer
from sepset._utils.warning_reports import warn_caller
from sepset.errors import DataError, ModelError, format_names, suggest_choices
from sepset.graph import Dag
from sepset.learning.options import FitOptions, Options, validate_options
from sepset.learning.parameters.expectation_maximization import (
    ExpectedSufficientStatistics,
    SufficientStatistics,
    estimate_parameters,
)
from sepset.learning.parameters.maximum_likelihood import (
    Families,
    ParameterEstimate,
    count_free_parameters,
    list_families,
    sum_weighted_logs,
)
from sepset.learning.parameters.noisy_gates import (
    GateParameterization,
    GateSufficientStatistics,
    add_gate_priors,
    compute_hazard_table,
    parameterize_gates,
)
from sepset.learning.parameters.priors import (
    DirichletPrior,
    build_prior,
    build_update_prior,
    get_prior_network,
    get_sample_size,
    inherit_auto_prior,
)
from sepset.learning.preprocessing.column_options import list_reserved_columns
from sepset.learning.preprocessing.column_types import ColumnVariable
from sepset.learning.preprocessing.dataset import Dataset
from sepset.learning.preprocessing.encoding import encode_dataset
from sepset.learning.provenance import build_provenance, compute_data_hash
from sepset.learning.sufficient_statistics import count_families
from sepset.model import Node
from sepset.model.base_node import BaseNode
from sepset.model.cpds.table import Table, make_read_only
from sepset.model.labels import validate_states
from sepset.model.learning_report import Report
from sepset.model.node import assemble_node
from sepset.network import Network
from sepset.network.options import UnknownPolicy
from sepset.tables.column_matching import check_absent_variables
from sepset.tables.datasets import MAX_STATE_COUNT, EncodedDataset
from sepset.tables.source import convert_array
from sepset.tables.streams import list_columns, open_data

type StructureLike = Dag | Network[Any] | Iterable[tuple[str, str]]
type HiddenVariables = str | Iterable[str] | Mapping[str, int | Iterable[object]]

_NEGLIGIBLE_FRACTION = 1e-9  # of the total weight; expected counts are seldom exactly zero
_GRAPH_FIELDS = ("search", "settled", "unsettled", "isolated")  # of a report, which an update keeps
_LEARNED_ANNOTATIONS = ("bins", "value_type", "missing")


def fit(
    structure: StructureLike,
    data: Any,
    *,
    hidden: HiddenVariables | None = None,
    **options: Unpack[FitOptions],
) -> Network[Any]:
    """Estimate the conditional distributions of a given graph from data.

    The tables are smoothed by a Dirichlet prior unless `prior="mle"`. With `continuous`, a continuous column
    becomes a `GaussianNode`, and a discrete child of one a `LogisticNode`. Every row is used: missing cells
    are handled by expectation maximization (EM).

    Args:
        structure: A `Dag`, a list of arcs, or a network. A network keeps its states, bins, annotations and
            kinds of node and of noisy gate.
        data: A data table: a path, a frame, an array, or the result of `scan_table`.
        hidden: The variables that have no column, as a dict from each to its states or their number. Names
            suffice if `structure` or `prior` is a network.
        **options: The `FitOptions`: `prior`, `equivalent_sample_size`, `restarts`, `max_iterations`,
            `tolerance` and `seed`; and the `ColumnOptions`: `ignore`, `states`, `bins`, `continuous`,
            `missing`, `weights` and `interventions`.

    Returns:
        A new network, whose `report` describes the fit.

    Raises:
        DataError: If a variable's column is absent or empty, a value is not one of its variable's states, or
            an option is invalid.
        ModelError: If the graph is empty, or does not match `hidden` or the prior network.
        TooLarge: If the tables or the inference in EM need more memory than is available.

    Example:
        >>> data = pd.DataFrame({"Rain": ["no", "no", "yes", "yes"], "Wet": ["no", "yes", "yes", "yes"]})
        >>> ss.fit([("Rain", "Wet")], data, prior="mle")["Wet"].table.tolist()
        [[0.5, 0.5], [0.0, 1.0]]
    """
    settings = inherit_auto_prior(validate_options(options, FitOptions), structure)
    dag, dataset = encode_for_structure(structure, open_data(data, warn=False), settings, hidden)
    template = structure if isinstance(structure, Network) else None
    arc_fields: dict[str, Any] = {}
    if unsettled := set(template.report.unsettled if template and template.report else dag.unsettled):
        arc_fields["settled"] = tuple(arc for arc in dag.arcs if arc not in unsettled)
        arc_fields["unsettled"] = tuple(arc for arc in dag.arcs if arc in unsettled)
    return fit_dataset(dag, dataset, settings | {"hidden": hidden}, template, **arc_fields)


def update(
    network: Network[Any],
    data: Any,
    *,
    hidden: HiddenVariables | None = None,
    unknown: UnknownPolicy = "error",
    **options: Unpack[FitOptions],
) -> Network[Any]:
    """Add new cases to the counts of a fitted network.

    The graph, states and bins do not change. With complete data, the result equals one fit to all the cases,
    except that a `LogisticNode` approximates its earlier cases.

    Args:
        network: The network to update. Nodes that were written by hand have no counts, and need
            `equivalent_sample_size`.
        data: The new rows: a path, a frame, an array, or the result of `scan_table`.
        hidden: The variables that have no column, besides those that were hidden in the fit.
        unknown: Whether a value that is not one of its variable's states is an "error" or "missing".
        **options: The `FitOptions` other than `states` and `bins`: `prior`, `equivalent_sample_size`,
            `restarts`, `max_iterations`, `tolerance`, `seed`, `ignore`, `continuous`, `missing`, `weights`
            and `interventions`. `prior` must be a number, which is added to each count of a table. The
            counts already include the prior of the fit.

    Returns:
        A new network, whose `report` describes the new rows.

    Raises:
        DataError: If a variable has no column, a value is not one of its states, or an option is invalid.
        ModelError: If a node has no counts and `equivalent_sample_size` is not given.

    Example:
        >>> network = ss.fit(ss.Dag([], ["Coin"]), pd.DataFrame({"Coin": ["heads", "tails"]}), prior="mle")
        >>> ss.update(network, pd.DataFrame({"Coin": ["heads", "heads"]}))["Coin"].counts.tolist()
        [3.0, 1.0]
    """
    settings = validate_options(options, FitOptions)
    if not isinstance(network, Network):
        raise ModelError(f"Only a network can be updated, not a {type(network).__name__}. Use fit.")
    for name in "prior", "states", "bins":
        if name in settings and not (name == "prior" and isinstance(settings[name], Real)):
            raise DataError(f"update does not take {name}=, because it keeps the network's {name}. Use fit.")
    dataset = encode_for_network(network, open_data(data, warn=False), settings, hidden, unknown)
    graph_fields = (
        {key: getattr(network.report, key) for key in _GRAPH_FIELDS}
        if isinstance(network.report, Report)
        else {}
    )
    settings |= {"hidden": hidden, "unknown": None if unknown == "error" else unknown}  # for the report
    return fit_dataset(network.dag, dataset, settings, network, is_update=True, **graph_fields)


def fit_dataset(
    dag: Dag,
    dataset: Dataset,
    options: Options,
    template: Network[Any] | None = None,
    *,
    is_update: bool = False,
    notes: tuple[str, ...] = (),
    **report_fields: Any,
) -> Network[Any]:
    """Fit `dag` to encoded data, and return the network with its report. Warn if EM did not converge.

    Args:
        dag: The graph.
        dataset: The data, with the same variables.
        options: The `FitOptions`, and any other arguments that the report records.
        template: A network that supplies annotations, kinds of node and the start of EM.
        is_update: Whether the data adds to the counts and moments of `template`.
        notes: Notes for the report, after those about the data.
        **report_fields: Fields of the report that describe the graph.
    """
    if dataset.continuous_variables or (template is not None and not template.is_discrete):
        nodes, report = _fit_hybrid_nodes(dag, dataset, options, template, is_update)
    else:
        prior, estimate = estimate_tables(dag, dataset, options, template, is_update)
        nodes = list(_iterate_table_nodes(dag, dataset, prior, estimate, template, is_update))
        report = build_report(dataset, prior, estimate)
    if report.convergence and not report.convergence.converged:
        warn_caller(f"{report.convergence}. Raise max_iterations.")
    bin_means = {variable.name: variable.bin_means for variable in dataset.variables if variable.bin_means}
    if template is not None and isinstance(previous := template.report, Report):
        unchanged = {node.name for node in nodes if node.states == template[node.name].states}
        bin_means = {
            name: means for name, means in previous.bin_means.items() if name in unchanged
        } | bin_means
        if is_update:
            report_fields["empty_rows"] = {
                name: tuple(sorted(still_empty))
                for name, rows in report.empty_rows.items()
                if (still_empty := set(rows) & set(previous.empty_rows.get(name, ())))
            }
    report_fields |= build_provenance(options, compute_data_hash(dataset.cases, dataset.hidden_indices))
    report = replace(report, notes=report.notes + notes, bin_means=bin_means, **report_fields)
    if template is None:
        return Network(nodes, report=report)
    return template.replace(nodes=nodes, cases=_select_valid_cases(template, nodes), report=report)


def _select_valid_cases(template: Network[Any], nodes: Sequence[BaseNode]) -> dict[str, dict[str, Any]]:
    """Return the saved cases of `template`, less the findings that are not values of the fitted `nodes`."""
    states = {node.name: node.states for node in nodes}
    return {
        name: {
            variable: value
            for variable, value in case.items()
            if value in states[variable] or not (states[variable] or isinstance(value, str))
        }
        for name, case in template.cases.items()
    }


def _fit_hybrid_nodes(
    dag: Dag, dataset: Dataset, options: Options, template: Network[Any] | None, is_update: bool
) -> tuple[list[Any], Report]:
    """Fit the CPTs of the skeleton and the regressions, which then replace their placeholders."""
    from sepset.learning.parameters import hybrid, hybrid_em, regression_priors, residuals

    structure, hidden = hybrid.HybridStructure(dag, dataset.cases, template), dataset.hidden_indices
    priors, prior_network = {}, template if is_update else get_prior_network(options)
    if prior_network is not None:
        is_sized = not is_update or "equivalent_sample_size" in options
        sample_size = get_sample_size(options) if is_sized else None
        priors = regression_priors.build_regression_priors(structure, prior_network, sample_size, is_update)
        if not is_update:
            options = {**options, "prior": structure.build_skeleton_network(prior_network)}
    skeleton = replace(dataset, cases=structure.build_skeleton_cases())
    skeleton_template = None if template is None else structure.build_skeleton_network(template)
    arguments = structure.skeleton_dag, skeleton, options
    if structure.needs_joint_em:
        gates, _, prior = _prepare_tables(*arguments, skeleton_template, is_update)
        if gates:
            raise ModelError(
                f"The gate of {format_names(gate.name for gate in gates.values())} cannot be fitted while "
                "a Gaussian or logistic node depends on missing cells. Replace it with its table."
            )
        estimate, regressions = hybrid_em.estimate_jointly(structure, prior, priors, options, hidden)
    else:
        prior, estimate = estimate_tables(*arguments, skeleton_template, is_update)
        regressions = structure.estimate_regressions(priors)
        terms = [
            regression.log_likelihood - sum_weighted_logs([estimate.counts[index]], [estimate.tables[index]])
            for index, regression in regressions.items()
        ]
        estimate = estimate._replace(log_likelihood=estimate.log_likelihood + sum(terms))

    tables = _iterate_table_nodes(
        structure.skeleton_dag, skeleton, prior, estimate, skeleton_template, is_update
    )
    nodes: list[Any] = list(tables)
    report = build_report(skeleton, prior, estimate)
    remarks = residuals.describe_residuals(structure, regressions)
    empty_rows, free_parameters, moments = dict(report.empty_rows), report.free_parameters, {}
    for index, regression in regressions.items():
        variable = dataset.variables[index]
        nodes[index] = structure.build_node(index, regression.model, _get_annotations(variable, template))
        empty_rows[variable.name] = tuple(np.flatnonzero(regression.row_counts == 0).tolist())
        free_parameters += regression.free_parameters - count_free_parameters([estimate.tables[index]])
        moments[variable.name] = regression_priors.flatten_moments(regression.posterior_moments)
    columns = [
        replace(column, remark="; ".join(filter(None, [column.remark, remarks.get(column.name)])))
        for column in report.columns
    ]
    dropped_arcs = [" -> ".join(arc) for arc in dag.arcs if arc[0] not in structure.dag.parents(arc[1])]
    return nodes, replace(
        report,
        columns=tuple(columns),
        free_parameters=free_parameters,
        empty_rows={name: rows for name, rows in empty_rows.items() if rows},
        notes=(
            *report.notes,
            *(f"The arc {arc} was dropped, since its child is constant." for arc in dropped_arcs),
        ),
        moments=moments,
    )


def as_dag(structure: StructureLike) -> Dag:
    if isinstance(structure, Network):
        return structure.dag
    return structure if isinstance(structure, Dag) else Dag(structure)


def encode_for_structure(
    structure: StructureLike,
    data: object,
    options: Options,
    hidden: HiddenVariables | None = None,
    **encoding_options: Any,
) -> tuple[Dag, Dataset]:
    """Return the graph, and `data` encoded for its variables. `encoding_options` go to `encode_dataset`."""
    dag = as_dag(structure)
    if not len(dag):
        raise ModelError("The graph has no variables. For one without arcs, pass Dag([], variables=[...]).")
    networks = [model for model in (get_prior_network(options), structure) if isinstance(model, Network)]
    nodes = {node.name: node for network in networks for node in network.nodes}
    states = resolve_hidden_states(hidden, dag, nodes)
    known_nodes = [node for name, node in nodes.items() if states.get(name, node.states) == node.states]
    if isinstance(structure, Network):
        data = convert_array(data, [name for name in structure.variables if name not in states])
    return dag, encode_dataset(
        data, options, dag.variables, known_nodes=known_nodes, hidden=states, **encoding_options
    )


def encode_for_network(
    network: Network,
    data: object,
    options: Options,
    hidden: HiddenVariables | None,
    unknown: UnknownPolicy,
    target: str | None = None,
) -> Dataset:
    """Encode `data` for a fitted network. Variables that were hidden in its fit need no column."""
    table = open_data(convert_array(data, network.variables))
    listed = options.get("continuous", False)  # True, False and "auto" leave a known node's kind as it is
    for name in [listed] if isinstance(listed, str) else listed if isinstance(listed, Iterable) else ():
        if name in network and network[name].states:
            raise DataError(f"{name!r} is discrete in the network, so continuous= cannot name it. Use fit.")
    names = list(resolve_hidden_states(hidden, network.dag, {node.name: node for node in network.nodes}))
    absent = check_absent_variables(
        list_columns(table),
        network.variables,
        optional_variables=names,
        reserved_columns=list_reserved_columns(options),
    )
    fitted_columns = network.report.columns if network.report else ()
    names += [column.name for column in fitted_columns if column.use == "hidden" and column.name in absent]
    return encode_for_structure(
        network, table, options, names, allow_empty=True, unknown=unknown, target=target
    )[1]


def resolve_hidden_states(
    hidden: HiddenVariables | None, dag: Dag, known_nodes: Mapping[str, Node]
) -> dict[str, tuple[str, ...]]:
    """Return the states of each hidden variable: as given, from its known node, or numbered from 0."""
    names = [hidden] if isinstance(hidden, str) else hidden or ()
    states = {}
    for name, labels in (names if isinstance(names, Mapping) else dict.fromkeys(names)).items():
        if name not in dag:
            raise ModelError(f"The graph has no variable {name!r} to hide. {suggest_choices(name, dag)}")
        node = known_nodes.get(name)
        if isinstance(labels, Integral):
            count = validate_integer(labels, f"The number of states of {name!r}", error_type=DataError)
            labels = None if node and len(node.states) == count else range(min(count, MAX_STATE_COUNT + 1))
        if labels is not None:
            states[name] = validate_states(labels, f"Variable {name!r}")
        elif node:
            states[name] = node.states
        else:
            raise ModelError(f"Specify how many states {name!r} has, as in hidden={{{name!r}: 2}}.")
        if len(states[name]) > MAX_STATE_COUNT:
            raise ModelError(f"Hidden variable {name!r} can have at most {MAX_STATE_COUNT:,} states.")
    return states


def estimate_tables(
    dag: Dag,
    dataset: Dataset,
    options: Options,
    template: Network | None = None,
    is_update: bool = False,
) -> tuple[DirichletPrior, ParameterEstimate]:
    """Return the prior and the estimate for `dag`.

    `template` supplies noisy gates, and the initial CPTs or, if `is_update`, the prior's counts.
    """
    gates, families, prior = _prepare_tables(dag, dataset, options, template, is_update)
    cases, hidden, start = dataset.cases, dataset.hidden_indices, None
    if hidden and template and not is_update:
        start = _get_initial_tables(template, cases, families, gates, hidden)
    statistics: SufficientStatistics
    if gates:
        statistics = GateSufficientStatistics(cases, families, list(gates.values()))
    else:
        statistics = ExpectedSufficientStatistics(cases, families)
    estimate = estimate_parameters(statistics, prior, options, hidden, start)
    fitted_gates = {index: gate.build_gate(estimate.tables[index]) for index, gate in gates.items()}
    return prior, estimate._replace(gates=fitted_gates)


def _prepare_tables(
    dag: Dag, dataset: Dataset, options: Options, template: Network | None, is_update: bool
) -> tuple[Mapping[int, GateParameterization], Families, DirichletPrior]:
    """Return the gates of `template`, the families and the prior."""
    cases = dataset.cases
    gates = parameterize_gates(template, cases)
    families = list_families(dag, cases, gates)
    if is_update and template is not None:
        prior = build_update_prior(template, options, cases, families)
        return gates, families, add_gate_priors(prior, gates, options, template)
    prior = build_prior(options, cases, families, dataset.binned_indices)
    return gates, families, add_gate_priors(prior, gates, options, get_prior_network(options))


def _get_initial_tables(
    template: Network,
    cases: EncodedDataset,
    families: Families,
    gates: Mapping[int, GateParameterization],
    hidden: Sequence[int],
) -> list[Table] | None:
    """Return the template's CPTs if they distinguish the hidden states, so that those keep their meaning."""
    if cases.states != tuple(node.states for node in template.nodes):
        return None
    tables = [
        compute_hazard_table(gate, gate.levels.rows[gate.free_rows])
        if (gate := gates.get(index))
        else node.table
        for index, node in enumerate(template.nodes)
    ]
    child_tables = [tables[child] for *parents, child in families if not set(parents).isdisjoint(hidden)]
    distinguishes_states = any(not set(gate.causes).isdisjoint(hidden) for gate in gates.values()) or any(
        np.ptp(table.reshape(-1, table.shape[-1]), axis=0).any() for table in child_tables
    )
    return tables if distinguishes_states else None


def build_report(dataset: Dataset, prior: DirichletPrior, estimate: ParameterEstimate) -> Report:
    """Build the parts of a learning report that describe the data and the parameters."""
    cases, notes = dataset.cases, dataset.source.notes + dataset.weight_notes
    threshold = _NEGLIGIBLE_FRACTION * cases.total_weight if estimate.convergence else 0.0
    empty_rows = {
        name: tuple(np.flatnonzero(counts.sum(axis=-1) <= threshold).tolist())
        for index, (name, counts) in enumerate(zip(cases.variables, estimate.counts, strict=True))
        if index not in estimate.gates
    }
    # An active cause always reaches the most severe level, so that level's total counts its active cases.
    gates_with_inactive_causes = [
        cases.variables[index]
        for index in estimate.gates
        if (estimate.counts[index].sum(axis=-1)[:, -1:] <= threshold).any()
    ]
    if gates_with_inactive_causes:
        names = format_names(gates_with_inactive_causes)
        notes += (f"Some causes of {names} were never active, so their strengths are the prior's.",)
    return Report(
        rows=cases.row_count,
        cases=cases.total_weight,
        columns=dataset.build_column_reports(),
        prior=prior.description,
        log_likelihood=estimate.log_likelihood,
        free_parameters=count_free_parameters(estimate.tables),
        empty_rows={name: rows for name, rows in empty_rows.items() if rows},
        convergence=estimate.convergence,
        notes=notes,
    )


def _iterate_table_nodes(
    dag: Dag,
    dataset: Dataset,
    prior: DirichletPrior,
    estimate: ParameterEstimate,
    template: Network | None,
    is_update: bool,
) -> Iterator[Node]:
    """Yield the fitted nodes, with the annotations of `template`."""
    cases = dataset.cases
    inferred_counts = _iterate_inferred_counts(dag, cases, prior, estimate, template if is_update else None)
    for index, (variable, inferred) in enumerate(zip(dataset.variables, inferred_counts, strict=True)):
        fields = _get_annotations(variable, template)
        if index in estimate.gates:
            fields["gate"] = estimate.gates[index]
        else:
            fields["table"] = make_read_only(estimate.tables[index])
            fields["counts"] = make_read_only(estimate.counts[index] + prior.counts[index])
        if inferred is not None:
            fields["inferred"] = make_read_only(inferred)
        yield assemble_node(variable.name, cases.states[index], dag.parents(variable.name), fields)


def _get_annotations(variable: ColumnVariable, template: Network[Any] | None) -> dict[str, Any]:
    """Return the annotations of a fitted node: those of its column, and the valid ones of `template`."""
    fields = select_valid_annotations(template[variable.name], variable.states) if template else {}
    return fields | {name: value for name in _LEARNED_ANNOTATIONS if (value := getattr(variable, name))}


def select_valid_annotations(node: BaseNode, states: tuple[str, ...]) -> dict[str, Any]:
    """Return the annotations of `node` that remain valid when it is fitted with `states`."""
    stale = _LEARNED_ANNOTATIONS + (() if states == node.states else ("faults", "state_titles"))
    return {name: value for name, value in node.annotations.items() if name not in stale}


def _iterate_inferred_counts(
    dag: Dag,
    cases: EncodedDataset,
    prior: DirichletPrior,
    estimate: ParameterEstimate,
    previous: Network | None,
) -> Iterator[Table | None]:
    """Yield each `Node.inferred`: the expected counts from rows with a missing cell in the family, or None.

    If no row observes the entire family, the pseudo-counts are included. An update adds to the inferred
    counts of the `previous` network.
    """
    if estimate.convergence is None:
        yield from (None if previous is None else previous[name].inferred for name in cases.variables)
        return
    families = list_families(dag, cases, estimate.gates)
    incomplete = set(np.flatnonzero(cases.missing_counts).tolist())
    affected = [
        family
        for family in families
        if not incomplete.isdisjoint(family) and family[-1] not in estimate.gates
    ]
    observed_counts = dict(zip(affected, count_families(cases, affected), strict=True)) if affected else {}
    for index, (name, family) in enumerate(zip(cases.variables, families, strict=True)):
        base = None if previous is None else previous[name].inferred
        if family not in observed_counts:
            yield base
            continue
        if previous is None and not observed_counts[family].any():
            base = prior.counts[index]
        yield np.maximum(estimate.counts[index] - observed_counts[family], 0) + (0 if base is None else base)
