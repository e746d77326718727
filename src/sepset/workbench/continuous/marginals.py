"""The marginals that the canvas shows: exact where that is possible, and otherwise estimated by sampling."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sepset.drawing.density import build_density_plot
from sepset.model.logistic_node import LogisticNode
from sepset.model.value_range import Range
from sepset.network import Network
from sepset.network.approximate import EstimationOptions
from sepset.network.definition import NetworkDefinition
from sepset.network.equation_session import suppress_inexactness
from sepset.network.hybrid_estimates import estimate_log_probability, estimate_marginals
from sepset.network.hybrid_session import DEFAULT_KEYWORDS
from sepset.results.binned_distribution import BinnedDistribution
from sepset.results.continuous import ContinuousDistribution, HybridMarginals
from sepset.results.distributions import Marginals
from sepset.results.serialization import to_json_value
from sepset.workbench.node_kinds import has_density

# The minimum and the maximum number of samples, and the number of sampled values that is aimed for.
_QUICK_BUDGET = (1000, 10_000, 60_000)
_REFINED_BUDGET = (4000, 200_000, 2_000_000)


def compute_hybrid_marginals(
    network: Network[Any], evidence: Mapping[str, Any], variables: Sequence[str] | None, *, is_refined: bool
) -> tuple[Mapping[str, Any], float | None]:
    """Return the marginals of a network that is not discrete, and the log-probability of any `evidence`.

    The estimates are seeded. Without `is_refined`, they are a quick preview from few samples.
    """
    session, inexact = network._hybrid_session.exact_session, network._hybrid_session.inexact_variables
    range_count = sum(isinstance(value, Range) for value in evidence.values())
    if range_count and not is_refined:
        # Integrating a logistic node over a range takes a nested quadrature, which is too slow for a click.
        logistic = [node.name for node in network.nodes if isinstance(node, LogisticNode)]
        inexact = inexact.union(logistic, network.dag.descendants(logistic))
    names = list(network) if variables is None else [network[name].name for name in variables]
    marginals: dict[str, Any] = {}
    log_probability = None
    if inexact.isdisjoint(evidence):
        candidates = [name for name in names if name not in inexact]
        # A logistic node may leave only the discrete variables with an exact posterior.
        for subset in (candidates, [name for name in candidates if network[name].states]):
            with suppress_inexactness():
                if subset and not marginals:
                    targets = None if len(subset) == len(network) else subset
                    marginals.update(session.compute_marginals(targets, evidence, DEFAULT_KEYWORDS))
        with suppress_inexactness():
            log_probability = (
                session.compute_log_probability(evidence, DEFAULT_KEYWORDS) if evidence else None
            )
    minimum, maximum, value_count = _REFINED_BUDGET if is_refined else _QUICK_BUDGET
    if range_count > 1:
        marginals = {name: marginal for name, marginal in marginals.items() if _can_plot(marginal)}
    remaining = [name for name in names if name not in marginals]
    samples = min(max(value_count // max(len(remaining), 1), minimum), maximum)
    options = EstimationOptions("sample", None, None, samples, seed=0, is_preview=not is_refined)
    if remaining:
        marginals.update(estimate_marginals(network, remaining, evidence, options))
    if evidence and log_probability is None:
        log_probability = estimate_log_probability(network, evidence, options)
    return marginals, log_probability


def _can_plot(marginal: object) -> bool:
    """Return False for a variable that depends on several ranges, of which only the moments are exact."""
    with suppress_inexactness():
        if isinstance(marginal, ContinuousDistribution):
            marginal.pdf(marginal.mean)
        return True
    return False


def serialize_marginals(network: NetworkDefinition[Any], marginals: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields `marginals`, `densities`, `stderr` and `exact` of the response to `query`."""
    rows, distributions, errors, exact = {}, {}, [], []
    if isinstance(marginals, Marginals) and marginals.exact and not isinstance(marginals, HybridMarginals):
        # The fast path, which creates no `Distribution` objects.
        rows = {name: list(marginal.values()) for name, marginal in marginals.to_dict().items()}
    else:
        for name, marginal in marginals.items():
            is_continuous = isinstance(marginal, ContinuousDistribution)
            if is_continuous:
                distributions[name] = marginal
            else:
                rows[name] = list(marginal.to_dict().values())
            if marginal.exact:
                exact.append(name)
            else:
                errors.append(0.0 if is_continuous else float(marginal.stderr.max()))
    for name, row in rows.items():
        if has_density(node := network[name]):
            distributions[name] = BinnedDistribution(name, node.states, node.bins, row)
    return {
        "marginals": rows,
        "densities": {name: _serialize_density(item) for name, item in distributions.items()},
        "stderr": to_json_value(max(errors, default=None)),
        "exact": exact if errors else [],
    }


def _serialize_density(distribution: ContinuousDistribution) -> dict[str, Any]:
    plot = build_density_plot(distribution)
    return {
        "mean": to_json_value(distribution.mean),
        "std": to_json_value(distribution.std),
        "stderr": None if distribution.exact else to_json_value(distribution.stderr),
        "plot": plot
        and {
            "low": plot.bounds[0],
            "high": plot.bounds[1],
            "heights": np.round(plot.heights, 3).tolist(),
            "stems": plot.stems,
            "atom_label": plot.atom_label,
        },
    }
