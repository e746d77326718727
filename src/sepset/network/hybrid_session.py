"""The inference session of a network that is not discrete: the counterpart of `InferenceSession`.

It answers exact queries with the engine of `inference.gaussian`, and passes the others to `hybrid_estimates`.
"""

import math
from collections.abc import Collection, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from sepset._utils.garbage_collection import pause_garbage_collection
from sepset._utils.lazy_imports import pd
from sepset._utils.random_state import Seed
from sepset._utils.text import escape_unprintable
from sepset._utils.validation import validate_limit
from sepset.errors import EvidenceError, ImpossibleEvidence, SepsetError, format_names
from sepset.inference.engine import minimize_conflict
from sepset.inference.gaussian.engine import (
    DEFAULT_OPTIONS,
    HybridEngine,
    HybridEvidence,
    HybridOptions,
    ZeroDensityError,
)
from sepset.inference.gaussian.hybrid_network import HybridNetwork
from sepset.inference.gaussian.mixture import Mixture
from sepset.inference.gaussian.posterior import Propagation
from sepset.model.factor import check_axis_count
from sepset.model.gaussian_node import NUMBER_TYPES, GaussianNode
from sepset.model.node import Node
from sepset.model.regression_node import RegressionNode
from sepset.model.value_range import Finding, Range
from sepset.network.discrete_core import DiscreteCore
from sepset.network.evidence import VariableIndex
from sepset.network.hybrid_evidence import format_findings, parse_findings
from sepset.network.impossible_evidence import describe_conflict
from sepset.network.network import Network
from sepset.network.options import AUTO
from sepset.results.continuous import HybridMarginals
from sepset.results.distributions import Distribution, MarginalsLayout
from sepset.results.gaussian_mixture import GaussianMixture, PropagatedMarginals
from sepset.results.joint_mixture import JointMixture, build_discrete_distribution

# The keywords of `Network.query`: method, order, memory_limit, seconds, samples and seed.
type QueryKeywords = tuple[str, Any, float | None, float | None, int | None, Seed]

DEFAULT_KEYWORDS = (AUTO, None, None, None, None, None)
_MAX_MINIMIZED_CONFLICT = 100


