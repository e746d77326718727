"""Threshold analysis: the values of one probability or utility at which the best option changes.

For a fixed strategy, the expected utility times the probability of the evidence is linear in the parameter.
The optimum is the upper envelope of those lines. It is traced exactly, by solving the diagram wherever two
known lines cross, until no better line appears (Eisner and Severance, 1976).
"""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

import sepset as ss
from sepset.decision.strategy import format_utility
from sepset.errors import ImpossibleEvidence, ModelError, format_names
from sepset.model.labels import get_state_index
from sepset.model.node import Node
from sepset.model.utility_node import EquationUtilityNode, UtilityNode
from sepset.network.evidence import Evidence, to_evidence_mapping
from sepset.results.record_list import RecordList

_TOLERANCE = 1e-12  # relative to the magnitude of the utilities
_PROBABILITY_MARGIN = 2.0**-50  # at 0 and 1 themselves, the evidence may be impossible
_UTILITY_RANGE = 2.0**40  # the search covers this multiple of the utilities' magnitude, each way


class DecisionThreshold(NamedTuple):
    """A value of a parameter at which the best option changes: an item of `DecisionThresholds`.

    Attributes:
        value: The parameter's value, at which the two options are equally good.
        below: The best option just below it.
        above: The best option just above it.

    Example:
        >>> diagram = ss.load_example_diagram("umbrella")
        >>> diagram.find_thresholds("Umbrella", {"Weather": "rain"}, evidence={"Forecast": "sunny"})[0]
        DecisionThreshold(value=0.695..., below='leave', above='take')
    """

    value: float
    below: str
    above: str


class DecisionThresholds(RecordList[DecisionThreshold]):
    """The result of `InfluenceDiagram.find_thresholds`: each `DecisionThreshold`, in ascending order.

    Attributes:
        decision: The decision.
        parameter: The parameter that was varied, such as "P(Oil=wet)".
        current_value: Its value in the diagram.
        best_option: The best option at that value.

    Example:
        >>> ss.load_example_diagram("umbrella").find_thresholds("Umbrella", {"Weather": "rain"}).parameter
        'P(Weather=rain)'
    """

    _record_type, _records_key, _right_aligned_columns = DecisionThreshold, "thresholds", (0,)
    _headings = ("threshold", "best below", "best above")

    def __init__(
        self,
        items: Sequence[DecisionThreshold],
        decision: str,
        parameter: str,
        current_value: float,
        best_option: str,
    ) -> None:
        super().__init__(items, "" if items else "No value changes the best option.")
        self.decision, self.parameter = decision, parameter
        self.current_value, self.best_option = current_value, best_option

    def _format_title(self) -> str:
        value = format_utility(self.current_value)
        return f"At {self.parameter} = {value}, the best option of {self.decision} is {self.best_option}"

    def _format_cells(self, item: DecisionThreshold) -> Sequence[str]:
        return format_utility(item.value), item.below, item.above


class _TableEntry:
    """One probability or utility of a diagram. The other probabilities of its row keep their ratios."""

    def __init__(self, diagram: ss.InfluenceDiagram, parameter: Any, given: Any) -> None:
        self.diagram = diagram
        state = None
        if isinstance(parameter, Mapping) and len(parameter) == 1:
            ((parameter, state),) = parameter.items()
        node: Any = diagram[parameter] if isinstance(parameter, str) else None
        self.node = node
        self.is_probability = isinstance(node, Node) and state is not None
        if self.is_probability and len(node.states) > 1:
            parents, self.table = node.parents, node.table
        elif isinstance(node, UtilityNode) and state is None:
            parents, self.table = node.discrete_parents, node._expand_parameter(node.table)
            for name in diagram.dag.descendants(node.name):
                if isinstance(diagram[name], EquationUtilityNode):
                    raise ModelError(
                        f"Thresholds need a utility that enters the total linearly, but {node.name!r} enters "
                        f"the expression of {name!r}. Vary a probability instead."
                    )
        else:
            raise ModelError(
                "`parameter` must be {variable: state} for a chance node with two or more states, or the "
                f"name of a UtilityNode, but got {parameter if state is None else {parameter: state}!r}."
            )
        given = to_evidence_mapping(given)
        if given.keys() != set(parents):
            raise ModelError(
                f"`given` must have a state for each parent of {node.name!r} "
                f"({format_names(parents) or 'none'}), but got {dict(given)!r}."
            )
        labels = {parent: given[parent] for parent in parents} | ({} if state is None else {node.name: state})
        self.index = tuple(
            [get_state_index(labels[key], key, diagram[key].states, "given") for key in labels]
        )
        terms = [
            f"{name}={diagram[name].states[index]}" for name, index in zip(labels, self.index, strict=True)
        ]
        if self.is_probability:
            self.description = f"P({terms[-1]}{' | ' * bool(parents)}{', '.join(terms[:-1])})"
        else:
            self.description = f"{node.name}({', '.join(terms)})"

    def build_diagram(self, value: float) -> ss.InfluenceDiagram:
        """Return the diagram in which the entry is `value`."""
        table = np.array(self.table)
        if not self.is_probability:
            table[self.index] = value
            return self.diagram.with_nodes(self.node.replace(table=table))
        row, is_other = table[self.index[:-1]], np.arange(len(self.node.states)) != self.index[-1]
        shares = row * is_other if row[is_other].any() else is_other
        row[:] = np.where(is_other, shares / shares.sum() * (1 - value), value)
        return self.diagram.with_nodes(self.node.replace(table=table, parents=self.node.parents))


