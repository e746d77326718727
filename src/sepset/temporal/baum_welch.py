"""Parameter estimation for dynamic networks, by the Baum-Welch algorithm (Baum et al., 1970).

Baum-Welch is EM in which forward-backward supplies the expected counts, summed over the steps that share a
table. The priors, the M step and the restarts are those of `fit`. Complete data needs only one count.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from math import prod
from typing import Any, NamedTuple, Unpack

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.error_advice import SIMPLIFY_GRAPH_ADVICE, use_error_advice
from sepset._utils.memory import require_memory
from sepset._utils.warning_reports import warn_caller
from sepset.errors import DataError, ModelError, format_names
from sepset.graph import Dag
from sepset.learning.options import FitOptions, Options
from sepset.learning.parameters.expectation_maximization import estimate_parameters
from sepset.learning.parameters.fitting import (
    HiddenVariables,
    build_report,
    resolve_hidden_states,
    select_valid_annotations,
)
from sepset.learning.parameters.maximum_likelihood import ParameterEstimate, count_free_parameters
from sepset.learning.parameters.noisy_gates import (
    GateParameterization,
    add_gate_priors,
    compute_hazard_table,
    count_single_cause_hazards,
)
from sepset.learning.parameters.priors import DirichletPrior, build_prior, get_prior_network
from sepset.learning.preprocessing.dataset import Dataset
from sepset.learning.provenance import build_provenance, compute_data_hash
from sepset.learning.sufficient_statistics import count_families
from sepset.model.cpds.gate import Gate
from sepset.model.cpds.noisy import NoisyGate
from sepset.model.cpds.table import check_table_size, format_count, format_large_integer, make_read_only
from sepset.model.learning_report import Report
from sepset.model.node import Node, assemble_node
from sepset.network import Network
from sepset.tables.datasets import EncodedTable, get_missing_code
from sepset.temporal.dynamic_network import DynamicNetwork, select_variables, validate_structure
from sepset.temporal.lags import LaggedVariable, Parents, format_unrolled_name, get_max_lag, parse_parents
from sepset.temporal.sequence_dataset import (
    SequenceDataset,
    encode_sequences,
    split_sequence_options,
    to_encoded_sequences,
)
from sepset.temporal.timeline import INDEX_BYTES_PER_STEP, SequenceLayout

type DynamicStructure = DynamicNetwork | Dag | Iterable[tuple[str, str]]
type _Family = tuple[str, Parents]

_BYTES_PER_CELL = 12  # a code, its temporary copies, and the cell that EM reads
_BYTES_PER_TABLE_ENTRY = 110  # counts, priors, estimates and the copies in the slices
_EMPTY_ROWS_NOTE = "Rows of empty cells"
# Without hidden variables or gates, incomplete families are skipped if EM would exceed these limits.
_MAX_EM_INTERFACE_STATES = 2**26
_MAX_HIGHER_ORDER_EM_ENTRIES = 2**26  # interface states times steps


class SequenceOptions(FitOptions, SequenceLayout, total=False):
    """The keyword options of `fit_dynamic`: `FitOptions` without `weights` and `interventions`, and these.

    Attributes:
        prior: As in `FitOptions`, but an expert's network must be a `DynamicNetwork`.
        sequence: The column that identifies each row's sequence. By default, a column named `sequence`.
        time: The column of numbers or dates that orders the rows. By default, a column named `step`; without
            one, rows are consecutive steps. A skipped time is a step at which nothing was observed.
        every: The time between steps, such as 5 or "15min": by default 1, or the shortest gap between dates.
    """


def fit_dynamic(
    structure: DynamicStructure,
    data: Any,
    *,
    static: str | Iterable[str] | None = None,
    hidden: HiddenVariables | None = None,
    **options: Unpack[SequenceOptions],
) -> DynamicNetwork:
    """Estimate the tables of a dynamic network from sequences.

    The tables are smoothed unless `prior="mle"`. Missing cells and hidden variables are handled by EM
    (Baum-Welch), so every step is used.

    Args:
        structure: Arcs or a `Dag`, with lags as in `("Rain[t-2]", "Rain")`; or a dynamic network, whose
            states, bins, noisy gates, annotations and `overrides` are then kept.
        data: A file or frame with a row for each step; a list of steps, each a dict; or a list of sequences.
        static: The variables that keep one state throughout a sequence.
        hidden: The variables that are never observed, as for `fit`.
        **options: `sequence`, `time`, `every`, `prior`, `equivalent_sample_size`, `restarts`,
            `max_iterations`, `tolerance`, `seed`, `ignore`, `states`, `bins` and `missing`; see
            `SequenceOptions`.

    Returns:
        The fitted network, with a `report`.

    Raises:
        DataError: If a variable has no column, or has a value that is not one of its states.
        ModelError: If the arcs do not form a dynamic network.

    Example:
        >>> steps = [{"Rain": state} for state in ["no", "no", "yes", "no"]]
        >>> ss.fit_dynamic([("Rain[t-1]", "Rain")], steps, prior="mle")["Rain"].table.tolist()
        [[0.5, 0.5], [1.0, 0.0]]
    """
    settings, layout = split_sequence_options(options, SequenceOptions)
    graph = DynamicGraph.from_structure(structure, static)
    sequences = graph.encode_data(data, settings, layout, hidden)
    return fit_sequences(graph, sequences, settings | layout | {"static": static, "hidden": hidden})


class DynamicGraph(NamedTuple):
    """The families to fit: those of the regular nodes, and those of the initial nodes."""

    regular: Sequence[_Family]
    initial: Sequence[_Family]
    static: tuple[str, ...]
    template: DynamicNetwork | None = None

    @classmethod
    def from_structure(cls, structure: DynamicStructure, static: str | Iterable[str] | None) -> DynamicGraph:
        """Read the arguments of `fit_dynamic`. With arcs, an early step has the parents that exist."""
        if isinstance(structure, DynamicNetwork):
            if static is not None:
                raise ModelError("A dynamic network already defines its static variables. Omit static=.")
            regular, initial = (
                [(node.name, parse_parents(node.parents, structure)) for node in nodes]
                for nodes in (structure.nodes, structure.initial)
            )
            return cls(regular, initial, structure.static, structure)
        if isinstance(structure, Network):
            raise ModelError(
                "A Network has no arcs across time. Give arcs such as ('Rain[t-1]', 'Rain'), or use fit."
            )
        dag = structure if isinstance(structure, Dag) else Dag(structure)
        if not len(dag):
            raise ModelError("The graph has no variables. Give arcs such as ('Rain[t-1]', 'Rain').")
        parents = {}
        for name in dag.variables:
            variable, lag = LaggedVariable.parse(name)
            if lag and dag.parents(name):
                raise ModelError(
                    f"An arc points into {name!r}. Arcs must end in the current step, at {variable!r}."
                )
            parents[variable] = parse_parents(dag.parents(variable), ()) if variable in dag else ()
        static = select_variables(static or (), parents, "static")
        validate_structure(parents, parents.items(), static)
        initial = [
            (name, tuple([parent for parent in node_parents if parent.lag <= order]))
            for name, node_parents in parents.items()
            for order in sorted({0, *(parent.lag for parent in node_parents)})[:-1]
        ]
        return cls(list(parents.items()), initial, static)

    def encode_data(
        self,
        data: Any,
        settings: Options,
        layout: SequenceLayout,
        hidden: HiddenVariables | None,
        **encoding_options: Any,
    ) -> SequenceDataset:
        """Encode the graph's variables, with the states of the template or of an expert's prior."""
        variables = [name for name, _ in self.regular]
        models = get_prior_model(settings), self.template
        known_nodes = {node.name: node for model in models if model for node in model.nodes}
        hidden_states = resolve_hidden_states(hidden, Dag([], variables=variables), known_nodes)
        nodes = [
            node for name, node in known_nodes.items() if hidden_states.get(name, node.states) == node.states
        ]
        return encode_sequences(
            data, settings, layout, variables, known_nodes=nodes, hidden=hidden_states, **encoding_options
        )


def get_prior_model(options: Options) -> DynamicNetwork | None:
    """Return the expert's network that is the option `prior`, if it is one."""
    if isinstance(prior := options.get("prior"), DynamicNetwork):
        return prior
    if get_prior_network(options) is not None:
        raise DataError("An expert's prior for a dynamic network must be a dynamic network too.")
    return None


