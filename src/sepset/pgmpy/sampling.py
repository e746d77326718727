"""Sampling. A seed always gives the same rows, but not the rows that it gives in pgmpy."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

import sepset as ss
from sepset.errors import format_names
from sepset.pgmpy.bridge.frames import build_frame, decode_column
from sepset.pgmpy.bridge.names import Variable, collect_pairs, sort_values
from sepset.pgmpy.bridge.unsupported import register_module, reject_extra_arguments, require_supported_value
from sepset.pgmpy.factors.discrete import State, TabularCPD
from sepset.pgmpy.inference.exact import Evidence, Inference
from sepset.pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork
from sepset.pgmpy.models.discrete import TranslatedNetwork

__all__ = ["BayesianModelSampling", "GibbsSampling", "State"]

_SAMPLE_ADVICE = (
    "Use net.sample, or net.do(...).sample for fixed values. model.to_native() gives the network."
)
Pairs = Iterable[tuple[Variable, Any]]


def make_generator(seed: int | None) -> np.random.Generator:
    """Return a generator, seeded by default from NumPy's global state, which `np.random.seed` sets."""
    return np.random.default_rng(np.random.randint(2**31 - 1, size=4) if seed is None else seed)


class BayesianModelSampling(Inference):
    def __init__(self, model: DiscreteBayesianNetwork) -> None:
        if isinstance(model, DiscreteMarkovNetwork):
            raise TypeError("BayesianModelSampling needs a Bayesian network. Use GibbsSampling.")
        super().__init__(model)

    def forward_sample(
        self,
        size: int = 1,
        include_latents: bool = False,
        seed: int | None = None,
        show_progress: bool = True,
        **others: Any,
    ) -> pd.DataFrame:
        return self.rejection_sample((), size, include_latents, seed, **others)

    def rejection_sample(
        self,
        evidence: Pairs | None = None,
        size: int = 1,
        include_latents: bool = False,
        seed: int | None = None,
        show_progress: bool = True,
        **others: Any,
    ) -> pd.DataFrame:
        """Sample directly from the posterior, so that improbable evidence takes no longer."""
        _validate_options(others)
        model = self.model._get_translation()
        samples = model.network.sample(
            size, seed=make_generator(seed), evidence=model.to_native_findings(collect_pairs(evidence))
        )
        return self._to_pgmpy_frame(model, samples, include_latents)

    def likelihood_weighted_sample(
        self,
        evidence: Pairs | None = None,
        size: int = 1,
        include_latents: bool = False,
        seed: int | None = None,
        show_progress: bool = True,
        **others: Any,
    ) -> pd.DataFrame:
        """Sample with the evidence clamped. `_weight` is the likelihood of the evidence."""
        _validate_options(others)
        model = self.model._get_translation()
        mutilated = model.network.do(model.to_native_findings(collect_pairs(evidence)))
        samples = mutilated.sample(size, seed=make_generator(seed))
        frame = self._to_pgmpy_frame(model, samples, include_latents)
        frame["_weight"] = np.exp(model.network.log_likelihood(samples) - mutilated.log_likelihood(samples))
        return frame

    def _to_pgmpy_frame(
        self, model: TranslatedNetwork, samples: pd.DataFrame, include_latents: bool
    ) -> pd.DataFrame:
        if isinstance(include_latents, str):  # the position of `return_type` in pgmpy 0.1
            _validate_options({"return_type": include_latents})
        variables = [
            variable for variable in model.states if include_latents or variable not in self.model.latents
        ]
        return build_frame(
            variables,
            (
                decode_column(model.states[variable], _get_codes(model, samples, variable))
                for variable in variables
            ),
        )


class GibbsSampling(Inference):
    """Samples of state indices. They are exact and independent, so the chain needs no burn-in or thinning."""

    state: list[State] | None = None  # the latest sample

    @property
    def variables(self) -> Any:
        return np.fromiter(self.model, object)

    @property
    def cardinalities(self) -> dict[Variable, int]:
        return {variable: len(states) for variable, states in self.model._get_translation().states.items()}

    def set_start_state(self, start_state: Pairs | Evidence) -> None:
        indices, cardinalities = collect_pairs(start_state), self.cardinalities
        if indices.keys() != cardinalities.keys() or any(
            indices[variable] not in range(size) for variable, size in cardinalities.items()
        ):
            raise ss.EvidenceError(
                f"start_state needs a state index for each of {format_names(cardinalities)}, not {indices}."
            )
        self.state = [State(variable, indices[variable]) for variable in cardinalities]

    def sample(
        self,
        start_state: Pairs | Evidence | None = None,
        size: int = 1,
        seed: int | None = None,
        include_latents: bool = False,
        **others: Any,
    ) -> pd.DataFrame:
        """Return `size` rows, the first of which is `start_state` if that is given."""
        _validate_options(others)
        variables, codes = list(self.model), self._draw_codes(size, seed)
        if start_state is not None:
            self.set_start_state(start_state)
            codes[:1] = [index for _, index in self.state or ()]
        if size:
            self.state = list(map(State, variables, codes[-1].tolist(), strict=True))
        frame = build_frame(variables, codes.T)
        return frame if include_latents else frame.drop(columns=list(self.model.latents))

    def generate_sample(
        self,
        start_state: Pairs | Evidence | None = None,
        size: int = 1,
        include_latents: bool = False,
        seed: int | None = None,
    ) -> Iterator[list[State]]:
        """Yield the `size` samples that follow `start_state`."""
        if start_state is not None:
            self.set_start_state(start_state)
        for row in self._draw_codes(size, seed):
            self.state = list(map(State, self.model, row.tolist(), strict=True))
            yield [state for state in self.state if include_latents or state.var not in self.model.latents]

    def _draw_codes(self, size: int, seed: int | None) -> Any:
        """Return state indices `[sample, variable]`."""
        model = self.model._get_translation()
        samples = model.network.sample(
            size, seed=make_generator(seed), evidence=model.to_native_evidence(None)
        )
        return np.stack([_get_codes(model, samples, variable) for variable in self.model], 1, dtype=np.int64)


