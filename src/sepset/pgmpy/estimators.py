"""Parameter and structure learning, under the class names of every version of pgmpy.

As in pgmpy, states and parents are sorted, each CPD is estimated from the rows that are complete for its
family, and structure searches use pgmpy's default scores and tests. A default treats numbers as continuous
only if some column has fractions.
"""

import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import combinations, permutations
from math import prod
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

import sepset as ss
from sepset._utils.warning_reports import warn_caller
from sepset.errors import format_names
from sepset.pgmpy import ci_tests
from sepset.pgmpy.base import DAG, PDAG, Edge, UndirectedGraph
from sepset.pgmpy.bridge.frames import (
    TrainingData,
    build_native_frame,
    infer_data_kind,
    to_continuous_arguments,
    validate_frame,
)
from sepset.pgmpy.bridge.names import (
    NameMap,
    StateNames,
    Variable,
    align_values,
    contains_labels,
    describe_unknown_variable,
    sort_values,
)
from sepset.pgmpy.bridge.unsupported import (
    PartialApi,
    Unsupported,
    register_module,
    reject_extra_arguments,
    require_supported_value,
)
from sepset.pgmpy.factors.discrete import TabularCPD, Values
from sepset.pgmpy.models import DiscreteBayesianNetwork
from sepset.pgmpy.structure_score import (
    AIC,
    BIC,
    K2,
    SEARCHABLE_SCORES,
    AICCondGauss,
    AICGauss,
    BDeu,
    BICCondGauss,
    BICGauss,
    LogLikelihood,
    LogLikelihoodCondGauss,
    LogLikelihoodGauss,
    StructureScore,
)

_FIT_ADVICE = "See the options of sepset.fit."
_MAX_FINAL_EM_GAIN = 1e-5  # a larger log-likelihood gain per case in the last iteration gives a warning
_SEARCH_ADVICE = "See the options of sepset.learn_structure."
_DEFAULT_SCORES = {"discrete": "bic", "continuous": "bic-g", "mixed": "bic-cg"}
_MAX_ENUMERATED_VARIABLES = 5  # 29,281 DAGs; six variables have 3,781,503
_MAX_EPSILON = 1e-4


class BaseEstimator(PartialApi):
    """The base of the estimators. States are `state_names`, or else each column's sorted values."""

    def __init__(
        self,
        data: Any,
        state_names: StateNames | None = None,
        complete_samples_only: bool = False,
        **others: Any,
    ) -> None:
        reject_extra_arguments(others, _FIT_ADVICE)
        validate_frame(data)
        self.data = data.dropna() if complete_samples_only else data
        self.variables = list(data.columns)
        self._given_states = state_names
        self._weights: Any = None
        if not self._may_use_numbers():
            self.state_names = self._training_data.states

    @cached_property
    def _training_data(self) -> TrainingData:
        return TrainingData(self.data, self._given_states, self._get_required_variables())

    @cached_property
    def state_names(self) -> dict[Variable, list[Any]]:
        return self._training_data.states

    def _may_use_numbers(self) -> bool:
        """Return whether columns may stay continuous, in which case they are encoded only on demand."""
        return False

    def _get_required_variables(self) -> Iterable[Variable]:
        return self.variables

    def state_counts(
        self,
        variable: Variable,
        parents: Sequence[Variable] = (),
        weighted: bool = False,
        reindex: bool = True,
    ) -> pd.DataFrame:
        return self._training_data.count_states(
            variable, list(parents), self._get_row_weights(weighted), reindex
        )

    def _get_row_weights(self, weighted: bool) -> Any:
        if weighted and "_weight" not in self.data:
            raise ss.DataError("weighted=True needs the weights in a column named '_weight'.")
        return self.data["_weight"] if weighted else self._weights