def fit_sequences(graph: DynamicGraph, sequences: SequenceDataset, settings: Options) -> DynamicNetwork:
    """Estimate the tables of `graph` from `sequences`, which have its variables in the same order."""
    dataset, timeline, template = sequences.dataset, sequences.timeline, graph.template
    if names := dataset.continuous_variables:
        raise DataError(
            f"A dynamic network is discrete, so {format_names(names)} must be binned. Omit continuous=."
        )
    _require_fit_memory(graph, dataset, timeline.step_count)
    model = _build_uniform_model(graph, dataset)
    codes = sequences.build_codes(model.static, model.terminal)
    statistics = SequenceStatistics(model, codes, timeline.is_start, bool(dataset.hidden_indices))
    steps = replace(dataset.cases.collect_rows(), codes=codes)
    data_hash = compute_data_hash(steps, dataset.hidden_indices, timeline.lengths.tolist())
    provenance = build_provenance(settings, data_hash)
    if prior_model := get_prior_model(settings):
        settings = {**settings, "prior": prior_model.unroll(model._schedule.steady_step + 1)}

    gate_forms = {index: gate.parameterization for index, gate in statistics.gates.items()}
    prior = build_prior(settings, statistics.cases, statistics.tabular_families)
    prior = add_gate_priors(prior, gate_forms, settings, get_prior_network(settings))
    hidden = [model.variables[index] for index in dataset.hidden_indices]
    start = _select_start_tables(template, model, hidden, gate_forms)
    estimate = estimate_parameters(statistics, prior, settings, statistics.get_columns(hidden), start)
    gates = {index: gate.build_gate(estimate.tables[index]) for index, gate in statistics.gates.items()}
    estimate = estimate._replace(gates=gates)
    if estimate.convergence and not estimate.convergence.converged:
        warn_caller(f"{estimate.convergence}. Raise max_iterations.")
    nodes = list(_build_fitted_nodes(model, dataset, prior, estimate, template))
    return model.replace(
        nodes=nodes[: len(model)],
        initial=nodes[len(model) :],
        name=template.name if template else "",
        description=template.description if template else "",
        report=replace(_build_sequence_report(sequences, prior, estimate, statistics.notes), **provenance),
    )


