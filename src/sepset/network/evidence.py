"""Evidence as users give it, and its encoding for the engines.

Evidence maps each observed variable to a finding: a state (hard evidence), a set or a `Range` of
possible states, or a `Likelihood` (soft evidence, which Pearl calls virtual evidence).
"""

from collections.abc import Collection, Mapping, Sequence, Set
from math import inf
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepset._utils.array_types import Array
from sepset.errors import EvidenceError, ModelError, describe_unknown_variable, format_names
from sepset.inference.flat_network import FlatNetwork
from sepset.inference.query import EncodedEvidence, encode_evidence, pack_finding
from sepset.model.alignment import align_array, read_row
from sepset.model.base_node import BaseNode
from sepset.model.factor import Factor
from sepset.model.immutable import ImmutableValue
from sepset.model.labels import is_interval, resolve_evidence_state
from sepset.model.node import Node
from sepset.model.value_range import Range

type Evidence = Mapping[str, Any]

_INTEGER_TYPES = (int, np.integer, np.bool_)
_FLOAT_TYPES = (float, np.floating)
_SUBSET_TYPES = (Set, list, tuple, Range)


class Likelihood(ImmutableValue):
    """Soft (virtual) evidence: the probability of an observation under each state of a variable.

    Use it as a value in the evidence of any query. Only the ratios of the weights affect a posterior. The
    probability of the evidence is scaled by the weights, after division by the largest if that exceeds 1.

    Args:
        weights: One finite, non-negative number for each state, not all zero: a list in the order of the
            states, or a dict, pandas series or `Factor` labelled by state.

    Raises:
        EvidenceError: If `weights` is invalid.

    Example:
        >>> evidence = {"Intelligence": ss.Likelihood({"low": 0.3, "high": 0.7})}
        >>> round(ss.example("student").query("Intelligence", evidence)["high"], 6)
        0.5
    """

    weights: tuple[float, ...]
    states: tuple[object, ...] | None  # the label of each weight, or None if they are in the states' order

    def __init__(self, weights: ArrayLike | Mapping[Any, float] | Factor) -> None:
        try:
            by_state = weights if type(weights) is dict else read_row(weights, "A likelihood")
        except ModelError as error:
            raise EvidenceError(str(error)) from None
        try:
            array = np.array(list(by_state.values()) if by_state else weights)
            array = array.astype(np.float64, casting="unsafe" if array.dtype == object else "same_kind")
        except TypeError, ValueError, OverflowError:
            array = np.empty(0)
        values = tuple(array.tolist()) if array.ndim == 1 else ()
        if not (any(values) and all(0 <= value < inf for value in values)):
            raise EvidenceError(
                "A likelihood is a list of finite numbers, none negative and not all zero, "
                f"but got {by_state or weights!r}."
            )
        vars(self).update(weights=values, states=tuple(by_state) if by_state else None)

    def _get_arguments(self) -> dict[str, Any]:
        if self.states is None:
            return {"weights": list(self.weights)}
        return {"weights": dict(zip(self.states, self.weights, strict=True))}

    def __hash__(self) -> int:
        return hash(frozenset(self.weights))

    def __repr__(self) -> str:
        return f"Likelihood({self._get_arguments()['weights']!r})"

    def _align_weights(self, node: Node) -> Array:
        """Return the weights in the order of the states of `node`."""
        if len(self.weights) != len(node.states):
            raise EvidenceError(
                f"A likelihood for {node.name!r} needs one weight for each of its states, "
                f"{format_names(node.states)}, but got {self!r}."
            )
        if self.states is None or self.states == node.states:
            return np.array(self.weights)
        try:
            return np.array(
                align_array(self._get_arguments()["weights"], {node.name: node.states}, "A likelihood")
            )
        except ModelError as error:
            raise EvidenceError(str(error)) from None


class VariableIndex:
    """Translates variable names into indices."""

    def __init__(self, nodes: Sequence[BaseNode], indices: Mapping[str, int]) -> None:
        self._nodes, self._indices = nodes, indices

    def get_variable_index(self, name: Any) -> int:
        try:
            return self._indices[name]
        except KeyError, TypeError:
            raise EvidenceError(describe_unknown_variable(name, self._indices)) from None

    def get_variable_indices(self, names: Any, subject: str) -> tuple[int, ...]:
        """Return the indices of one name or of several. `subject` names the argument in an error message."""
        if isinstance(names, str):
            return (self.get_variable_index(names),)
        if isinstance(names, dict):  # its values would be ignored
            raise EvidenceError(
                f"Give {subject} as a name or a list of names, not {names!r}. Evidence comes second."
            )
        try:
            indices = tuple([self.get_variable_index(name) for name in names])
        except TypeError:
            return (self.get_variable_index(names),)
        if len(set(indices)) < len(indices):
            duplicate = next(index for index in indices if indices.count(index) > 1)
            raise EvidenceError(f"{self._nodes[duplicate].name!r} appears twice in {subject}.")
        is_unordered = isinstance(names, Set) and not hasattr(names, "mapping")  # `dict.keys()` is ordered
        return tuple(sorted(indices)) if is_unordered else indices

    def get_variable_names(self, names: Any, subject: str) -> list[str]:
        """Return one name or several as a list, after the checks of `get_variable_indices`."""
        return [self._nodes[index].name for index in self.get_variable_indices(names, subject)]