class ParameterEstimator(BaseEstimator):
    """The base of the estimators of the CPDs of `model`."""

    def __init__(self, model: DAG, data: Any, state_names: StateNames | None = None, **options: Any) -> None:
        if not isinstance(model, DAG):
            raise TypeError(f"Expected a network or DAG of sepset.pgmpy, but got a {type(model).__name__}.")
        self.model = model
        super().__init__(data, state_names, **options)

    def _get_required_variables(self) -> Iterable[Variable]:
        if self.model.latents:
            raise ss.ModelError(
                f"The latent {format_names(self.model.latents)} needs ExpectationMaximization."
            )
        return self.model

    def _validate_node_keys(self, by_node: object, parameter: str) -> None:
        """Raise `ModelError` if a key of `by_node` is not a node, since its value would be ignored."""
        for node in by_node if isinstance(by_node, Mapping) else ():
            if node not in self.model:
                raise ss.ModelError(f"In {parameter}: {describe_unknown_variable(node, self.model)}")

    def _get_sorted_parents(self, node: Variable) -> list[Variable]:
        return sort_values(self.model.get_parents(node))

    def state_counts(  # type: ignore[override]
        self, variable: Variable, weighted: bool = False, reindex: bool = True
    ) -> pd.DataFrame:
        return super().state_counts(variable, self._get_sorted_parents(variable), weighted, reindex)

    def _estimate_cpds(self, nodes: Iterable[Variable], weighted: bool, **prior: Any) -> list[TabularCPD]:
        families = {node: self._get_sorted_parents(node) for node in nodes}
        return [
            _to_cpd(fitted, {variable: self.state_names[variable] for variable in (node, *families[node])})
            for node, fitted in self._training_data.fit_nodes(
                families, self._get_row_weights(weighted), **prior
            ).items()
        ]


def _to_cpd(node: ss.Node, family: StateNames) -> TabularCPD:
    """Return `node` as a CPD. `family` holds the states of the node, and then those of its parents."""
    states = {variable: list(state_names) for variable, state_names in family.items()}
    return TabularCPD._from_parts(states, np.moveaxis(node.table, -1, 0).copy())


class MaximumLikelihoodEstimator(ParameterEstimator):
    def get_parameters(self, n_jobs: int = 1, weighted: bool = False, **others: Any) -> list[TabularCPD]:
        reject_extra_arguments(others, "A prior needs BayesianEstimator, or sepset.fit.")
        return self._estimate_cpds(self.model, weighted, prior="mle")

    def estimate_cpd(self, node: Variable, weighted: bool = False) -> TabularCPD:
        return self._estimate_cpds([node], weighted, prior="mle")[0]


