"""The workbench as a notebook widget. It needs no server: API calls are sent as widget messages."""

from collections.abc import Mapping, Sequence
from math import isinf
from threading import Thread
from typing import Any

import msgspec

from sepset.decision.diagram import InfluenceDiagram
from sepset.errors import ModelError
from sepset.formats import AnyModel
from sepset.model.value_range import Range
from sepset.network import Network
from sepset.network.evidence import normalize_finding, to_evidence_mapping
from sepset.network.hybrid_evidence import parse_findings
from sepset.temporal.dynamic_network import DynamicNetwork
from sepset.workbench import api
from sepset.workbench.bundle import get_built_file
from sepset.workbench.decisions.query import build_chance_network
from sepset.workbench.document import DocumentVersion
from sepset.workbench.node_kinds import is_numeric
from sepset.workbench.session import Session
from sepset.workbench.temporal import findings as temporal_findings
from sepset.workbench.temporal.template import MAX_STEP_COUNT

try:
    import anywidget
    import traitlets
except ImportError:
    raise ImportError(
        "The notebook workbench needs anywidget. Install it with: pip install anywidget"
    ) from None


class Workbench(anywidget.AnyWidget):
    """The workbench as a notebook widget.

    The properties `network`, `evidence` and `do` reflect the canvas, and setting one updates it.

    Args:
        network: The network, influence diagram or dynamic network to open. The default is an empty one.
        evidence: The initial findings, as `Network.query` takes them, or a dynamic network's list of steps.
        height: The height of the canvas in pixels, at least 240.

    Attributes:
        revision: A trait that is incremented by each edit. Pass its name to `observe` to be notified.
        findings: A trait with the evidence and the interventions as JSON, which can be observed too.

    Raises:
        ModelError: If `network` is not a `Network`, an `InfluenceDiagram` or a `DynamicNetwork`.
        EvidenceError: If `evidence` names an unknown variable or state.

    Example:
        >>> workbench = ss.Workbench(ss.example("student"), {"Grade": "C"})
        >>> workbench.do = {"SAT": "high"}
        >>> workbench.evidence, workbench.do
        ({'Grade': 'C'}, {'SAT': 'high'})
    """

    height = traitlets.Int(640, min=240).tag(sync=True)
    revision = traitlets.Int(0).tag(sync=True)
    findings: Any = traitlets.Dict({"evidence": {}, "do": {}}).tag(sync=True)

    def __init__(
        self,
        network: Network | InfluenceDiagram | DynamicNetwork | None = None,
        evidence: Mapping[str, Any] | Sequence[Any] | None = None,
        *,
        height: int = 640,
    ) -> None:
        self._esm = get_built_file("widget.js").read_text("utf-8")
        self._session = Session(Network([]) if network is None else _validate_network(network))
        super().__init__(height=height, revision=self._session.document.version.revision)
        self._session.on_change = self._update_revision
        self.evidence = evidence or {}
        self.on_msg(self._handle_api_message)

    @property
    def network(self) -> Network | InfluenceDiagram | DynamicNetwork:
        """The network with every edit so far, and with the canvas's positions."""
        return self._session.snapshot.to_model()

    @network.setter
    def network(self, network: Network | InfluenceDiagram | DynamicNetwork) -> None:
        self._session.open_network(None, "set from Python", _validate_network(network), "")
        self.findings = {"evidence": {}, "do": {}}

    @property
    def evidence(self) -> Any:
        """The findings on the canvas, as `Network.query` or `DynamicNetwork.filter` takes them."""
        evidence = api.convert_evidence(msgspec.convert(self.findings["evidence"], api.JsonEvidence))
        if (dynamic := self._session.snapshot.dynamic) is None:
            return evidence
        return temporal_findings.split_by_step(dynamic, evidence, temporal_findings.count_steps(evidence))

    @evidence.setter
    def evidence(self, evidence: Any) -> None:
        dynamic = self._session.snapshot.dynamic
        if dynamic is not None and isinstance(evidence, list | tuple):
            evidence = temporal_findings.merge_steps(dynamic, evidence)
        evidence = self._serialize_evidence(evidence)
        do = {name: state for name, state in self.do.items() if name not in evidence}
        self.findings = {"evidence": evidence, "do": do}

    @property
    def do(self) -> dict[str, str | float]:
        """The interventions on the canvas, as `Network.do` takes them. Over time, a key is like `Rain[3]`."""
        return dict(self.findings["do"])

    @do.setter
    def do(self, interventions: Mapping[str, Any]) -> None:
        do = self._serialize_evidence(interventions)
        if not all(isinstance(state, str | float) for state in do.values()):
            raise ModelError("An intervention in the workbench must set its variable to one state or number.")
        evidence = {name: value for name, value in self.findings["evidence"].items() if name not in do}
        self.findings = {"evidence": evidence, "do": do}

    def _serialize_evidence(self, evidence: Mapping[str, Any]) -> dict[str, Any]:
        """Return `evidence` in the page's form: a state's label, a number, a range or a likelihood."""
        if (dynamic := self._session.snapshot.dynamic) is None:
            return self._serialize_static_evidence(evidence)
        serialized = {}
        for name, value in to_evidence_mapping(evidence).items():
            variable, _ = temporal_findings.parse_finding_name(dynamic, name, MAX_STEP_COUNT)
            if finding := self._serialize_static_evidence({variable: value}):
                serialized[name] = finding[variable]
        return serialized

    def _serialize_static_evidence(self, evidence: Mapping[str, Any]) -> dict[str, Any]:
        snapshot, serialized = self._session.snapshot, dict[str, Any]()
        network = self._session.network if snapshot.dynamic is None else snapshot.network
        if isinstance(network, InfluenceDiagram):
            network._session.encode_evidence(evidence)  # rejects findings on utilities, and sets of options
            network = build_chance_network(network)
        for name, finding in parse_findings(network, evidence).items():  # raises if `evidence` is invalid
            node, value = network[name], evidence[name]
            if isinstance(value, Range) and is_numeric(node):
                serialized[name] = {"range": [None if isinf(end) else end for end in (value.low, value.high)]}
            elif not node.states:
                serialized[name] = finding
            else:
                value = normalize_finding(node, value)
                serialized[name] = value if isinstance(value, str) else {"likelihood": value}
        return serialized

    def _update_revision(self, version: DocumentVersion) -> None:
        self.revision = version.revision

    def _handle_api_message(self, _: object, message: dict[str, Any], buffers: Sequence[memoryview]) -> None:
        def send_response() -> None:
            content = bytes(buffers[0]) if buffers else None
            _, text = api.handle_request(self._session, message["method"], message["arguments"], content)
            self.send({"id": message["id"], "json": text})

        if message["method"] in api.EXPENSIVE_METHODS:  # the kernel must remain free to receive "cancel"
            Thread(target=send_response, daemon=True).start()
        else:
            send_response()


def _validate_network(network: object) -> AnyModel:
    if not isinstance(network, Network | InfluenceDiagram | DynamicNetwork):
        raise ModelError(
            f"`network` must be a Network, an InfluenceDiagram or a DynamicNetwork, "
            f"but got {network!r}. For a file, use ss.load."
        )
    return network
