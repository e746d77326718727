"""A network with validated evidence, which is the input of every analysis of a single case."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.memory import require_memory
from sepset._utils.validation import validate_limit
from sepset.errors import EvidenceError, ImpossibleEvidence, ModelError
from sepset.graph.names import make_unused_name
from sepset.inference.query import Query
from sepset.model import Node
from sepset.network import Likelihood, Network
from sepset.network.options import AUTO
from sepset.tables.state_encoding import EMPTY, select_code_dtype

_BYTES_PER_CELL = 8  # includes the copies that a batch makes, and the rows that a caller adds


def validate_network(net: object) -> Network:
    """Return `net` if it is a discrete `Network`."""
    if not isinstance(net, Network):
        raise ModelError(f"Give a Network first, as ss.load returns, not a {type(net).__name__}.")
    return net._require_discrete("This analysis")


class EvidenceContext:
    """A network, evidence and a memory limit. Variables and states are indices here.

    Attributes:
        evidence: The evidence as a mapping from names to findings.
        encoded: The evidence as the engines read it.
        hard_findings: The state of each variable for which the evidence allows only one.
        soft_findings: For each other variable with a finding, a weight per state, with a maximum of 1.
    """

    def __init__(self, net: Network, evidence: object, memory_limit: float | None) -> None:
        self.net = validate_network(net)
        self.session = net._session
        self.memory_limit = validate_limit(memory_limit, "memory_limit")
        self.encoded, self.evidence, _ = self.session.encode_evidence(evidence)
        self.hard_findings, likelihoods = self.session.decode_evidence(self.encoded)
        self.soft_findings: dict[int, Array] = {}
        for variable, weights in likelihoods.items():
            if np.count_nonzero(weights) == 1:
                self.hard_findings[variable] = int(weights.argmax())
            else:
                self.soft_findings[variable] = weights

    @cached_property
    def evidence_variables(self) -> list[int]:
        """The variables with findings, in the order of `evidence`."""
        return [self.net._index[name] for name in self.evidence]

    def answer_query(self, query: Query) -> Array:
        """Return the engine's result for `query`, or raise `ImpossibleEvidence`."""
        return self.session.answer_query(query, self.evidence, AUTO, None, self.memory_limit)

    def build_impossible_error(self) -> ImpossibleEvidence:
        return self.session.build_impossible_error(self.encoded, self.memory_limit)

    def get_names(self, variables: Iterable[int]) -> tuple[str, ...]:
        names = self.net.variables
        return tuple([names[variable] for variable in variables])

    def resolve_target(self, name: object, *, allow_single_state: bool = True) -> int:
        """Return the index of the variable `name`, which must be unobserved."""
        target = self.session.encoder.get_variable_index(name)
        self.require_unobserved([target])
        if not allow_single_state and len(self.net.nodes[target].states) == 1:
            raise EvidenceError(
                f"{name!r} has one state, so its posterior is constant. Choose another target."
            )
        return target

    def require_unobserved(self, targets: Iterable[int]) -> None:
        for target in targets:
            if target in self.hard_findings:
                raise EvidenceError(
                    f"The target {self.net.variables[target]!r} is already observed, as "
                    f"{self.format_finding(target)!r}. Retract that finding, or choose another target."
                )

    def find_d_connected(self, targets: Iterable[int], also_observed: Iterable[int] = ()) -> set[int]:
        """Return the variables with an active trail to `targets`, given the evidence and `also_observed`."""
        from sepset.graph.d_separation import find_d_connected

        groups = targets, [*self.hard_findings, *also_observed], self.soft_findings
        return set(
            map(self.net._index.__getitem__, find_d_connected(self.net.dag, *map(self.get_names, groups)))
        )

    def format_finding(self, variable: int) -> str:
        """Format the finding on `variable`: a state, a set of states or a likelihood."""
        node = self.net.nodes[variable]
        if variable in self.hard_findings:
            return node.states[self.hard_findings[variable]]
        if isinstance(finding := self.evidence[node.name], Likelihood):
            return "likelihood " + ", ".join(f"{weight:g}" for weight in finding._align_weights(node))
        return " or ".join(node.states[state] for state in np.flatnonzero(self.soft_findings[variable]))


class LeaveOneOutBatch:
    """Queries under subsets of the evidence, as one batch. `cells[finding, row]` is a state or `EMPTY`.

    A batch holds only hard findings, so each soft finding becomes an observed child of its variable
    (virtual evidence; Pearl, 1988).

    Attributes:
        net: The network with those children appended.
        columns: The variable of `net` that holds each finding, in the order of the evidence.
        states: The observed state of each of those variables.
    """

    def __init__(self, context: EvidenceContext) -> None:
        self._memory_limit = context.memory_limit
        nodes, names, children = list(context.net.nodes), set(context.net.variables), {}
        for variable, weights in context.soft_findings.items():
            name = make_unused_name(f"{nodes[variable].name}'s finding", names)
            names.add(name)
            children[variable] = len(nodes)
            table = np.column_stack([weights, 1 - weights])
            nodes.append(Node(name, ["true", "false"], table, [nodes[variable].name]))
        self.net = Network._from_bound_nodes(nodes, "", "", None) if children else context.net
        variables = context.evidence_variables
        self.columns = np.array([children.get(variable, variable) for variable in variables], np.int64)
        dtype = select_code_dtype([len(node.states) for node in nodes])
        self.states = np.array([context.hard_findings.get(variable, 0) for variable in variables], dtype)
        subject = f"Leaving out each of {len(variables):,} findings needs"
        advice = "Give fewer findings, or raise memory_limit=."
        require_memory(_BYTES_PER_CELL * len(variables) ** 2, self._memory_limit, subject, advice)

    def build_leave_one_out_cells(self) -> Array:
        """Build one row without each finding, and a last row with all findings."""
        cells = np.repeat(self.states[:, None], len(self.states) + 1, axis=1)
        np.fill_diagonal(cells, EMPTY)
        return cells

    def build_single_finding_cells(self) -> Array:
        """Build one row with each finding alone."""
        cells = np.full((len(self.states),) * 2, EMPTY, self.states.dtype)
        np.fill_diagonal(cells, self.states)
        return cells

    def run_query(self, query: Query, cells: Array, result_size: int) -> tuple[Array, Array]:
        """Return each row's result, and whether its evidence is possible."""
        return self.net._session.run_batch_query(query, self.columns, cells, result_size, self._memory_limit)

    def compute_log_probabilities(self, cells: Array, *extra_columns: int) -> Array:
        """Return log P(row) for each row. `cells` ends with the states of any `extra_columns`."""
        columns = np.array([*self.columns, *extra_columns], np.int64)
        return self.net._session.compute_row_log_probabilities(columns, cells, self._memory_limit)
