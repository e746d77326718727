"""The content of each variable's box: its label, its finding, and its posterior or expected utilities."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import inf
from typing import Any, Literal, NamedTuple

import numpy as np

from sepset.decision.diagram import InfluenceDiagram
from sepset.decision.utility_values import MAX_COMPARED_DECISIONS, compute_utility_values
from sepset.drawing.density import DensityPlot, build_density_plot
from sepset.drawing.labels import format_number, format_percentage, get_state_labels, measure_text, wrap_text
from sepset.drawing.layout import (
    CARD_WIDTH,
    FOOTER_HEIGHT,
    HEADER_HEIGHT,
    MAX_CARD_ROWS,
    ROW_HEIGHT,
    Size,
    compute_card_size,
)
from sepset.errors import EvidenceError, ImpossibleEvidence, ModelError, TooLarge
from sepset.model import Deterministic, KOutOfN, Node, NoisyAnd, NoisyMax, NoisyOr
from sepset.model.decision_node import DecisionNode
from sepset.model.logistic_node import LogisticNode
from sepset.model.utility_node import BaseUtilityNode
from sepset.model.value_range import Range
from sepset.network import Likelihood, Network
from sepset.network.evidence import Evidence, to_evidence_mapping
from sepset.network.hybrid_evidence import parse_findings
from sepset.results import Marginals
from sepset.results.continuous import ContinuousDistribution

type CardShape = Literal["box", "chance", "decision", "utility"]  # the last three in an influence diagram

NAME_FONT_SIZE, PADDING = 13, 10
HEXAGON_INSET, PLOT_HEIGHT, SUMMARY_HEIGHT = 12, 50, 18
GATE_NAMES: Mapping[type, str] = {
    NoisyOr: "noisy-OR",
    NoisyAnd: "noisy-AND",
    NoisyMax: "noisy-MAX",
    KOutOfN: "k-out-of-n",
    Deterministic: "deterministic",
}
_MIN_BOX_WIDTH, _EXTRA_LINE_HEIGHT = 56, 14
_UTILITY_DIGITS = 5


class StateRow(NamedTuple):
    """A state and its probability bar."""

    label: str
    probability: float
    formatted_value: str  # the probability, or an option's expected utility
    prior: float | None = None  # drawn as a tick on the bar
    is_selected: bool = False  # by a finding or an intervention


class NodeCard(NamedTuple):
    """The box of a variable. Without `rows` or a `summary`, it shows only the label and a tag."""

    label: str
    size: Size
    rows: tuple[StateRow, ...] = ()
    remainder_row: StateRow | None = None  # the sum of the states that have no row
    finding: str = ""  # a tag such as "observed" or "set"
    gate: str = ""  # a tag such as "noisy-OR"
    summary: str = ""  # a continuous variable's moments, or a utility's expected value
    plot: DensityPlot | None = None
    shape: CardShape = "box"
    color: str = ""  # the user's, as "#rrggbb"

    @property
    def has_body(self) -> bool:
        """Whether the label is a header above other content."""
        return bool(self.rows or self.summary) and self.shape != "utility"


class _FindingTag(NamedTuple):
    text: str = ""
    states: tuple[int, ...] = ()  # the indices of the selected states
    number: str = ""  # the value of a continuous variable


def wrap_node_label(label: str) -> list[str]:
    return wrap_text(label, CARD_WIDTH - 2 * PADDING, NAME_FONT_SIZE, bold=True)


def build_label_card(label: str, shape: CardShape = "box", summary: str = "") -> NodeCard:
    """Return a card without a body that is just large enough for `label`, and for `summary` below it."""
    lines = wrap_node_label(label)
    width = max(measure_text(line, NAME_FONT_SIZE, bold=True) for line in [*lines, summary]) + 2 * PADDING
    width += {"chance": PADDING, "utility": 2 * HEXAGON_INSET}.get(shape, 0)
    height = HEADER_HEIGHT + _EXTRA_LINE_HEIGHT * (len(lines) - 1) + SUMMARY_HEIGHT * bool(summary)
    return NodeCard(label, (max(round(width), _MIN_BOX_WIDTH), height), summary=summary, shape=shape)


class CardBuilder:
    """Runs the inference that a picture requires once, and then builds the card of each node.

    Attributes:
        legend: Lines that say how the numbers were computed.
    """

    def __init__(
        self,
        model: Network[Any] | InfluenceDiagram,
        evidence: Evidence | None,
        do: Evidence | None,
        posteriors: bool | Marginals,
        use_titles: bool,
    ) -> None:
        self._use_titles, self._is_diagram = use_titles, isinstance(model, InfluenceDiagram)
        self.legend: list[str] = []
        self._posteriors: Mapping[str, Any] = {}
        self._priors: Mapping[str, Any] = {}
        self._option_utilities: dict[str, dict[str, float]] = {}
        self._utility_values: dict[str, float] = {}
        if isinstance(model, InfluenceDiagram):
            if do or isinstance(posteriors, Marginals):
                raise ModelError(
                    "An influence diagram takes neither do= nor precomputed posteriors=. Give the options "
                    "that were taken in evidence=."
                )
            model._session.encode_evidence(evidence)  # rejects findings on utilities, and sets of options
            self._tags = _tag_observations(Network(model._session.nodes), evidence)
            self._tags |= {
                name: tag._replace(text="taken")
                for name, tag in self._tags.items()
                if name in model.decisions
            }
            if posteriors:
                self._solve_diagram(model, evidence)
            return
        intervened = model.do(do) if do else model
        self._tags = _tag_interventions(intervened, do or {}) | _tag_observations(intervened, evidence)
        if isinstance(posteriors, Marginals):
            self._posteriors = _validate_posteriors(posteriors, model)
        elif posteriors:
            self._posteriors = _compute_marginals(intervened, evidence)
            discrete = None if model.is_discrete else [node.name for node in model.nodes if node.states]
            if self._tags and discrete != []:
                with suppress(TooLarge):  # the priors are optional, and can cost more than the posteriors
                    self._priors = _compute_marginals(model, None, discrete)
        self.legend += str(getattr(self._posteriors, "run", None) or "").splitlines()  # of an estimate

    def _solve_diagram(self, diagram: InfluenceDiagram, evidence: Evidence | None) -> None:
        strategy = diagram.optimize_strategy(evidence)
        network = strategy.to_network()
        self._posteriors = network.marginals(evidence)
        self._utility_values = compute_utility_values(diagram, network, evidence)
        if strategy.exact and len(strategy.policies) <= MAX_COMPARED_DECISIONS:
            for decision in strategy.policies:
                with suppress(EvidenceError, TooLarge):  # such as options that only some observations allow
                    self._option_utilities[decision] = diagram.compute_expected_utilities(decision, evidence)
        kind = "the best strategy" if strategy.exact else "a locally optimal strategy"
        total = _format_utility(strategy.expected_utility)
        self.legend.append(f"The numbers follow {kind}, whose expected utility is {total}.")
        if self._option_utilities:
            self.legend.append(
                "EU is the expected total utility of always taking an option. Its bar is the probability "
                "that the strategy takes it."
            )

    def build_card(self, node: Any, label: str) -> NodeCard:
        if isinstance(node, BaseUtilityNode):
            value = self._utility_values.get(node.name)
            return build_label_card(label, "utility", "" if value is None else _format_utility(value))
        shape: CardShape = "decision" if isinstance(node, DecisionNode) else "chance"
        shape = shape if self._is_diagram else "box"
        tag = self._tags.get(node.name, _FindingTag())
        state_labels = get_state_labels(node) if self._use_titles else node.states
        if node.name not in self._posteriors:
            selected = tag.number or " or ".join(state_labels[index] for index in tag.states)
            finding = f"{tag.text}: {selected}" if selected else tag.text
            return build_label_card(label, shape)._replace(finding=finding)
        is_certain = len(tag.states) == 1 or tag.number
        prefix = "" if getattr(self._posteriors, "exact", True) or is_certain else "≈"
        if not node.states:
            return _build_continuous_card(label, self._posteriors[node.name], tag, prefix)
        rows, remainder = self._build_rows(node, state_labels, tag, prefix)
        gate = "" if tag.text == "set" else _get_gate_name(node)
        return NodeCard(label, compute_card_size(node), rows, remainder, tag.text, gate, shape=shape)

    def _build_rows(
        self, node: Node, labels: Sequence[str], tag: _FindingTag, prefix: str
    ) -> tuple[tuple[StateRow, ...], StateRow | None]:
        """Return the rows that fit in a card, and the sum of any others."""
        name = node.name
        posterior = self._posteriors[name].to_dict()
        prior = self._priors[name].to_dict() if name in self._priors else {}
        utilities = self._option_utilities.get(name)
        rows = []
        for index, state in enumerate(node.states):
            probability = posterior[state]
            text = prefix + format_percentage(probability)
            if utilities is not None:
                text = f"EU {_format_utility(utilities[state])}" if state in utilities else "forbidden"
            rows.append(StateRow(labels[index], probability, text, prior.get(state), index in tag.states))
        if len(rows) <= MAX_CARD_ROWS:
            return tuple(rows), None
        rows.sort(key=lambda row: (not row.is_selected, -row.probability))
        rows, omitted = rows[: MAX_CARD_ROWS - 1], rows[MAX_CARD_ROWS - 1 :]
        total = sum(row.probability for row in omitted)
        return tuple(rows), StateRow(
            f"{len(omitted):,} more states", total, prefix + format_percentage(total)
        )


def _build_continuous_card(
    label: str, posterior: ContinuousDistribution, tag: _FindingTag, prefix: str
) -> NodeCard:
    plot = None
    if tag.number or not posterior.std:
        summary = f"{prefix or '='} {tag.number or format_number(posterior.mean, digits=6)}"
    else:
        plot = build_density_plot(posterior)
        mean, std = (format_number(value, posterior.std / 10) for value in (posterior.mean, posterior.std))
        summary = f"{prefix}{mean} ± {std}"
    size = CARD_WIDTH, HEADER_HEIGHT + ROW_HEIGHT + (PLOT_HEIGHT + 3 if plot else 0) + FOOTER_HEIGHT
    return NodeCard(label, size, finding=tag.text, summary=summary, plot=plot)


def _compute_marginals(
    net: Network[Any], evidence: Evidence | None, variables: Sequence[str] | None = None
) -> Marginals:
    """Compute exact marginals or, if a network that is not discrete has none, a reproducible estimate."""
    if net.is_discrete or net._hybrid_session.has_exact_engine:
        try:
            return net.marginals(evidence, variables=variables)
        except (EvidenceError, TooLarge) as error:  # the sampler raises again for invalid evidence
            if net.is_discrete or isinstance(error, ImpossibleEvidence):
                raise
    return net.marginals(evidence, variables=variables, method="sample", seed=0)


def _format_utility(value: float) -> str:
    return format_number(value, digits=_UTILITY_DIGITS)


def _get_gate_name(node: Any) -> str:
    if isinstance(node, LogisticNode):
        return "logistic"
    gate = node.gate if isinstance(node, Node) else None
    return f"{gate.k} of {len(node.parents)}" if isinstance(gate, KOutOfN) else GATE_NAMES.get(type(gate), "")


def _tag_interventions(intervened: Network[Any], do: Evidence) -> dict[str, _FindingTag]:
    tags = {}
    for name, value in do.items():
        if (node := intervened[name]).states:
            support = tuple(np.flatnonzero(node.table).tolist())
            tags[name] = _FindingTag("set", support if len(support) == 1 else ())
        else:
            tags[name] = _FindingTag("set", number=f"{node._resolve_finding(value):.10g}")
    return tags


def _tag_observations(net: Network[Any], evidence: Evidence | None) -> dict[str, _FindingTag]:
    values, tags = to_evidence_mapping(evidence), {}
    for name, finding in parse_findings(net, values).items():
        if isinstance(finding, Range):
            tags[name] = _FindingTag(_format_range(finding))
        elif isinstance(finding, float):
            tags[name] = _FindingTag("observed", number=f"{finding:.10g}")
        elif len(states := [finding] if isinstance(finding, int) else np.flatnonzero(finding).tolist()) == 1:
            tags[name] = _FindingTag("observed", tuple(states))
        elif isinstance(values[name], Likelihood):
            tags[name] = _FindingTag("likelihood")
        else:
            tags[name] = _FindingTag("one of", tuple(states))
    return tags


def _format_range(bounds: Range) -> str:
    if bounds.high == inf:
        return f"≥ {bounds.low:.10g}"
    return f"≤ {bounds.high:.10g}" if bounds.low == -inf else f"{bounds.low:.10g} to {bounds.high:.10g}"


def _validate_posteriors(marginals: Marginals, net: Network[Any]) -> Marginals:
    for name, posterior in marginals.items():
        states = () if isinstance(posterior, ContinuousDistribution) else tuple(posterior.to_dict())
        if name not in net or set(states) != set(net[name].states):
            raise EvidenceError(
                f"posteriors= is for another network: this one has no variable {name!r} with those states."
            )
    return marginals
