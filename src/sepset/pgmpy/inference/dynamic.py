"""Exact inference in a dynamic Bayesian network, by the native filter and smoother."""

from collections.abc import Iterable
from typing import Any

from sepset.pgmpy.bridge.names import Variable
from sepset.pgmpy.bridge.unsupported import PartialApi, require_supported_value
from sepset.pgmpy.factors.discrete import DiscreteFactor
from sepset.pgmpy.inference.exact import Evidence, list_targets
from sepset.pgmpy.models.dynamic import DynamicBayesianNetwork, count_time_slices, to_dynamic_node

_ADVICE = "See the queries of sepset.DynamicNetwork. model.to_native() gives the network."


class DBNInference(PartialApi):
    """Queries of nodes `(variable, time_slice)`, each of which returns a dict of their marginals."""

    def __init__(self, model: DynamicBayesianNetwork) -> None:
        if not isinstance(model, DynamicBayesianNetwork):
            raise TypeError(f"Expected a DynamicBayesianNetwork, but got a {type(model).__name__}.")
        model.check_model()
        self.model = model

    def forward_inference(
        self, variables: Iterable[Variable], evidence: Evidence | None = None, args: None = None
    ) -> dict[Variable, DiscreteFactor]:
        """Return the marginal of each of `variables`, given the evidence up to its own time slice."""
        require_supported_value("args", args, [None], _ADVICE)
        return self._compute_marginals(variables, evidence, is_smoothing=False)

    def backward_inference(
        self, variables: Iterable[Variable], evidence: Evidence | None = None
    ) -> dict[Variable, DiscreteFactor]:
        """Return the marginal of each of `variables`, given all the evidence."""
        return self._compute_marginals(variables, evidence, is_smoothing=True)

    def query(
        self, variables: Iterable[Variable], evidence: Evidence | None = None, args: str = "exact"
    ) -> dict[Variable, DiscreteFactor]:
        require_supported_value("args", args, ["exact"], _ADVICE)
        return self.backward_inference(variables, evidence)

    def _compute_marginals(
        self, variables: Iterable[Variable], evidence: Evidence | None, *, is_smoothing: bool
    ) -> dict[Variable, DiscreteFactor]:
        model, evidence = self.model._get_translation(), evidence or {}
        targets = [to_dynamic_node(node).to_tuple() for node in list_targets(variables, evidence)]
        names = model.get_names(dict.fromkeys(variable for variable, _ in targets))
        steps: list[dict[str, Any]] = [{}] * count_time_slices([*targets, *evidence])
        for (variable, time_slice), state in evidence.items():
            steps[time_slice] = steps[time_slice] | model.to_native_findings({variable: state})
        if is_smoothing:
            beliefs = model.network.smooth(steps, names)
        else:
            beliefs = model.network.filter(steps[: count_time_slices(targets)], names)
        marginals = {model.variables[name]: beliefs.to_numpy(name) for name in names}
        return {
            (variable, time_slice): DiscreteFactor._from_parts(
                {(variable, time_slice): model.states[variable][:]}, marginals[variable][time_slice]
            )
            for variable, time_slice in targets
        }
