"""The iteration of dynamic discretization: build the tables, run exact inference, and move the bins.

The bins adapt at a reduced resolution until the posteriors stop changing. One more iteration then uses the
full resolution, so the change that it makes estimates the discretization error. If the evidence lies beyond
the tails that the bins cover, the iteration restarts with longer tails. A power-law tail is too long
for any of those, so a last attempt lets an unbounded `Range` include all that lies beyond the bins.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from sepset import progress
from sepset._utils.array_types import Array
from sepset._utils.validation import validate_integer, validate_number
from sepset._utils.warning_reports import warn_caller
from sepset.errors import (
    EvidenceError,
    ImpossibleEvidence,
    ModelError,
    describe_unknown_variable,
    format_names,
)
from sepset.model.cpds.table import check_table_size, make_read_only
from sepset.model.discretization_report import DiscretizationReport
from sepset.model.expressions.conditional import MAX_UNDEFINED_PROBABILITY
from sepset.model.node import Node, assemble_node
from sepset.model.value_range import Range
from sepset.network.discretization.budget import MIN_BINS, allocate_bins
from sepset.network.discretization.conditioning import absorb_likelihoods
from sepset.network.discretization.decomposition import Equation, decompose_network
from sepset.network.discretization.grid import (
    MIN_RELATIVE_WIDTH,
    Grid,
    compute_tail_masses,
    equidistribute_edges,
    round_atoms,
    round_edges,
)
from sepset.network.discretization.quadrature import Integral, Marginal, Quadrature
from sepset.network.evidence import Evidence, to_evidence_mapping
from sepset.network.network import Network

_PILOT_BINS = 20
_ADAPTATION_RESOLUTION = 0.5  # the fraction of the bins used until the last iteration
_MAX_ITERATIONS = 12
_MAX_SCORE = 37.0  # a normal tail underflows beyond it
_POSTERIOR_SHARE = 0.75  # of the bins. The others follow the prior, so that other evidence can be entered.
_CHILD_SHARE = 0.5  # of the share for the tails: these bins follow the needs of the children
_INERTIA = 0.2  # the share of the bins that follow the previous grid, which damps oscillation
_MAX_IMBALANCE = 6  # the grids have not adapted while some bin needs dividing into more parts than this
_MAX_EVALUATIONS = 2**21  # of cumulative distributions, for all tables, unless their entries are more
_MAX_OVERFLOW_PROBABILITY = 1e-4
_FAR_TAIL_PROBABILITY = 1e-8
_POINT_WIDTH = 1e-6  # of the bin around an observed number, relative to a typical bin
_POLE_DISTANCES = 10.0 ** -np.arange(2, 14)  # of the edges around a pole, relative to the span of a grid


class _TailSettings(NamedTuple):
    """The tails of one attempt.

    Attributes:
        length_factor: The factor on the normal score at which they end.
        are_heavy: Whether to add edges around poles, and to accept overflow into an unbounded `Range`.
    """

    length_factor: float
    are_heavy: bool = False


_ATTEMPTS = (*map(_TailSettings, (1.0, 1.6, 2.8, 9.0)), _TailSettings(1.0, are_heavy=True))


@dataclass
class _NumericVariable:
    """The state of one variable that has bins.

    Attributes:
        finding: Its evidence, if any.
        thresholds: Edges that its children need, if they are in its range.
        poles: Values at which a child is infinite, around which the bins shrink geometrically.
        atoms: The values that have bins of their own.
        point_bin: The edges of the narrow bin around an observed number, or nothing.
        bin_count: The number of bins at the full resolution.
        max_score: The normal score of the quantiles at which its tails end.
        overflow: The approximate prior probabilities below and above its grid.
        integral: Its current table.
    """

    finding: float | Range | None = None
    thresholds: list[float] = field(default_factory=list)
    poles: list[float] = field(default_factory=list)
    atoms: Array = field(default_factory=lambda: np.empty(0))
    point_bin: tuple[float, ...] = ()
    bin_count: int = _PILOT_BINS
    max_score: float = 0.0
    overflow: Array = field(init=False)
    integral: Integral = field(init=False)

    @property
    def min_tail(self) -> float:
        """The probability beyond `max_score`."""
        return _compute_normal_tail(self.max_score)

    def check_finding(self, name: str, grid: Grid) -> None:
        """Raise if no bin of `grid` can hold the finding."""
        finding = self.finding
        if grid.is_integer and isinstance(finding, float) and finding % 1:
            raise ImpossibleEvidence(f"The evidence is impossible: {name!r} is always an integer.", [name])
        if grid.is_exact and finding is not None:
            allowed = finding if isinstance(finding, Range) else Range(finding, finding)
            if not ((allowed.low <= grid.atoms) & (grid.atoms <= allowed.high)).any():
                raise _TailsTooShortError([name])

    def build_grid(self, edges: Array, is_integer: bool) -> Grid:
        """Return a grid with `edges`, and with the edges and atoms that the evidence and children need."""
        atoms, required = self.atoms, list(self.thresholds)
        for pole in self.poles:
            distances = _POLE_DISTANCES * 10 ** np.ceil(np.log10(np.ptp(edges)))
            distances = distances[distances > 10 * MIN_RELATIVE_WIDTH * abs(pole)]
            required += [*(pole - distances), pole, *(pole + distances)]
        if isinstance(self.finding, Range):
            # A strict bound is one float inside the number that was typed, which makes the shorter label.
            for bound, outward in (self.finding.low, -math.inf), (self.finding.high, math.inf):
                required.append(min(bound, math.nextafter(bound, outward), key=lambda edge: len(repr(edge))))
            margin = max(np.ptp(edges), 1.0 * is_integer, 1e-6 * np.abs(edges).max()) or 1.0
            if self.finding.low >= edges[-1]:
                edges = np.append(edges, self.finding.low + margin)
            elif self.finding.high <= edges[0]:
                edges = np.append(self.finding.high - margin, edges)
        low = np.min([edges[0], *atoms[:1], *self.point_bin])
        high = np.max([edges[-1], *atoms[-1:], *self.point_bin])
        inner = np.array([edge for edge in required if low < edge < high])
        if is_integer:  # an integer at a threshold may belong to either side
            points = [self.finding] if isinstance(self.finding, float) else []
            atoms = np.floor(np.concatenate([inner, points]))
        return Grid.from_edges(np.append(edges, inner), atoms, self.point_bin, is_integer)


def discretize_network(
    network: Network[Any], evidence: Any, max_bins: int, tolerance: float, *, should_warn: bool = True
) -> Network:
    """Implement `Network.discretize`."""
    max_bins = validate_integer(max_bins, "max_bins", 4, 4096)
    tolerance = validate_number(tolerance, "tolerance")
    evidence = dict(to_evidence_mapping(evidence))
    for name in evidence:
        if name not in network:
            raise EvidenceError(describe_unknown_variable(name, network))
    if network.is_discrete:
        return network
    for tails in _ATTEMPTS:
        definitions = decompose_network(network, extracts_divisors=tails.are_heavy)
        discretizer = _Discretizer(network, definitions, evidence, max_bins, tails)
        try:
            result = discretizer.run(tolerance)
            break
        except _TailsTooShortError as error:
            if tails == _ATTEMPTS[-1]:
                raise ImpossibleEvidence(
                    "The evidence is impossible, or too far in a tail for the bins to reach: check the "
                    f"findings on {format_names(error.args[0])}, or query the original network.",
                    error.args[0],
                ) from None
    if should_warn and result.discretization and not result.discretization.converged:
        warn_caller(result.discretization.summary)
    return result


class _TailsTooShortError(Exception):
    """The evidence lies beyond the bins. The argument lists the findings that are responsible."""


class _Discretizer:
    """One attempt at discretizing `network`."""

    def __init__(
        self,
        network: Network[Any],
        definitions: list[Node | Equation],
        evidence: dict[str, Any],
        max_bins: int,
        tails: _TailSettings,
    ) -> None:
        self._network, self._definitions, self._user_evidence = network, definitions, evidence
        self._max_bins, self._tails = max_bins, tails
        self._equations = {item.name: item for item in definitions if isinstance(item, Equation)}
        self._variables = {
            name: _NumericVariable() for name, item in self._equations.items() if item.is_numeric
        }
        self._grids = {
            node.name: Grid.from_values(np.arange(len(node.states), dtype=float))
            for node in network.nodes
            if node.states
        }
        self._priors: dict[str, Array] = {}
        self._posteriors: dict[str, Array] = {}
        self._bounds = {
            node.name: Range(*node.bounds) for node in network.nodes if getattr(node, "bounds", None)
        }
        for name, variable in self._variables.items():
            if name in network:
                variable.thresholds += [
                    *getattr(network[name], "bins", ()),
                    *(getattr(network[name], "bounds", None) or ()),
                ]
            if name in evidence or name in self._bounds:
                variable.finding = _resolve_finding(
                    network[name], evidence.get(name, Range()), self._bounds.get(name, Range())
                )
        # During the iteration, the bounds are evidence.
        self._evidence = evidence | {
            name: item.finding for name, item in self._variables.items() if item.finding is not None
        }
        for equation in self._equations.values():
            for parent, threshold in equation.iterate_thresholds():
                if parent in self._variables:
                    self._variables[parent].thresholds.append(threshold)
            for parent, pole in equation.iterate_poles() if tails.are_heavy else ():
                if parent in self._variables:
                    self._variables[parent].poles.append(pole)

    def run(self, tolerance: float) -> Network:
        self._initialize_grids()
        changes: list[float] = []
        summary = self._summarize_posteriors(self._run_inference())
        is_last = False
        while not is_last:
            progress.report("Refining bins", len(changes), _MAX_ITERATIONS)
            monitors = self._compute_monitors()
            imbalance = max([monitor.max() * len(monitor) for monitor in monitors.values()], default=0)
            is_balanced = imbalance <= _MAX_IMBALANCE or len(changes) >= _MAX_ITERATIONS // 2
            is_last = len(changes) == _MAX_ITERATIONS - 1 or (
                is_balanced and _has_stabilized(changes, tolerance)
            )
            for name, monitor in monitors.items():
                self._move_edges(name, monitor, 1.0 if is_last else _ADAPTATION_RESOLUTION)
            network = self._run_inference()
            previous, summary = summary, self._summarize_posteriors(network)
            errors = {name: _compute_change(previous[name], summary[name]) for name in summary}
            changes.append(max(errors.values()))
        progress.report("Refining bins", _MAX_ITERATIONS, _MAX_ITERATIONS)
        self._check_definitions(network)
        evidence_error = errors.pop("", 0.0)
        if self._tails.are_heavy:  # the moments of a variable omit its overflow
            for name in errors.keys() & self._variables.keys():
                errors[name] = max(errors[name], float(self._estimate_posterior_overflow(name).sum()))
        report = DiscretizationReport(
            tolerance=tolerance,
            changes=tuple(changes),
            errors=errors,
            evidence_error=evidence_error,
            evidence={name: str(finding) for name, finding in self._user_evidence.items()},
            auxiliary=tuple([name for name, equation in self._equations.items() if equation.is_auxiliary]),
        )
        return self._build_result(network, report)

    def _build_result(self, network: Network, report: DiscretizationReport) -> Network:
        """Return `network` given the bounds, with the order and the metadata of the original."""
        likelihoods = {}
        for name, bounds in self._bounds.items():
            centers = self._grids[name].centers
            is_inside = (bounds.low <= centers) & (centers <= bounds.high)
            if self._priors[name] @ ~is_inside > self._variables[name].min_tail:
                likelihoods[name] = is_inside.astype(float)
        original = self._network
        nodes = sorted(
            absorb_likelihoods(network.nodes, likelihoods),
            key=lambda node: original._index.get(node.name, len(original)),
        )
        cases = {name: _bin_findings(network, case) for name, case in original.cases.items()}
        result = Network(
            nodes,
            name=original.name,
            description=original.description,
            cases=cases or None,
            discretization=report,
        )
        vars(result)["_intervened"] = original._intervened
        return result

    # The first grids

    def _initialize_grids(self) -> None:
        """Choose the grids from a forward pass that treats each variable's parents as independent."""
        families = {item.name: item.parents for item in self._definitions}
        for variable in self._variables.values():
            variable.max_score = min(7.5 * self._tails.length_factor, _MAX_SCORE)
        self._build_nodes(is_pilot=True)
        cardinalities = {name: len(grid) for name, grid in self._grids.items() if grid.is_exact}
        # Inference decomposes a gate, so its parents do not form one table.
        families |= {
            item.name: item.parents[-2:] for item in self._definitions if isinstance(item, Node) and item.gate
        }
        for name, bin_count in allocate_bins(families, cardinalities, self._max_bins).items():
            variable = self._variables[name]
            variable.bin_count = bin_count
            variable.max_score = min(min(3 + bin_count / 12, 7.5) * self._tails.length_factor, _MAX_SCORE)
        self._posteriors = self._priors
        for name, monitor in self._compute_monitors().items():
            self._move_edges(name, monitor, _ADAPTATION_RESOLUTION)

    def _create_grid(self, variable: _NumericVariable, quadrature: Quadrature) -> Grid:
        values, weights, is_atom = quadrature.sample_values(variable.max_score)
        is_integer = bool((values % 1 == 0).all() and np.abs(values).max() < 2**50)
        low, high = values.min(), values.max()
        distinct, indices = np.unique(values[is_atom], return_inverse=True)
        atoms, merged_indices = np.unique(round_atoms(distinct), return_inverse=True)
        if is_atom.all() and quadrature.is_exhaustive and len(atoms) <= self._max_bins:
            return Grid.from_values(atoms)
        if is_integer and high - low < self._max_bins:
            return Grid.from_values(np.arange(low, high + 1))
        if is_atom.all() and not quadrature.is_random and len(atoms) <= _PILOT_BINS and not is_integer:
            return Grid.from_values(atoms)
        if not is_integer:
            masses = np.bincount(merged_indices[indices], weights[is_atom], len(atoms))
            heaviest = np.argsort(-masses, kind="stable")[: self._max_bins // 16 + 1]
            variable.atoms = np.sort(atoms[heaviest[masses[heaviest] > 1e3 * variable.min_tail]])
            is_other = ~np.isin(values, distinct[np.isin(atoms[merged_indices], variable.atoms)])
            if weights[is_other].any():
                values, weights = values[is_other], weights[is_other]
        edges = _compute_quantile_edges(values, weights, variable.max_score)
        point = None if is_integer else variable.finding
        if isinstance(point, float) and not np.isclose(variable.atoms, point, rtol=1e-10, atol=0).any():
            gaps = np.diff(edges)
            scale = _POINT_WIDTH * gaps[np.searchsorted(edges[1:-1], point)]
            decimals = math.ceil(-math.log10(max(scale, 10 * MIN_RELATIVE_WIDTH * abs(point))))
            variable.point_bin = tuple(
                [round(point + sign * 10.0**-decimals, decimals + 2) for sign in (-1, 1)]
            )
        return variable.build_grid(np.append(edges[0] - is_integer, edges[1:]), is_integer)

    # One iteration

    def _build_nodes(self, *, is_pilot: bool = False) -> list[Node]:
        """Build the nodes for the current grids, and approximate the priors by a forward pass."""
        nodes: dict[str, Node] = {}
        table_count = sum(bool(equation.parents) for equation in self._equations.values())
        for definition in self._definitions:
            name = definition.name
            # Unnormalized, the rounding errors of the parents' totals would grow exponentially with depth.
            parents = [
                Marginal(self._grids[parent], self._priors[parent] / self._priors[parent].sum())
                for parent in definition.parents
            ]
            shape = [len(grid) for grid, _ in parents]
            if isinstance(definition, Node):
                nodes[name] = node = self._adapt_node(definition, nodes)
                self._priors[name] = _approximate_prior(node, parents)
                continue
            variable = self._variables.get(name)
            bin_count = len(self._grids[name]) if name in self._grids else _PILOT_BINS
            check_table_size(f"Node {name!r}", [*shape, bin_count])
            cell_count = (
                _MAX_EVALUATIONS / max(table_count, 2) / Quadrature.get_cell_cost(definition, bin_count)
            )
            quadrature = Quadrature(definition, parents, min(cell_count, 1000) if is_pilot else cell_count)
            if variable is None:
                table = quadrature.integrate_logistic()
            else:
                if is_pilot or (
                    self._grids[name].is_exact and quadrature.has_other_values(self._grids[name])
                ):
                    self._grids[name] = self._create_grid(variable, quadrature)
                    check_table_size(f"Node {name!r}", [*shape, len(self._grids[name])])
                variable.integral = quadrature.integrate(self._grids[name], variable.max_score)
                variable.overflow = quadrature.row_masses @ variable.integral.overflow
                table = variable.integral.table
            self._priors[name] = quadrature.row_masses @ table
            nodes[name] = self._assemble_node(definition, table.reshape(*shape, -1), nodes)
        return list(nodes.values())

    def _assemble_node(self, equation: Equation, table: Array, nodes: dict[str, Node]) -> Node:
        grid, source = self._grids[equation.name], equation.source
        fields: dict[str, Any] = {"role": "auxiliary"} if equation.is_auxiliary else source.annotations
        if equation.is_numeric:
            fields.pop("bins", None)
            if grid.is_exact:
                fields["value_type"] = (
                    "float" if (grid.atoms % 1).any() or np.abs(grid.atoms).max() > 1e15 else "integer"
                )
            else:
                fields["bins"] = grid.make_bins()
        fields["table"] = make_read_only(table)
        fields["_parent_states"] = {parent: nodes[parent].states for parent in equation.parents}
        states = grid.make_labels() if equation.is_numeric else source.states
        return assemble_node(equation.name, states, equation.parents, fields)

    def _adapt_node(self, node: Node, nodes: dict[str, Node]) -> Node:
        """Return `node` with a row for each new bin of those parents that had fixed bins."""
        if self._variables.keys().isdisjoint(node.parents):
            return node
        table = node.table
        for axis, parent in enumerate(node.parents):
            if parent in self._variables:
                check_table_size(
                    f"Node {node.name!r}",
                    [*table.shape[:axis], len(self._grids[parent]), *table.shape[axis + 1 :]],
                )
                table = table.take(
                    np.searchsorted(self._network[parent].bins, self._grids[parent].centers), axis
                )
        parent_states = {parent: nodes[parent].states for parent in node.parents}
        return node._with_fields(
            node.annotations | {"table": make_read_only(table), "_parent_states": parent_states}
        )

    def _run_inference(self) -> Network:
        """Build the network for the current grids, and store its priors and posteriors."""
        network = Network._from_bound_nodes(self._build_nodes(), "", "", None)
        self._priors = self._posteriors = {name: row.to_numpy() for name, row in network.marginals().items()}
        if not self._evidence:
            return network
        for name, variable in self._variables.items():
            variable.check_finding(name, self._grids[name])
        try:
            marginals = network.marginals(self._evidence)
        except ImpossibleEvidence as error:
            raise _TailsTooShortError(list(error.findings)) from None
        self._posteriors = {name: row.to_numpy() for name, row in marginals.items()}
        if any(map(self._is_truncated, self._variables)):
            raise _TailsTooShortError(list(self._evidence))
        return network

    def _is_truncated(self, name: str) -> bool:
        """Return whether the posterior of `name` may have mass beyond its grid."""
        prior, posterior, variable = self._priors[name], self._posteriors[name], self._variables[name]
        overflow = variable.overflow
        if self._tails == _ATTEMPTS[0] and overflow.any():
            # A mode this far out in a tail suggests another just beyond the grid.
            below, above = compute_tail_masses(prior)
            if posterior @ (np.minimum(below[1:], above[:-1]) < _FAR_TAIL_PROBABILITY) > 0.5:
                return True
        limits = np.maximum(_MAX_OVERFLOW_PROBABILITY, 30 * overflow)
        if self._tails.are_heavy and isinstance(variable.finding, Range):
            limits[np.isinf([variable.finding.low, variable.finding.high])] = np.inf
        return bool((self._estimate_posterior_overflow(name) > limits).any())

    def _estimate_posterior_overflow(self, name: str) -> Array:
        """Return the probabilities below and above the grid, if the likelihood there is an outer bin's."""
        shares = self._variables[name].overflow / np.maximum(self._priors[name][[0, -1]], 1e-300)
        return np.asarray(np.minimum(shares, 1) * self._posteriors[name][[0, -1]])

    def _list_marginals(self, name: str) -> list[Array]:
        """Return the prior, and the posterior unless it is the prior or a point."""
        is_informative = self._posteriors is not self._priors and not isinstance(
            self._variables[name].finding, float
        )
        return [self._priors[name], self._posteriors[name]][: 1 + is_informative]

    def _compute_monitors(self) -> dict[str, Array]:
        """Return, for each variable whose bins can move, the share of the new bins that each bin gets."""
        monitors: dict[str, Array] = {}
        demands: dict[str, list[Array]] = defaultdict(list)  # the monitors of a variable's children
        for name, variable in reversed(self._variables.items()):
            if (grid := self._grids[name]).is_exact:
                continue
            prior, *posteriors = self._list_marginals(name)
            tail_share = min(variable.bin_count / 200, 0.75)
            monitor = grid.compute_monitor(prior, tail_share, variable.min_tail)
            if demands[name]:
                child_share = _CHILD_SHARE * tail_share
                child_monitor = child_share * np.mean(demands[name], axis=0) * ~grid.is_atom
                monitor = (1 - child_share) * monitor + child_monitor
            for parent, demand in self._propagate_monitor(name, monitor):
                demands[parent].append(demand)
            for posterior in posteriors:
                posterior_monitor = grid.compute_monitor(
                    posterior, tail_share / 2, max(variable.min_tail, 1e-9)
                )
                monitor = (1 - _POSTERIOR_SHARE) * monitor + _POSTERIOR_SHARE * posterior_monitor
                monitor = (1 - _INERTIA) * monitor + _INERTIA * ~grid.is_atom / len(grid)
            monitors[name] = monitor
        return monitors

    def _propagate_monitor(self, name: str, monitor: Array) -> Iterator[tuple[str, Array]]:
        """Yield each parent of `name`, with the shares of `monitor` that its bins are responsible for.

        A child's tail may come from a region where the parent's own density needs no bins, as for Ln(U).
        """
        parents, table = self._equations[name].parents, self._variables[name].integral.table
        joint = reduce(np.multiply.outer, map(self._priors.__getitem__, parents), np.ones(()))
        masses = joint.ravel() @ table
        weights = np.divide(monitor, masses, out=np.zeros(len(masses)), where=masses > 1e-300)
        shares = joint * (table @ weights).reshape(joint.shape)
        for axis, parent in enumerate(parents):
            yield parent, np.einsum(shares, range(len(parents)), [axis])

    def _move_edges(self, name: str, monitor: Array, resolution: float) -> None:
        variable, grid = self._variables[name], self._grids[name]
        bin_count = max(round(variable.bin_count * resolution), min(variable.bin_count, MIN_BINS) - 2)
        starts, ends = zip(
            *[grid.find_support(masses, variable.min_tail) for masses in self._list_marginals(name)],
            strict=True,
        )
        start, end = min(starts), max(ends)
        if start >= end:
            return
        edges = grid.edges[start : end + 1].copy()
        # Each end moves out if it cuts off too much, but never beyond the values that can occur.
        middle = edges[np.searchsorted(monitor[start:end].cumsum(), monitor[start:end].sum() / 2)]
        outer = edges[[0, -1]] + (variable.overflow > 10 * variable.min_tail) * (edges[[0, -1]] - middle) / 2
        low, high = variable.integral.hull
        edges[0] = min(
            max(outer[0], low - grid.is_integer), (edges[0] + edges[1]) / 2 if edges[1] <= low else np.inf
        )
        edges[-1] = max(min(outer[1], high), (edges[-1] + edges[-2]) / 2 if edges[-2] >= high else -np.inf)
        jumps = grid.find_jumps(self._priors[name], bin_count // 8)
        jumps = jumps[(edges[0] < jumps) & (jumps < edges[-1])]
        edges = np.union1d(equidistribute_edges(edges, monitor[start:end], bin_count - len(jumps)), jumps)
        self._grids[name] = variable.build_grid(edges, grid.is_integer)

    # Diagnostics

    def _summarize_posteriors(self, network: Network) -> dict[str, tuple[Array, float]]:
        """Return statistics of each original variable, and of the evidence under "", each with its scale."""
        summary = {}
        for name in self._network.variables:
            masses, grid = self._posteriors[name], self._grids[name]
            if grid.is_exact:
                summary[name] = masses, 1.0
            else:
                mean, std = grid.compute_moments(masses)
                scale = std + _POINT_WIDTH * (grid.compute_moments(self._priors[name])[1] + abs(mean) / 100)
                summary[name] = np.array([mean, std]), scale
        if self._evidence:
            summary[""] = np.array([network.log_probability(self._evidence)]), 1.0
        return summary

    def _check_definitions(self, network: Network) -> None:
        """Raise if an equation is undefined with more than a negligible probability."""
        for name, variable in self._variables.items():
            equation, undefined = self._equations[name], variable.integral.undefined > 0.999
            if not undefined.any():
                continue
            joint = network.query(equation.parents).to_numpy().ravel() if equation.parents else np.ones(1)
            # Two parents can share a bin although one always exceeds the other, as in Sqrt(A - B).
            sizes = [len(grid) for parent in equation.parents if not (grid := self._grids[parent]).is_exact]
            limit = 0.5 / min(sizes) if len(sizes) > 1 else MAX_UNDEFINED_PROBABILITY
            if (probability := joint @ undefined) > limit:
                parents = [Marginal(self._grids[parent], self._priors[parent]) for parent in equation.parents]
                Quadrature(equation, parents, 0).raise_undefined()
                raise ModelError(
                    f"Node {equation.source.name!r} is undefined with probability {probability:.2g}."
                )


def _resolve_finding(node: Any, finding: object, bounds: Range) -> float | Range:
    """Return the number or the range that remains of a `finding` on `node`, within its `bounds`."""
    if isinstance(finding, Range):
        low, high = max(finding.low, bounds.low), min(finding.high, bounds.high)
    else:
        number = node._resolve_finding(finding)
        low, high = max(number, bounds.low), min(number, bounds.high)
    if low > high:
        message = f"The evidence is impossible: {node.name}={finding} is outside its bounds, {bounds}."
        raise ImpossibleEvidence(message, [node.name])
    return Range(low, high) if low < high else float(low)


def _compute_normal_tail(score: float) -> float:
    return math.erfc(score / math.sqrt(2)) / 2


def _compute_quantile_edges(values: Array, weights: Array, max_score: float) -> Array:
    """Return the edges of `_PILOT_BINS` bins: quantiles of the weighted `values`, denser in the center."""
    order = np.argsort(values)
    values, weights = values[order], weights[order] / weights.sum()
    scores = max_score * np.sinh(np.linspace(2.5, 0, _PILOT_BINS // 2 + 1)) / np.sinh(2.5)
    tails = list(map(_compute_normal_tail, scores))
    lower = values[np.searchsorted(weights.cumsum(), tails)]
    upper = values[::-1][np.searchsorted(weights[::-1].cumsum(), tails[:-1])]
    edges = np.union1d(lower, upper)
    margin = 100 * MIN_RELATIVE_WIDTH * abs(edges[0]) or 1e-9
    return round_edges(edges if np.ptp(edges) > margin else np.array([edges[0] - margin, edges[-1] + margin]))


def _approximate_prior(node: Node, parents: list[Marginal]) -> Array:
    """Return the marginal of `node` for independent `parents`, or a uniform one if it has a gate."""
    if node.gate:
        return np.full(len(node.states), 1 / len(node.states))
    table = node.table
    for parent in parents:
        table = np.tensordot(parent.masses, table, 1)
    return table


def _compute_change(previous: tuple[Array, float], current: tuple[Array, float]) -> float:
    if previous[0].shape != current[0].shape:  # an integer variable's bins have become exact
        return 1.0
    return float(np.abs(current[0] - previous[0]).max() / (current[1] or 1.0))


def _has_stabilized(changes: list[float], tolerance: float) -> bool:
    """Return whether the last change is small, or has stalled at a level that the resolution explains."""
    return bool(changes) and (
        changes[-1] <= min(tolerance, 0.05) or (len(changes) > 2 and changes[-2] / 2 < changes[-1] < 0.3)
    )


def _bin_findings(network: Network, case: Evidence) -> dict[str, Any]:
    """Return the findings of a saved case, with each number moved into the range of its variable's bins."""
    return {
        name: np.clip(value, np.nextafter(bins[0], np.inf), bins[-1])
        if isinstance(value, float) and (bins := network[name].bins)
        else value
        for name, value in case.items()
    }
