"""Exact inference. sepset plans each query itself, so all of pgmpy's classes give the same results."""

from collections.abc import Iterable, Mapping
from functools import partial
from math import prod
from typing import Any

import sepset as ss
from sepset.errors import format_names
from sepset.pgmpy.bridge.names import Variable
from sepset.pgmpy.bridge.unsupported import PartialApi, Unsupported
from sepset.pgmpy.factors.discrete import DiscreteFactor, to_list
from sepset.pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork
from sepset.pgmpy.models.discrete import TranslatedNetwork

Evidence = Mapping[Variable, Any]
_MAX_EAGER_JOINT_ENTRIES = 2**16
_NATIVE_OPTIONS_NOTE = "Those options belong to the sepset.Network that model.to_native() gives."


class Inference(PartialApi):
    """The base of the inference classes. Each query uses the current state of `model`."""

    def __init__(self, model: DiscreteBayesianNetwork | DiscreteMarkovNetwork) -> None:
        if not isinstance(model, DiscreteBayesianNetwork | DiscreteMarkovNetwork):
            raise Unsupported(
                f"Expected a DiscreteBayesianNetwork of sepset.pgmpy, not a {type(model).__name__}. "
                "A sepset.Network has its own query, or use DiscreteBayesianNetwork.from_native."
            )
        model.check_model()
        self.model = model

    @property
    def variables(self) -> Any:
        return self.model.nodes()

    @property
    def cardinality(self) -> Any:
        return self.model.get_cardinality()

    def _compute_posterior(
        self,
        variables: Iterable[Variable],
        evidence: Evidence | None,
        virtual_evidence: Iterable[DiscreteFactor] | None,
        joint: bool,
    ) -> Any:
        model = self.model._get_translation()
        findings = model.to_native_evidence(evidence, virtual_evidence)
        targets = list_targets(variables, evidence)
        try:
            if joint:
                return compute_joint_posterior(model, model.network, targets, findings)
            marginals = model.network.marginals(findings, variables=model.get_names(targets))
        except ss.TooLarge as error:
            error.add_note(_NATIVE_OPTIONS_NOTE)
            raise
        return {
            variable: model.to_pgmpy_factor([variable], marginals[model.names[variable]])
            for variable in targets
        }


class VariableElimination(Inference):
    """Exact inference. `elimination_order` cannot change a result, so sepset's planner chooses the order."""

    def query(
        self,
        variables: Iterable[Variable],
        evidence: Evidence | None = None,
        virtual_evidence: Iterable[DiscreteFactor] | None = None,
        elimination_order: Any = "greedy",
        joint: bool = True,
        show_progress: bool = True,
    ) -> Any:
        """Return the joint posterior of `variables` or, with `joint=False`, a dict of their marginals.

        As in pgmpy, the result for a Markov network is not normalised.
        """
        if not isinstance(self.model, DiscreteMarkovNetwork):
            return self._compute_posterior(variables, evidence, virtual_evidence, joint)
        model, virtual_evidence = self.model._get_translation(), list(virtual_evidence or ())
        result = self._compute_posterior(variables, evidence, virtual_evidence, joint)
        weight = model.compute_total_weight(model.to_native_evidence(evidence, virtual_evidence))
        return result * weight if joint else {name: factor * weight for name, factor in result.items()}

    def map_query(
        self,
        variables: Iterable[Variable] | None = None,
        evidence: Evidence | None = None,
        virtual_evidence: Iterable[DiscreteFactor] | None = None,
        elimination_order: Any = "MinFill",
        show_progress: bool = True,
    ) -> dict[Variable, Any]:
        """Return the MAP states of `variables`, by default of all variables, the observed ones included."""
        model = self.model._get_translation()
        findings = model.to_native_evidence(evidence, virtual_evidence)
        targets = [] if variables is None else to_list(variables)
        names = model.get_names(list_targets(targets, evidence)) if targets else None
        try:
            best = model.network.map(names, findings) if names else model.network.mpe(findings)
        except ss.TooLarge as error:
            error.add_note(_NATIVE_OPTIONS_NOTE)
            raise
        return model.to_pgmpy_states(best.assignment)


class BeliefPropagation(Inference):
    def calibrate(self) -> None:
        """Check the model. Propagation is deferred to each query."""
        self.model.check_model()

    max_calibrate = calibrate

    def query(
        self,
        variables: Iterable[Variable],
        evidence: Evidence | None = None,
        virtual_evidence: Iterable[DiscreteFactor] | None = None,
        joint: bool = True,
        show_progress: bool = True,
    ) -> Any:
        return self._compute_posterior(variables, evidence, virtual_evidence, joint)

    def map_query(
        self,
        variables: Iterable[Variable] | None = None,
        evidence: Evidence | None = None,
        virtual_evidence: Iterable[DiscreteFactor] | None = None,
        show_progress: bool = True,
    ) -> dict[Variable, Any]:
        return VariableElimination(self.model).map_query(variables, evidence, virtual_evidence)


def list_targets(variables: Iterable[Variable], evidence: Evidence | None) -> list[Variable]:
    """Return the query variables as a list, after checking them against `evidence`."""
    targets = variables if type(variables) is list else to_list(variables)
    if not targets:
        raise ss.EvidenceError("Name at least one variable to query.")
    if evidence is not None and (overlap := [variable for variable in targets if variable in evidence]):
        raise ss.EvidenceError(f"{format_names(overlap)} cannot be in both the variables and the evidence.")
    return targets


def _query_joint(network: ss.Network, names: list[str], findings: Mapping[str, Any]) -> ss.Factor:
    try:
        return network.query(names, findings)
    except ss.TooLarge as error:
        error.add_note(f"Index the result by a variable for its marginal. {_NATIVE_OPTIONS_NOTE}")
        raise


def compute_joint_posterior(
    model: TranslatedNetwork, network: ss.Network, targets: list[Variable], findings: Mapping[str, Any]
) -> DiscreteFactor:
    """Return the joint posterior in `network`. A large one is deferred, as programs may only index it."""
    names = model.get_names(targets)
    if len(names) == 1:
        return model.to_pgmpy_factor(targets, network.query(names[0], findings))
    states = {variable: model.states[variable][:] for variable in targets}
    if len(states) < len(targets) or prod(map(len, states.values())) <= _MAX_EAGER_JOINT_ENTRIES:
        return model.to_pgmpy_factor(targets, network.query(names, findings))
    marginals = network.marginals(findings, variables=names)
    return DiscreteFactor._from_marginals(
        states,
        [marginals[name].to_numpy() for name in names],
        partial(_query_joint, network, names, findings),
    )