class SequenceStatistics:
    """The sufficient statistics of sequences, for the tables of a model's nodes and then its initial nodes.

    In `cases`, each table is an ordinary family: a lagged parent's column is shifted, and the child's is
    missing at the steps that use another table. The columns are named as in the unrolled model, at a step
    that uses the table. The table of one of the `gates` holds its hazards, and in `tabular_families` it has
    no parents.
    """

    def __init__(self, model: DynamicNetwork, codes: Array, is_start: Array, has_hidden: bool) -> None:
        nodes, indices = (*model.nodes, *model.initial), model._slices[0]._index
        self._column_variables: list[str] = []
        self._build_cases(model, codes, is_start)
        uses: list[list[int]] = [[] for _ in model._definitions]
        for slice_index, members in enumerate(model._schedule.slices):
            for definition in members:
                if not slice_index or model._definitions[definition].name not in model.static:
                    uses[definition].append(slice_index)
        self._slice_count = len(model._schedule.slices)
        self.gates: dict[int, TiedGate] = {}
        self._table_uses: list[tuple[int, int, int]] = []  # a table, a slice and the variable
        for index, (node, family) in enumerate(zip(nodes, self.families, strict=True)):
            if isinstance(node.gate, NoisyGate):
                self.gates[index] = TiedGate(node, self.cases, list(family), model, uses[index])
            else:
                self._table_uses += [(index, slice_index, indices[node.name]) for slice_index in uses[index]]
        self.tabular_families = [
            family[-1:] if index in self.gates else family for index, family in enumerate(self.families)
        ]
        is_incomplete = (codes == get_missing_code(codes)).any(axis=1)
        parents = {self._column_variables[column] for family in self.families for column in family[:-1]}
        self.needs_inference = bool(self.gates) or any(is_incomplete[indices[name]] for name in parents)
        self.notes: tuple[str, ...] = ()
        if not (self.gates or has_hidden) and not is_interface_tractable(model, is_incomplete, len(is_start)):
            self.needs_inference = False
            self.notes = (
                "EM would need too many joint states, so each table used only the steps at which its "
                "variable and all of its parents were observed",
            )
        if self.needs_inference:
            sequences = to_encoded_sequences(codes, is_start)
            self._run_e_step = model._session.engine.create_expectation_function(sequences)

    def _build_cases(self, model: DynamicNetwork, codes: Array, is_start: Array) -> None:
        """Set `cases` and `families`."""
        indices, schedule = model._slices[0]._index, model._schedule
        rows = np.arange(len(is_start))
        steps = rows - np.maximum.accumulate(rows * is_start)
        first_steps, phase_slices = zip(*schedule.phases, strict=True)
        row_phases = np.searchsorted(first_steps, steps, "right") - 1
        single_variables = {*model.static, *model.terminal}
        columns: list[Array] = []
        names: list[str] = []
        parent_columns: dict[tuple[LaggedVariable, int], int] = {}

        def add_column(member: LaggedVariable, step: int, column: Array) -> int:
            name, lag = member
            names.append(name if name in single_variables else format_unrolled_name(name, step - lag))
            self._column_variables.append(name)
            columns.append(column)
            return len(columns) - 1

        self.families: list[tuple[int, ...]] = []
        for definition, node in enumerate((*model.nodes, *model.initial)):
            variable, parents = indices[node.name], parse_parents(node.parents, indices)
            is_used = np.array([schedule.slices[index][variable] == definition for index in phase_slices])
            is_counted = is_start if node.name in model.static else is_used[row_phases]
            is_regular = definition < len(model)
            step = schedule.steady_step if node.name in model.terminal else get_max_lag(parents) or is_regular
            for parent in parents:
                if (parent, step) not in parent_columns:
                    column = np.roll(codes[indices[parent.variable]], parent.lag)
                    parent_columns[parent, step] = add_column(parent, int(step), column)
            column = np.where(is_counted, codes[variable], get_missing_code(codes))
            child = add_column(LaggedVariable(node.name, 0), int(step), column)
            self.families.append((*(parent_columns[parent, step] for parent in parents), child))
        states = tuple([model[name].states for name in self._column_variables])
        self.cases = EncodedTable(tuple(names), states, np.stack(columns))

    def get_columns(self, variables: Collection[str]) -> list[int]:
        """Return the columns of `cases` that hold one of `variables`, at any lag."""
        return [column for column, name in enumerate(self._column_variables) if name in variables]

    def count_observed_families(self) -> list[Array]:
        """Count each family at the steps where it is fully observed, for EM's starting point."""
        counts = count_families(self.cases, self.tabular_families)
        for index, gate in self.gates.items():
            (counts[index],) = count_single_cause_hazards(self.cases, [gate.parameterization])
        return counts

    @use_error_advice(SIMPLIFY_GRAPH_ADVICE)
    def compute_counts(self, tables: Sequence[Array] = ()) -> tuple[list[Array], float]:
        """Return the expected counts and the log-likelihood; without `tables`, the observed counts and 0."""
        if not tables:
            return self.count_observed_families(), 0.0
        slice_tables: list[dict[int, Array]] = [{} for _ in range(self._slice_count)]
        for index, slice_index, variable in self._table_uses:
            slice_tables[slice_index][variable] = tables[index]
        for index, gate in self.gates.items():
            gate.write_link_tables(tables[index], slice_tables)
        slice_counts, log_likelihood = self._run_e_step(slice_tables)
        counts = [np.zeros(table.shape) for table in tables]
        for index, slice_index, variable in self._table_uses:
            counts[index] += slice_counts[slice_index][variable].reshape(tables[index].shape)
        for index, gate in self.gates.items():
            counts[index] = gate.collect_hazard_counts(slice_counts)
        return counts, log_likelihood


