"""Causal queries: the roles of the variables, the values that they can be set to, and graph surgery."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from sepset.errors import EvidenceError, ModelError, format_names
from sepset.graph import Dag
from sepset.graph.names import Arc, Names, list_endpoints, validate_arcs, validate_known_names
from sepset.graph.traversal import find_reachable
from sepset.model.cpds.table import Table
from sepset.model.intervention import build_intervention_row
from sepset.model.labels import find_state_index, resolve_evidence_number
from sepset.network import Network
from sepset.network.evidence import Evidence

type CausalGraph = Dag | Network[Any] | Iterable[Arc]
type Variables = tuple[str, ...]


class CausalQuery(NamedTuple):
    """P(outcomes | do(treatments), given), where the `hidden` variables are never observed."""

    dag: Dag
    outcomes: Variables
    treatments: Variables
    given: Variables = ()
    hidden: Variables = ()

    def __str__(self) -> str:
        return f"{', '.join(self.treatments)} on {', '.join(self.outcomes)}"

    @property
    def covariates(self) -> set[str]:
        """The observed variables that have no role in the query."""
        return set(self.dag).difference(self.outcomes, self.treatments, self.given, self.hidden)

    def find_ancestral_set(self, variables: Iterable[str]) -> set[str]:
        """Return `variables` and their ancestors in the graph without the arcs into the treatments."""
        treatments = set(self.treatments)
        return find_reachable(variables, lambda name: () if name in treatments else self.dag.parents(name))


def build_causal_query(
    graph: CausalGraph,
    outcome: Names,
    do: Names,
    given: Names | None = (),
    hidden: Names | None = (),
    bidirected: Iterable[Arc] = (),
) -> CausalQuery:
    """Validate the names, each of which must be in `graph` and have only one role."""
    dag = graph.dag if isinstance(graph, Network) else graph if isinstance(graph, Dag) else Dag(graph)
    if pairs := validate_arcs(bidirected):
        if not isinstance(graph, Dag | Network):  # a list of arcs omits a variable with only bidirected ones
            dag = Dag(dag.arcs, list_endpoints([*dag.arcs, *pairs]))
        dag = dag.with_hidden_causes(pairs)
    arguments = {"an outcome": outcome, "a treatment": do, "given": given, "hidden": hidden}
    try:
        roles = {role: validate_known_names(names, dag) for role, names in arguments.items()}
    except ModelError as error:  # the error is in the query, not in the graph
        raise EvidenceError(str(error)) from None
    roles["hidden"] = tuple(dict.fromkeys(roles["hidden"] + dag.hidden))
    for role in "an outcome", "a treatment":
        if not roles[role]:
            raise EvidenceError(f"A causal query needs {role}, and none is named.")
    for first, second in combinations(roles, 2):
        if overlap := dag.in_order(set(roles[first]) & set(roles[second])):
            raise EvidenceError(
                f"{format_names(overlap)} cannot be both {first} and {second}. Remove it from one."
            )
    return CausalQuery(dag, *roles.values())


def require_network(network: object) -> Network[Any]:
    """Return `network` if it is a `Network`, for the queries that a graph alone cannot answer."""
    if not isinstance(network, Network):
        raise ModelError(
            f"This query needs a Network with its tables, not a {type(network).__name__}. "
            "With a graph and data, use estimate or estimate_effect."
        )
    return network


def validate_conditions(given: object) -> Evidence:
    """Return the `given` argument as a mapping."""
    if given is not None and not isinstance(given, Mapping):
        raise EvidenceError(
            f"given= maps each variable to a state, as in {{'Age': 'old'}}, but got {given!r}."
        )
    return given or {}


def mutilate_graph(dag: Dag, *, into: Iterable[str] = (), out_of: Iterable[str] = ()) -> Dag:
    """Return `dag` without the arcs into the variables `into`, and without those out of `out_of`."""
    heads, tails = set(into), set(out_of)
    return Dag.from_parents(
        {
            name: [] if name in heads else [tail for tail in dag.parents(name) if tail not in tails]
            for name in dag
        }
    )


class Domain(NamedTuple):
    """The states of the variable `name`, and its bin edges if it has any. A continuous one has neither."""

    name: str
    states: tuple[str, ...]
    bins: Sequence[float] = ()

    def build_row(self, value: object) -> Table:
        """Build the distribution that setting the variable to `value` gives, or else the number itself."""
        if not self.states:
            return np.array([resolve_evidence_number(self.name, value)])
        return build_intervention_row(self.name, self.states, value, self.bins)

    def is_unknown_label(self, value: object) -> bool:
        """Return whether `value` is a scalar that matches none of the states."""
        return np.isscalar(value) and find_state_index(self.states, value) is None


type Domains = Mapping[str, Domain]


def format_stratum(states: Mapping[str, int], domains: Domains) -> str:
    """Format state indices by variable as `A='a', B='b'`, in the order of `domains`."""
    return ", ".join(f"{name}={domains[name].states[states[name]]!r}" for name in domains if name in states)
