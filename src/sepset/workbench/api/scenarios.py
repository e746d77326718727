"""The API method that compares the posteriors of some targets across scenarios."""

from typing import Annotated, Any

from msgspec import Meta, Struct

import sepset as ss
from sepset import progress
from sepset.decision.utility_values import compute_utility_values
from sepset.errors import EvidenceError, SepsetError, describe_unknown_variable
from sepset.results.serialization import to_json_value
from sepset.workbench.api.queries import Interventions, JsonEvidence, convert_evidence, prepare_query
from sepset.workbench.api.registry import Json, register_method
from sepset.workbench.decisions.query import DecisionQuery
from sepset.workbench.document import StaticModel
from sepset.workbench.errors import JobCancelledError, serialize_error
from sepset.workbench.session import Session

MAX_SCENARIO_COUNT = 50
MAX_TARGET_COUNT = 100


class Scenario(Struct, forbid_unknown_fields=True):
    evidence: JsonEvidence | None = None
    do: Interventions | None = None


@register_method("compare", is_expensive=True)
def compare_scenarios(
    session: Session,
    targets: Annotated[list[str], Meta(max_length=MAX_TARGET_COUNT)],
    scenarios: Annotated[list[Scenario], Meta(max_length=MAX_SCENARIO_COUNT)],
    sample: bool = False,
) -> Json:
    """Evaluate each scenario separately. One that fails has an `error`, and does not affect the others."""
    version = session.document.version
    model = version.query_network
    for name in targets:
        if name not in model:
            raise EvidenceError(describe_unknown_variable(name, model))
    results = []
    for scenario in progress.iterate_with_progress("Comparing scenarios", scenarios):
        try:
            results.append(_evaluate_scenario(model, list(dict.fromkeys(targets)), scenario, sample))
        except JobCancelledError:
            raise
        except SepsetError as error:
            error.args = (str(error).removeprefix("In the scenario 0: "),)
            results.append(serialize_error(error)[1])
    return {"edition": version.network_revision, "scenarios": results}


def _evaluate_scenario(model: StaticModel, targets: list[str], scenario: Scenario, is_sampled: bool) -> Json:
    if not isinstance(model, ss.InfluenceDiagram):
        return _compute_posteriors(*prepare_query(model, scenario.evidence, scenario.do), targets, is_sampled)
    query = DecisionQuery(model, convert_evidence(scenario.evidence), scenario.do)
    strategy, network, findings = query.strategy, query.strategy_network, query.chance_evidence
    result = _compute_posteriors(network, findings, [name for name in targets if name in network], is_sampled)
    if utility_names := set(targets).intersection(model.utilities):
        utilities = compute_utility_values(query.diagram, network, findings)
        result["values"] |= {name: [utilities[name]] for name in utility_names if name in utilities}
    return result | {"expected_utility": strategy.expected_utility, "optimal": strategy.exact}


def _compute_posteriors(
    network: ss.Network[Any], findings: dict[str, Any], targets: list[str], is_sampled: bool
) -> Json:
    """Return the `values` of each target (probabilities, or mean and std), and the `estimated` targets."""
    if not targets:
        return {"values": {}, "estimated": []}
    frame = network.compare_scenarios(targets, [findings], method="sample" if is_sampled else "auto")
    values: dict[str, list[Any]] = {name: [] for name in targets}
    names = frame.columns.get_level_values("variable")
    for name, value in zip(names, frame.to_numpy()[0].tolist(), strict=True):
        values[name].append(to_json_value(value))
    return {"values": values, "estimated": frame.attrs["estimated"]}