def is_interface_tractable(model: DynamicNetwork, is_incomplete: Array, step_count: int) -> bool:
    """Return whether the lagged variables that have a missing cell have few enough joint states."""
    state_count = model._count_lagged_states(set(compress(model.variables, is_incomplete)))
    if model.max_lag > 1 and state_count > 1:
        return state_count * step_count <= _MAX_HIGHER_ORDER_EM_ENTRIES
    return state_count <= _MAX_EM_INTERFACE_STATES


class TiedGate:
    """A noisy gate whose hazards are shared by `slices`, which may decompose it in different cause orders.

    `family` has the columns in `cases` of the node's parents, then of the node. `parameterization` uses the
    names of those columns.
    """

    def __init__(
        self, node: Node, cases: EncodedTable, family: list[int], model: DynamicNetwork, slices: list[int]
    ) -> None:
        column_names = [cases.variables[column] for column in family]
        names = dict(zip((*node.parents, node.name), column_names, strict=True))
        self._original_names = {column_name: name for name, column_name in names.items()}
        renamed_node, columns = node._rename_variables(names), dict(zip(column_names, family, strict=True))

        def build_parameterization(causes: Sequence[str]) -> GateParameterization:
            ranks = {names[name]: rank for rank, name in enumerate(causes)}
            return GateParameterization(renamed_node, cases, columns, ranks)

        self.parameterization = build_parameterization(node.parents)
        row_by_key = {key: row for row, key in enumerate(_list_parameter_keys(self.parameterization))}
        # For each slice: its link variables, its parameterization, and the shared row of each of its rows.
        self._chains: dict[int, tuple[list[int], GateParameterization, Array]] = {}
        for slice_index in slices:
            variables = model._session.form.networks[slice_index].variables
            links, causes = model._session.engine.get_gate_chain(slice_index, variables.index(node.name))
            form = build_parameterization([variables[cause] for cause in causes])
            rows = np.array([row_by_key[key] for key in _list_parameter_keys(form)])
            self._chains[slice_index] = links, form, rows

    def write_link_tables(self, hazards: Array, slice_tables: Sequence[dict[int, Array]]) -> None:
        for slice_index, (links, form, rows) in self._chains.items():
            slice_tables[slice_index].update(zip(links, form.build_link_tables(hazards[rows]), strict=True))

    def collect_hazard_counts(self, slice_counts: Sequence[Sequence[Array]]) -> Array:
        """Sum the hazard counts over the slices, from the expected counts of each slice's tables."""
        total = np.zeros((len(self.parameterization.free_rows), len(self.parameterization.states) - 1, 2))
        for slice_index, (links, form, rows) in self._chains.items():
            total[rows] += form.collect_hazard_counts([slice_counts[slice_index][link] for link in links])
        return total

    def build_gate(self, hazards: Array) -> Gate:
        return self.parameterization.build_gate(hazards)._rename_parents(self._original_names)


