"""Findings on a network that is not discrete, in one form for the exact engine and for the sampler."""

import math
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np

from sepset._utils.array_types import Array
from sepset.errors import EvidenceError, describe_unknown_variable
from sepset.model.base_node import BaseNode
from sepset.model.labels import resolve_evidence_number, resolve_evidence_state
from sepset.model.value_range import Finding, Range
from sepset.network.evidence import Likelihood, normalize_finding, to_evidence_mapping
from sepset.network.network import Network


def parse_findings(network: Network[Any], evidence: object) -> dict[str, Finding]:
    """Validate the user's `evidence`.

    Returns:
        For a discrete variable, a state index, or a weight of at most 1 for each state. For a continuous
        variable, a float or a `Range`.
    """
    findings: dict[str, Finding] = {}
    for name, value in to_evidence_mapping(evidence).items():
        if name not in network:
            raise EvidenceError(describe_unknown_variable(name, network))
        node = network[name]
        if not node.states:
            findings[name] = value if isinstance(value, Range) else resolve_evidence_number(name, value)
        elif isinstance(value, Likelihood | Range | Set | list | tuple):
            weights = np.array(normalize_finding(node, value))
            findings[name] = weights / max(weights.max(), 1)
        else:
            findings[name] = resolve_evidence_state(name, node.states, value, node.bins)
    return findings


def format_findings(network: Network[Any], findings: Mapping[str, Finding]) -> list[str]:
    """Describe each result of `parse_findings` for a message, as in "Height=170"."""
    terms = []
    for name, finding in findings.items():
        states = network[name].states
        if isinstance(finding, np.ndarray):
            terms.append(f"{name} in {{{', '.join(states[index] for index in np.flatnonzero(finding))}}}")
        elif isinstance(finding, Range):
            terms.append(f"{name} in {finding!r}")
        else:
            terms.append(f"{name}={states[int(finding)]}" if states else f"{name}={finding:.15g}")
    return terms


def decode_row(nodes: Sequence[BaseNode], values: Array) -> dict[str, str | float]:
    """Return the evidence of one row of `values`: state indices and numbers, with NaN if unobserved."""
    return {
        node.name: node.states[int(value)] if node.states else value
        for node, value in zip(nodes, values[: len(nodes)].tolist(), strict=True)
        if not math.isnan(value)
    }