class HybridSession:
    """The engine of one network with continuous or logistic nodes. Threads may share it.

    Attributes:
        network: The network.
        nodes: Its nodes. A variable's index is its position here.
        variables: The name of each variable.
        encoder: The translator from names to indices.
        has_exact_engine: False if a node, such as an equation, allows only estimates.
        inexact_variables: The variables on which any query is an estimate.
    """

    inexact_variables: frozenset[str] = frozenset()

    def __init__(self, network: Network[Any], nodes: tuple[Any, ...] | None = None) -> None:
        """`nodes` replaces those of `network` in exact inference, and has the same distribution."""
        self.network, self.nodes, self.variables = network, nodes or network.nodes, network.variables
        self._indices = network._index
        self.encoder = VariableIndex(self.nodes, self._indices)
        self.has_exact_engine = all(
            issubclass(kind, Node | RegressionNode) for kind in set(map(type, self.nodes))
        )
        self._state_indices: dict[tuple[str, str], tuple[int, int]] = {}  # by name and exact label

    @property
    def exact_session(self) -> HybridSession:
        """The session for exact queries that name none of `inexact_variables`."""
        return self

    @cached_property
    def engine(self) -> HybridEngine:
        """The exact engine. Only `sepset.network` may use it."""
        if not self.has_exact_engine:
            inexact = [node for node in self.nodes if not isinstance(node, Node | RegressionNode)]
            node = next((node for node in inexact if not getattr(node, "_gaussian_form", None)), inexact[0])
            raise EvidenceError(
                f"This call needs exact inference, which the {type(node).__name__} {node.name!r} does not "
                'allow. Use query with method="sample", or convert the network with Network.discretize.'
            )
        topological_order = [self._indices[name] for name in self.network._topological_order]
        with pause_garbage_collection():
            return HybridEngine(HybridNetwork(self.nodes, self._indices, topological_order))

    @cached_property
    def _core(self) -> DiscreteCore | None:
        return DiscreteCore.from_nodes(
            self.nodes, map(self._indices.__getitem__, self.network._topological_order)
        )

    @cached_property
    def _layout(self) -> MarginalsLayout:
        return MarginalsLayout(self._indices, self.nodes, self.engine.network.flat_network.first_states)

    @cached_property
    def states(self) -> dict[str, tuple[str, ...]]:
        """The state labels by variable name: none for a continuous variable."""
        return {node.name: node.states for node in self.nodes}

    # Translation from names to indices

    def encode_evidence(self, evidence: Any) -> HybridEvidence:
        """Validate the user's `evidence`, and translate it for the engine."""
        engine = self.engine
        values, is_continuous = engine.unobserved_values.copy(), engine.network.is_continuous
        if type(evidence) is dict:
            try:  # the fast path, for numbers and for labels that have been encoded before
                for name, value in evidence.items():
                    if type(value) not in NUMBER_TYPES:
                        index, value = self._state_indices[name, value]
                    elif not (is_continuous[index := self._indices[name]] and math.isfinite(value)):
                        break
                    values[index] = value
                else:
                    return HybridEvidence(values, {}, {})
            except KeyError, TypeError, OverflowError:
                pass
        log_weights, ranges = {}, {}
        for name, finding in parse_findings(self.network, evidence).items():
            index = self._indices[name]
            if isinstance(finding, Range):
                if math.isfinite(finding.low) or math.isfinite(finding.high):
                    ranges[index] = finding.low, finding.high
            elif isinstance(finding, np.ndarray):
                with np.errstate(divide="ignore"):
                    log_weights[index] = np.log(finding)
            else:
                values[index] = finding
                if isinstance(finding, int):
                    self._state_indices[name, self.nodes[index].states[finding]] = index, finding
        return HybridEvidence(values, log_weights, ranges)

    def _resolve_keywords(self, keywords: QueryKeywords) -> Any:
        """Return the `HybridOptions` of an exact query, or the `EstimationOptions` of an estimate."""
        from sepset.network.approximate import validate_options

        method, order, memory_limit, seconds, samples, seed = keywords
        if options := validate_options(method, order, memory_limit, seconds, samples, seed):
            return options._replace(seconds=seconds)  # the sampler has its own default, a number of samples
        if order is not None:
            listed, planned = self.encoder.get_variable_indices(order, "the order"), self.engine.network.order
            order = np.append(np.array(listed, np.int64), planned[~np.isin(planned, listed)])
        return HybridOptions(validate_limit(memory_limit, "memory_limit"), seconds, order)

    # Queries

    def compute_distribution(self, variables: Any, evidence: Any, keywords: QueryKeywords) -> Any:
        """Implement `Network.query`."""
        is_default = keywords == DEFAULT_KEYWORDS and self.has_exact_engine
        options: Any = DEFAULT_OPTIONS if is_default else self._resolve_keywords(keywords)
        if not isinstance(options, HybridOptions):
            from sepset.network.hybrid_estimates import estimate_distribution

            return estimate_distribution(self.network, variables, evidence, options)
        targets = self.encoder.get_variable_indices(variables, "the query")
        if not targets:
            raise EvidenceError("A query needs at least one variable. For all of them, use marginals().")
        encoded = self.encode_evidence(evidence)
        if (
            is_default
            and len(targets) == 1
            and self._core
            and (result := self._core.compute_marginals(targets, encoded))
        ):
            return result[self.variables[targets[0]]]
        try:
            if len(targets) > 1:
                return self._compute_joint(targets, encoded, options)
            posteriors = self.engine.compute_marginals(encoded, targets, options)
        except ZeroDensityError:
            raise self.build_impossible_error(encoded, options.memory_limit) from None
        return self._build_marginal(posteriors, self.variables[targets[0]])

    def _compute_joint(
        self, targets: Sequence[int], evidence: HybridEvidence, options: HybridOptions
    ) -> Distribution | JointMixture:
        discrete = [target for target in targets if self.nodes[target].states]
        check_axis_count(len(discrete))
        mixture = self.engine.compute_mixture(evidence, targets, options)
        states = {self.variables[target]: self.nodes[target].states for target in discrete}
        if len(discrete) == len(targets):
            return build_discrete_distribution(states, mixture.states, mixture.weights)
        names = [self.variables[target] for target in targets]
        return JointMixture(names, states, mixture)

    def compute_marginals(self, variables: Any, evidence: Any, keywords: QueryKeywords) -> Any:
        """Implement `Network.marginals`."""
        is_default = keywords == DEFAULT_KEYWORDS and self.has_exact_engine
        options: Any = DEFAULT_OPTIONS if is_default else self._resolve_keywords(keywords)
        if not isinstance(options, HybridOptions):
            from sepset.network.hybrid_estimates import estimate_marginals

            return estimate_marginals(self.network, variables, evidence, options)
        targets = None
        names: Collection[str] = self._indices
        if variables is not None:
            targets = sorted(self.encoder.get_variable_indices(variables, "the variables"))
            names = dict.fromkeys([self.variables[target] for target in targets])
        encoded = self.encode_evidence(evidence)
        if (
            is_default
            and self._core
            and (result := self._core.compute_marginals(map(self._indices.__getitem__, names), encoded))
        ):
            return HybridMarginals(names, result.__getitem__)
        try:
            posteriors = self.engine.compute_marginals(encoded, targets, options)
        except ZeroDensityError:
            raise self.build_impossible_error(encoded, options.memory_limit) from None
        if targets is None and type(posteriors) is Propagation and not encoded.ranges:
            return PropagatedMarginals(self._layout, posteriors)
        return HybridMarginals(names, partial(self._build_marginal, posteriors))

    def _build_marginal(self, posteriors: Propagation | dict[int, Propagation | Mixture], name: str) -> Any:
        """Return the posterior of the variable `name` in a result of `HybridEngine.compute_marginals`."""
        index = self._indices[name]
        posterior = posteriors if isinstance(posteriors, Propagation) else posteriors[index]
        if isinstance(posterior, Propagation):
            if posterior.ranges and posterior.is_truncated(index):
                return GaussianMixture._from_mixture(name, posterior.read_marginal_mixture(index))
            return PropagatedMarginals(self._layout, posterior)[name]
        if states := self.nodes[index].states:
            return build_discrete_distribution({name: states}, posterior.states, posterior.weights)
        return GaussianMixture._from_mixture(name, posterior)

    def compute_log_probability(self, evidence: Any, keywords: QueryKeywords) -> Any:
        """Implement `Network.log_probability`."""
        is_default = keywords == DEFAULT_KEYWORDS and self.has_exact_engine
        options: Any = DEFAULT_OPTIONS if is_default else self._resolve_keywords(keywords)
        if not isinstance(options, HybridOptions):
            from sepset.network.hybrid_estimates import estimate_log_probability

            return estimate_log_probability(self.network, evidence, options)
        encoded = self.encode_evidence(evidence)
        if is_default and self._core and (result := self._core.compute_log_probability(encoded)) is not None:
            return result
        return self.engine.compute_log_probability(encoded, options)

    def compute_probability(self, evidence: Any, keywords: QueryKeywords) -> Any:
        """Implement `Network.probability`."""
        logarithm = self.compute_log_probability(evidence, keywords)
        if type(logarithm) is not float:
            return logarithm.exp()
        with np.errstate(over="ignore", under="ignore"):
            return float(np.exp(logarithm))

    def draw_samples(self, count: int, seed: Seed, evidence: Any, memory_limit: float | None) -> pd.DataFrame:
        """Implement `Network.sample`."""
        from sepset.inference.gaussian.sampling import sample_hybrid_posterior
        from sepset.network.sampling import (
            build_hybrid_frame,
            require_sample_memory,
            validate_sample_arguments,
        )

        count, seed_sequence = validate_sample_arguments(count, seed)
        require_sample_memory(count, 8.0 * (len(self.nodes) + 4), memory_limit)
        options = HybridOptions(validate_limit(memory_limit, "memory_limit"))
        encoded, generator = self.encode_evidence(evidence), np.random.default_rng(seed_sequence)
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                draws = sample_hybrid_posterior(self.engine, encoded, count, generator, options)
        except ZeroDensityError:
            raise self.build_impossible_error(encoded, options.memory_limit) from None
        for node, column in zip(self.nodes, draws, strict=True):
            if not np.isfinite(column).all():
                raise EvidenceError(
                    f"The samples of {node.name!r} overflow the range of a float. Rescale it."
                )
        return build_hybrid_frame(self.nodes, draws)

    # Impossible evidence

    def build_impossible_error(
        self, evidence: HybridEvidence, memory_limit: float | None, subject: str = "The evidence"
    ) -> ImpossibleEvidence:
        """Build the error that names a minimal conflict within `evidence`. `subject` starts its message."""
        conflict = self._find_conflict(evidence, memory_limit)
        findings: dict[str, Finding] = {}
        for index in conflict:
            if index in evidence.ranges:
                findings[self.variables[index]] = Range(*evidence.ranges[index])
            else:
                weights = evidence.log_weights.get(index)
                findings[self.variables[index]] = (
                    evidence.values[index] if weights is None else np.exp(weights)
                )
        problem = describe_conflict(format_findings(self.network, findings))
        nodes = [self.nodes[index] for index in conflict]
        interventions = [node.name for node in nodes if node.name in self.network._intervened]
        if any(isinstance(item, Range) and item.low == item.high for item in findings.values()):
            problem += ", or give a number in place of a range of zero width"
        elif interventions:
            problem += f", or the intervention on {format_names(interventions)}"
        elif exact := [
            node.name for node in nodes if isinstance(node, GaussianNode) and not node._deviations.all()
        ]:
            problem += f", or give {format_names(exact)} a std above 0"
        return ImpossibleEvidence(
            escape_unprintable(f"{subject} is impossible: {problem}."), list(findings), interventions
        )

    def _find_conflict(self, evidence: HybridEvidence, memory_limit: float | None) -> list[int]:
        """Return the variables of an impossible subset of `evidence`, as `find_minimal_conflict` does."""

        def is_impossible(variables: list[int]) -> bool:
            subset, options = evidence.select_findings(variables), HybridOptions(memory_limit, seconds=1.0)
            try:
                return self.engine.compute_log_probability(subset, options) == -math.inf
            except SepsetError:
                return False

        candidates = sorted(evidence.list_variables(), key=self.engine.network.flat_network.ranks.__getitem__)
        return sorted(minimize_conflict(candidates, is_impossible, _MAX_MINIMIZED_CONFLICT))
