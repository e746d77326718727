"""Evidence, query targets and interventions, parsed from NAME=STATE arguments.

Names and states may contain any character, even `=` and `,`, so the model determines where text is split.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any

from cyclopts import Group, Parameter

import sepset as ss
from sepset.cli.console import UsageError
from sepset.cli.options import list_assignment_splits, parse_variable_names, split_assignments
from sepset.errors import EvidenceError, describe_unknown_variable, format_names, suggest_choices
from sepset.model.cpds.table import ROW_SUM_TOLERANCE
from sepset.model.labels import find_state_index, resolve_evidence_number, resolve_evidence_state
from sepset.network.definition import NetworkDefinition

Finding = str | float | frozenset[str] | ss.Likelihood | ss.Range
_NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_RANGE = re.compile(rf"\s*({_NUMBER})?\s*(?<!\.)\.\.(?!\.)\s*({_NUMBER})?\s*")
_COMPARISON = re.compile(rf"(.+)([<>])(=?)\s*({_NUMBER})\s*", re.DOTALL)
_JSON_FORMS = '{"NAME": "STATE"} or {"NAME": ["A", "B"]}'


@Parameter(name="*", group=Group("Evidence", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class EvidenceArguments:
    evidence: Annotated[
        tuple[str, ...],
        Parameter(
            alias="-e",
            metavar="NAME=STATE",
            allow_leading_hyphen=True,
            help="A finding; NAME=A,B means one of those states. A numeric variable takes NAME=180, "
            "NAME=170..180 or 'NAME>180', in quotes. Repeat it for each variable.",
        ),
    ] = ()
    likelihood: Annotated[
        tuple[str, ...],
        Parameter(
            alias="-l",
            metavar="NAME=WEIGHTS",
            allow_leading_hyphen=True,
            help="Likelihood (virtual) evidence: a weight for each state in order, as in Flu=0.2,0.8.",
        ),
    ] = ()
    case: Annotated[
        str | None, Parameter(metavar="NAME", help="Use the findings of a case that is saved in the model.")
    ] = None
    evidence_file: Annotated[
        str | None, Parameter(metavar="FILE", help="Use the findings of a UAI or Ergo evidence file.")
    ] = None

    def parse_evidence(self, net: NetworkDefinition[Any]) -> dict[str, Finding]:
        """Return the findings of all the options. One variable may have several only if they are ranges."""
        merged: dict[str, Finding] = {}
        for name, finding in self._iterate_findings(net):
            previous = merged.setdefault(name, finding)
            if isinstance(previous, ss.Range) and isinstance(finding, ss.Range):
                low, high = max(previous.low, finding.low), min(previous.high, finding.high)
                if low > high:
                    raise EvidenceError(f"The ranges that are given for {name!r} do not overlap.")
                merged[name] = ss.Range(low, high)
            elif previous != finding:
                first, second = map(_describe_finding, (previous, finding))
                raise EvidenceError(
                    f"{name!r} is given twice, as {first} and as {second}. "
                    "Give it once; for one of several states, write NAME=A,B."
                )
        return merged

    def _iterate_findings(self, net: Any) -> Iterator[tuple[str, Finding]]:
        if self.case is not None:
            if self.case not in net.cases:
                raise EvidenceError(
                    f"There is no saved case {self.case!r}. {suggest_choices(self.case, net.cases)}"
                )
            yield from net.cases[self.case].items()
        if self.evidence_file is not None:
            yield from ss.load_evidence(self.evidence_file, net).items()
        for text in self.evidence:
            yield from parse_findings(net, text)
        for text in self.likelihood:
            yield _parse_likelihood(text)


NO_EVIDENCE = EvidenceArguments()


def parse_findings(net: NetworkDefinition[Any], text: str) -> list[tuple[str, Finding]]:
    """Parse one `--evidence` argument.

    The value is matched as an exact state, an equivalent spelling, a number, a set of states and a range, in
    that order. Failing those, `text` is read as several findings, a comparison or JSON.
    Ambiguity is an error.
    """
    splits = list_assignment_splits(text)
    candidates = [(net[name], value) for name, value in splits if name in net]
    candidates = candidates or [(net[name.strip()], value) for name, value in splits if name.strip() in net]
    matchers: Sequence[Callable[[ss.Node, str], list[Finding]]] = (
        _match_exact_state,
        _match_equivalent_state,
        _match_number,
        _match_state_sets,
        _match_range,
    )
    for match_value in matchers:
        matches = [(node.name, finding) for node, value in candidates for finding in match_value(node, value)]
        if len(matches) == 1:
            return matches
        if matches:
            meanings = " or ".join(
                f"{name!r} as {_describe_finding(finding)}" for name, finding in matches[:2]
            )
            raise EvidenceError(f"{text!r} could mean {meanings}. Write it as JSON: {_JSON_FORMS}.")
    if len(assignments := split_assignments(net, text)) > 1:
        return [finding for assignment in assignments for finding in parse_findings(net, assignment)]
    if (comparison := _COMPARISON.fullmatch(text)) and not candidates:
        name, operator, equals_sign, number = comparison.groups()
        node = net[name if name in net else name.strip()]
        return [(node.name, _build_half_line(operator, float(number), is_strict=not equals_sign))]
    if candidates:
        node, value = candidates[-1]
        if not node.states:
            raise EvidenceError(
                f"{node.name!r} is continuous, so it takes a finite number or a range, as in "
                f"{node.name}=1.5, {node.name}=1..2 or '{node.name}>1', but got {value!r}."
            )
        unknown_states = [part for part in value.split(",") if not _match_equivalent_state(node, part)]
        invalid_state = value if any("," in state for state in node.states) else unknown_states[0]
        raise EvidenceError(
            f"{node.name!r} has no state {invalid_state!r}. {suggest_choices(invalid_state, node.states)}"
        )
    if text.startswith("{") and (pairs := _parse_json_pairs(text)) is not None:
        return [(name, _parse_json_finding(net[name], value)) for name, value in pairs]
    if not splits or splits[0][0].endswith(("<", ">")):
        advice = " Put a comparison in quotes, since the shell takes < and > as redirections." * (text in net)
        raise EvidenceError(f"Evidence is written NAME=STATE or 'NAME>NUMBER', but got {text!r}.{advice}")
    raise EvidenceError(describe_unknown_variable(splits[0][0], net))


def _match_exact_state(node: ss.Node, value: str) -> list[Finding]:
    return [value] if value in node.states else []


def _match_equivalent_state(node: ss.Node, value: str) -> list[Finding]:
    """Match a state, ignoring surrounding spaces and the spelling of a number or a Boolean."""
    index = find_state_index(node.states, value if value in node.states else value.strip())
    return [] if index is None else [node.states[index]]


def _match_number(node: ss.Node, value: str) -> list[Finding]:
    """Match a single number, or its bin. `63,5` could be two numbers or have a decimal comma, so it fails."""
    try:
        return [_resolve_value(node, value.strip())]
    except EvidenceError:
        return []


def _resolve_value(node: ss.Node, value: object) -> str | float:
    """Return the state that `value` denotes, or the number if `node` is continuous."""
    if not node.states:
        return resolve_evidence_number(node.name, value)
    return node.states[resolve_evidence_state(node.name, node.states, value, getattr(node, "bins", ()))]


def _match_range(_: ss.Node, value: str) -> list[Finding]:
    """Match LOW..HIGH, from which one bound may be omitted."""
    if not (match := _RANGE.fullmatch(value)) or not any(match.groups()):
        return []
    return [ss.Range(*(None if bound is None else float(bound) for bound in match.groups()))]


def _build_half_line(operator: str, bound: float, *, is_strict: bool) -> ss.Range:
    """Return the range above or below `bound`. Strictness matters if `bound` has positive probability."""
    if is_strict:
        bound = math.nextafter(bound, math.inf if operator == ">" else -math.inf)
    return ss.Range(bound, None) if operator == ">" else ss.Range(None, bound)


def _match_state_sets(node: ss.Node, value: str) -> list[Finding]:
    """Return the ways to parse `value` as comma-separated states: at most two, enough to detect ambiguity."""
    parts = value.split(",")
    max_part_count = 1 + max(state.count(",") for state in node.states or ("",))
    parses: list[list[frozenset[str]]] = [[frozenset()]]  # by the number of parts consumed
    for end in range(1, len(parts) + 1):
        state_sets = [
            prefix_states | {str(state)}
            for start in range(max(end - max_part_count, 0), end)
            for state in _match_equivalent_state(node, ",".join(parts[start:end]))
            for prefix_states in parses[start]
        ]
        parses.append(list(dict.fromkeys(state_sets))[:2])
    return list(parses[-1])


def _parse_json_pairs(text: str) -> tuple[tuple[str, object], ...] | None:
    try:
        pairs: tuple[tuple[str, object], ...] = json.loads(text, object_pairs_hook=tuple)  # keeps duplicates
    except ValueError, RecursionError:
        return None
    return pairs


def _parse_json_finding(node: ss.Node, value: object) -> Finding:
    if isinstance(value, list) and node.states:
        return frozenset(str(_resolve_value(node, state)) for state in value)
    return _resolve_value(node, value)


def _parse_likelihood(text: str) -> tuple[str, Finding]:
    name, sign, numbers = text.rpartition("=")
    try:
        weights = [float(number) for number in numbers.split(",")]
    except ValueError:
        weights = []
    if not (sign and weights):
        raise EvidenceError(
            f"A likelihood is written NAME=0.2,0.8 with a weight for each state, not {text!r}."
        )
    return name, ss.Likelihood(weights)


def _describe_finding(finding: Finding) -> str:
    return f"one of {format_names(sorted(finding))}" if isinstance(finding, frozenset) else repr(finding)


def parse_targets(net: NetworkDefinition[Any], texts: Iterable[str]) -> list[str]:
    """Return the query variables in `texts`, and reject a finding that was typed without -e."""
    names = parse_variable_names(net, texts)
    for text in names:
        if text not in net and any(text[: sign.start()] in net for sign in re.finditer("[=<>]", text)):
            raise UsageError(f"{text!r} is a finding, so it needs its own -e in front.")
    return names


def parse_target_state(net: ss.Network, text: str) -> tuple[str, str]:
    """Parse a variable and one of its states, written like a finding."""
    net._require_discrete("A target with a state")
    findings = parse_findings(net, text) if "=" in text or text.startswith("{") else []
    if len(findings) != 1 or not isinstance(findings[0][1], str):
        raise UsageError(f"The target is one variable and one state, as NAME=STATE, but got {text!r}.")
    return findings[0][0], findings[0][1]


def parse_target(net: ss.Network, text: str) -> tuple[str, str | None]:
    """Parse NAME, for which the state is None, or NAME=STATE."""
    return (
        parse_target_state(net, text)
        if text not in net and ("=" in text or text.startswith("{"))
        else (text, None)
    )


Interventions = Annotated[tuple[str, ...], Parameter(metavar="NAME=STATE", allow_leading_hyphen=True)]


def parse_interventions(texts: Iterable[str], model: ss.Dag | ss.Network) -> dict[str, str | list[float]]:
    """Parse each of `texts` as NAME=STATE, or as NAME=0.4,0.6 for a distribution."""
    interventions: dict[str, str | list[float]] = {}
    assignments = (
        [candidate] if _is_state_assignment(candidate, model) else split_assignments(model, candidate)
        for candidate in texts
    )
    for text in chain.from_iterable(assignments):
        splits = list_assignment_splits(text)
        if not splits:
            raise EvidenceError(f"Write a variable and its state, as in Smoking=no, not {text!r}.")
        candidates = [
            (candidate, value)
            for name, value in splits
            for candidate in (name, name.strip())
            if candidate in model
        ]
        if not candidates:
            raise EvidenceError(describe_unknown_variable(splits[0][0], model))
        name, value = candidates[-1]
        if name in interventions:
            raise EvidenceError(f"{name!r} is given twice. Give it once.")
        is_state = _is_state_assignment(f"{name}={value}", model)
        interventions[name] = value if is_state else _parse_distribution(value) or value.strip()
    return interventions


def _is_state_assignment(text: str, model: ss.Dag | ss.Network) -> bool:
    return isinstance(model, ss.Network) and any(
        name in model and value in model[name].states for name, value in list_assignment_splits(text)
    )


def _parse_distribution(text: str) -> list[float]:
    """Return the numbers in `text` if they sum to 1, and otherwise none, since a state may contain commas."""
    try:
        numbers = [float(number) for number in text.split(",")]
    except ValueError:
        return []
    return numbers if len(numbers) > 1 and abs(sum(numbers) - 1) <= ROW_SUM_TOLERANCE else []
