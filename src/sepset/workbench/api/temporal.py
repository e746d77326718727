"""The API method for inference in a dynamic network."""

import math
from typing import Annotated

from msgspec import Meta

from sepset.errors import ImpossibleEvidence, TooLarge
from sepset.network.evidence import Likelihood
from sepset.temporal.dynamic_network import DynamicNetwork
from sepset.temporal.lags import LaggedVariable, format_unrolled_name
from sepset.workbench.api.queries import Interventions, JsonEvidence, convert_evidence, serialize_probability
from sepset.workbench.api.registry import Json, register_method
from sepset.workbench.errors import RequestError
from sepset.workbench.session import Session
from sepset.workbench.temporal import findings
from sepset.workbench.temporal.template import MAX_STEP_COUNT

_MAX_PROBABILITY_COUNT = 500_000


@register_method("beliefs", is_expensive=True)
def compute_beliefs(
    session: Session,
    steps: Annotated[int, Meta(ge=1, le=MAX_STEP_COUNT)],
    evidence: JsonEvidence | None = None,
    do: Interventions | None = None,
    smooth: bool = False,
) -> Json:
    """Compute the marginals of every variable at each step, by filtering or smoothing."""
    version = session.document.version
    if not isinstance(network := version.query_model, DynamicNetwork):
        raise RequestError("The network is not dynamic. Call `query` instead.")
    if (count := steps * sum(len(node.states) for node in network.nodes)) > _MAX_PROBABILITY_COUNT:
        raise TooLarge(
            f"{steps:,} steps have {count:,} probabilities, and the workbench's limit is "
            f"{_MAX_PROBABILITY_COUNT:,}. Choose fewer steps."
        )
    step_findings = findings.split_by_step(network, convert_evidence(evidence), steps)
    intervened = findings.apply_interventions(network, do or {}, steps)
    try:
        beliefs = intervened.smooth(step_findings) if smooth else intervened.filter(step_findings)
    except ImpossibleEvidence as error:
        parents = [LaggedVariable.parse(name, network) for name in error.findings]
        step = vars(error)["step"]
        error.findings = tuple(
            [findings.format_finding_name(network, name, step - lag) for name, lag in parents]
        )
        raise
    # A dynamic network takes weights above 1 as densities. As in `query`, divide them by the largest.
    likelihoods = [
        value.weights for step in step_findings for value in step.values() if isinstance(value, Likelihood)
    ]
    log_probability = beliefs.log_likelihood - sum(math.log(max(1, *weights)) for weights in likelihoods)
    return {
        "edition": version.network_revision,
        "marginals": {
            format_unrolled_name(variable, step): probabilities
            for variable in network
            for step, probabilities in enumerate(beliefs.to_numpy(variable).tolist())
        },
        **serialize_probability(log_probability if evidence else None),
    }