class EvidenceEncoder(VariableIndex):
    """Translates variable names and state labels into indices.

    Attributes:
        packed_findings: A cache of `pack_finding` by variable name and exact state label.
    """

    _nodes: tuple[Node, ...]

    def __init__(
        self, nodes: tuple[Node, ...], indices: Mapping[str, int], flat_network: FlatNetwork
    ) -> None:
        super().__init__(nodes, indices)
        self._flat_network = flat_network
        self.packed_findings: dict[str, dict[str, bytes]] = {}
        # (name, type, value) -> (variable, state). The type is part of the key because 1 == True.
        self._integer_findings: dict[tuple[str, type, object], tuple[int, int]] = {}

    def encode(self, evidence: Evidence) -> tuple[EncodedEvidence, list[float]]:
        """Return `evidence` encoded, and the maximum weight by which each likelihood was divided."""
        states: dict[int, int] = {}
        weights: dict[int, Array] = {}
        scale_factors = []
        for name, value in evidence.items():
            if isinstance(value, _INTEGER_TYPES) and (
                cached := self._integer_findings.get((name, type(value), value))
            ):
                states[cached[0]] = cached[1]
                continue
            variable = self.get_variable_index(name)
            node = self._nodes[variable]
            if isinstance(value, Likelihood):
                scale_factors.append(max(value.weights))
                weights[variable] = _scale_weights(value._align_weights(node), name)
            elif isinstance(value, _SUBSET_TYPES):
                weights[variable] = _build_indicator_weights(node, value)
            else:
                state = states[variable] = resolve_evidence_state(name, node.states, value, node.bins)
                if value == node.states[state]:
                    packed = pack_finding(self._flat_network, variable, state)
                    self.packed_findings.setdefault(name, {})[value] = packed
                elif (
                    isinstance(value, _INTEGER_TYPES) and not node.bins
                ):  # bins would make the cache unbounded
                    self._integer_findings[name, type(value), value] = variable, state
        return encode_evidence(self._flat_network, states, weights), scale_factors


def normalize_finding(node: Node, value: Any) -> str | list[float]:
    """Return a finding on `node` as the label of one state, or as an unscaled weight for each state."""
    if isinstance(value, Likelihood):
        return list(map(float, value._align_weights(node)))
    if isinstance(value, _SUBSET_TYPES):
        return list(map(float, _build_indicator_weights(node, value)))
    return node.states[resolve_evidence_state(node.name, node.states, value, node.bins)]


def is_missing_value(value: object) -> bool:
    """Return whether `value` is None, NaN, or pandas' NA or NaT."""
    if isinstance(value, _FLOAT_TYPES):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def to_evidence_mapping(evidence: Any) -> Evidence:
    """Convert a mapping, a row of a pandas frame, or None, to a mapping without the unobserved variables."""
    if isinstance(evidence, Mapping):
        for value in evidence.values():
            if type(value) is not str and is_missing_value(value):
                return {name: value for name, value in evidence.items() if not is_missing_value(value)}
        return evidence
    if evidence is None:
        return {}
    if hasattr(evidence, "to_dict") and getattr(evidence, "ndim", None) == 1:
        return read_by_variable(evidence.dropna(), "The evidence")
    raise EvidenceError(
        f"Evidence maps each variable to a state, as in {{'Cough': 'yes'}}, but got {evidence!r}."
    )


def read_by_variable(values: Any, subject: str) -> dict[Any, Any]:
    """Convert a mapping or a pandas series to a dict, or raise `EvidenceError` if it repeats a variable."""
    by_variable = {}
    for name, value in values.items():
        if name in by_variable:
            raise EvidenceError(f"{subject} names {name!r} twice. Keep one.")
        by_variable[name] = value
    return by_variable


def _build_indicator_weights(node: Node, labels: Collection[object] | Range) -> Array:
    """Return weights of 1 for the states that `labels` lists or contains, and 0 for the others."""
    if isinstance(labels, Range):
        return labels._compute_state_weights(node.name, node.states, node.bins)
    # A list of numbers such as [0, 1] could be labels or a likelihood.
    if not isinstance(labels, Set) and not all(
        isinstance(label, str) or is_interval(label) for label in labels
    ):
        raise EvidenceError(
            f"The evidence {labels!r} on {node.name!r} is ambiguous. "
            "Use a set for 'one of these states', or Likelihood([...]) for weights."
        )
    if not labels:
        raise EvidenceError(
            f"The set of states for {node.name!r} is empty. Choose from {format_names(node.states)}."
        )
    weights = np.zeros(len(node.states))
    for label in sorted(labels, key=str):
        weights[resolve_evidence_state(node.name, node.states, label, node.bins)] = 1
    return weights


def _scale_weights(weights: Array, name: str) -> Array:
    """Divide `weights` by their maximum, or raise `EvidenceError` if that makes one of them underflow."""
    with np.errstate(under="ignore"):
        scaled: Array = weights / weights.max()
    if (scaled[weights > 0] < np.finfo(float).tiny).any() and weights.max() != 1:
        raise EvidenceError(
            f"The likelihood for {name!r} has weights over 1e307 times apart. Use 0 for the smallest."
        )
    return scaled
