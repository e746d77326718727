"""pgmpy's dynamic Bayesian network, whose nodes are `(variable, time_slice)` pairs in slices 0 and 1."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple, Self

import sepset as ss
from sepset._utils.lazy_imports import pd
from sepset.errors import format_names
from sepset.pgmpy.base import DAG, Edge
from sepset.pgmpy.bridge.names import Variable, sort_values
from sepset.pgmpy.bridge.unsupported import require_supported_value
from sepset.pgmpy.factors.discrete import TabularCPD, reconcile_states
from sepset.pgmpy.models.discrete import CpdTranslation, DiscreteBayesianNetwork, TabularModel
from sepset.temporal.lags import LaggedVariable

_SAMPLE_FORMATS = ("wide", "numpy3d", "pd-multiindex", "pd-list", "sorted")


class DynamicNode(NamedTuple):
    """A variable in a time slice. It equals the plain pair."""

    node: Variable
    time_slice: int

    def to_tuple(self) -> tuple[Variable, int]:
        return self.node, self.time_slice

    def __str__(self) -> str:
        return f"({self.node}, {self.time_slice})"

    def __repr__(self) -> str:
        return f"<DynamicNode{self} at {id(self):#x}>"


def _is_dynamic_node(node: Any) -> bool:
    return (
        isinstance(node, tuple | list)
        and len(node) == 2
        and isinstance(node[1], Integral)
        and int(node[1]) >= 0
    )


def to_dynamic_node(node: Any) -> DynamicNode:
    """Return the pair `node` as a `DynamicNode`, or raise `ModelError`."""
    if not _is_dynamic_node(node):
        raise ss.ModelError(f"Expected a variable and its time slice, such as ('A', 0), but got {node!r}.")
    return DynamicNode(node[0], int(node[1]))


def count_time_slices(nodes: Iterable[Any]) -> int:
    """Return the number of time slices from 0 to the last of `nodes`."""
    return 1 + max((to_dynamic_node(node).time_slice for node in nodes), default=0)


def _rename_cpd(cpd: TabularCPD, rename: Callable[[Any], Variable]) -> TabularCPD:
    states = {rename(node): names for node, names in cpd._copy_states().items()}
    return TabularCPD._from_parts(states, cpd._get_array().copy())


def _shift_cpd(cpd: TabularCPD, offset: int) -> TabularCPD:
    """Return a copy of `cpd` that is `offset` time slices later."""
    return _rename_cpd(cpd, lambda node: DynamicNode(node[0], node[1] + offset))


class TranslatedDynamicNetwork(CpdTranslation):
    """A model as a native `network`. The name mapping is of the variables, without time slices."""

    def __init__(self, model: DynamicBayesianNetwork) -> None:
        self._record_cpds(model.cpds)
        two_slices = model._unroll(2)._get_translation()
        self.states = {variable: two_slices.states[variable, 0] for variable in model._nodes()}
        super().__init__(self.states, self.states)
        slices: tuple[list[ss.Node], list[ss.Node]] = [], []
        for (variable, time_slice), states in two_slices.states.items():
            if states != self.states[variable]:
                raise ss.ModelError(
                    f"{variable!r} has the states {self.states[variable]} in time slice 0, but {states} in "
                    "slice 1. Give both CPDs the same cardinality and state_names."
                )
            node = two_slices.network[two_slices.names[variable, time_slice]]
            parents = [
                LaggedVariable(self.names[parent], time_slice - parent_slice).name
                for parent, parent_slice in two_slices.get_variables(node.parents)
            ]
            slices[time_slice].append(
                ss.Node(self.names[variable], node.states, node.table, parents, value_type=node.value_type)
            )
        # `initial` is for the variables with a parent in the previous slice, and `overrides` for the others.
        lagged, (first, regular) = {self.names[end.node] for end in model.get_interface_nodes(1)}, slices
        initial = [node for node in first if node.name in lagged]
        overrides = [
            node
            for node, later in zip(first, regular, strict=True)
            if node.name not in lagged and node != later
        ]
        self.network = ss.DynamicNetwork(regular, initial, overrides={0: overrides} if overrides else None)


class DynamicBayesianNetwork(TabularModel[TranslatedDynamicNetwork]):
    """A two-slice network: slice 0 is the first step, and slice 1 is each later step.

    A variable that has a CPD in only one slice gets the other as in `initialize_initial_state`.
    """

    # The native network

    def _build_translation(self) -> TranslatedDynamicNetwork:
        return TranslatedDynamicNetwork(self)

    def to_native(self) -> ss.DynamicNetwork:
        """Return the current model as a `sepset.DynamicNetwork`. Names and states become strings."""
        return self._get_translation().network

    # The graph

    def add_node(self, node: Variable, weight: Any = None, latent: bool = False, **attributes: Any) -> None:
        """Add a variable to slice 0. `node` is the variable, or a pair with any time slice."""
        if not isinstance(node, DynamicNode) or node.time_slice > 1:
            node = DynamicNode(node[0] if _is_dynamic_node(node) else node, 0)
        super().add_node(node, weight, latent, **attributes)

    def add_edge(self, start: Any, end: Any, weight: Any = None) -> None:
        """Add an edge to the next time slice, or an edge within a slice, which then applies to both."""
        (tail, tail_slice), (head, head_slice) = to_dynamic_node(start), to_dynamic_node(end)
        if (lag := head_slice - tail_slice) not in (0, 1):
            raise ss.ModelError(
                f"An edge ends in the same time slice or the next, unlike that from {start} to {end}. "
                "sepset.DynamicNetwork takes longer lags."
            )
        for time_slice in range(2 - lag):
            super().add_edge(DynamicNode(tail, time_slice), DynamicNode(head, time_slice + lag), weight)
        self.add_node(DynamicNode(head, 0))

    def _nodes(self) -> list[Variable]:
        """Return the variables. Programs call this private method of pgmpy by its name."""
        return list(dict.fromkeys(variable for variable, _ in self))

    def get_slice_nodes(self, time_slice: int = 0) -> list[DynamicNode]:
        return [to_dynamic_node((variable, time_slice)) for variable in self._nodes()]

    def get_intra_edges(self, time_slice: int = 0) -> list[Edge]:
        return [
            (to_dynamic_node((tail, time_slice)), DynamicNode(head, time_slice))
            for (tail, _), (head, head_slice) in self.edges
            if head_slice == 0
        ]

    def get_inter_edges(self) -> list[Edge]:
        return [(start, end) for start, end in self.edges if start.time_slice != end.time_slice]

    def get_interface_nodes(self, time_slice: int = 0) -> list[DynamicNode]:
        """Return the end that each edge between slices has in `time_slice`."""
        if time_slice not in (0, 1):
            raise ss.ModelError(f"time_slice must be 0 or 1, not {time_slice!r}.")
        return [edge[time_slice] for edge in self.get_inter_edges()]

    def get_markov_blanket(self, node: Variable) -> list[Variable]:
        """Return the Markov blanket of `node`, including its members in the next time slice."""
        node = to_dynamic_node(node)
        return list(map(to_dynamic_node, self._unroll_graph(node.time_slice + 2).get_markov_blanket(node)))

    def _unroll_graph(self, slice_count: int) -> DiscreteBayesianNetwork:
        """Return the graph of `slice_count` time slices, whose nodes are plain pairs."""
        graph, variables = DiscreteBayesianNetwork(), self._nodes()
        graph.add_nodes_from((variable, step) for step in range(slice_count) for variable in variables)
        graph.add_edges_from(
            ((tail, step - head_slice + tail_slice), (head, step))
            for step in range(slice_count)
            for (tail, tail_slice), (head, head_slice) in self.edges
            if head_slice == min(step, 1)
        )
        return graph

    # CPDs

    def get_cpds(self, node: Variable = None, time_slice: int | None = None) -> Any:
        """Return the CPD of `node`, which is None if it has none, or else the CPDs of `time_slice`."""
        if node is not None:
            return super().get_cpds(node)
        cpds = {cpd.variable: cpd for cpd in self.cpds}
        slices = (0, 1) if time_slice is None else (time_slice,)
        return [cpds[node] for index in slices for node in self.get_slice_nodes(index) if node in cpds]

    @property
    def states(self) -> dict[Variable, list[Any]]:
        return {node: states for cpd in self.cpds for node, states in cpd._copy_states().items()}

    def initialize_initial_state(self) -> None:
        """Add each CPD that follows from the variable's CPD in the other time slice.

        Slice 1 gets a copy, unless the variable has parents in slice 0. Slice 0 gets the mean over the states
        of such parents.
        """
        self.cpds += [cpd for cpd in self._derive_missing_cpds() if cpd.variable in self]
        self.check_model()

    def _derive_missing_cpds(self) -> list[TabularCPD]:
        present = {cpd.variable for cpd in self.cpds}
        lagged, derived = set(self.get_interface_nodes(1)), []
        for cpd in self.cpds:
            variable, time_slice = cpd.variable
            if time_slice == 1 and (variable, 0) not in present:
                earlier = [parent for parent in cpd._variables if parent[1] == 0]
                derived.append(_shift_cpd(cpd.marginalize(earlier, inplace=False), -1))
            elif time_slice == 0 and (variable, 1) not in present and (variable, 1) not in lagged:
                derived.append(_shift_cpd(cpd, 1))
        return derived

    def _unroll(self, slice_count: int) -> DiscreteBayesianNetwork:
        """Return the network of `slice_count` time slices, whose nodes are plain pairs."""
        network, states = self._unroll_graph(slice_count), dict[Variable, list[Any]]()
        for cpd in self.cpds:
            for (variable, _), names in cpd._copy_states().items():
                states[variable] = reconcile_states(variable, states.get(variable, names), names)[0]
        for cpd in *self.cpds, *self._derive_missing_cpds():
            # A CPD that omits the state names of a variable takes those of the other CPDs.
            family = {
                (variable, time_slice): reconcile_states(variable, names, states[variable])[0]
                for (variable, time_slice), names in cpd._copy_states().items()
            }
            for offset in range(slice_count - 1 if cpd.variable[1] else 1):
                shifted = {(variable, step + offset): names for (variable, step), names in family.items()}
                network.cpds.append(TabularCPD._from_parts(shifted, cpd._get_array()))
        return network

    def get_constant_bn(self, t_slice: int = 0) -> DiscreteBayesianNetwork:
        """Return both slices as a network with nodes such as `A_0`, numbered from `t_slice`."""

        def format_node(node: Any) -> str:
            return f"{node[0]}_{node[1] + t_slice}"

        network = DiscreteBayesianNetwork([tuple(map(format_node, edge)) for edge in self.edges])
        network.add_nodes_from(map(format_node, self))
        network.add_cpds(*(_rename_cpd(cpd, format_node) for cpd in self.cpds))
        return network

    # Learning and sampling

    def fit(self, data: Any, estimator: str = "MLE") -> Self:  # type: ignore[override]
        """Estimate every CPD by maximum likelihood, from all pairs of consecutive time slices.

        `data` has a row for each sequence, and a column `(variable, time_slice)` for each node.
        """
        from sepset.pgmpy.bridge.frames import build_frame, encode_column, validate_frame

        require_supported_value(
            "estimator", estimator, ["MLE", "mle"], "See the priors of sepset.fit_dynamic."
        )
        columns = dict(validate_frame(data).items())
        steps, variables = range(max(count_time_slices(columns), 2)), self._nodes()
        if absent := [(name, step) for name in variables for step in steps if (name, step) not in columns]:
            raise ss.DataError(f"The data has no column for {format_names(absent)}.")
        stacked = {
            variable: pd.concat([columns[variable, step] for step in steps], ignore_index=True)
            for variable in variables
        }
        states = {variable: encode_column(column)[0] for variable, column in stacked.items()}
        row_count, pair_count = len(data), len(data) * (len(steps) - 1)
        pairs = build_frame(
            list(self), (stacked[name].array[step * row_count :][:pair_count] for name, step in self)
        )
        self.add_cpds(*DAG(self).fit(pairs, state_names={node: states[node.node] for node in self}).cpds)
        return self

    def simulate(
        self,
        n_samples: int = 10,
        n_time_slices: int = 2,
        do: Mapping[Variable, Any] | None = None,
        evidence: Mapping[Variable, Any] | None = None,
        virtual_evidence: Iterable[TabularCPD] | None = None,
        virtual_intervention: Iterable[TabularCPD] | None = None,
        include_latents: bool = False,
        seed: int | None = None,
        show_progress: bool = True,
        return_format: str = "wide",
    ) -> Any:
        """Draw exact, independent sequences, given the evidence in all time slices.

        Args:
            return_format: "wide" or "sorted" for a column for each node; "pd-multiindex" for a row for each
                sequence and slice; "pd-list" for a frame for each sequence; or "numpy3d" for an array
                `[sequence, variable, slice]`.
        """
        if return_format not in _SAMPLE_FORMATS:
            raise ss.ModelError(
                f"return_format must be one of {format_names(_SAMPLE_FORMATS)}, not {return_format!r}."
            )
        if n_time_slices < 1:
            raise ss.ModelError(f"n_time_slices must be at least 1, not {n_time_slices!r}.")
        self.check_model()
        samples = self._unroll(n_time_slices).simulate(
            n_samples, do, evidence, virtual_evidence, virtual_intervention, seed=seed
        )
        if return_format == "wide":
            return samples
        variables = sort_values(self._nodes())
        columns = pd.MultiIndex.from_product([variables, range(n_time_slices)], names=["variable", "time"])
        samples = samples[list(columns)].set_axis(columns, axis=1)
        if return_format == "sorted":
            return samples
        if return_format == "numpy3d":
            return samples.to_numpy().reshape(n_samples, len(variables), n_time_slices)
        rows = samples.rename_axis("instance").stack("time")
        return rows if return_format == "pd-multiindex" else [rows.loc[index] for index in range(n_samples)]
