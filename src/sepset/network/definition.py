"""The structure of a network and the edits that derive a new one. `Network` adds inference.

This module uses nodes only through the interface of `BaseNode`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from math import prod
from typing import Any, Self

import sepset as ss
from sepset._utils.garbage_collection import pause_garbage_collection
from sepset._utils.text import escape_unprintable
from sepset.errors import EvidenceError, ModelError, describe_unknown_variable, format_names, suggest_choices
from sepset.graph import Dag
from sepset.graph.traversal import sort_topologically
from sepset.model.annotations import validate_string
from sepset.model.base_node import BaseNode
from sepset.model.cpds.table import ParentStates, format_count, format_large_integer
from sepset.model.immutable import FrozenDict, ImmutableValue
from sepset.model.intervention import Interventions, validate_interventions
from sepset.model.labels import get_state_index, validate_mapping

_MAX_PRINTED_NODES = 40
_COMPARED_FIELDS = ("nodes", "name", "description", "cases")


class NetworkDefinition[NodeType: BaseNode](ImmutableValue):
    """An immutable collection of nodes that contains every parent and has no cycle.

    `Network` documents the constructor's arguments.
    """

    nodes: tuple[NodeType, ...]
    variables: tuple[str, ...]
    name: str = ""
    description: str = ""
    cases: Mapping[str, Mapping[str, Any]] = FrozenDict({})
    report: ss.Report | None = None
    discretization: ss.DiscretizationReport | None = None
    _index: dict[str, int]
    _topological_order: tuple[str, ...]
    # Set only on a result of `do`: the intervened variables, and the network before any intervention.
    _intervened: frozenset[str] = frozenset()
    _pre_intervention: Self | None = None

    def __init__(
        self,
        nodes: Iterable[NodeType],
        *,
        name: str = "",
        description: str = "",
        cases: Mapping[str, Mapping[str, Any]] | None = None,
        report: ss.Report | None = None,
        discretization: ss.DiscretizationReport | None = None,
    ) -> None:
        with pause_garbage_collection():
            self._set_nodes(validate_nodes(nodes))
            self._check_node_types()
            vars(self)["nodes"] = tuple([node._bind(self._get_parent_states(node)) for node in self.nodes])
            self._finish_construction(name, description, cases)
        if not (report is None or isinstance(report, ss.Report)):
            raise ModelError(f"report must be the Report of a learned network, but got {report!r}.")
        if not (discretization is None or isinstance(discretization, ss.DiscretizationReport)):
            raise ModelError(f"discretization must be a DiscretizationReport, but got {discretization!r}.")
        vars(self).update(report=report, discretization=discretization)

    @classmethod
    def _from_bound_nodes(
        cls,
        nodes: Sequence[NodeType],
        name: str,
        description: str,
        cases: Mapping[str, Mapping[str, Any]] | None,
    ) -> Self:
        """Create a network without binding `nodes`. The caller guarantees that each matches its parents."""
        network = object.__new__(cls)
        network._set_nodes(tuple(nodes))
        network._finish_construction(name, description, cases)
        return network

    def _check_node_types(self) -> None:
        if names := [node.name for node in self.nodes if not node._IS_CHANCE]:
            raise ModelError(
                f"A {type(self).__name__} cannot hold decision or utility nodes, but got "
                f"{format_names(names)}. Use an InfluenceDiagram."
            )

    def _set_nodes(self, nodes: tuple[NodeType, ...]) -> None:
        variables = tuple([node.name for node in nodes])
        indices = {name: index for index, name in enumerate(variables)}
        if len(indices) < len(nodes):
            duplicate = Counter(variables).most_common(1)[0][0]
            raise ModelError(f"Two nodes are named {duplicate!r}. Names must be unique.")
        vars(self).update(nodes=nodes, variables=variables, _index=indices)

    def _finish_construction(
        self, name: str, description: str, cases: Mapping[str, Mapping[str, Any]] | None
    ) -> None:
        fields = vars(self)
        fields["name"] = validate_string(name, "A network's name")
        fields["description"] = validate_string(description, "A description")
        if cases is not None:
            items = validate_mapping(cases, "cases", "{name: {variable: state}}").items()
            fields["cases"] = FrozenDict(
                {validate_string(key, "A case's name"): self._validate_case(key, case) for key, case in items}
            )
        fields["_topological_order"] = (
            self.variables
            if self._is_topologically_sorted()
            else sort_topologically({node.name: node.parents for node in self.nodes})  # raises on a cycle
        )

    def _is_topologically_sorted(self) -> bool:
        preceding: set[str] = set()
        for node in self.nodes:
            if not preceding.issuperset(node.parents):
                return False
            preceding.add(node.name)
        return True

    def _validate_case(self, name: object, findings: object) -> Mapping[str, str | float]:
        context = f"Case {name!r}"
        validated = {}
        for variable, value in validate_mapping(findings, context, "{variable: state}").items():
            if variable not in self:
                raise ModelError(
                    f"{context}: there is no variable {variable!r}. {suggest_choices(variable, self)}"
                )
            node = self[str(variable)]
            try:
                validated[node.name] = node._resolve_finding(value)
            except EvidenceError as error:
                raise ModelError(f"{context}: {error}") from None
        return FrozenDict(validated)

    def _get_parent_states(self, node: BaseNode) -> ParentStates:
        try:
            return {
                name: (parent := self.nodes[self._index[name]]).states or node._view_parent(parent).states
                for name in node.parents
            }
        except KeyError as error:
            parent = error.args[0]
            raise ModelError(
                f"Node {node.name!r} has the parent {parent!r}, which is not in the network. "
                + suggest_choices(parent, [name for name in self.variables if name != node.name])
            ) from None

    def _get_arguments(self) -> dict[str, Any]:
        return {field: getattr(self, field) for field in (*_COMPARED_FIELDS, "report", "discretization")}

    def _replace_arguments(self, **changes: Any) -> Self:
        if (self.report or self.discretization) and "nodes" in changes:
            nodes = changes["nodes"] = validate_nodes(changes["nodes"])
            if len(nodes) != len(self) or not all(
                old._has_same_distribution(new) for old, new in zip(self.nodes, nodes, strict=True)
            ):
                changes = {"report": None, "discretization": None} | changes
        return super()._replace_arguments(**changes)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)):
            return NotImplemented
        return all(getattr(self, field) == getattr(other, field) for field in _COMPARED_FIELDS)

    def __hash__(self) -> int:
        return hash(self.variables)

    def __getitem__(self, variable: str) -> NodeType:
        try:
            return self.nodes[self._index[variable]]
        except KeyError, TypeError:
            raise ModelError(describe_unknown_variable(variable, self)) from None

    def __len__(self) -> int:
        return len(self.nodes)

    def __iter__(self) -> Iterator[str]:
        return iter(self.variables)

    def __contains__(self, variable: object) -> bool:
        return isinstance(variable, str) and variable in self._index

    def __repr__(self) -> str:
        return f"<{self._format_summary()}>"

    def __str__(self) -> str:
        lines = [
            self._format_summary(),
            *(f"  {format_factor(node)}" for node in self.nodes[:_MAX_PRINTED_NODES]),
        ]
        if len(self) > _MAX_PRINTED_NODES:
            lines.append(f"  and {len(self) - _MAX_PRINTED_NODES:,} more")
        lines.append(format_count(self.free_parameters, "free parameter"))
        if all(node.states for node in self.nodes):
            lines[-1] += f", against {format_large_integer(self.joint_parameters)} for the full joint"
        return "\n".join(map(escape_unprintable, lines))

    def _format_summary(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        arcs = format_count(sum(len(node.parents) for node in self.nodes), "arc")
        return f"{type(self).__name__}{name}: {format_count(len(self), 'variable')}, {arcs}"

    @cached_property
    def dag(self) -> Dag:
        """The directed acyclic graph, for queries about arcs and d-separation, with `report.unsettled`."""
        dag = Dag.from_parents({node.name: node.parents for node in self.nodes})
        if self.report is None or not self.report.unsettled:
            return dag
        return Dag(dag.arcs, dag.variables, set(self.report.unsettled).intersection(dag.arcs))

    @property
    def free_parameters(self) -> int:
        """The number of independent parameters in all nodes. Compare `joint_parameters`."""
        return sum(node.free_parameters for node in self.nodes)

    @property
    def joint_parameters(self) -> int:
        """The number of independent parameters that a single table over all variables would have."""
        variable_counts = Counter(len(node.states) for node in self.nodes)
        if 0 in variable_counts:
            raise ModelError("A continuous variable has no table. Bin it with Network.discretize.")
        return int(prod(cardinality**count for cardinality, count in variable_counts.items())) - 1

    def factorization(self) -> str:
        """Write the joint distribution as a product of conditional distributions.

        Returns:
            The equation, with one factor for each variable.

        Example:
            >>> ss.example("student").factorization()
            'P(Difficulty, Intelligence, ...) = P(Difficulty) P(Intelligence) ... P(Letter | Grade)...'
        """
        return f"P({', '.join(self.variables)}) = " + (" ".join(map(format_factor, self.nodes)) or "1")

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some of the constructor's arguments changed.

        Args:
            **changes: Any arguments of `Network`, such as `name`, `description` or `cases`.

        Returns:
            The new network.

        Raises:
            ModelError: If the resulting arguments are invalid.

        Example:
            >>> ss.example("student").replace(name="Course")
            <Network 'Course': 5 variables, 4 arcs>
        """
        return self._replace_arguments(**changes)

    def with_nodes(self, *nodes: NodeType) -> Self:
        """Return a copy with `nodes` added, each replacing any node of the same name.

        If a node's states are reordered or some are removed, the rows of its children follow by label, and
        `cases` loses the findings of removed states. If a node gains a state, pass its children too.

        Args:
            *nodes: The new nodes.

        Returns:
            The new network.

        Raises:
            ModelError: If a name is repeated, a table does not match its parents, or there is a cycle.

        Example:
            >>> job = ss.Node("Job", ["no", "yes"], {"weak": [0.7, 0.3], "strong": [0.2, 0.8]}, ["Letter"])
            >>> ss.example("student").with_nodes(job).dag.children("Letter")
            ('Job',)
        """
        new_nodes = {node.name: node for node in validate_nodes(nodes)}
        if len(new_nodes) < len(nodes):
            raise ModelError(
                f"Each node can be given once, but got {format_names(node.name for node in nodes)}."
            )
        all_nodes = {node.name: self._adapt_to_parents(node, new_nodes) for node in self.nodes} | new_nodes
        cases = {
            name: {
                variable: value
                for variable, value in case.items()
                if value in all_nodes[variable].states
                or not (isinstance(value, str) or all_nodes[variable].states)
            }
            for name, case in self.cases.items()
        }
        return self._replace_arguments(nodes=all_nodes.values(), cases=cases)

    def _adapt_to_parents(self, node: NodeType, new_nodes: Mapping[str, NodeType]) -> NodeType:
        """Return `node` adapted to those of its parents that have different states in `new_nodes`."""
        if node.name in new_nodes or new_nodes.keys().isdisjoint(node.parents):
            return node
        parent_states = dict(self._get_parent_states(node))
        for parent in node.parents:
            if parent in new_nodes:
                new_parent = node._view_parent(new_nodes[parent])
                if new_parent.states != parent_states[parent]:
                    node = node._with_parent_states(new_parent, parent_states)
                    parent_states[parent] = new_parent.states
        return node

    def without_node(self, variable: str, *, given: object = None) -> Self:
        """Return a copy without a variable and its arcs.

        Args:
            variable: The variable to remove. Its findings are removed from `cases`.
            given: The state of `variable` whose rows its children keep, as in `without_arc`.

        Returns:
            The new network.

        Raises:
            ModelError: If the variable or the state is unknown.

        Example:
            >>> ss.example("student").without_node("Difficulty", given="hard")["Grade"].parents
            ('Intelligence',)
        """
        state = self._resolve_state(variable, given)
        nodes = [
            self._remove_parent(node, variable, state) if variable in node.parents else node
            for node in self.nodes
            if node.name != variable
        ]
        cases = {
            name: {key: case[key] for key in case if key != variable} for name, case in self.cases.items()
        }
        return self._replace_arguments(nodes=nodes, cases=cases)

    def renamed(self, names: Mapping[str, str]) -> Self:
        """Return a copy with variables renamed, in the parents, gates and `cases` too.

        Args:
            names: The new name for each old name.

        Returns:
            The new network.

        Raises:
            ModelError: If an old name is unknown, or two variables would have the same name.

        Example:
            >>> ss.example("student").renamed({"Grade": "Mark"})["Letter"].parents
            ('Mark',)
        """
        names = {self[old].name: new for old, new in names.items()}
        cases = {name: {names.get(key, key): case[key] for key in case} for name, case in self.cases.items()}
        return self._replace_arguments(
            nodes=[node._rename_variables(names) for node in self.nodes], cases=cases
        )

    def with_arc(self, parent: str, child: str) -> Self:
        """Return a copy with one more arc and the same joint distribution.

        The child's rows are repeated for each state of the new parent.

        Args:
            parent: The variable at the tail of the arc. It becomes the child's last parent.
            child: The variable at the head of the arc.

        Returns:
            The new network.

        Raises:
            ModelError: If a variable is unknown, or the arc already exists or would make a cycle.
            TooLarge: If the child's table would exceed 2**26 entries.

        Example:
            >>> ss.example("student").with_arc("SAT", "Letter")["Letter"].parents
            ('Grade', 'SAT')
        """
        if parent in self[child].parents:
            raise ModelError(f"The arc {parent} -> {child} is already in the network.")
        return self.with_nodes(self[child]._with_parent(self[child]._view_parent(self[parent])))

    def without_arc(self, parent: str, child: str, *, given: object = None) -> Self:
        """Return a copy without an arc.

        Args:
            parent: The variable at the tail of the arc.
            child: The variable at the head of the arc.
            given: The state of `parent` whose rows the child keeps. By default a table keeps the rows of
                the first state, and a noisy gate treats the cause as inactive. For a continuous parent, it
                is the number that replaces it, by default 0.

        Returns:
            The new network.

        Raises:
            ModelError: If the arc or the state does not exist.

        Example:
            >>> ss.example("student").without_arc("Intelligence", "SAT", given="high")["SAT"].table
            array([0.2, 0.8])
        """
        node, state = self[child], self._resolve_state(parent, given)
        if parent not in node.parents:
            raise ModelError(f"There is no arc {parent} -> {child}. {suggest_choices(parent, node.parents)}")
        return self.with_nodes(self._remove_parent(node, parent, state))

    def with_reversed_arc(self, parent: str, child: str) -> Self:
        """Return a copy with an arc reversed and the same joint distribution, by Bayes' theorem.

        Each of the two variables inherits the other's parents. A gate becomes a full table.

        Args:
            parent: The variable at the tail of the arc.
            child: The variable at the head of the arc.

        Returns:
            The new network.

        Raises:
            ModelError: If the arc does not exist, its reversal would make a cycle, or its ends are not both
                a `Node` or both a `GaussianNode`.
            TooLarge: If the table of `parent` would exceed 2**26 entries.

        Example:
            >>> ss.example("student").with_reversed_arc("Intelligence", "SAT")["SAT"].table
            array([0.725, 0.275])
        """
        from sepset.network.arc_reversal import build_reversed_nodes

        return self.with_nodes(*build_reversed_nodes(self, parent, child))

    def _remove_parent(self, node: NodeType, parent: str, state: str | None) -> NodeType:
        if state is not None and (view := node._view_parent(self[parent])) is not self[parent]:
            state = str(view._resolve_finding(state))  # the bin of a number
        return node._without_parent(parent, state, self._get_parent_states(node))

    def _resolve_state(self, variable: str, value: object) -> str | None:
        states = self[variable].states
        if value is None:
            return None
        if not states:
            return str(self[variable]._resolve_finding(value))
        return states[get_state_index(value, variable, states, "given")]

    def do(self, interventions: Interventions) -> Self:
        """Return the network after an intervention: each variable is set externally and loses its parents.

        This is Pearl's do-operator. Evidence given to the result is observed after the intervention.

        Args:
            interventions: For each variable, a state or, for a soft intervention, a distribution: a list in
                the order of its states, or a dict by state. A continuous variable takes a number.

        Returns:
            The mutilated network.

        Raises:
            EvidenceError: If a variable or a state is unknown, or the numbers are not a distribution.

        Example:
            >>> intervened = ss.example("student").do({"SAT": "high"})
            >>> round(intervened.query("Intelligence", {"SAT": "high"})["high"], 6)  # equal to the prior
            0.3
        """
        nodes: list[Any] = []
        for variable, value in validate_interventions(interventions).items():
            if variable not in self:
                raise EvidenceError(describe_unknown_variable(variable, self))
            nodes.append(self[variable]._intervene(value))
        network = self.with_nodes(*nodes)
        vars(network).update(
            _intervened=self._intervened.union(node.name for node in nodes),
            _pre_intervention=self._pre_intervention or self,
        )
        return network


def validate_nodes[NodeType: BaseNode](nodes: Iterable[NodeType]) -> tuple[NodeType, ...]:
    """Return `nodes` as a tuple, or raise `ModelError` if it is not an iterable of nodes."""
    if isinstance(nodes, Iterable):
        nodes = tuple(nodes)
        if all([isinstance(node, BaseNode) for node in nodes]):  # noqa: C419 (faster than a generator)
            return nodes
    raise ModelError("A network is made from a list of nodes, as in Network([Node(...), Node(...)]).")


def format_factor(node: BaseNode) -> str:
    """Format the node's factor in the joint distribution, as in "P(B | A)"."""
    return f"P({node.name} | {', '.join(node.parents)})" if node.parents else f"P({node.name})"
