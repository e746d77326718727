"""Counterfactuals, by the twin-network method (Balke and Pearl, 1994).

The twin network represents the factual and the counterfactual world. They share each variable that the
intervention cannot affect, including the noise, and have separate copies of the others. The evidence applies
to the factual copies, and the intervention to the counterfactual ones.

A CPT gives a variable's distribution for each parent configuration, but not the joint distribution of its
values under two configurations (their *coupling*). The twin network is therefore defined only where the
coupling is irrelevant: the parents are equal in both worlds, one of the two rows is deterministic, or there
is no evidence on the variable or its descendants.
"""

from math import prod

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.error_advice import restrict_error_advice
from sepset.causal.query import CausalQuery, build_causal_query, require_network
from sepset.errors import NotIdentifiable
from sepset.graph.names import Names, make_unused_name
from sepset.graph.traversal import find_reachable
from sepset.model import KOutOfN, Node, NoisyAnd, NoisyMax, NoisyOr
from sepset.model.intervention import Interventions, validate_interventions
from sepset.network import Network
from sepset.network.evidence import Evidence, to_evidence_mapping
from sepset.results import Distribution

_MAX_COUPLING_ENTRIES = 2**22


@restrict_error_advice
def counterfactual(
    network: Network,
    outcome: Names,
    do: Interventions,
    evidence: Evidence | None = None,
    *,
    noisy_mechanisms: bool = False,
    memory_limit: float | None = None,
) -> Distribution:
    """Compute what `outcome` would have been under `do`, in a case where `evidence` was observed.

    Args:
        network: A structural causal model. Its roots represent noise, and the variables between treatment and
            outcome are functions of their parents: CPTs of zeros and ones, or `Deterministic` gates.
        outcome: One or more outcomes.
        do: A state or a distribution for each treatment.
        evidence: The factual findings, on any variables, including treatments and outcomes.
        noisy_mechanisms: Whether to assume that each cause of a noisy gate, and its leak, has an independent
            noise variable with the same value in both worlds. The probabilities alone do not imply this.
        memory_limit: The maximum working memory, in bytes.

    Returns:
        The counterfactual distribution of `outcome`.

    Raises:
        NotIdentifiable: If a CPT or gate does not determine the result. The message names the node.

    Example:
        >>> causes = [ss.Node(name, [0, 1], [0.5, 0.5]) for name in "AB"]
        >>> net = ss.Network([*causes, ss.Node("Or", [0, 1], ss.Deterministic(["A", "B"], [0, 1, 1, 1]))])
        >>> round(ss.causal.counterfactual(net, "Or", do={"A": 0}, evidence={"Or": 1})[1], 3)
        0.667
    """
    query = build_causal_query(
        require_network(network)._require_discrete("A counterfactual"), outcome, validate_interventions(do)
    )
    evidence = to_evidence_mapping(evidence)
    # Query the original network first, so that an error about the evidence uses the original names.
    network.query(query.outcomes[0], evidence, memory_limit=memory_limit)
    twin = _TwinNetwork(network, query, do, evidence, noisy_mechanisms, memory_limit)
    joint = twin.compute_posterior([twin.copies.get(name, name) for name in query.outcomes])
    return Distribution({name: network[name].states for name in query.outcomes}, joint)


