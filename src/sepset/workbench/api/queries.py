"""API methods for inference and d-separation."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta, Struct

import sepset as ss
from sepset._utils.text import format_log_probability, format_significant
from sepset.graph.d_separation import find_d_connected
from sepset.results.estimates import EstimatedNumber
from sepset.results.serialization import to_json_value
from sepset.workbench.api.registry import Json, register_method
from sepset.workbench.continuous.marginals import compute_hybrid_marginals, serialize_marginals
from sepset.workbench.decisions.query import DecisionQuery, serialize_strategy
from sepset.workbench.document import StaticModel
from sepset.workbench.session import Session

_MAX_TRAIL_COUNT = 5


class CompoundFinding(Struct, forbid_unknown_fields=True):
    """A finding that JSON has no type for. It has exactly one of the fields."""

    likelihood: list[float] | None = None
    range: tuple[float | None, float | None] | None = None

    def __post_init__(self) -> None:
        if (self.likelihood is None) == (self.range is None):
            raise ValueError("Expected either `likelihood` or `range`")

    def to_finding(self) -> ss.Likelihood | ss.Range:
        return ss.Range(*self.range) if self.range else ss.Likelihood(self.likelihood or [])


type JsonEvidence = dict[str, str | float | set[str] | CompoundFinding]
type Interventions = dict[str, str | float]


def convert_evidence(evidence: JsonEvidence | None) -> dict[str, Any]:
    """Convert JSON evidence to the form that the library takes."""
    return {
        name: value.to_finding() if isinstance(value, CompoundFinding) else value
        for name, value in (evidence or {}).items()
    }


def prepare_query(
    network: StaticModel, evidence: JsonEvidence | None, do: Interventions | None, target: str | None = None
) -> tuple[ss.Network[Any], dict[str, Any]]:
    """Return the network after the interventions, and the converted evidence.

    For an influence diagram it is the network of the optimal strategy. An analysis that varies findings or
    parameters names its `target`, which must then be independent of the strategy.
    """
    if not isinstance(network, ss.InfluenceDiagram):
        return network.do(do) if do else network, convert_evidence(evidence)
    query = DecisionQuery(network, convert_evidence(evidence), do)
    if target is None:
        return query.strategy_network, query.chance_evidence
    query.require_independence_of_strategy(target)
    return query.chance_network, query.chance_evidence


@register_method("query", is_expensive=True)
def compute_marginals(
    session: Session,
    evidence: JsonEvidence | None = None,
    do: Interventions | None = None,
    variables: list[str] | None = None,
    seconds: Annotated[float, Meta(gt=0, le=600)] | None = None,
    refine: bool = False,
) -> Json:
    """Compute the marginals or, if `seconds` is given, estimate them by sampling for that long.

    Continuous variables may need sampling in any case. `refine` then draws more samples.
    """
    version = session.document.version
    response: Json = {"edition": version.network_revision}
    network = version.query_network
    if isinstance(network, ss.InfluenceDiagram):
        query = DecisionQuery(network, convert_evidence(evidence), do)
        response["strategy"], findings = serialize_strategy(query), query.chance_evidence
        network, variables = query.select_known_variables(variables)
    else:
        network, findings = prepare_query(network, evidence, do)
    marginals: Mapping[str, Any]
    if variables == []:
        marginals, log_probability = {}, None
    elif seconds is not None:
        marginals = network.marginals(findings, variables=variables, method="sample", seconds=seconds)
        log_probability = None
    elif isinstance(network, ss.Network) and not network.is_discrete:
        marginals, log_probability = compute_hybrid_marginals(network, findings, variables, is_refined=refine)
    else:
        marginals = network.marginals(findings, variables=variables)
        log_probability = network.log_probability(findings) if findings else None
    return response | serialize_marginals(network, marginals) | serialize_probability(log_probability)


@register_method("mpe", is_expensive=True)
def find_mpe(session: Session, evidence: JsonEvidence | None = None, do: Interventions | None = None) -> Json:
    network, findings = prepare_query(session.network, evidence, do)
    explanation = network.mpe(findings)
    return {"assignment": explanation.assignment, **serialize_probability(explanation.log_probability)}


def serialize_probability(log_probability: float | None) -> Json:
    text = None if log_probability is None else format_log_probability(log_probability)
    if text and isinstance(log_probability, EstimatedNumber) and log_probability.stderr:
        # An estimate resolves about two digits.
        mantissa, separator, exponent = text.partition("e")
        text = f"≈{format_significant(float(mantissa), 2)}{separator}{exponent}"
    return {"log_probability": to_json_value(log_probability), "probability_text": text}


@register_method("influences")
def find_connected_variables(
    session: Session, variable: str, evidence: JsonEvidence | None = None, do: Interventions | None = None
) -> Json:
    dag, findings = _prepare_graph(session.network, evidence, do)
    observed, soft_observed = _split_observed(dag, findings, do, [variable])
    return {
        "blanket": dag.markov_blanket(variable),
        "connected": dag.in_order(find_d_connected(dag, [variable], observed, soft_observed) - {variable}),
    }


@register_method("trail")
def explain_separation(
    session: Session, x: str, y: str, evidence: JsonEvidence | None = None, do: Interventions | None = None
) -> Json:
    dag, findings = _prepare_graph(session.network, evidence, do)
    observed, soft_observed = _split_observed(dag, findings, do, [x, y])
    # Soft evidence is equivalent to an observed child: it opens colliders, and blocks no trail.
    children = [f"⟨the likelihood on {name}⟩" for name in soft_observed]
    dag = dag.with_variables(children).with_arcs(list(zip(soft_observed, children, strict=True)))
    result = dag.explain_separation(x, y, [*observed, *children], limit=_MAX_TRAIL_COUNT)
    trails = [{**trail.to_dict(), "reasons": list(map(str, trail.junctions))} for trail in result.trails]
    return {"separated": result.separated, "trails": trails, "more_trails": result.more_trails}


def _prepare_graph(
    network: StaticModel, evidence: JsonEvidence | None, do: Interventions | None
) -> tuple[ss.Dag, dict[str, Any]]:
    findings = convert_evidence(evidence)
    if isinstance(network, ss.InfluenceDiagram):
        return DecisionQuery(network, findings, do).build_graph(), findings
    return (network.do(do) if do else network).dag, findings


def _split_observed(
    dag: ss.Dag, findings: dict[str, Any], do: Interventions | None, targets: list[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the variables with a known state, except `targets`, and those with soft evidence."""
    observed = {*(do or ()), *(name for name, value in findings.items() if isinstance(value, str | float))}
    return dag.in_order(observed.difference(targets)), dag.in_order(findings.keys() - observed)
