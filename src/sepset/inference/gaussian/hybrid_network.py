"""A network of tables, Gaussian nodes and logistic nodes as flat arrays, and its elimination order."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from sepset._utils.array_types import Array
from sepset.errors import EvidenceError
from sepset.inference import layout as L
from sepset.inference.flat_network import FlatNetwork
from sepset.inference.gate_decomposition import flatten_network
from sepset.inference.gaussian import buckets as B
from sepset.inference.planning.planner import Planner, PlanningBudget, get_elimination_order
from sepset.inference.query import PROBABILITY, Query
from sepset.model.gaussian_node import GaussianNode
from sepset.model.node import Node

_MIN_STD = 1e-150  # of a node with noise, so that its variance keeps all its digits
_ORDER_BUDGET = PlanningBudget(ns_per_entry=20.0, max_ns=2e7)
# The planner treats a continuous variable as binary. A zero tells it that a finding can be impossible.
_NOISY_PLACEHOLDER, _EXACT_PLACEHOLDER = np.array([0.5, 0.5]), np.array([1.0, 0.0])


class HybridNetwork:
    """The arrays that `propagate_rows` reads. The link variables of noisy gates follow the nodes.

    Attributes:
        flat_network: The graph and the tables, with placeholders for the regression nodes.
        node_records: int64 [variable_count + 1, NODE_FIELDS]. The last record is that of the joint node.
        parameters: float64. For a table, its logarithms. For a logistic node, [row, state, term]. For each
            row of a Gaussian node, the variance and the intercept, then the factor of each continuous member
            of its family in the equation `node - coefficients . parents = intercept + noise`.
        is_continuous: Whether each variable is a Gaussian node.
    """

    def __init__(
        self, nodes: Sequence[Any], indices: Mapping[str, int], topological_order: Sequence[int]
    ) -> None:
        self.nodes = nodes
        placeholders = {
            index: _make_placeholder(node) for index, node in enumerate(nodes) if not isinstance(node, Node)
        }
        self.flat_network = flat = flatten_network(nodes, indices, topological_order, placeholders)
        self.node_records = records = np.zeros((flat.variable_count + 1, B.NODE_FIELDS), np.int64)
        records[:-1, B.DISCRETE_PARENT_COUNT] = flat.variables[:, L.FAMILY_SIZE] - 1
        records[:-1, B.PARAMETERS] = flat.variables[:, L.TABLE]
        records[-1, B.KIND] = B.GAUSSIAN_NODE

        parameters: list[float] = []
        fields: list[int] = []
        for index in placeholders:
            node = nodes[index]
            kind = B.LOGISTIC_NODE if node.states else B.GAUSSIAN_NODE
            fields += kind, len(node.discrete_parents), len(flat.tables) + len(parameters)
            parameters += node._weights.mT.ravel().tolist() if node.states else _list_equations(node)
        records[list(placeholders)] = np.reshape(fields, (-1, B.NODE_FIELDS))
        with np.errstate(divide="ignore"):
            self.parameters = np.concatenate([np.log(flat.tables), parameters])
        self.is_continuous: list[bool] = (records[:-1, B.KIND] == B.GAUSSIAN_NODE).tolist()

    @cached_property
    def order(self) -> Array:
        """An elimination order of all variables. The kernel applies it to each kind separately."""
        flat = self.flat_network
        planner = Planner(flat)
        roles = np.zeros(flat.variable_count, np.int64)
        task = planner.build_task(Query(PROBABILITY), roles, L.KEEP_BARREN | L.ORDER_ONLY | L.STOP_EARLY)
        code = planner.plan_code(task, _ORDER_BUDGET)
        if code is None:
            return _find_minimum_degree_order(flat)
        return np.append(get_elimination_order(code), np.flatnonzero(flat.variables[:, L.CARDINALITY] == 1))


def _find_minimum_degree_order(network: FlatNetwork) -> Array:
    """Order a graph that is too wide for tables, and so for the planner, but perhaps not for equations.

    SciPy exposes COLAMD (Davis, Gilbert, Larimore and Ng, 2004) only through a factorization. The matrix has
    a row for each family, and entries so small that an incomplete factorization drops them.
    """
    from scipy.sparse import csc_array
    from scipy.sparse.linalg import spilu

    rows = np.repeat(np.arange(network.variable_count), network.variables[:, L.FAMILY_SIZE])
    matrix = csc_array((np.where(rows == network.family_members, 1, 1e-30), (rows, network.family_members)))
    return np.argsort(spilu(matrix, drop_tol=0.5, permc_spec="COLAMD").perm_c).astype(np.int64)


def _make_placeholder(node: Any) -> Array:
    """Return a table for a regression node. Only its length and its zeros matter."""
    if node.states:
        return np.ones(len(node.states))
    is_noisy = node.std >= _MIN_STD if type(node.std) is float else np.all(node.std >= _MIN_STD)
    if not is_noisy and np.any((node.std > 0) & (node.std < _MIN_STD)):
        raise EvidenceError(
            f"The std of {node.name!r} is below {_MIN_STD:g}, so its variance underflows the range of a "
            "float. Rescale the variable, or make its std 0."
        )
    return _NOISY_PLACEHOLDER if is_noisy else _EXACT_PLACEHOLDER


def _list_equations(node: GaussianNode) -> list[float]:
    """Return the parameters of `node` in the layout of `HybridNetwork.parameters`."""
    if not node.discrete_parents:  # ten times as fast without NumPy
        return [node.std * node.std, node.intercept, *[-value for value in node.coefficients.values()], 1.0]
    weights = node._weights
    columns = [node._deviations**2, weights[:, 0], -weights[:, 1:], np.ones(len(weights))]
    return cast("list[float]", np.column_stack(columns).ravel().tolist())