def simulate(
    network: DiscreteBayesianNetwork,
    n_samples: int,
    do: Evidence | None = None,
    evidence: Evidence | None = None,
    virtual_evidence: Iterable[TabularCPD] | None = None,
    virtual_intervention: Iterable[TabularCPD] | None = None,
    missing_prob: TabularCPD | Iterable[TabularCPD] | None = None,
    include_latents: bool = False,
    partial_samples: None = None,
    seed: int | None = None,
    show_progress: bool = True,
    return_full: bool = False,
) -> pd.DataFrame:
    """Draw `n_samples` rows as a frame of categoricals.

    Args:
        virtual_intervention: Each CPD becomes the distribution of its variable, whatever the parents.
        missing_prob: CPDs of variables named `X*`, whose second state makes the value of `X` missing.
        return_full: Keep the values before masking, in columns named `X_full`.
    """
    _validate_options({"partial_samples": partial_samples})
    masks = [missing_prob] if isinstance(missing_prob, TabularCPD) else list(missing_prob or ())
    model = (_with_missingness_nodes(network, masks) if masks else network)._get_translation()
    interventions = model.to_native_evidence(do)
    if overlap := [variable for variable in do or () if variable in (evidence or ())]:
        raise ss.EvidenceError(f"{format_names(overlap)} cannot be in both do and the evidence.")
    for variable, weights in map(model.get_factor_weights, virtual_intervention or ()):
        if model.names[variable] in interventions:
            raise ss.EvidenceError(f"{variable!r} has two interventions in do and virtual_intervention.")
        interventions[model.names[variable]] = weights
    mutilated = model.network.do(interventions) if interventions else model.network
    samples = mutilated.sample(
        n_samples, seed=make_generator(seed), evidence=model.to_native_evidence(evidence, virtual_evidence)
    )
    columns = {
        variable: _to_categorical(model.states[variable], _get_codes(model, samples, variable))
        for variable in network
        if include_latents or variable not in network.latents
    }
    for mask in masks:
        if (variable := mask.variable[:-1]) in columns:
            if return_full:
                columns[f"{variable}_full"] = columns[variable].copy()
            columns[variable][_get_codes(model, samples, mask.variable) == 1] = np.nan
    return build_frame(list(columns), columns.values())


def _with_missingness_nodes(
    network: DiscreteBayesianNetwork, masks: list[TabularCPD]
) -> DiscreteBayesianNetwork:
    """Return a copy of `network` with a node for each missingness CPD in `masks`."""
    extended = DiscreteBayesianNetwork(network)
    for mask in masks:
        name = str(mask.variable)
        if not name.endswith("*") or name[:-1] not in network or mask.variable_card != 2:
            raise ss.ModelError(
                f"missing_prob takes CPDs of two states, named as a node plus *, not {mask!r}."
            )
        extended.add_node(name)
        extended.add_edges_from((parent, name) for parent in mask.get_evidence())
    extended.add_cpds(*network.cpds, *masks)
    return extended


def _validate_options(others: Mapping[str, Any]) -> None:
    require_supported_value("partial_samples", others.get("partial_samples"), [None], _SAMPLE_ADVICE)
    require_supported_value(
        "return_type",
        others.get("return_type", "dataframe"),
        ["dataframe"],
        "Call to_records() on the frame.",
    )
    reject_extra_arguments(others.keys() - {"partial_samples", "return_type"}, _SAMPLE_ADVICE)


def _get_codes(model: TranslatedNetwork, samples: pd.DataFrame, variable: Variable) -> Any:
    return samples[model.names[variable]].array.codes


def _to_categorical(states: list[Any], codes: Any) -> Any:
    """Return the states at `codes` as a categorical, whose categories are the sorted states that occur."""
    present = sort_values(states[code] for code in np.flatnonzero(np.bincount(codes)))
    indices = {state: index for index, state in enumerate(present)}
    new_codes = np.array([indices.get(state, -1) for state in states])[codes]
    return pd.Categorical.from_codes(new_codes, pd.Index(present, tupleize_cols=False), validate=False)


register_module(__name__, "Sampling")