class BayesianEstimator(ParameterEstimator):
    def get_parameters(
        self,
        prior_type: str = "BDeu",
        equivalent_sample_size: Any = 5,
        pseudo_counts: Any = None,
        n_jobs: int = 1,
        weighted: bool = False,
        **others: Any,
    ) -> list[TabularCPD]:
        """Estimate every CPD with a "BDeu", "K2" or "dirichlet" prior.

        `equivalent_sample_size` and `pseudo_counts` may each be a dict by node.
        """
        reject_extra_arguments(others, _FIT_ADVICE)
        return self._estimate_with_prior(
            self.model, prior_type, equivalent_sample_size, pseudo_counts, weighted
        )

    def estimate_cpd(
        self,
        node: Variable,
        prior_type: str = "BDeu",
        pseudo_counts: Any = None,
        equivalent_sample_size: Any = 5,
        weighted: bool = False,
    ) -> TabularCPD:
        return self._estimate_with_prior([node], prior_type, equivalent_sample_size, pseudo_counts, weighted)[
            0
        ]

    def _estimate_with_prior(
        self, nodes: Iterable[Variable], prior_type: str, sample_size: Any, pseudo_counts: Any, weighted: bool
    ) -> list[TabularCPD]:
        kind = prior_type.lower()
        if kind not in ("bdeu", "k2", "dirichlet"):
            raise ss.ModelError(f"prior_type must be 'BDeu', 'K2' or 'dirichlet', not {prior_type!r}.")
        if kind != "dirichlet" and pseudo_counts is not None and np.size(pseudo_counts):
            warn_caller("pseudo_counts apply only with prior_type='dirichlet'.")
        self._validate_node_keys(pseudo_counts, "pseudo_counts")
        self._validate_node_keys(sample_size, "equivalent_sample_size")
        if kind == "dirichlet":
            prior_counts = {
                node: self._build_pseudo_counts(node, _get_node_setting(pseudo_counts, node))
                for node in nodes
            }
            return self._estimate_cpds(prior_counts, weighted, prior_counts=prior_counts)
        if kind == "bdeu" and isinstance(sample_size, Mapping):
            return [
                cpd
                for node in nodes
                for cpd in self._estimate_with_prior(
                    [node], kind, _get_node_setting(sample_size, node), None, weighted
                )
            ]
        return self._estimate_cpds(nodes, weighted, **_to_native_prior(kind, sample_size))

    def _build_pseudo_counts(self, node: Variable, pseudo_counts: Any) -> Values:
        """Convert `pseudo_counts` from the layout of a CPD's values to that of a native node's table."""
        cardinality, *parent_cardinalities = (
            len(self.state_names[variable]) for variable in (node, *self._get_sorted_parents(node))
        )
        shape = cardinality, prod(parent_cardinalities)
        if contains_labels(pseudo_counts):
            family = {
                variable: self.state_names[variable] for variable in (node, *self._get_sorted_parents(node))
            }
            pseudo_counts = np.reshape(align_values(pseudo_counts, family), shape)
        counts = (
            np.full(shape, pseudo_counts, np.float64)
            if isinstance(pseudo_counts, Real)
            else np.array(pseudo_counts, np.float64)
        )
        if counts.shape != shape or not (counts >= 0).all():
            raise ss.ModelError(
                f"The prior counts of {node!r} must be a number or an array of shape {shape}, "
                "and not negative."
            )
        return counts.T.reshape(*parent_cardinalities, cardinality)


def _get_node_setting(setting: Any, node: Variable) -> Any:
    """Return the value of a prior's `setting` for `node`, which is 0 if the setting omits the node."""
    value = setting.get(node) if isinstance(setting, Mapping) else setting
    return 0 if value is None else value


