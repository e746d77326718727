"""API methods for diagnosis, explanation, sensitivity analysis and model checking."""

from typing import Any

import sepset as ss
from sepset.results.record_list import RecordList
from sepset.workbench.api.queries import Interventions, JsonEvidence, prepare_query
from sepset.workbench.api.registry import DEFAULT_ITEM_LIMIT, ItemLimit, Json, register_method
from sepset.workbench.decisions.query import build_chance_network
from sepset.workbench.document import StaticModel
from sepset.workbench.errors import RequestError
from sepset.workbench.session import Session


@register_method("faults", is_expensive=True)
def rank_faults(
    session: Session,
    targets: list[str] | None = None,
    evidence: JsonEvidence | None = None,
    do: Interventions | None = None,
    top: ItemLimit = DEFAULT_ITEM_LIMIT,
) -> Json:
    network, findings = prepare_query(session.network, evidence, do)
    return _serialize_records(ss.rank_faults(network, targets, findings), top)


@register_method("tests", is_expensive=True)
def rank_tests(
    session: Session,
    targets: list[str] | None = None,
    evidence: JsonEvidence | None = None,
    do: Interventions | None = None,
    per_cost: bool = False,
    top: ItemLimit = DEFAULT_ITEM_LIMIT,
) -> Json:
    if isinstance(session.network, ss.InfluenceDiagram):
        raise RequestError("An influence diagram ranks tests by expected utility. Use `information`.")
    network, findings = prepare_query(session.network, evidence, do)
    # Passing the interventions as evidence too excludes their variables from the candidate tests.
    forced = {name: state for name, state in (do or {}).items() if name not in (targets or ())}
    return _serialize_records(ss.rank_tests(network, targets, forced | findings, per_cost=per_cost), top)


@register_method("impacts", is_expensive=True)
def compute_impacts(
    session: Session,
    variable: str,
    state: str,
    evidence: JsonEvidence | None = None,
    do: Interventions | None = None,
    top: ItemLimit = DEFAULT_ITEM_LIMIT,
) -> Json:
    network, findings = prepare_query(session.network, evidence, do, variable)
    return _serialize_records(ss.impacts(network, variable, findings, state=state), top)


@register_method("conflict", is_expensive=True)
def measure_conflict(
    session: Session,
    evidence: JsonEvidence,
    do: Interventions | None = None,
    top: ItemLimit = DEFAULT_ITEM_LIMIT,
) -> Json:
    return _serialize_records(ss.conflict(*prepare_query(session.network, evidence, do)), top)


@register_method("tornado", is_expensive=True)
def compute_tornado(
    session: Session,
    variable: str,
    state: str,
    evidence: JsonEvidence | None = None,
    do: Interventions | None = None,
    spread: float = 0.1,
    relative: bool = False,
    top: ItemLimit = DEFAULT_ITEM_LIMIT,
) -> Json:
    network, findings = prepare_query(session.network, evidence, do, variable)
    sensitivity = ss.sensitivity(
        network, variable, state, findings, variables=_list_tunable_variables(session.network, do)
    )
    return _serialize_records(sensitivity.tornado(spread, relative=relative), top)


@register_method("suggest", is_expensive=True)
def suggest_changes(
    session: Session,
    variable: str,
    state: str,
    evidence: JsonEvidence | None = None,
    do: Interventions | None = None,
    at_least: float | None = None,
    at_most: float | None = None,
    top: ItemLimit = DEFAULT_ITEM_LIMIT,
) -> Json:
    network, findings = prepare_query(session.network, evidence, do, variable)
    tunable = _list_tunable_variables(session.network, do)
    suggestions = ss.suggest(
        network, variable, state, findings, at_least=at_least, at_most=at_most, variables=tunable
    )
    return _serialize_records(suggestions, top)


@register_method("strengths", is_expensive=True)
def compute_arc_strengths(session: Session) -> Json:
    return ss.arc_influences(_get_chance_network(session)).to_dict()


@register_method("check", is_expensive=True)
def check_model(session: Session, top: ItemLimit = DEFAULT_ITEM_LIMIT) -> Json:
    remarks = ss.check_model(_get_chance_network(session))
    return {**_serialize_records(remarks, top), "counts": remarks.counts}


def _get_chance_network(session: Session) -> ss.Network[Any]:
    network = session.network
    return build_chance_network(network) if isinstance(network, ss.InfluenceDiagram) else network


def _serialize_records(records: RecordList[Any], limit: int) -> Json:
    return {**records[:limit].to_dict(), "total": len(records)}


def _list_tunable_variables(network: StaticModel, do: Interventions | None) -> list[str]:
    """List the chance variables whose tables no intervention has replaced."""
    return [node.name for node in network.nodes if node._IS_CHANCE and node.name not in (do or ())]
