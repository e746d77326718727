"""pgmpy's causal queries and adjustment sets, by `sepset.causal`. Latent variables are hidden."""

from collections.abc import Collection, Iterable
from itertools import combinations
from statistics import fmean
from typing import Any

import sepset as ss
from sepset.errors import format_names
from sepset.pgmpy.base import DAG
from sepset.pgmpy.bridge.names import NameMap, Variable, sort_values
from sepset.pgmpy.bridge.unsupported import PartialApi, reject_extra_arguments, require_supported_value
from sepset.pgmpy.factors.discrete import DiscreteFactor, to_list
from sepset.pgmpy.inference.exact import (
    BeliefPropagation,
    Evidence,
    VariableElimination,
    compute_joint_posterior,
    list_targets,
)
from sepset.pgmpy.models import DiscreteBayesianNetwork

type VariableSets = frozenset[frozenset[Variable]]
_MAX_ADJUSTMENT_SETS = 10_000
_MAX_FRONT_DOOR_CANDIDATES = 14  # each subset is tested


class CausalInference(PartialApi):
    """Causal queries of `model`. `X` is the treatment and `Y` the outcome. Only `query` needs CPDs."""

    def __init__(self, model: DAG) -> None:
        if not isinstance(model, DAG):
            raise TypeError(f"Expected a network or DAG of sepset.pgmpy, but got a {type(model).__name__}.")
        self.model = model

    def __repr__(self) -> str:
        return f"CausalInference({', '.join(map(str, sort_values(self.observed_variables)))})"

    @property
    def observed_variables(self) -> frozenset[Variable]:
        return frozenset(self.model.observed)

    @property
    def latent_variables(self) -> set[Variable]:
        return self.model.latents

    def query(
        self,
        variables: Iterable[Variable],
        do: Evidence | None = None,
        evidence: Evidence | None = None,
        adjustment_set: Iterable[Variable] | None = None,
        inference_algo: Any = "ve",
        show_progress: bool = True,
        **others: Any,
    ) -> DiscreteFactor:
        """Return P(variables | do, evidence), computed in the mutilated network.

        Every valid `adjustment_set` gives this result. An invalid one raises `EvidenceError`.
        """
        advice = "Use net.do(...).query(...). model.to_native() gives the network."
        require_supported_value(
            "inference_algo", inference_algo, ["ve", "bp", VariableElimination, BeliefPropagation], advice
        )
        reject_extra_arguments(others, advice)
        if not isinstance(self.model, DiscreteBayesianNetwork):
            raise ss.ModelError(f"query needs a DiscreteBayesianNetwork, not a {type(self.model).__name__}.")
        model = self.model._get_translation()
        interventions, findings = model.to_native_evidence(do), model.to_native_evidence(evidence)
        targets = list_targets(variables, evidence)
        if interventions and adjustment_set is not None:
            names, adjusted = model.get_names(targets), model.get_names(to_list(adjustment_set))
            if not (check := ss.causal.check_adjustment(model.network, names, list(interventions), adjusted)):
                raise ss.EvidenceError(f"{check} Leave out adjustment_set to get the effect itself.")
        network = model.network.do(interventions) if interventions else model.network
        return compute_joint_posterior(model, network, targets, findings)

    def _get_names(self, nodes: Any) -> list[str]:
        """Return the native names of one node or a collection of nodes."""
        return self.model._get_native_graph()[1].get_names(self.model._to_node_list(nodes))

    # Back-door adjustment

    def is_valid_adjustment_set(self, X: Any, Y: Any, adjustment_set: Any) -> bool:
        """Return whether adjusting for `adjustment_set` gives the effect, were it observed."""
        dag = self.model._get_native_graph()[0]
        return bool(ss.causal.check_adjustment(dag, *map(self._get_names, (Y, X, adjustment_set))))

    def is_valid_backdoor_adjustment_set(self, X: Variable, Y: Variable, Z: Any = ()) -> bool:
        return self.is_valid_adjustment_set(X, Y, Z)

    def get_all_backdoor_adjustment_sets(self, X: Variable, Y: Variable) -> VariableSets:
        """Return the minimal adjustment sets, or no set if none is needed. Raise if none is valid."""
        if not (sets := self._list_adjustment_sets(X, Y)):
            raise ss.EvidenceError(f"No set of observed variables adjusts for the effect of {X!r} on {Y!r}.")
        return frozenset(filter(None, sets))

    def get_minimal_adjustment_set(self, X: Variable, Y: Variable) -> set[Variable] | None:
        """Return a minimal adjustment set, or None if no set is valid."""
        sets = self._list_adjustment_sets(X, Y, require_all=False)
        return set(sets[0]) if sets else None

    def _list_adjustment_sets(
        self, treatment: Any, outcome: Any, *, require_all: bool = True
    ) -> list[frozenset[Variable]]:
        """Return minimal adjustment sets, smallest first."""
        dag, name_map = self.model._get_native_graph()
        outcomes, treatments = self._get_names(outcome), self._get_names(treatment)
        hidden = set(name_map.get_names(self.model.latents)).difference(outcomes, treatments)
        limit: dict[str, Any] = {"limit": _MAX_ADJUSTMENT_SETS} if require_all else {}
        sets = ss.causal.adjustment_sets(dag, outcomes, treatments, hidden=sorted(hidden), **limit)
        if require_all and not sets.complete:
            raise ss.TooLarge(
                f"There are more than {_MAX_ADJUSTMENT_SETS:,} minimal adjustment sets. "
                "Use get_minimal_adjustment_set."
            )
        return [frozenset(name_map.get_variables(names)) for names in sets]

    def get_proper_backdoor_graph(self, X: Any, Y: Any, inplace: bool = False) -> DAG:
        """Return the model without the first edge of each proper causal path from `X` to `Y`."""
        treatments = self.model._to_node_list(X)
        mediators = DAG(self.model).do(treatments).get_ancestors(Y).difference(treatments)
        graph = self.model if inplace else self.model.copy()
        graph.remove_edges_from(edge for edge in graph.edges(treatments) if edge[1] in mediators)
        return graph

    # Front-door adjustment

    def is_valid_frontdoor_adjustment_set(self, X: Variable, Y: Variable, Z: Any = None) -> bool:
        mediators = self.model._to_node_list(Z)
        return self._intercepts_paths(X, Y, mediators) and all(
            self._is_unconfounded_mediator(X, Y, mediator) for mediator in mediators
        )

    def get_all_frontdoor_adjustment_sets(self, X: Variable, Y: Variable) -> VariableSets:
        """Return every set of observed variables that satisfies the front-door criterion."""
        candidates = [node for node in self.model.observed if self._is_unconfounded_mediator(X, Y, node)]
        if not self._intercepts_paths(X, Y, candidates):
            return frozenset()
        if len(candidates) > _MAX_FRONT_DOOR_CANDIDATES:
            raise ss.TooLarge(
                f"{len(candidates)} variables can be in a front-door set, and at most "
                f"{_MAX_FRONT_DOOR_CANDIDATES} are enumerated. sepset.causal.front_door finds one set."
            )
        return frozenset(
            frozenset(subset)
            for size in range(len(candidates))
            for subset in combinations(candidates, size + 1)
            if self._intercepts_paths(X, Y, subset)
        )

    def _is_unconfounded_mediator(self, treatment: Variable, outcome: Variable, node: Variable) -> bool:
        """Return whether no back-door path joins `node` to `treatment`, nor, given that, to `outcome`."""
        return (
            node not in (treatment, outcome)
            and self.is_valid_adjustment_set([treatment], [node], [])
            and self.is_valid_adjustment_set([node], [outcome], [treatment])
        )

    def _intercepts_paths(self, treatment: Variable, outcome: Variable, nodes: Collection[Variable]) -> bool:
        """Return whether `treatment` has directed paths to `outcome`, and each has one of `nodes`."""
        dag, (source, target) = self.model._get_native_graph()[0], self._get_names([treatment, outcome])
        return (
            treatment not in nodes
            and target in dag.descendants(source)
            and target not in dag.without_variables(self._get_names(list(nodes))).descendants(source)
        )

    # Estimation

    def estimate_ate(
        self,
        X: Variable,
        Y: Variable,
        data: Any,
        estimand_strategy: Any = "smallest",
        estimator_type: str = "linear",
        **others: Any,
    ) -> float:
        """Estimate the effect of a unit of `X` on `Y` by linear regression.

        Args:
            estimand_strategy: "smallest", "all" for the mean over the minimal adjustment sets, or a set. If
                no set is valid, the effects into and out of a front-door mediator are multiplied.
        """
        advice = "Use sepset.causal.estimate_effect."
        reject_extra_arguments(others, advice)
        require_supported_value("estimator_type", estimator_type, ["linear"], advice)
        if not isinstance(estimand_strategy, str):
            if not self.is_valid_adjustment_set([X], [Y], estimand_strategy):
                raise ss.EvidenceError(f"[{format_names(estimand_strategy)}] is not a valid adjustment set.")
            return _fit_coefficient(data, X, Y, estimand_strategy)
        require_supported_value("estimand_strategy", estimand_strategy, ["smallest", "all"], advice)
        if self.model._require_node(X) not in self.model.get_ancestors([Y]):
            return 0.0
        uses_all = estimand_strategy == "all"
        if sets := self._list_adjustment_sets([X], [Y], require_all=uses_all):
            return fmean(_fit_coefficient(data, X, Y, nodes) for nodes in (sets if uses_all else sets[:1]))
        for node in self.model:
            if node not in self.model.latents and self.is_valid_frontdoor_adjustment_set(X, Y, [node]):
                return _fit_coefficient(data, X, node, ()) * _fit_coefficient(data, node, Y, [X])
        raise ss.EvidenceError(
            f"Neither an adjustment set nor a single mediator gives the effect of {X!r} on {Y!r}. {advice}"
        )


def _fit_coefficient(
    data: Any, treatment: Variable, outcome: Variable, covariates: Iterable[Variable]
) -> float:
    """Return the coefficient of `treatment` in the regression of `outcome` on it and `covariates`."""
    from sepset.pgmpy.bridge.frames import to_continuous_arguments

    name_map = NameMap([outcome, treatment, *covariates])
    child, *parents = name_map.variables
    arguments = to_continuous_arguments(data, name_map)
    arguments["data"] = arguments["data"].dropna()
    node: Any = ss.fit([(parent, child) for parent in parents], **arguments, prior="mle")[child]
    return float(node.coefficients[parents[0]])