class ExpectationMaximization(ParameterEstimator):
    """EM on every row. A node is latent if it is in `model.latents`, or if its column is empty."""

    def __init__(self, model: DAG, data: Any, state_names: StateNames | None = None, **options: Any) -> None:
        self._declared_states = state_names or {}
        super().__init__(model, data, state_names, **options)

    def _get_required_variables(self) -> Iterable[Variable]:
        empty = {variable for variable, column in self.data.items() if column.isna().all()}
        return [node for node in self.model if node not in self.model.latents and node not in empty]

    def get_parameters(
        self,
        latent_card: Mapping[Variable, int] | None = None,
        apply_smoothing: bool = False,
        max_iter: int = 100,
        atol: float = 1e-8,
        n_jobs: int = 1,
        batch_size: int = 1000,
        seed: int | None = None,
        init_cpds: Mapping[Variable, TabularCPD] | str | None = None,
        **prior: Any,
    ) -> list[TabularCPD]:
        """Run EM. With `apply_smoothing`, `prior` may hold `prior_type` and `equivalent_sample_size`."""
        options = _to_native_prior(**prior) if apply_smoothing else {"prior": "mle"}
        reject_extra_arguments(() if apply_smoothing else prior, "A prior needs apply_smoothing=True.")
        self._validate_node_keys(latent_card, "latent_card")
        initial = self._build_initial_model(latent_card or {}, init_cpds or {}, seed)._get_translation()
        observed = self._training_data.codes
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*max_iterations", ss.SepsetWarning)
            network = ss.fit(
                initial.network,
                build_native_frame(initial, observed),
                hidden=initial.get_names(node for node in self.model if node not in observed),
                weights=self._weights,
                max_iterations=max_iter,
                tolerance=atol**2,  # near the optimum, the gain is about the square of the step
                **options,
            )
        report = network.report
        if (
            report
            and report.convergence
            and np.ptp(report.convergence.trace[-2:]) > _MAX_FINAL_EM_GAIN * report.cases
        ):
            warn_caller("EM was still improving when it stopped. Raise max_iter.")
        cpds = []
        for node in self.model:
            fitted = network[initial.names[node]]
            cpd = _to_cpd(
                fitted,
                {
                    variable: initial.states[variable]
                    for variable in (node, *initial.get_variables(fitted.parents))
                },
            )
            cpd.reorder_parents(self._get_sorted_parents(node))
            cpds.append(cpd)
        return cpds

    def _build_initial_model(
        self,
        latent_card: Mapping[Variable, int],
        init_cpds: Mapping[Variable, TabularCPD] | str,
        seed: int | None,
    ) -> DiscreteBayesianNetwork:
        if isinstance(init_cpds, str):
            require_supported_value(
                "init_cpds", init_cpds, ["random"], "From uniform tables, EM never tells latent states apart."
            )
            init_cpds = {}
        states: dict[Variable, Any] = dict(self.state_names)
        for node in self.model.nodes - states.keys():
            state_names = (
                init_cpds[node]._get_variable_states(node)
                if node in init_cpds
                else self._declared_states.get(node)
            )
            states[node] = state_names or range(latent_card.get(node, 2))
        cardinalities = {node: len(node_states) for node, node_states in states.items()}
        model = DiscreteBayesianNetwork(self.model)
        model.add_cpds(
            *(
                TabularCPD.get_random(node, self.model.get_parents(node), cardinalities, states, seed)
                for node in model
            ),
            *init_cpds.values(),
        )
        for node in init_cpds:
            if model._require_cpd(node)._get_variable_states(node) != list(states[node]):
                raise ss.ModelError(f"The initial CPD of {node!r} needs the states {list(states[node])}.")
        return model


def _to_native_prior(
    prior_type: str = "BDeu", equivalent_sample_size: Any = 5, **others: Any
) -> dict[str, Any]:
    reject_extra_arguments(others, _FIT_ADVICE)
    require_supported_value(
        "prior_type in EM", prior_type.lower(), ["bdeu", "k2"], "sepset.fit takes a network as the prior."
    )
    if prior_type.lower() == "k2":
        return {"prior": "k2"}
    if not isinstance(equivalent_sample_size, Real):
        raise ss.ModelError(f"equivalent_sample_size must be a number here, not {equivalent_sample_size!r}.")
    if not equivalent_sample_size:
        return {"prior": "mle"}
    return {"prior": "bdeu", "equivalent_sample_size": equivalent_sample_size}


class ExpertKnowledge(PartialApi):
    """Constraints on a structure search.

    `search_space` holds the only edges allowed. No edge may point to an earlier tier of `temporal_order`.
    """

    def __init__(
        self,
        forbidden_edges: Iterable[Edge] | None = None,
        required_edges: Iterable[Edge] | None = None,
        temporal_order: Iterable[Iterable[Variable]] | None = None,
        search_space: Iterable[Edge] | None = None,
        **others: Any,
    ) -> None:
        reject_extra_arguments(others, "See the constraints of sepset.learn_structure.")
        self.forbidden_edges, self.required_edges, self.search_space = map(
            _to_edge_set, (forbidden_edges, required_edges, search_space)
        )
        self.temporal_order = [list(tier) for tier in temporal_order or [[]]]

    def _to_native_constraints(self, name_map: NameMap) -> dict[str, Any]:
        """Return the constraints as arguments of `sepset.learn_structure`."""
        forbidden = set(name_map.to_native_arcs(self.forbidden_edges))
        if self.search_space:
            forbidden |= _find_other_arcs(self.search_space | self.required_edges, name_map)
        tiers = [name_map.get_names(tier) for tier in self.temporal_order if tier]
        return {
            "required": sorted(name_map.to_native_arcs(self.required_edges)),
            "forbidden": sorted(forbidden),
            "tiers": tiers if len(tiers) > 1 else [],  # pgmpy accepts one tier, which rules nothing out
        }


