"""API methods for the policies of an influence diagram, and for the value of information."""

from math import isnan
from typing import Annotated

import numpy as np
from msgspec import Meta

import sepset as ss
from sepset.errors import ModelError, suggest_choices
from sepset.model.labels import get_state_index
from sepset.workbench.api.queries import Interventions, JsonEvidence, convert_evidence
from sepset.workbench.api.registry import DEFAULT_ITEM_LIMIT, Index, ItemLimit, Json, register_method
from sepset.workbench.decisions.query import DecisionQuery, serialize_options
from sepset.workbench.errors import RequestError
from sepset.workbench.session import Session

type _RowCount = Annotated[int, Meta(ge=0, le=10_000)]


@register_method("options", is_expensive=True)
def compare_options(
    session: Session, evidence: JsonEvidence | None = None, do: Interventions | None = None
) -> Json:
    return {"decisions": serialize_options(_prepare_diagram(session, evidence, do))}


@register_method("policy", is_expensive=True)
def get_policy_page(
    session: Session,
    decision: str,
    evidence: JsonEvidence | None = None,
    do: Interventions | None = None,
    where: dict[str, str] | None = None,
    start: Index = 0,
    count: _RowCount = 100,
) -> Json:
    """Return a page of the optimal policy, without the rows that no strategy can reach."""
    query = _prepare_open_decision(session, decision, evidence, do)
    policy = query.strategy.policies[decision]
    utilities, _, probabilities = policy._values
    states = [query.diagram[name].states for name in policy.observations]
    is_matching = np.ones(policy.choices.shape, bool)
    for name, state in (where or {}).items():
        index = get_state_index(state, name, query.diagram[name].states, "where")
        if name in policy.observations:  # the policy is the same for every state of any other variable
            is_state = np.arange(len(query.diagram[name].states)) == index
            np.moveaxis(is_matching, policy.observations.index(name), 0)[~is_state] = False
    rows = np.flatnonzero(is_matching.ravel() & ~np.isnan(utilities).all(axis=1))
    return {
        "observations": policy.observations,
        "options": policy.options,
        "exact": query.strategy.exact,
        "matching": len(rows),
        "impossible": int(is_matching.sum()) - len(rows),
        "rows": [
            {
                "index": row,
                "labels": [
                    labels[index]
                    for labels, index in zip(states, np.unravel_index(row, is_matching.shape), strict=True)
                ],
                "probability": probabilities.item(row),
                "choice": policy.options[policy.choices.item(row)],
                "best": policy._get_row_best_options(row),
                "utilities": [None if isnan(value) else value for value in utilities[row].tolist()],
            }
            for row in rows[start : start + count].tolist()
        ],
    }


@register_method("information", is_expensive=True)
def rank_information(
    session: Session,
    decision: str,
    evidence: JsonEvidence | None = None,
    do: Interventions | None = None,
    top: ItemLimit = DEFAULT_ITEM_LIMIT,
) -> Json:
    """Rank every chance variable that could be observed before `decision`, and is not yet."""
    query = _prepare_open_decision(session, decision, evidence, do)
    if not query.strategy.exact:
        raise RequestError(
            "The value of information compares optimal strategies, but this one is only a local optimum. "
            "Click an option of some decisions, or choose perfect recall in Inspect."
        )
    diagram = query.diagram
    consequences, parents = set(diagram.dag.descendants(decision)), diagram[decision].parents
    names = [
        node.name
        for node in diagram.nodes
        if isinstance(node, ss.Node) and node.name not in query.evidence and node.name not in (do or ())
    ]
    candidates = [name for name in names if name not in consequences and name not in parents]
    tests = ss.rank_tests(diagram, decision, query.evidence, tests=candidates)
    return {
        **tests[:top].to_dict(),
        "total": len(tests),
        "known": [name for name in names if name in parents],
        "consequences": [name for name in names if name in consequences],
    }


def _prepare_diagram(
    session: Session, evidence: JsonEvidence | None, do: Interventions | None
) -> DecisionQuery:
    if not isinstance(diagram := session.network, ss.InfluenceDiagram):
        raise ModelError("The network has no decisions.")
    return DecisionQuery(diagram, convert_evidence(evidence), do)


def _prepare_open_decision(
    session: Session, decision: str, evidence: JsonEvidence | None, do: Interventions | None
) -> DecisionQuery:
    query = _prepare_diagram(session, evidence, do)
    if decision not in (decisions := query.diagram.decisions):
        raise ModelError(f"There is no decision {decision!r}. {suggest_choices(decision, decisions)}")
    if decision in query.fixed_options:
        raise RequestError(f"The decision {decision!r} is fixed. Click its option again to reopen it.")
    return query
