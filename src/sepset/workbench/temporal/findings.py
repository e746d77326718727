"""Findings on a dynamic network. The API keys them as in the unrolled network, such as `Rain[3]`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sepset.errors import EvidenceError, describe_unknown_variable
from sepset.network.evidence import is_missing_value
from sepset.temporal.dynamic_network import DynamicNetwork
from sepset.temporal.lags import format_unrolled_name, parse_unrolled_name


def format_finding_name(network: DynamicNetwork, variable: str, step: int) -> str:
    """Return the key of a finding at `step`. That of a static or terminal variable is its name."""
    return variable if _occurs_once(network, variable) else format_unrolled_name(variable, step)


def parse_finding_name(network: DynamicNetwork, name: str, step_count: int) -> tuple[str, int]:
    """Return the variable and the step. A static variable is at step 0, and a terminal one at the last."""
    if _occurs_once(network, name):
        return name, 0 if name in network.static else step_count - 1
    variable, step = parse_unrolled_name(name) or (name, None)
    if variable not in network:
        raise EvidenceError(describe_unknown_variable(variable, network))
    if _occurs_once(network, variable):
        raise EvidenceError(
            f"{variable!r} is static or terminal, so its finding has no step, unlike {name!r}."
        )
    if step is None:
        raise EvidenceError(f"A finding on {name!r} needs a step, as in {format_unrolled_name(name, 0)!r}.")
    if step >= step_count:
        raise EvidenceError(f"The finding on {name!r} is after the last step, {step_count - 1}.")
    return variable, step


def split_by_step(
    network: DynamicNetwork, findings: Mapping[str, Any], step_count: int
) -> list[dict[str, Any]]:
    """Return each step's findings, as `DynamicNetwork.filter` takes them."""
    steps: list[dict[str, Any]] = [{} for _ in range(step_count)]
    for name, value in findings.items():
        variable, step = parse_finding_name(network, name, step_count)
        steps[step][variable] = value
    return steps


def merge_steps(network: DynamicNetwork, steps: Sequence[Any]) -> dict[str, Any]:
    """Return the findings of a list of `steps`, each in any form that the library takes, under their keys."""
    findings: dict[str, Any] = {}
    for step, evidence in enumerate(steps):
        for variable, value in network._session.encoder.convert_to_mapping(evidence).items():
            name = format_finding_name(network, variable, step)
            if not is_missing_value(value) and findings.setdefault(name, value) != value:
                raise EvidenceError(f"{name!r} is static or terminal, so it can have only one finding.")
    return findings


def count_steps(names: Iterable[str]) -> int:
    """Return the number of steps up to the last of the findings with these `names`, which is at least 1."""
    return 1 + max((parsed[1] for name in names if (parsed := parse_unrolled_name(name))), default=0)


def apply_interventions(
    network: DynamicNetwork, do: Mapping[str, str | float], step_count: int
) -> DynamicNetwork:
    """Return `network` after each intervention at its step."""
    steps_by_intervention: dict[tuple[str, str | float], list[int]] = {}
    for name, state in do.items():
        variable, step = parse_finding_name(network, name, step_count)
        steps_by_intervention.setdefault((variable, state), []).append(step)
    for (variable, state), steps in steps_by_intervention.items():
        network = network.do({variable: state}, None if _occurs_once(network, variable) else steps)
    return network


def _occurs_once(network: DynamicNetwork, variable: str) -> bool:
    return variable in network.static or variable in network.terminal