def _to_edge_set(edges: Iterable[Edge] | None) -> set[Edge]:
    return set() if edges is None else {(tail, head) for tail, head in edges}


def _find_other_arcs(allowed: Iterable[Edge], name_map: NameMap) -> set[tuple[str, str]]:
    """Return every possible arc that is not in `allowed`, in native names."""
    return set(permutations(name_map.variables, 2)).difference(name_map.to_native_arcs(allowed))


class _StructureEstimator(BaseEstimator):
    @cached_property
    def _name_map(self) -> NameMap:
        return NameMap(self.variables)

    @cached_property
    def _data_kind(self) -> str:
        return infer_data_kind(self.data)

    def _may_use_numbers(self) -> bool:
        return self._data_kind != "discrete"

    def _build_dag(self, arcs: Iterable[tuple[str, str]]) -> DAG:
        dag = DAG()
        dag.add_nodes_from(self.variables)
        dag.add_edges_from(self._name_map.to_pgmpy_edges(arcs))
        return dag

    def _resolve_score(self, method: Any) -> StructureScore:
        if type(method) in SEARCHABLE_SCORES.values():
            return method  # type: ignore[no-any-return]
        if method is None:
            method = _DEFAULT_SCORES[self._data_kind]
        name = method.lower().removesuffix("score").removesuffix("-d") if isinstance(method, str) else method
        require_supported_value(
            "scoring_method",
            name,
            [None, *SEARCHABLE_SCORES],
            f"A score such as BIC(data) is accepted too. {_SEARCH_ADVICE}",
        )
        return SEARCHABLE_SCORES[name](self.data, state_names=self._given_states)

    def _learn_structure(self, score: StructureScore, **options: Any) -> ss.Dag:
        return ss.learn_structure(
            **score._to_learner_arguments(self.variables),
            score=score._name,
            equivalent_sample_size=score.equivalent_sample_size if score._name == "bdeu" else None,
            **options,
        )


class ExhaustiveSearch(_StructureEstimator):
    """The best of all DAGs under `scoring_method`, which may be any subclass of `StructureScore`."""

    def __init__(self, data: Any, scoring_method: Any = None, use_cache: bool = True, **options: Any) -> None:
        super().__init__(data, **options)
        is_score = isinstance(scoring_method, StructureScore)
        self.scoring_method = scoring_method if is_score else self._resolve_score(scoring_method)

    def all_dags(self, nodes: Iterable[Variable] | None = None) -> Iterator[DAG]:
        """Yield every DAG over `nodes`, by default the sorted columns, in order of the number of edges."""
        nodes = sort_values(self.variables) if nodes is None else list(nodes)
        pairs = list(combinations(nodes, 2))
        candidates = pairs + [(head, tail) for tail, head in pairs]

        def extend_edges(
            edges: list[Edge], start: int, edge_count: int, reachable: dict[Variable, set[Variable]]
        ) -> Iterator[list[Edge]]:
            """Yield each acyclic extension of `edges` to `edge_count` by the candidates from `start` on."""
            if len(edges) == edge_count:
                yield edges
                return
            for index in range(start, len(candidates) + len(edges) - edge_count + 1):
                tail, head = candidates[index]
                if tail not in reachable[head]:
                    closure = {
                        node: targets | reachable[head] if tail in targets else targets
                        for node, targets in reachable.items()
                    }
                    yield from extend_edges([*edges, (tail, head)], index + 1, edge_count, closure)

        for edge_count in range(len(pairs) + 1):
            for edges in extend_edges([], 0, edge_count, {node: {node} for node in nodes}):
                dag = DAG(dict.fromkeys(nodes, ()))
                dag.add_edges_from(edges)
                yield dag

    def all_scores(self) -> list[tuple[float, DAG]]:
        """Return the score of every DAG, with the DAG, in increasing order."""
        return sorted(self._score_dags(), key=lambda pair: round(pair[0], 8))

    def estimate(self) -> DAG:
        """Return the best DAG. From five variables on, the native exact search replaces the enumeration."""
        score = self.scoring_method
        is_native = type(score) in (AIC, BIC, BDeu, K2) and score._training_data.is_complete
        if is_native and len(self.variables) >= _MAX_ENUMERATED_VARIABLES:
            edges = self._name_map.to_pgmpy_edges(self._learn_structure(score, method="exact").arcs)
        else:  # rounding keeps the first of several equivalent DAGs
            edges = list(max(self._score_dags(), key=lambda pair: round(pair[0], 8))[1].edges)
        dag = DAG(dict.fromkeys(sort_values(self.variables), ()))
        dag.add_edges_from(sort_values(edges))
        return dag

    def _score_dags(self) -> Iterator[tuple[float, DAG]]:
        if len(self.variables) > _MAX_ENUMERATED_VARIABLES:
            raise ss.TooLarge(
                f"Every DAG can be scored for at most {_MAX_ENUMERATED_VARIABLES} variables, and there are "
                f'{len(self.variables)}. sepset.learn_structure(data, method="exact") finds the best one.'
            )
        score = self.scoring_method
        score_family = cache(lambda node, parents: score.local_score(node, sort_values(parents)))
        for dag in self.all_dags():
            total = sum(score_family(node, frozenset(dag.predecessors(node))) for node in dag)
            yield total + score.structure_prior(dag), dag


