"""Parameter estimation for a hybrid network: one with Gaussian or logistic nodes, the *regression nodes*.

The likelihood is a product over families. If no regression depends on a missing cell, each is fitted alone,
and the CPTs are fitted as those of the *skeleton*: a discrete network in which the regression nodes have no
parents and the continuous ones have one state. Otherwise EM fits all families together, on the weighted
cases of `completion`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from sepset._utils.array_types import FloatArray
from sepset.errors import ModelError
from sepset.graph import Dag
from sepset.learning.moments import GroupedColumns, MomentRequest, Moments, compute_moments
from sepset.learning.parameters.completion import HybridFamilies, LocalModel, LogTable
from sepset.learning.parameters.gaussian import GaussianRegression, estimate_gaussian
from sepset.learning.parameters.logistic import LogisticRegression, fit_logistic, list_request_rows
from sepset.model import Node
from sepset.model.base_node import BaseNode
from sepset.model.cpds.table import Table, check_table_size
from sepset.model.gaussian_node import GaussianNode
from sepset.model.logistic_node import LogisticNode
from sepset.model.regression_node import RegressionNode
from sepset.network import Network
from sepset.tables.datasets import EncodedDataset, EncodedTable, PartitionedTable
from sepset.tables.executors import Partitions

type Regression = GaussianRegression | LogisticRegression

_PLACEHOLDER_STATES = ("observed",)


class RegressionPrior(NamedTuple):
    """Pseudo-cases for one regression: their moments and, for a logistic one, the cases themselves."""

    moments: Moments
    rows: Sequence[GroupedColumns] = ()


class RegressionEstimate(NamedTuple):
    """A fitted regression, with the moments of the data and those of the data and the prior together."""

    model: Regression
    moments: Moments
    posterior_moments: Moments

    @property
    def log_likelihood(self) -> float:
        if isinstance(self.model, LogisticRegression):
            return self.model.log_likelihood
        return self.model.compute_log_likelihood(self.moments)

    @property
    def row_counts(self) -> FloatArray:
        """The weight of the data in each row of the discrete parents."""
        return np.asarray(self.moments.counts.reshape(len(self.model.weights), -1).sum(axis=1))

    @property
    def free_parameters(self) -> int:
        if isinstance(self.model, LogisticRegression):
            return self.model.weights[:, :, 1:].size
        return self.model.weights.size + self.model.deviations.size


class HybridStructure:
    """The kind of each node of a graph over the variables of `cases`.

    A continuous variable is Gaussian. A discrete one is logistic if it has a continuous parent, or if it is
    logistic in `template`.

    Attributes:
        dag: The graph, without arcs from a continuous variable to a constant discrete one.
        families: The family of each variable.
        regression_indices: The regression nodes.
        skeleton_dag: The graph of the skeleton.
    """

    def __init__(self, dag: Dag, cases: EncodedDataset, template: Network[Any] | None = None) -> None:
        self.cases, self.template = cases, template
        indices, states = {name: index for index, name in enumerate(cases.variables)}, cases.states
        for node in template.nodes if template else ():
            if not isinstance(node, Node | RegressionNode):
                raise ModelError(
                    f"Node {node.name!r} ({type(node).__name__}) has no likelihood to fit or score. "
                    "Use the network's graph, net.dag, with continuous=True, or call Network.discretize."
                )
        requests, self.regression_indices, arcs = [], [], []
        for name, index in indices.items():
            is_known = template is not None and isinstance(template[name], RegressionNode)
            parents = [indices[parent] for parent in dag.parents(name)]
            discrete = [parent for parent in parents if states[parent]]
            continuous = [parent for parent in parents if not states[parent] and len(states[index]) != 1]
            arcs += [(cases.variables[parent], name) for parent in discrete + continuous]
            if not states[index] or continuous or (is_known and len(states[index]) > 1):
                self.regression_indices.append(index)
            (discrete if states[index] else continuous).append(index)
            check_table_size(f"Node {name!r}", [len(states[member]) for member in discrete])
            requests.append(MomentRequest(continuous, discrete, index))
        self.dag = dag if len(arcs) == len(dag.arcs) else Dag(arcs, cases.variables)
        self.families = HybridFamilies(requests, [indices[name] for name in self.dag.topological_order])
        regressions = {cases.variables[index] for index in self.regression_indices}
        self.skeleton_dag = Dag([arc for arc in arcs if arc[1] not in regressions], cases.variables)

    @property
    def needs_joint_em(self) -> bool:
        """Whether a regression has a parent with missing cells, or is such a parent itself."""
        incomplete, regressions = set(np.flatnonzero(self.cases.missing_counts)), set(self.regression_indices)
        return any(
            parent != child and parent in incomplete and not regressions.isdisjoint((parent, child))
            for child in self.families.order
            for parent in self.families.list_members(child)
        )

    def get_family_shape(self, variable: int) -> tuple[int, ...]:
        """Return the cardinalities of the discrete members of a family."""
        return tuple(len(self.cases.states[member]) for member in self.families.requests[variable].discrete)

    def count_groups(self, variable: int) -> int:
        return prod(self.get_family_shape(variable))

    def build_skeleton_cases(self) -> EncodedDataset:
        states = tuple(labels or _PLACEHOLDER_STATES for labels in self.cases.states)
        if isinstance(self.cases, EncodedTable):
            return _drop_numbers(self.cases, states)
        partitions = self.cases.partitions.map_lazily(_drop_numbers, states)
        return PartitionedTable(self.cases.variables, states, partitions, self.cases.summaries)

    def build_skeleton_network(self, network: Network[Any]) -> Network:
        """Return `network` with a uniform node without parents in place of each regression node."""
        names = {self.cases.variables[index] for index in self.regression_indices}
        nodes = []
        for node in network.nodes:
            if node.name in names or not isinstance(node, Node):
                uniform = np.full(len(states := node.states or _PLACEHOLDER_STATES), 1 / len(states))
                node = Node(node.name, states, uniform, counts=uniform)
            nodes.append(node)
        return Network(nodes)

    def estimate_regressions(self, priors: Mapping[int, RegressionPrior]) -> dict[int, RegressionEstimate]:
        """Fit each regression to the rows that observe its entire family."""
        requests = [self.families.requests[index] for index in self.regression_indices]
        estimates = {}
        for index, request, moments in zip(
            self.regression_indices, requests, compute_moments(self.cases, requests), strict=True
        ):
            rows = (
                self.cases.partitions.map_lazily(list_request_rows, request)
                if self.cases.states[index]
                else None
            )
            estimates[index] = self.estimate_regression(index, moments, rows, priors.get(index))
        return estimates

    def estimate_regression(
        self,
        variable: int,
        moments: Moments,
        rows: Partitions[list[GroupedColumns]] | None,
        prior: RegressionPrior | None,
        previous: LocalModel | None = None,
    ) -> RegressionEstimate:
        """Fit one regression. A logistic one needs `rows`. In EM, `previous` is the current model."""
        posterior = moments if prior is None else prior.moments.merge(moments)
        if rows is None:  # only the maximum-likelihood variance is certain to raise EM's objective
            return RegressionEstimate(estimate_gaussian(posterior, previous is None), moments, posterior)
        start = previous if isinstance(previous, LogisticRegression) else None
        state_count, prior_rows = len(self.cases.states[variable]), prior.rows if prior else ()
        return RegressionEstimate(
            fit_logistic(rows, posterior, state_count, prior_rows, start), moments, posterior
        )

    def build_node(self, variable: int, model: Regression, annotations: Mapping[str, Any]) -> BaseNode:
        """Return the node of a fitted regression."""
        names, states = self.cases.variables, self.cases.states[variable]
        continuous, discrete, _ = self.families.requests[variable]
        parents = [names[member] for member in discrete if member != variable]
        shape = self.get_family_shape(variable)[: len(parents)]
        if isinstance(model, GaussianRegression):
            weights = model.weights
        else:
            weights = model.weights[:, :, 1] if len(states) == 2 else model.weights[:, :, 1:]
        intercept, *slopes = [term.reshape(shape + term.shape[1:]) for term in weights.swapaxes(0, 1)]
        coefficients = {names[parent]: slope for parent, slope in zip(continuous, slopes, strict=False)}
        if isinstance(model, GaussianRegression):
            deviations = model.deviations.reshape(shape)
            return GaussianNode(names[variable], intercept, coefficients, deviations, parents, **annotations)
        return LogisticNode(names[variable], states, intercept, coefficients, parents, **annotations)


def _drop_numbers(cases: EncodedTable, states: tuple[tuple[str, ...], ...]) -> EncodedTable:
    return replace(cases, states=states, numbers={})


def build_log_table(table: Table) -> LogTable:
    with np.errstate(divide="ignore"):
        return LogTable(np.log(table).ravel())


def extract_local_model(node: Any) -> LocalModel:
    """Return the parameters of a `Node`, `GaussianNode` or `LogisticNode` of a network."""
    if isinstance(node, GaussianNode):
        return GaussianRegression(node._weights, node._deviations)
    return (
        LogisticRegression(node._weights) if isinstance(node, LogisticNode) else build_log_table(node.table)
    )