class _TwinNetwork:
    """A twin network with its evidence.

    Attributes:
        copies: The name of the counterfactual copy of each variable that has one.
    """

    def __init__(
        self,
        network: Network,
        query: CausalQuery,
        do: Interventions,
        evidence: Evidence,
        noisy_mechanisms: bool,
        memory_limit: float | None,
    ) -> None:
        self._nodes = dict(zip(network.variables, network.nodes, strict=True))
        self._evidence, self._noisy_mechanisms, self._memory_limit = evidence, noisy_mechanisms, memory_limit
        self.copies: dict[str, str] = {}
        dag, mutilated = network.dag, network.do(do)
        outcome_ancestors = query.find_ancestral_set(query.outcomes)
        evidence_ancestors = find_reachable(evidence, dag.parents)
        for name in dag.topological_order:
            node = network[name]
            if name in do:
                self._copy_node(mutilated[name])
            elif name not in outcome_ancestors or self.copies.keys().isdisjoint(node.parents):
                continue
            elif name not in evidence_ancestors or isinstance(node.gate, KOutOfN):
                self._copy_node(node)  # its noise is independent of the evidence, or it has none
            elif isinstance(node.gate, NoisyOr | NoisyAnd | NoisyMax):
                self._copy_gate(node, node.gate)
            elif not self._try_copy_table(node):
                raise NotIdentifiable(
                    f"The table of {name!r} does not determine this counterfactual. It gives a distribution "
                    "for each state of the parents, but not what would have happened in the same case under "
                    f"another, and mechanisms with this same table disagree. Make {name!r} a function of its "
                    "parents and a new root for its noise, or ask about an intervention with do."
                )

    def compute_posterior(self, variables: list[str]) -> Array:
        network = Network(self._nodes.values())
        return network.query(variables, self._evidence, memory_limit=self._memory_limit).to_numpy()

    def _copy_node(self, node: Node) -> None:
        """Add a counterfactual copy that is independent of `node`, given the parents of both."""
        self.copies[node.name] = make_unused_name(node.name, self._nodes)
        self._nodes[self.copies[node.name]] = node._rename_variables(self.copies)

    def _copy_gate(self, node: Node, noisy_gate: NoisyOr | NoisyAnd | NoisyMax) -> None:
        """Rewrite the gate as the maximum of one variable per copied cause and one for the other sources."""
        gate = noisy_gate if isinstance(noisy_gate, NoisyMax) else noisy_gate.as_noisy_max(node.states)
        rows = [row for strengths in gate.strengths.values() for row in strengths.values()]
        if _is_deterministic(np.array([*rows, gate.leak])).all():
            self._copy_node(node)
            return
        if not self._noisy_mechanisms:
            raise NotIdentifiable(
                f"The noisy gate of {node.name!r} gives probabilities, and those do not determine what it "
                "would have been in the same case. If each cause has an independent noise variable, with the "
                "same value in both worlds, pass noisy_mechanisms=True."
            )
        shared = {parent: rows for parent, rows in gate.strengths.items() if parent not in self.copies}
        sources = [make_unused_name(node.name, self._nodes)]
        self._nodes[sources[0]] = Node(sources[0], node.states, NoisyMax(shared, gate.leak, gate.order))
        identity = dict(zip(node.states, np.eye(len(node.states)), strict=True))
        inactive_row = identity[(gate.order or node.states)[0]]
        for parent in [parent for parent in gate.parents if parent in self.copies]:
            table = [gate.strengths[parent].get(state, inactive_row) for state in self._nodes[parent].states]
            sources.append(source := make_unused_name(f"{node.name} by {parent}", self._nodes))
            self._nodes[source] = Node(source, node.states, np.array(table), [parent])
            if not self._try_copy_table(self._nodes[source]):
                raise NotIdentifiable(
                    f"The noisy gate of {node.name!r} does not determine this counterfactual: {parent!r} may "
                    "be in one active state in fact and in another after the intervention, and the gate does "
                    f"not give the joint distribution of their effects. Make {node.name!r} a function of its "
                    "parents and new roots for its noise."
                )
        maximum = NoisyMax(dict.fromkeys(sources, identity), order=gate.order)
        self._nodes[node.name] = node.replace(table=maximum)
        self._copy_node(self._nodes[node.name])

    def _try_copy_table(self, node: Node) -> bool:
        """Add a copy that equals `node` if their parents agree. Return False if the coupling matters."""
        is_deterministic = _is_deterministic(node.table)
        if is_deterministic.all():
            self._copy_node(node)
            return True
        parents = [*node.parents, *(self.copies[parent] for parent in node.parents if parent in self.copies)]
        shape = [len(self._nodes[parent].states) for parent in parents]
        if prod(shape) * len(node.states) ** 2 > _MAX_COUPLING_ENTRIES:
            return False
        indices = dict(zip(parents, np.indices(shape), strict=True))
        factual = tuple([indices[parent] for parent in node.parents])
        hypothetical = tuple([indices[self.copies.get(parent, parent)] for parent in node.parents])
        is_same_row = np.asarray(np.equal(factual, hypothetical).all(axis=0))
        is_undetermined = ~(is_same_row | is_deterministic[factual] | is_deterministic[hypothetical])
        if is_undetermined.any() and self.compute_posterior(parents)[is_undetermined].any():
            return False
        independent = node.table[hypothetical][..., None, :]
        table = np.where(is_same_row[..., None, None], np.eye(len(node.states)), independent)
        name = self.copies[node.name] = make_unused_name(node.name, self._nodes)
        self._nodes[name] = Node(name, node.states, table, [*parents, node.name])
        return True


def _is_deterministic(table: Array) -> Array:
    """Return whether each row of `table` has exactly one nonzero entry."""
    return np.asarray(np.count_nonzero(table, axis=-1) == 1)