class HillClimbSearch(_StructureEstimator):
    def __init__(self, data: Any, scoring_method: Any = None, **options: Any) -> None:
        super().__init__(data, **options)
        # The second argument is the score in early versions of pgmpy, and `use_cache` in later ones.
        self.scoring_method = None if isinstance(scoring_method, bool) else scoring_method

    def estimate(
        self,
        scoring_method: Any = None,
        start_dag: DAG | None = None,
        tabu_length: int = 100,
        max_indegree: int | None = None,
        expert_knowledge: ExpertKnowledge | None = None,
        epsilon: float = _MAX_EPSILON,
        max_iter: float = 1e6,
        show_progress: bool = True,
        *,
        start: DAG | None = None,
        fixed_edges: Iterable[Edge] | None = None,
        black_list: Iterable[Edge] | None = None,
        white_list: Iterable[Edge] | None = None,
        **others: Any,
    ) -> DAG:
        """Run hill climbing to a local optimum. The keyword-only arguments are those of pgmpy 0.1."""
        reject_extra_arguments(others, _SEARCH_ADVICE)
        require_supported_value(
            "tabu_length", tabu_length, [0, 100], 'Use sepset.learn_structure(data, method="tabu").'
        )
        if epsilon > _MAX_EPSILON:
            raise Unsupported(
                f"Hill climbing accepts any gain, so epsilon must be at most {_MAX_EPSILON}. {_SEARCH_ADVICE}"
            )
        if isinstance(scoring_method, DAG):  # the position of `start` in early versions of pgmpy
            scoring_method, start = None, scoring_method
        if start is not None:
            if start_dag is not None:
                raise ss.ModelError("start is the earlier name of start_dag. Give only one of them.")
            start_dag = start
        score = self._resolve_score(self.scoring_method if scoring_method is None else scoring_method)
        name_map = self._name_map
        constraints = (expert_knowledge or ExpertKnowledge())._to_native_constraints(name_map)
        constraints["required"] = required = sorted(
            {*constraints["required"], *name_map.to_native_arcs(_to_edge_set(fixed_edges))}
        )
        forbidden = {*constraints["forbidden"], *name_map.to_native_arcs(_to_edge_set(black_list))}
        if white_list is not None:
            forbidden |= _find_other_arcs(white_list, name_map).difference(required)
        constraints["forbidden"] = sorted(forbidden)
        if start_dag is not None and (
            not isinstance(start_dag, DAG) or set(start_dag) != set(self.variables)
        ):
            raise ss.ModelError("start_dag must be a DAG whose nodes are the columns of the data.")
        initial_arcs = [
            arc
            for arc in name_map.to_native_arcs(start_dag.edges if start_dag else ())
            if arc not in forbidden
        ]
        learned = self._learn_structure(
            score,
            method="hc",
            max_parents=None if max_indegree == float("inf") else max_indegree,
            start=ss.Dag(initial_arcs, name_map.variables),
            **constraints,
        )
        if max_iter < (min_iterations := 2 * len(set(learned.arcs) ^ {*initial_arcs, *required})):
            raise Unsupported(
                f"max_iter={max_iter} could stop this search early, which is not supported. "
                f"Allow {min_iterations} or more. sepset.learn_structure stops on seconds= instead."
            )
        return self._build_dag(learned.arcs)


