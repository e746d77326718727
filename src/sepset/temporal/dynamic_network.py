"""Dynamic Bayesian networks: nodes that repeat at every step, with other definitions for the early steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from math import prod
from numbers import Real
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

import sepset as ss
from sepset._utils.lazy_imports import pd
from sepset._utils.memory import require_memory
from sepset._utils.notebook_display import NotebookDisplayable
from sepset._utils.random_state import Seed
from sepset._utils.text import escape_unprintable, format_omitted_count
from sepset._utils.validation import validate_integer, validate_limit
from sepset.errors import (
    EvidenceError,
    ModelError,
    TooLarge,
    describe_unknown_variable,
    format_names,
    suggest_choices,
)
from sepset.graph import Dag
from sepset.model import Deterministic, KOutOfN
from sepset.model.cpds.table import format_count
from sepset.model.immutable import FrozenDict, ImmutableValue
from sepset.model.intervention import validate_interventions
from sepset.model.labels import get_state_index
from sepset.model.learning_report import Report
from sepset.model.node import Node, assemble_node, make_uniform_node
from sepset.network import Network
from sepset.network.definition import format_factor, validate_nodes
from sepset.temporal.lags import (
    MAX_LAG,
    LaggedVariable,
    Parents,
    format_unrolled_name,
    get_max_lag,
    parse_parents,
)
from sepset.temporal.slices import SliceSchedule

if TYPE_CHECKING:
    from sepset.temporal.session import TemporalSession

type Variables = str | Iterable[str] | None

_MAX_UNROLLED_VARIABLES = 2_000_000
_UNROLLED_NODE_BYTES, _UNROLLED_ARC_BYTES, _UNROLLED_GATE_ROW_BYTES = 1100, 150, 300  # measured peaks
_MAX_PRINTED_NODES = 40
_COMPARED_FIELDS = ("nodes", "initial", "static", "terminal", "overrides", "name", "description")


class DynamicNetwork(ImmutableValue, NotebookDisplayable):
    """An immutable dynamic Bayesian network: nodes that repeat at each step, with parents in earlier steps.

    Evidence is a list with each step's evidence, as a `Network` takes it, and `{}` or None for a gap; or a
    file or frame with a row for each step. All results are exact. A query that conditions on evidence of
    probability zero raises `ImpossibleEvidence`, whose `step` is the first step that cannot occur.

    Args:
        nodes: The nodes of every step. The parent `"Rain[t-3]"` is Rain three steps earlier.
        initial: What differs in the early steps: a list of nodes, or a dict from a variable to its
            probabilities, to its certain state, or to a node. Each variable with a lagged parent needs one
            without any. The list may add nodes with shorter lags than the regular one. A step uses the node
            with the longest lags that do not reach back before step 0.
        static: The variables that keep one state throughout a sequence.
        terminal: The variables that occur once, after the last step, whose variables may be their parents.
        overrides: For single steps, the nodes that replace the others, in either form of `initial`.
        name: The network's name.
        description: Free text.
        report: How the network was fitted. It is ignored in comparisons.

    Raises:
        ModelError: If a step's nodes do not form a network, or the first step lacks a table.

    Example:
        >>> rain = ss.Node("Rain", ["no", "yes"], [[0.7, 0.3], [0.3, 0.7]], ["Rain[t-1]"])
        >>> umbrella = ss.Node("Umbrella", ["no", "yes"], [[0.8, 0.2], [0.1, 0.9]], ["Rain"])
        >>> model = ss.DynamicNetwork([rain, umbrella], initial={"Rain": [0.5, 0.5]})
        >>> round(model.filter([{"Umbrella": "yes"}] * 2)[1]["Rain"]["yes"], 3)
        0.883
    """

    nodes: tuple[Node, ...]
    initial: tuple[Node, ...]
    static: tuple[str, ...]
    terminal: tuple[str, ...]
    overrides: Mapping[int, tuple[Node, ...]]
    variables: tuple[str, ...]
    name: str
    description: str
    report: Report | None
    _definitions: tuple[Node, ...]  # `nodes`, `initial`, and the distinct nodes of `overrides`
    _schedule: SliceSchedule
    _slices: tuple[Network, ...]  # after the first, with placeholders: static variables, `_lagged_parents`
    _lagged_parents: Parents

    def __init__(
        self,
        nodes: Iterable[Node],
        initial: Iterable[Node] | Mapping[str, Any] = (),
        *,
        static: str | Iterable[str] = (),
        terminal: str | Iterable[str] = (),
        overrides: Mapping[int, Iterable[Node] | Mapping[str, Any]] | None = None,
        name: str = "",
        description: str = "",
        report: Report | None = None,
    ) -> None:
        if not (nodes := _validate_discrete_nodes(nodes)):
            raise ModelError("A dynamic network needs at least one node.")
        regular = {node.name: node for node in nodes}
        if len(regular) < len(nodes):
            ((repeated, _),) = Counter(node.name for node in nodes).most_common(1)
            raise ModelError(f"Two nodes are named {repeated!r}. Give the early steps' tables in initial=.")
        static = select_variables(static, regular, "static")
        terminal = select_variables(terminal, regular, "terminal")
        early = _read_alternatives(initial, regular, "initial=")
        by_step = _read_overrides(overrides or {}, regular)
        overriding = dict.fromkeys(node for step_nodes in by_step.values() for node in step_nodes)
        unbound = [*nodes, *early, *overriding]
        parents = [parse_parents(node.parents, regular) for node in unbound]
        families = [(node.name, node_parents) for node, node_parents in zip(unbound, parents, strict=True)]
        lagged_parents = validate_structure(regular, families, static, terminal)
        states = {node.name: node.states for node in nodes}
        states |= {parent.name: states[parent.variable] for parent in lagged_parents}
        definitions = [node._bind({parent: states[parent] for parent in node.parents}) for node in unbound]

        indices = {variable: index for index, variable in enumerate(regular)}
        orders, first_override = list(map(get_max_lag, parents)), len(nodes) + len(early)
        starts = _find_definition_starts(definitions[:first_override], orders, indices, {*static, *terminal})
        override_indices = {node: index for index, node in enumerate(overriding, first_override)}
        replacements = {
            step: {indices[node.name]: override_indices[node] for node in step_nodes}
            for step, step_nodes in by_step.items()
        }
        for step, replacement in replacements.items():
            for index in replacement.values():
                _check_override(definitions[index].name, orders[index], step, {*static, *terminal})
        schedule = SliceSchedule.from_definitions(starts, replacements)

        first_nodes = [definitions[index] for index in schedule.slices[0]]
        slices = [Network(first_nodes, name=name, description=description, report=report)]
        constants = {variable: make_uniform_node(variable, states[variable]) for variable in static}
        past = [make_uniform_node(parent.name, states[parent.name]) for parent in lagged_parents]
        for members in schedule.slices[1:]:
            current = [constants.get(definitions[index].name, definitions[index]) for index in members]
            slices.append(Network(current + past))
        bound_overrides: dict[Any, tuple[Node, ...]] = {
            step: tuple([definitions[index] for index in row.values()]) for step, row in replacements.items()
        }
        vars(self).update(
            nodes=tuple(definitions[: len(nodes)]),
            initial=tuple(definitions[len(nodes) : first_override]),
            static=static,
            terminal=terminal,
            overrides=FrozenDict(bound_overrides),
            variables=slices[0].variables,
            name=slices[0].name,
            description=slices[0].description,
            report=report,
            _definitions=tuple(definitions),
            _schedule=schedule,
            _slices=tuple(slices),
            _lagged_parents=lagged_parents,
        )

    @cached_property
    def _session(self) -> TemporalSession:
        from sepset.temporal.session import TemporalSession  # drawing or saving a model does not need it

        return TemporalSession(self)

    @cached_property
    def dag(self) -> Dag:
        """The graph of the regular nodes, in which a lagged parent is a variable such as `Rain[t-1]`."""
        arcs = [(parent, node.name) for node in self.nodes for parent in node.parents]
        return Dag(arcs, dict.fromkeys([*self.variables, *(parent for parent, _ in arcs)]))

    @cached_property
    def _max_lags(self) -> dict[str, int]:
        """The longest lag of each lagged variable."""
        return dict(self._lagged_parents)

    @property
    def max_lag(self) -> int:
        """The longest lag of any parent, which is the network's order."""
        return get_max_lag(self._lagged_parents)

    @property
    def interface(self) -> tuple[str, ...]:
        """The variables that link a step to later ones. The cost of a step grows with their joint states."""
        static = set(self.static)
        changing = [node for node in self._definitions if node.name not in static]
        names = {parent for node in changing for parent in node.parents if parent in static}
        names.update(parent.variable for parent in self._lagged_parents)
        return tuple([variable for variable in self.variables if variable in names])

    @property
    def free_parameters(self) -> int:
        """The number of parameters that define the distribution, for any number of steps."""
        return sum(node.free_parameters for node in self._definitions)

    def filter(
        self, evidence: Any, variables: Variables = None, **options: Unpack[ss.TemporalQueryOptions]
    ) -> ss.Beliefs:
        """Compute the marginals at each step, given the evidence up to and including that step.

        Args:
            evidence: A list with each step's evidence, or a file or frame with a row for each step.
            variables: The variables to report; all by default.
            **options: `sequence`, `time`, `every`, `unknown` and `memory_limit`; see `TemporalQueryOptions`.

        Returns:
            The marginals by step, and the log-likelihood of the evidence.

        Raises:
            ImpossibleEvidence: If the evidence has probability zero.
            TooLarge: If the interface or the result does not fit in memory.

        Example:
            >>> chain = ss.MarkovChain(["sun", "rain"], [[0.9, 0.1], [0.5, 0.5]])
            >>> chain.filter(["sun", None]).to_numpy().tolist()
            [[1.0, 0.0], [0.9, 0.1]]
        """
        return self._session.compute_beliefs(evidence, variables, options, smooth=False)

    def smooth(
        self, evidence: Any, variables: Variables = None, **options: Unpack[ss.TemporalQueryOptions]
    ) -> ss.Beliefs:
        """Compute the marginals at each step given all the evidence, by the forward-backward algorithm.

        Args:
            evidence: A list with each step's evidence, or a file or frame with a row for each step.
            variables: The variables to report; all by default.
            **options: `sequence`, `time`, `every`, `unknown` and `memory_limit`; see `TemporalQueryOptions`.

        Returns:
            The marginals by step, and the log-likelihood of the evidence.

        Raises:
            ImpossibleEvidence: If the evidence has probability zero.
            TooLarge: If the interface or the result does not fit in memory.

        Example:
            >>> chain = ss.MarkovChain(["sun", "rain"], [[0.9, 0.1], [0.5, 0.5]])
            >>> round(chain.smooth([None, "rain"])[0]["State"]["rain"], 3)
            0.833
        """
        return self._session.compute_beliefs(evidence, variables, options, smooth=True)

    def forecast(
        self,
        steps: int,
        evidence: Any = None,
        variables: Variables = None,
        **options: Unpack[ss.TemporalQueryOptions],
    ) -> ss.Beliefs:
        """Compute the marginals at the steps after the evidence ends.

        Args:
            steps: The number of steps to forecast for each sequence.
            evidence: As for `filter`. Without it, the forecast starts at step 0.
            variables: The variables to report; all by default.
            **options: `sequence`, `time`, `every`, `unknown` and `memory_limit`; see `TemporalQueryOptions`.

        Returns:
            The marginals at each forecast step.

        Raises:
            ImpossibleEvidence: If the evidence has probability zero.
            TooLarge: If the interface or the result does not fit in memory.

        Example:
            >>> chain = ss.MarkovChain(["sun", "rain"], [[0.9, 0.1], [0.5, 0.5]])
            >>> chain.forecast(2, ["rain"]).to_numpy().tolist()
            [[0.5, 0.5], [0.7, 0.3]]
        """
        return self._session.forecast(validate_integer(steps, "steps"), evidence, variables, options)

    def most_likely_path(
        self, evidence: Any, variables: Variables = None, **options: Unpack[ss.TemporalQueryOptions]
    ) -> ss.Trajectory:
        """Find the jointly most probable states at all steps, by the Viterbi algorithm.

        Args:
            evidence: A list with each step's evidence, or a file or frame with a row for each step.
            variables: The variables of the path; by default, all but the `terminal` ones. The others are
                summed out. They must include each variable of the `interface` that is not always observed.
            **options: `sequence`, `time`, `every`, `unknown` and `memory_limit`; see `TemporalQueryOptions`.

        Returns:
            The states by step, and their probability given the evidence.

        Raises:
            EvidenceError: If `variables` omits an interface variable.
            ImpossibleEvidence: If the evidence has probability zero.

        Example:
            >>> chain = ss.MarkovChain(["sun", "rain"], [[0.9, 0.1], [0.5, 0.5]])
            >>> chain.most_likely_path(["rain", None, "sun"])["State"]
            ['rain', 'sun', 'sun']
        """
        return self._session.find_most_probable_path(evidence, variables, options)

    def log_likelihood(self, evidence: Any, **options: Unpack[ss.TemporalQueryOptions]) -> float:
        """Compute the natural logarithm of the probability of the evidence.

        Args:
            evidence: A list with each step's evidence, or a file or frame with a row for each step.
            **options: `sequence`, `time`, `every`, `unknown` and `memory_limit`; see `TemporalQueryOptions`.

        Returns:
            The log-likelihood, summed over sequences. It is -inf only if the evidence is impossible.

        Raises:
            TooLarge: If the interface does not fit in memory.

        Example:
            >>> chain = ss.MarkovChain(["sun", "rain"], [[0.9, 0.1], [0.5, 0.5]])
            >>> round(chain.log_likelihood(["rain", "sun"]), 3)
            -1.386
        """
        return self._session.compute_log_likelihood(evidence, options)

    def tracker(self, variables: Variables = None, *, memory_limit: float | None = None) -> ss.Tracker:
        """Create an online filter, which takes one step at a time in constant memory.

        Args:
            variables: The variables to report; all by default.
            memory_limit: In bytes; half of the free memory by default.

        Returns:
            A tracker that has taken no step yet.

        Raises:
            TooLarge: If the interface does not fit in memory.

        Example:
            >>> ss.MarkovChain(["sun", "rain"], [[0.9, 0.1], [0.5, 0.5]]).tracker()
            <Tracker after 0 steps>
        """
        targets = self._session.get_targets(variables)
        return ss.Tracker(self, targets, validate_limit(memory_limit, "memory_limit"))

    def sample(
        self,
        steps: int,
        *,
        sequences: int | None = None,
        seed: Seed = None,
        evidence: Any = None,
        **options: Unpack[ss.TemporalQueryOptions],
    ) -> pd.DataFrame:
        """Draw exact samples of whole sequences, given any evidence on their first steps.

        Args:
            steps: The length of each sequence.
            sequences: The number of sequences. If given, the frame starts with the columns `sequence` and
                `step`. By default there is one sequence, without those columns.
            seed: An integer or a NumPy `Generator`.
            evidence: One sequence of at most `steps` steps, as for `filter`.
            **options: `sequence`, `time`, `every`, `unknown` and `memory_limit`; see `TemporalQueryOptions`.

        Returns:
            A frame with a row for each step and a categorical column for each variable.

        Raises:
            ImpossibleEvidence: If the evidence has probability zero.
            TooLarge: If the result does not fit in memory.

        Example:
            >>> chain = ss.MarkovChain(["on", "off"], [[0, 1], [1, 0]], initial="on")
            >>> chain.sample(3, seed=0)["State"].tolist()
            ['on', 'off', 'on']
        """
        step_count = validate_integer(steps, "steps")
        sequence_count = None if sequences is None else validate_integer(sequences, "sequences")
        return self._session.sample(step_count, sequence_count, seed, evidence, options)

    def unroll(self, steps: int) -> Network:
        """Build an ordinary network with a copy of each changing variable for every step.

        Args:
            steps: The number of steps.

        Returns:
            A network over `Rain[0]`, `Rain[1]` and so on. A static or terminal variable keeps its name.

        Raises:
            TooLarge: If it would have over 2,000,000 variables, or not fit in memory.

        Example:
            >>> ss.MarkovChain(["sun", "rain"], [[0.9, 0.1], [0.5, 0.5]]).unroll(2).variables
            ('State[0]', 'State[1]')
        """
        steps = validate_integer(steps, "steps", error_type=ModelError)
        static, terminal = set(self.static), set(self.terminal)
        changing = [node for node in self.nodes if node.name not in static and node.name not in terminal]
        if steps * len(changing) > _MAX_UNROLLED_VARIABLES:
            raise TooLarge(
                f"{steps:,} steps would make {steps * len(changing):,} variables, and the limit is "
                f"{_MAX_UNROLLED_VARIABLES:,}. Filtering and smoothing need no unrolling."
            )
        require_memory(
            steps * sum(map(_estimate_unrolled_bytes, changing)),
            None,
            f"Unrolling {steps:,} steps needs",
            "Unroll fewer steps. Filtering and smoothing need no unrolling.",
        )
        nodes = self._copy_steps(range(1), [name for name in self if name not in terminal])
        nodes += self._copy_steps(range(1, steps if changing else 1), [node.name for node in changing])
        last_names = {node.name: format_unrolled_name(node.name, steps - 1) for node in changing}
        for node in map(self.__getitem__, self.terminal):
            nodes.append(_copy_node(node, _get_copied_fields(node, False), last_names))
        return Network(nodes, name=self.name, description=self.description)

    def do(
        self, interventions: Mapping[str, Any], steps: int | Iterable[int] | None = None
    ) -> DynamicNetwork:
        """Return the network after an intervention: each variable is set externally and loses its parents.

        Args:
            interventions: For each variable, a state or a distribution, as for `Network.do`.
            steps: The step or steps of the intervention, counted from 0. By default, every step.

        Returns:
            The mutilated network. An intervention at chosen steps is in its `overrides`.

        Raises:
            EvidenceError: If a variable, state or step is invalid, or the numbers are not a distribution.
            ModelError: If `steps` is given for a static or terminal variable.

        Example:
            >>> chain = ss.MarkovChain(["sun", "rain"], [[0.9, 0.1], [0.5, 0.5]], "sun")
            >>> chain.do({"State": "rain"}, steps=1).forecast(3).to_numpy().tolist()
            [[1.0, 0.0], [0.0, 1.0], [0.5, 0.5]]
        """
        forced = {}
        for variable, value in validate_interventions(interventions).items():
            if variable not in self:
                raise EvidenceError(describe_unknown_variable(variable, self))
            forced[variable] = self[variable]._intervene(value)

        def remove_forced(nodes: Iterable[Node]) -> list[Node]:
            return [node for node in nodes if node.name not in forced]

        arguments: dict[str, Any] = DynamicNetwork._get_arguments(self) | {"report": None}
        overrides: dict[int, Sequence[Node]] = dict(self.overrides)
        if steps is None:
            nodes = [forced.get(node.name, node) for node in self.nodes]
            arguments.update(nodes=nodes, initial=remove_forced(self.initial))
            overrides = {step: remove_forced(step_nodes) for step, step_nodes in overrides.items()}
        else:
            for item in steps if isinstance(steps, Iterable) else [steps]:
                step = validate_integer(item, "each of steps", 0, error_type=EvidenceError)
                overrides[step] = [*remove_forced(overrides.get(step, ())), *forced.values()]
        arguments["overrides"] = overrides
        return DynamicNetwork(**arguments)

    def replace(self, **changes: Any) -> Self:
        """Copy the model with some of the constructor's arguments changed.

        Args:
            **changes: The new arguments. Any but `name` and `description` also drops the `report`.

        Returns:
            A new model of the same class.

        Raises:
            ModelError: If the new arguments do not form a model.

        Example:
            >>> chain = ss.MarkovChain(["sun", "rain"], [[0.9, 0.1], [0.5, 0.5]])
            >>> chain.replace(initial="rain").initial[0].table.tolist()
            [0.0, 1.0]
        """
        if changes.keys() - {"name", "description"}:
            changes.setdefault("report", None)
        return self._replace_arguments(**changes)

    def _count_lagged_states(self, variables: Container[str]) -> int:
        """Return the number of joint states of `variables` at all steps up to each one's longest lag."""
        return prod(
            len(self[name].states) ** lag for name, lag in self._max_lags.items() if name in variables
        )

    def _get_step_nodes(self, step: int) -> list[Node]:
        """Return the definition of each variable at `step`."""
        schedule = self._schedule
        return [self._definitions[index] for index in schedule.slices[schedule.get_slice_index(step)]]

    def _copy_steps(self, steps: range, variables: Sequence[str]) -> list[Node]:
        """Return the nodes of `variables` at each of `steps`, named as in the unrolled network."""
        repeated = set(variables).difference(self.static)
        members = [(name, name, 0) for name in repeated]
        members += [(parent.name, *parent) for parent in self._lagged_parents]
        indices, nodes = [self._slices[0]._index[name] for name in variables], []
        for slice_index, run in groupby(steps, self._schedule.get_slice_index):
            sources = [self._definitions[self._schedule.slices[slice_index][index]] for index in indices]
            templates = [(node, _get_copied_fields(node, node.name in repeated)) for node in sources]
            for step in run:
                names = {name: format_unrolled_name(variable, step - lag) for name, variable, lag in members}
                nodes += [_copy_node(node, fields, names) for node, fields in templates]
        return nodes

    def _get_arguments(self) -> dict[str, Any]:
        return {field: getattr(self, field) for field in (*_COMPARED_FIELDS, "report")}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, DynamicNetwork):
            return NotImplemented
        return all(getattr(self, field) == getattr(other, field) for field in _COMPARED_FIELDS)

    def __hash__(self) -> int:
        return hash(self.variables)

    def __getitem__(self, variable: str) -> Node:
        return self.nodes[self._slices[0]._index[self._slices[0][variable].name]]

    def __len__(self) -> int:
        return len(self.nodes)

    def __iter__(self) -> Iterator[str]:
        return iter(self.variables)

    def __contains__(self, variable: object) -> bool:
        return variable in self._slices[0]

    def _format_summary(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        size = f"{format_count(len(self), 'variable')}, {len(self.interface):,} linking the steps"
        return f"{type(self).__name__}{name}: {size}"

    def __repr__(self) -> str:
        return f"<{self._format_summary()}>"

    def __str__(self) -> str:
        kinds = dict.fromkeys(self.static, ", static") | dict.fromkeys(self.terminal, ", terminal")
        lines = [f"  {format_factor(node)}{kinds.get(node.name, '')}" for node in self.nodes]
        lines += [f"  {format_factor(node)}, at first" for node in self.initial]
        for step, nodes in self.overrides.items():
            lines += [f"  {format_factor(node)}, at step {step}" for node in nodes]
        if len(lines) > _MAX_PRINTED_NODES:
            lines[_MAX_PRINTED_NODES:] = [f"  {format_omitted_count(len(lines) - _MAX_PRINTED_NODES)}"]
        return "\n".join(map(escape_unprintable, [self._format_summary(), *lines]))


def select_variables(names: str | Iterable[str], variables: Collection[str], kind: str) -> tuple[str, ...]:
    """Return `names` in the order of `variables`. Messages call them `kind`."""
    selected = dict.fromkeys([names] if isinstance(names, str) else names)
    for name in selected:
        if name not in variables:
            suggestion = suggest_choices(name, variables)
            raise ModelError(f"There is no variable {name!r} to make {kind}. {suggestion}")
    return tuple(filter(selected.__contains__, variables))


def validate_structure(
    variables: Collection[str],
    families: Iterable[tuple[str, Parents]],
    static: Iterable[str],
    terminal: Iterable[str] = (),
) -> Parents:
    """Validate each variable's parents. Return the distinct lagged ones, by variable and then by lag."""
    static, terminal, lagged = set(static), set(terminal), set()
    if both := sorted(static & terminal):
        raise ModelError(f"{both[0]!r} cannot be both static and terminal.")
    for name in variables:
        if LaggedVariable.parse(name).lag == 1:
            raise ModelError(f"{name!r} can only be a parent. Give the first step's tables in initial=.")
    for name, parents in families:
        for parent in parents:
            prefix = f"Node {name!r} has the parent {parent.name!r}, which is"
            if parent.variable not in variables:
                previous = [LaggedVariable(other, parent.lag or 1).name for other in variables]
                suggestion = suggest_choices(parent.name, [*variables, *previous])
                raise ModelError(f"{prefix} not a variable of this step or of an earlier one. {suggestion}")
            if parent.lag > MAX_LAG:
                raise ModelError(f"{prefix} {parent.lag:,} steps back. The longest lag is {MAX_LAG:,}.")
            if parent.lag and parent.variable in static:
                raise ModelError(f"{prefix} static and cannot have a lag. Use {parent.variable!r}.")
            if name in static and parent.variable not in static:
                raise ModelError(f"{name!r} is static, so its parent {parent.name!r} must be static too.")
            if parent.variable in terminal and name not in terminal:
                raise ModelError(f"{prefix} terminal, so {name!r} must be terminal too.")
            if parent.lag and name in terminal:
                raise ModelError(f"{prefix} lagged, but a terminal node reads only the last step.")
            if parent.lag:
                lagged.add(parent)
    for variable, lag in (LaggedVariable.parse(name) for name in variables):
        if lag and any(parent.variable == variable and parent.lag > lag for parent in lagged):
            raise ModelError(f"Rename {LaggedVariable(variable, lag).name!r}, which reads as a lag.")
    indices = {name: index for index, name in enumerate(variables)}
    return tuple(sorted(lagged, key=lambda parent: (indices[parent.variable], parent.lag)))


def _validate_discrete_nodes(nodes: Iterable[Node]) -> tuple[Node, ...]:
    nodes = validate_nodes(nodes)
    if others := [node.name for node in nodes if not isinstance(node, Node)]:
        raise ModelError(
            f"A dynamic network holds only discrete nodes of class Node, unlike {format_names(others)}. "
            "Give each a table over bins, as Network.discretize does."
        )
    return nodes


def _read_alternatives(argument: Any, regular: Mapping[str, Node], option: str) -> list[Node]:
    """Return the nodes of `initial` or of one step's `overrides`, by variable and then by order."""
    if isinstance(argument, Mapping):
        items = list(argument.items())
    else:
        items = [(node.name, node) for node in _validate_discrete_nodes(argument)]
    alternatives = []
    for name, value in items:
        if name not in regular:
            suggestion = suggest_choices(name, regular)
            raise ModelError(f"{option} names {name!r}, which is not a variable. {suggestion}")
        node = regular[name]
        alternative = value if isinstance(value, Node) else _build_parentless_node(node, value, option)
        if (alternative.name, alternative.states) != (name, node.states):
            raise ModelError(
                f"In {option}, the node for {name!r} needs that name and the states "
                f"{format_names(node.states)}."
            )
        # Evidence on a variable must be interpreted in the same way at every step.
        fields = {field: getattr(node, field) for field in ("bins", "missing", "value_type")}
        is_consistent = all(getattr(alternative, field) == value for field, value in fields.items())
        alternatives.append(alternative if is_consistent else alternative.replace(**fields))
    indices = {name: index for index, name in enumerate(regular)}
    return sorted(
        alternatives, key=lambda node: (indices[node.name], get_max_lag(parse_parents(node.parents, regular)))
    )


def _read_overrides(overrides: Any, regular: Mapping[str, Node]) -> dict[int, list[Node]]:
    """Return the nodes of each step that has any, in the order of the steps."""
    if not isinstance(overrides, Mapping):
        raise ModelError("overrides= is a dict from a step to its nodes, as in {3: [Node(...)]}.")
    by_step = {}
    for key, argument in overrides.items():
        step = validate_integer(key, "each step of overrides", 0, error_type=ModelError)
        nodes = _read_alternatives(argument, regular, "overrides=")
        if len({node.name for node in nodes}) < len(nodes):
            raise ModelError(f"overrides= has two nodes for one variable at step {step}. Keep one.")
        if nodes:
            by_step[step] = nodes
    return dict(sorted(by_step.items()))


def _check_override(name: str, order: int, step: int, single_variables: Collection[str]) -> None:
    if name in single_variables:
        raise ModelError(f"{name!r} is static or terminal, so it cannot differ at step {step} alone.")
    if order > step:
        raise ModelError(f"The node for {name!r} at step {step} has a parent {order} steps back.")


def _find_definition_starts(
    definitions: Sequence[Node],
    orders: Sequence[int],
    indices: Mapping[str, int],
    single_variables: Collection[str],
) -> list[dict[int, int]]:
    """Return, for each variable, the index of the regular or initial definition that starts at each step."""
    starts: list[dict[int, int]] = [{} for _ in indices]
    for index, node in enumerate(definitions[len(indices) :], len(indices)):
        name, variable, order = node.name, indices[node.name], orders[index]
        if order >= max(orders[variable], 1):
            distance = "in the step before" if order == 1 else f"{order} steps back"
            raise ModelError(
                f"The initial node for {name!r} has a parent {distance}, so no step would use it. Its lags "
                "must be shorter than those of the regular node."
            )
        if order in starts[variable] or name in single_variables:
            step = f"step {order}" if order else "the first step"
            raise ModelError(f"{name!r} has two tables for {step}. Keep one.")
        starts[variable][order] = index
    for variable, (node, variable_starts) in enumerate(zip(definitions, starts, strict=False)):
        if orders[variable] and 0 not in variable_starts:
            past = "the step before" if orders[variable] == 1 else "earlier steps"
            raise ModelError(
                f"{node.name!r} depends on {past}, so the first step needs a separate table. Pass "
                f"initial={{{node.name!r}: [...]}}, with a probability for each of "
                f"{format_names(node.states)}."
            )
        variable_starts[max(orders[variable], 1) if variable_starts else 0] = variable
    return starts


def _build_parentless_node(node: Node, table_or_state: Any, option: str) -> Node:
    table = table_or_state
    if isinstance(table, str | Real | np.bool_):
        table = np.arange(len(node.states)) == get_state_index(table, node.name, node.states, option)
    try:
        return Node(node.name, node.states, table, **node.annotations)
    except ModelError as error:
        raise ModelError(f"In {option}: {error}") from None


def _estimate_unrolled_bytes(node: Node) -> float:
    """Estimate the memory of one copy of `node`. Copies share a table, but each has a separate gate."""
    byte_count = _UNROLLED_NODE_BYTES + _UNROLLED_ARC_BYTES * len(node.parents)
    if isinstance(node.gate, Deterministic):
        return byte_count + _UNROLLED_GATE_ROW_BYTES + 8 * len(node.gate.outcomes)
    if isinstance(node.gate, KOutOfN):
        return byte_count + _UNROLLED_GATE_ROW_BYTES * len(node.parents)
    if node.gate is not None:
        row_count = 1 + sum(1 + len(rows) for rows in node.gate._get_arguments()["strengths"].values())
        return byte_count + row_count * (_UNROLLED_GATE_ROW_BYTES + 8 * len(node.states))
    return byte_count


def _get_copied_fields(node: Node, is_repeated: bool) -> dict[str, Any]:
    """Return the annotations of a copy of `node`, with its table unless it has a gate."""
    fields = node.annotations | ({} if node.gate else {"table": node.table})
    if is_repeated:  # otherwise all copies would be drawn at one position, with one title
        fields.pop("position", None)
        fields.pop("title", None)
    return fields


def _copy_node(node: Node, fields: dict[str, Any], names: Mapping[str, str]) -> Node:
    """Return `node` with the `fields` of `_get_copied_fields`, and its variables renamed by `names`."""
    fields = fields | {"gate": node.gate._rename_parents(names)} if node.gate else fields.copy()
    parents = tuple([names.get(parent, parent) for parent in node.parents])
    return assemble_node(names.get(node.name, node.name), node.states, parents, fields)
