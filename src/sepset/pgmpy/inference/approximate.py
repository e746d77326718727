"""Inference from the frequencies in a sample, which sepset draws directly from the posterior."""

from collections.abc import Iterable
from typing import Any

import numpy as np

import sepset as ss
from sepset._utils.lazy_imports import pd
from sepset.pgmpy.bridge.names import StateNames, Variable
from sepset.pgmpy.bridge.unsupported import PartialApi
from sepset.pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from sepset.pgmpy.inference.exact import Evidence, list_targets
from sepset.pgmpy.models import DiscreteBayesianNetwork, DynamicBayesianNetwork
from sepset.pgmpy.models.dynamic import count_time_slices


class ApproxInference(PartialApi):
    """A result has all the model's states, in the model's order, unless `state_names` gives others."""

    def __init__(self, model: DiscreteBayesianNetwork | DynamicBayesianNetwork) -> None:
        if not isinstance(model, DiscreteBayesianNetwork | DynamicBayesianNetwork):
            raise ss.ModelError(
                f"Expected a discrete or dynamic Bayesian network, not a {type(model).__name__}."
            )
        model.check_model()
        self.model = model

    def query(
        self,
        variables: Iterable[Variable],
        n_samples: int = 10_000,
        samples: pd.DataFrame | None = None,
        evidence: Evidence | None = None,
        virtual_evidence: Iterable[TabularCPD] | None = None,
        joint: bool = True,
        state_names: StateNames | None = None,
        show_progress: bool = True,
        seed: int | None = None,
    ) -> Any:
        """Return the frequencies in `samples`, which by default are `n_samples` rows given the evidence."""
        targets = list_targets(variables, None)
        if samples is None:
            samples = self._draw_samples(targets, n_samples, evidence, virtual_evidence, seed)
        return self.get_distribution(samples, targets, state_names, joint)

    def map_query(
        self,
        variables: Iterable[Variable],
        n_samples: int = 10_000,
        samples: pd.DataFrame | None = None,
        evidence: Evidence | None = None,
        virtual_evidence: Iterable[TabularCPD] | None = None,
        state_names: StateNames | None = None,
        show_progress: bool = True,
        seed: int | None = None,
    ) -> dict[Variable, Any]:
        """Return the most frequent joint state of `variables` in the samples."""
        from sepset.pgmpy.bridge.frames import TrainingData

        targets = list_targets(variables, None)
        if samples is None:
            samples = self._draw_samples(targets, n_samples, evidence, virtual_evidence, seed)
        data = TrainingData(samples, self._get_states(targets, state_names), targets)
        codes = np.column_stack([data.codes[variable] for variable in targets])
        rows, counts = np.unique(codes[data.find_complete_rows(targets)], axis=0, return_counts=True)
        mode = zip(targets, rows[counts.argmax()], strict=True)
        return {variable: data.states[variable][code] for variable, code in mode}

    def get_distribution(
        self,
        samples: pd.DataFrame,
        variables: Iterable[Variable],
        state_names: StateNames | None = None,
        joint: bool = True,
    ) -> Any:
        """Return the joint frequencies of `variables` or, with `joint=False`, a dict of their marginals."""
        from sepset.pgmpy.bridge.frames import TrainingData

        targets = list_targets(variables, None)
        data = TrainingData(samples, self._get_states(targets, state_names), targets)

        def compute_frequencies(*scope: Variable) -> Any:
            counts = data.fit_nodes({scope[-1]: scope[:-1]}, prior="mle")[scope[-1]].counts
            states = {variable: data.states[variable][:] for variable in scope}
            return DiscreteFactor._from_parts(states, np.array(counts)).normalize(inplace=False)

        if joint:
            return compute_frequencies(*targets)
        return {variable: compute_frequencies(variable) for variable in targets}

    def _get_states(self, variables: list[Variable], state_names: StateNames | None) -> StateNames:
        model, is_dynamic = self.model._get_translation(), isinstance(self.model, DynamicBayesianNetwork)
        names = model.get_names(node[0] if is_dynamic else node for node in variables)
        states = zip(variables, model.get_variables(names), strict=True)
        return {node: model.states[variable] for node, variable in states} | dict(state_names or {})

    def _draw_samples(
        self,
        variables: list[Variable],
        sample_count: int,
        evidence: Evidence | None,
        virtual_evidence: Iterable[TabularCPD] | None,
        seed: int | None,
    ) -> pd.DataFrame:
        network, virtual_evidence = self.model, list(virtual_evidence or ())
        if isinstance(network, DynamicBayesianNetwork):
            nodes = [*variables, *(evidence or ()), *(cpd._variables[0] for cpd in virtual_evidence)]
            network = network._unroll(count_time_slices(nodes))
        return network.simulate(
            sample_count,
            evidence=evidence,
            virtual_evidence=virtual_evidence,
            include_latents=True,
            seed=seed,
        )
