"""Priors over regressions, as pseudo-cases: the counterpart of `priors` for Gaussian and logistic nodes.

A fitted network's report holds the moments of each regression's family. For a Gaussian node they are
sufficient, so an update is exact. A logistic node has no sufficient statistics: its earlier cases are
approximated by quadrature points with those moments, labelled with the node's own probabilities.
"""

from typing import Any

import numpy as np

from sepset.errors import ModelError, format_names
from sepset.learning.moments import GroupedColumns, Moments, compute_moments
from sepset.learning.parameters.completion import get_normal_points
from sepset.learning.parameters.gaussian import GaussianRegression, add_pseudo_cases
from sepset.learning.parameters.hybrid import HybridStructure, RegressionPrior, extract_local_model
from sepset.learning.parameters.logistic import LogisticRegression
from sepset.learning.preprocessing.encoding import encode_dataset
from sepset.model.learning_report import Report
from sepset.network import Network

_DRAW_COUNT = 10_000  # from a network without moments, to estimate those of each node's parents


def build_regression_priors(
    structure: HybridStructure, network: Network[Any], sample_size: float | None, is_update: bool
) -> dict[int, RegressionPrior]:
    """Return pseudo-cases that represent `network`, by variable.

    An update uses the moments in the network's report, if it has them. Otherwise the pseudo-cases are
    `sample_size` cases from the network.
    """
    names, requests = structure.cases.variables, structure.families.requests
    stored = network.report.moments if is_update and isinstance(network.report, Report) else {}
    sampled = [index for index in structure.regression_indices if names[index] not in stored]
    moments = _sample_moments(structure, network, sampled, sample_size) if sampled else {}
    priors = {}
    for index in structure.regression_indices:
        if index not in moments:
            shape = structure.count_groups(index), len(requests[index].continuous)
            moments[index] = _read_stored_moments(names[index], stored[names[index]], *shape)
        node = network[names[index]]
        parents = tuple(names[member] for member in structure.families.list_members(index) if member != index)
        model = (
            extract_local_model(node) if node.parents == parents and hasattr(node, "coefficients") else None
        )
        if isinstance(model, GaussianRegression) and index in sampled:
            moments[index] = _impose_regression(moments[index], model)
        rows = [_build_logistic_rows(moments[index], len(node.states), model)] if node.states else []
        priors[index] = RegressionPrior(moments[index], rows)
    return priors


def flatten_moments(moments: Moments) -> tuple[float, ...]:
    """Return the form in which `Report.moments` stores `moments`."""
    return tuple(np.concatenate(moments, axis=None).tolist())


def _read_stored_moments(
    name: str, values: tuple[float, ...], group_count: int, column_count: int
) -> Moments:
    if len(values) != group_count * (1 + column_count + column_count**2):
        raise ModelError(f"The report's moments of {name!r} do not match the node. Remove the report.")
    counts, means, scatter = np.split(np.array(values), [group_count, group_count * (1 + column_count)])
    shape = group_count, column_count, column_count
    return Moments(counts, means.reshape(shape[:2]), scatter.reshape(shape))


def _sample_moments(
    structure: HybridStructure, network: Network[Any], variables: list[int], sample_size: float | None
) -> dict[int, Moments]:
    """Return the expected moments of `sample_size` cases from `network`, for the families of `variables`."""
    cases = structure.cases
    if sample_size is None:
        raise ModelError(
            f"There are no moments for {format_names(cases.variables[index] for index in variables)}, so "
            "their weight against new cases is unknown. Pass equivalent_sample_size, the number of cases "
            "that the current parameters represent."
        )
    for name, states in zip(cases.variables, cases.states, strict=True):
        if name not in network or network[name].states != states:
            kind = (
                f"with the states {format_names(states)}, in that order" if states else "that is continuous"
            )
            raise ModelError(f"The prior network needs a variable {name!r} {kind}.")
    draws = encode_dataset(
        network.sample(_DRAW_COUNT, seed=0), {}, cases.variables, known_nodes=network.nodes
    )
    requests, scale = [structure.families.requests[index] for index in variables], sample_size / _DRAW_COUNT
    return {
        index: Moments(scale * counts, means, scale * scatter)
        for index, (counts, means, scatter) in zip(
            variables, compute_moments(draws.cases, requests), strict=True
        )
    }


def _impose_regression(moments: Moments, model: GaussianRegression) -> Moments:
    """Return moments of the same parents, and of a child for which `estimate_gaussian` gives `model`."""
    pooled = moments.pool_groups()
    (counts, means, scatter), _ = add_pseudo_cases(moments, pooled.means, pooled.scatter / pooled.counts[0])
    parent_count, slopes = means.shape[1] - 1, model.weights[:, 1:]
    loadings = np.concatenate(
        [np.broadcast_to(np.eye(parent_count), (len(counts), parent_count, parent_count)), slopes[:, None]],
        axis=1,
    )
    means, scatter = np.matvec(loadings, means[:, :-1]), loadings @ scatter[:, :-1, :-1] @ loadings.mT
    means[:, -1] += model.weights[:, 0]
    scatter[:, -1, -1] += (counts - parent_count - 1) * model.deviations**2
    return Moments(counts, means, scatter)


def _build_logistic_rows(moments: Moments, state_count: int, model: object) -> GroupedColumns:
    """Return weighted points with `moments`. A logistic `model` relabels them with its probabilities."""
    groups = np.flatnonzero(moments.counts)
    points, point_weights = get_normal_points(moments.means.shape[1], is_linear=False)
    variances, axes = np.linalg.eigh(moments.scatter[groups] / moments.counts[groups, None, None])
    values = moments.means[groups, :, None] + (axes * np.sqrt(variances.clip(min=0))[:, None]) @ points
    columns = [column.ravel() for column in values.swapaxes(0, 1)]
    weights = np.outer(moments.counts[groups], point_weights).ravel()
    groups = groups.repeat(len(point_weights))
    if isinstance(model, LogisticRegression):
        columns = [column.repeat(state_count) for column in columns]
        groups = np.add.outer(groups - groups % state_count, np.arange(state_count)).ravel()
        weights = weights.repeat(state_count) * np.exp(model.compute_log_densities(columns, groups))
    return GroupedColumns(columns, groups, len(moments.counts), weights)