class _Line(NamedTuple):
    """A strategy's expected utility, weighted by the evidence, and its error bound, at two anchor values."""

    option: str
    utilities: tuple[float, float]
    errors: tuple[float, float]


class _Envelope:
    """Traces the optimum along a *position*: the parameter over `scale`. The anchors are 0 and 1."""

    def __init__(self, entry: _TableEntry, decision: str, evidence: Evidence, scale: float) -> None:
        self._entry, self._decision, self._evidence, self._scale = entry, decision, evidence, scale
        self._anchors = entry.build_diagram(0.0), entry.build_diagram(scale)

    def find_best_line(self, position: float) -> _Line:
        """Return the line of the first option that is best at `position`."""
        diagram = self._entry.build_diagram(position * self._scale)
        option = _find_best_option(diagram, self._decision, self._evidence)
        evidence = {**self._evidence, self._decision: option}
        network = diagram.optimize_strategy(evidence).to_network()
        policies = [network[name] for name in diagram.decisions]
        findings = {name: value for name, value in evidence.items() if name not in diagram.decisions}
        log_weights, values = [], []
        for anchor in self._anchors:
            fixed = anchor.with_nodes(*policies)
            try:
                values.append(fixed._solve_exactly(findings)[:2])
                log_weights.append(
                    ss.Network(fixed._session.nodes).log_probability(findings) if findings else 0
                )
            except ImpossibleEvidence:
                values.append((0.0, 0.0))
                log_weights.append(-math.inf)
        weights = np.exp(np.array(log_weights) - max(log_weights))
        utilities, errors = (np.transpose(values) * weights * [[1], [_TOLERANCE]]).tolist()
        return _Line(option, tuple(utilities), tuple(errors))

    def find_crossings(self, low: float, high: float) -> list[tuple[float, _Line]]:
        """Return each line of the envelope from `low` to `high`, with the position at which it starts."""
        segments, pending = [(low, self.find_best_line(low))], [(high, self.find_best_line(high))]
        while pending:
            (start, left), (end, right) = segments[-1], pending[-1]
            if _is_better(right, left, end):
                crossing = start
                if _is_better(left, right, start):
                    gaps = np.subtract(right.utilities, left.utilities).tolist()
                    crossing = gaps[0] / (gaps[0] - gaps[1])
                middle = self.find_best_line(crossing)
                if _is_better(middle, left, crossing) and _is_better(middle, right, crossing):
                    pending.append((crossing, middle))
                    continue
                if crossing <= start:  # `left` is best nowhere
                    segments.pop()
                segments.append((crossing, right))
            pending.pop()
        return segments


def _is_better(line: _Line, other: _Line, position: float) -> bool:
    """Return whether `line` exceeds `other` at `position` by more than their rounding error."""
    shares = np.array([1 - position, position])
    error = np.abs(shares) @ np.add(line.errors, other.errors)
    return bool(shares @ np.subtract(line.utilities, other.utilities) > error)


def _find_best_option(diagram: ss.InfluenceDiagram, decision: str, evidence: Evidence) -> str:
    solutions = diagram._solve_options(decision, evidence)
    best = max(solutions.values(), key=lambda solution: solution.expected_utility)
    return next(
        option
        for option, solution in solutions.items()
        if best.expected_utility - solution.expected_utility
        <= _TOLERANCE * (best.magnitude + solution.magnitude)
    )


def find_thresholds(
    diagram: ss.InfluenceDiagram, decision: str, parameter: Any, given: Any, evidence: Evidence | None
) -> DecisionThresholds:
    """Implement `InfluenceDiagram.find_thresholds`."""
    evidence = to_evidence_mapping(evidence)
    best_option = _find_best_option(diagram, decision, evidence)
    entry = _TableEntry(diagram, parameter, given)
    if entry.is_probability:
        scale, low, high = 1.0, _PROBABILITY_MARGIN, 1 - _PROBABILITY_MARGIN
    else:
        magnitude = sum([np.abs(term.table).max() for term in diagram._session.problem.utilities]) or 1.0
        scale, low, high = _UTILITY_RANGE * float(magnitude), -1.0, 1.0
    segments = _Envelope(entry, decision, evidence, scale).find_crossings(low, high)
    items = [
        DecisionThreshold(position * scale + 0.0, below.option, above.option)
        for (_, below), (position, above) in pairwise(segments)
        if below.option != above.option
    ]
    return DecisionThresholds(
        items, decision, entry.description, float(entry.table[entry.index]), best_option
    )