class PC(_StructureEstimator):
    def __init__(self, data: Any = None, independencies: None = None, **options: Any) -> None:
        require_supported_value(
            "independencies", independencies, [None], "Use sepset.minimal_imap, or Dag.cpdag."
        )
        super().__init__(data, **options)

    def estimate(
        self,
        variant: str = "parallel",
        ci_test: Any = None,
        return_type: str = "pdag",
        significance_level: float = 0.01,
        max_cond_vars: int = 5,
        expert_knowledge: ExpertKnowledge | None = None,
        enforce_expert_knowledge: bool = False,
        n_jobs: int = -1,
        show_progress: bool = True,
        **others: Any,
    ) -> Any:
        """Run PC-stable. Unless enforced, `expert_knowledge` of edges only orients undirected ones."""
        advice = "See the options of sepset.pc."
        reject_extra_arguments(others, advice)
        require_supported_value("variant", variant, ["stable", "parallel"], advice)
        test = ci_tests.get_ci_test(ci_test, self.data)._native_name
        if (kind := return_type.lower()) not in ("dag", "pdag", "cpdag", "skeleton"):
            raise ss.ModelError(
                f"return_type must be 'dag', 'pdag', 'cpdag' or 'skeleton', not {return_type!r}."
            )
        name_map = self._name_map
        if test == "fisher-z":
            arguments = to_continuous_arguments(self.data, name_map)
        else:
            arguments = self._training_data.to_learner_arguments(self.variables)
        constraints = (expert_knowledge or ExpertKnowledge())._to_native_constraints(name_map)
        result = ss.pc(
            **arguments,
            alpha=significance_level,
            test=test,
            max_given=int(max_cond_vars),
            **(constraints if enforce_expert_knowledge else {"tiers": constraints["tiers"]}),
        )
        self._skeleton = UndirectedGraph(self._build_dag(result.skeleton.edges))
        self._separating_sets = {
            frozenset(name_map.get_variables(pair)): tuple(name_map.get_variables(separator))
            for pair, separator in result.separating_sets.items()
        }
        if kind == "skeleton":
            return self._skeleton, self._separating_sets
        pdag = _orient_edges(result.pdag, constraints["required"], constraints["forbidden"])
        return self._build_dag(pdag.to_dag().arcs) if kind == "dag" else PDAG._from_native(pdag, name_map)

    def build_skeleton(
        self, variant: str = "stable", ci_test: Any = None, *arguments: Any, **options: Any
    ) -> Any:
        """Return the undirected skeleton, and the separating set of each pair that is not adjacent."""
        return self.estimate(variant, ci_test, "skeleton", *arguments, **options)