def _list_parameter_keys(form: GateParameterization) -> list[tuple[str, ...]]:
    """Return the parent and state of each row of free parameters. The leak's key is empty."""
    keys = [(), *((parent, state) for parent, states in form.parents.items() for state in states)]
    return [keys[row] for row in form.free_rows]


def _require_fit_memory(graph: DynamicGraph, dataset: Dataset, step_count: int) -> None:
    cardinalities = {variable.name: len(variable.states) for variable in dataset.variables}
    families, template = [*graph.regular, *graph.initial], graph.template
    entry_count = sum(
        cardinalities[name] * prod(cardinalities[parent.variable] for parent in parents)
        for name, parents in families
        if template is None or not isinstance(template[name].gate, NoisyGate)
    )
    member_count = sum(len(parents) + 1 for _, parents in families)
    require_memory(
        step_count * (_BYTES_PER_CELL * len(cardinalities) + 2 * member_count + INDEX_BYTES_PER_STEP)
        + _BYTES_PER_TABLE_ENTRY * float(min(entry_count, 10**100)),
        None,
        f"Fitting tables of {format_large_integer(entry_count)} entries to {step_count:,} steps needs",
        "Use fewer parents or steps, or a larger every=.",
    )


def _build_uniform_model(graph: DynamicGraph, dataset: Dataset) -> DynamicNetwork:
    """Build the graph with the data's states, the template's noisy gates, and otherwise uniform tables."""
    states, template = {variable.name: variable.states for variable in dataset.variables}, graph.template
    nodes = []
    for index, (name, parents) in enumerate([*graph.regular, *graph.initial]):
        if template and isinstance(gate := template._definitions[index].gate, NoisyGate):
            nodes.append(Node(name, states[name], gate))
        else:
            shape = [*(len(states[parent.variable]) for parent in parents), len(states[name])]
            check_table_size(f"Node {name!r}", shape)
            nodes.append(Node(name, states[name], np.full(shape, 1 / shape[-1]), [p.name for p in parents]))
    return DynamicNetwork(
        nodes[: len(graph.regular)],
        nodes[len(graph.regular) :],
        static=graph.static,
        terminal=template.terminal if template else (),
        overrides=template.overrides if template else None,
    )


