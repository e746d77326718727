"""Diagnosis of evidence with probability zero: a minimal set of conflicting findings and interventions."""

from collections.abc import Iterable

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.text import escape_unprintable
from sepset.errors import ImpossibleEvidence
from sepset.inference.engine import find_minimal_conflict, is_proved_impossible
from sepset.inference.gate_decomposition import flatten_network
from sepset.inference.query import EncodedEvidence, decode_evidence, encode_evidence
from sepset.model import Node
from sepset.network.session import InferenceSession, create_engine

_MAX_LISTED_FINDINGS = 20


def diagnose_impossible_evidence(
    session: InferenceSession, encoded: EncodedEvidence, memory_limit: float | None, subject: str
) -> ImpossibleEvidence:
    """Return an error that names a minimal conflict within `encoded`. `subject` starts its message."""
    states, weights = decode_evidence(session.flat_network, encoded)
    conflict = sorted(find_minimal_conflict(session.engine, encoded, memory_limit))
    states = {variable: states[variable] for variable in conflict if variable in states}
    weights = {variable: weights[variable] for variable in conflict if variable in weights}
    interventions = _find_conflicting_interventions(session, states, weights, memory_limit)
    terms = [f"do({_format_allowed_states(node, np.flatnonzero(node.table))})" for node in interventions]
    for variable in conflict:
        allowed = [states[variable]] if variable in states else np.flatnonzero(weights[variable])
        terms.append(_format_allowed_states(session.nodes[variable], allowed))
    return ImpossibleEvidence(
        escape_unprintable(
            f"{subject} is impossible: {describe_conflict(terms)}, or correct the zeros in the tables."
        ),
        [session.variables[variable] for variable in conflict],
        [node.name for node in interventions],
    )


def describe_conflict(terms: list[str]) -> str:
    """Return a clause on the conflicting `terms`, such as "A=yes", and the advice to retract one."""
    if len(terms) == 1:
        return f"{terms[0]} can never occur. Retract it"
    return f"{join_findings(terms)} cannot occur together. Retract one of them"


def join_findings(terms: list[str]) -> str:
    """Join `terms` as in "A=yes, B=no and C=3". A long list is abbreviated."""
    *leading, last = terms
    if len(terms) > _MAX_LISTED_FINDINGS:
        leading[_MAX_LISTED_FINDINGS - 2 :] = [f"{len(terms) - _MAX_LISTED_FINDINGS + 1:,} more findings"]
    return f"{', '.join(leading)} and {last}" if leading else last


def _find_conflicting_interventions(
    session: InferenceSession, states: dict[int, int], weights: dict[int, Array], memory_limit: float | None
) -> list[Node]:
    """Return a minimal set of intervened nodes under which the findings `states` and `weights` conflict.

    An intervention is excluded if the findings remain impossible when its distribution is made uniform.
    """
    nodes, indices = session.nodes, dict(session.layout.indices)
    ancestors = {*states, *weights}
    for index in reversed(session.topological_order):
        if index in ancestors:
            ancestors.update(indices[parent] for parent in nodes[index].parents)
    conflicting = []
    for index in sorted(ancestors):
        node = nodes[index]
        if node.name not in session.intervened or node.table.all():
            continue
        uniform = node.replace(table=np.full(len(node.states), 1 / len(node.states)))
        relaxed_nodes = (*nodes[:index], uniform, *nodes[index + 1 :])
        relaxed = flatten_network(relaxed_nodes, indices, session.topological_order)
        if is_proved_impossible(
            create_engine(relaxed), encode_evidence(relaxed, states, weights), memory_limit
        ):
            nodes = relaxed_nodes
        else:
            conflicting.append(node)
    return conflicting


def _format_allowed_states(node: Node, state_indices: Iterable[int]) -> str:
    states = [node.states[index] for index in state_indices]
    return f"{node.name}={states[0]}" if len(states) == 1 else f"{node.name} in {{{', '.join(states)}}}"