def _orient_edges(
    pdag: ss.Pdag, required: Iterable[tuple[str, str]], forbidden: Iterable[tuple[str, str]]
) -> ss.Pdag:
    """Orient the undirected edges that `required` or `forbidden` determine, and apply Meek's rules."""
    orientations = {frozenset(arc): arc for arc in [*((head, tail) for tail, head in forbidden), *required]}
    arcs = [orientations[frozenset(edge)] for edge in pdag.edges if frozenset(edge) in orientations]
    return pdag.with_directions(arcs).with_meek_rules() if arcs else pdag


class TreeSearch(_StructureEstimator):
    def __init__(self, data: Any, root_node: Variable = None, n_jobs: int = -1, **options: Any) -> None:
        super().__init__(data, **options)
        self.root_node = root_node
        self._training_data.get_names([] if root_node is None else [root_node])

    def estimate(
        self,
        estimator_type: str = "chow-liu",
        class_node: Variable = None,
        edge_weights_fn: Any = "mutual_info",
        show_progress: bool = True,
    ) -> DAG:
        """Learn a Chow-Liu tree or, with "tan", a tree-augmented naive Bayes graph for `class_node`."""
        require_supported_value("edge_weights_fn", edge_weights_fn, ["mutual_info"], _SEARCH_ADVICE)
        if estimator_type not in ("chow-liu", "tan"):
            raise ss.ModelError(f"estimator_type must be 'chow-liu' or 'tan', not {estimator_type!r}.")
        name_map, arguments = self._training_data, self._training_data.to_learner_arguments(self.variables)
        if estimator_type == "chow-liu":
            tree, class_arcs = ss.learn_structure(**arguments, method="chow-liu"), []
        elif class_node is None or class_node == self.root_node:
            raise ss.ModelError("A TAN needs a class_node, which cannot be the root_node as well.")
        else:
            target = name_map.get_name(class_node)
            tree = ss.tan_structure(target=target, **arguments).without_variables(target)
            class_arcs = [(target, name) for name in tree]
        if self.root_node is None:
            self.root_node = name_map.variables[_select_tree_root(tree, arguments)]
        root, edges = name_map.get_name(self.root_node), ss.Pdag(edges=tree.arcs, variables=tree.variables)
        rooted_tree = edges.with_directions(
            [(root, name) for name in edges.neighbours(root)]
        ).with_meek_rules()
        return self._build_dag([*rooted_tree.to_dag().arcs, *class_arcs])


def _select_tree_root(candidates: Iterable[str], arguments: dict[str, Any]) -> str:
    """Return the candidate with the highest total mutual information with the other variables.

    That is the one that gives the highest likelihood as the only parent of all the others.
    """

    def score_star_graph(root: str) -> float:
        star = ss.Dag([(root, name) for name in arguments["states"] if name != root], arguments["states"])
        report = ss.fit(star, **arguments, prior="mle").report
        assert report is not None
        return round(float(report.log_likelihood), 6)  # so that rounding error breaks no tie

    return max(reversed(list(candidates)), key=score_star_graph)


AICScore, BicScore, BDeuScore, BdeuScore, K2Score, LogLikeliHood = AIC, BIC, BDeu, BDeu, K2, LogLikelihood
LogLikelihoodScore = LogLikelihood

__all__ = [
    "AIC",
    "BIC",
    "K2",
    "PC",
    "AICCondGauss",
    "AICGauss",
    "AICScore",
    "BDeu",
    "BDeuScore",
    "BICCondGauss",
    "BICGauss",
    "BaseEstimator",
    "BayesianEstimator",
    "BdeuScore",
    "BicScore",
    "ExhaustiveSearch",
    "ExpectationMaximization",
    "ExpertKnowledge",
    "HillClimbSearch",
    "K2Score",
    "LogLikeliHood",
    "LogLikelihoodCondGauss",
    "LogLikelihoodGauss",
    "LogLikelihoodScore",
    "MaximumLikelihoodEstimator",
    "ParameterEstimator",
    "StructureScore",
    "TreeSearch",
]

register_module(__name__, "base", "EM", "MLE", *__all__)
CITests = sys.modules[f"{__name__}.CITests"] = ci_tests