def _select_start_tables(
    template: DynamicNetwork | None,
    model: DynamicNetwork,
    hidden: Collection[str],
    gate_forms: Mapping[int, GateParameterization],
) -> list[Array] | None:
    """Return the template's tables as EM's start, so that hidden states keep their meaning.

    Return None if the states differ from the data's, or no observed child distinguishes the hidden states.
    """
    if template is None or any(node.states != model[node.name].states for node in template.nodes):
        return None
    if not any(
        isinstance(node.gate, NoisyGate) or np.ptp(node.table.reshape(-1, len(node.states)), axis=0).any()
        for node in template.nodes
        if node.name not in hidden
        and any(parent.variable in hidden for parent in parse_parents(node.parents, template))
    ):
        return None
    return [
        compute_hazard_table(form, form.levels.rows[form.free_rows])
        if (form := gate_forms.get(index))
        else node.table
        for index, node in enumerate((*template.nodes, *template.initial))
    ]


def _build_fitted_nodes(
    model: DynamicNetwork,
    dataset: Dataset,
    prior: DirichletPrior,
    estimate: ParameterEstimate,
    template: DynamicNetwork | None,
) -> Iterator[Node]:
    """Yield the nodes of `model`, then its initial nodes, with the estimated tables or gates."""
    variables = {variable.name: variable for variable in dataset.variables}
    for index, node in enumerate((*model.nodes, *model.initial)):
        fields = select_valid_annotations(template[node.name], node.states) if template else {}
        for field in "bins", "value_type", "missing":
            if value := getattr(variables[node.name], field):
                fields[field] = value
        if index in estimate.gates:
            fields.update(gate=estimate.gates[index])
        else:
            counts = estimate.counts[index] + prior.counts[index]
            fields.update(table=make_read_only(estimate.tables[index]), counts=make_read_only(counts))
        yield assemble_node(node.name, node.states, node.parents, fields)


def _build_sequence_report(
    sequences: SequenceDataset, prior: DirichletPrior, estimate: ParameterEstimate, em_notes: tuple[str, ...]
) -> Report:
    dataset, timeline, _ = sequences
    variable_count = len(dataset.variables)
    gates = {index: gate for index, gate in estimate.gates.items() if index < variable_count}
    transition_estimate = estimate._replace(counts=estimate.counts[:variable_count], gates=gates)
    report = build_report(dataset, prior, transition_estimate)
    sequence_count, empty_count = len(timeline.lengths), timeline.step_count - dataset.source.row_count
    notes = [f"{sequence_count:,} sequences" if sequence_count > 1 else "one sequence", *em_notes]
    if empty_count:
        notes.append(f"{format_count(empty_count, 'step')} had no filled cell, and counted as unobserved")
    # The file reader notes that it omitted empty rows, but without key columns each of them is a step.
    has_empty_rows = empty_count and timeline.sequence_column is None and timeline.time_column is None
    notes += [note for note in report.notes if not (has_empty_rows and _EMPTY_ROWS_NOTE in note)]
    roles = {timeline.sequence_column: "names the sequences", timeline.time_column: "the time"}
    columns = [
        replace(column, remark=roles.get(column.name, column.remark)) if column.use == "unused" else column
        for column in report.columns
    ]
    free_parameters = count_free_parameters(estimate.tables)
    return replace(report, columns=tuple(columns), free_parameters=free_parameters, notes=tuple(notes))
