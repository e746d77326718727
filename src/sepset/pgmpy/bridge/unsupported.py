"""The parts of pgmpy that are not supported, each with its native alternative, and pgmpy's import paths."""

import sys
from collections.abc import Collection, Mapping
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

from sepset.errors import SepsetError, format_names

_TO_NATIVE = "model.to_native() gives a sepset.Network."
_CONTINUOUS_ADVICE = "Use a sepset.Network of sepset.GaussianNode or sepset.EquationNode."
_PACKAGE_PREFIX = "sepset.pgmpy."


def _index_by_name(groups: Mapping[str, str]) -> dict[str, str]:
    """Return the advice for each name, from groups keyed by space-separated names."""
    return {name: advice for names, advice in groups.items() for name in names.split()}


# pgmpy module -> unsupported class or function -> advice.
UNSUPPORTED_NAMES = {
    "base": _index_by_name(
        {"ADMG AncestralBase MAG SimpleCausalModel": "Use sepset.Dag, and hidden= in sepset.causal."}
    ),
    "causal_discovery": _index_by_name({"ExpertInLoop GES": "Use sepset.learn_structure."}),
    "ci_tests": _index_by_name(
        {
            "GCM GeneralizedCov HotellingLawley IndependenceMatch ModifiedLogLikelihood PearsonrEquivalence "
            "PillaiTrace RoysLargestRoot WilksLambda gcm independence_match modified_log_likelihood "
            "pearsonr_equivalence pillai_trace": "See the tests of sepset.independence_test.",
        }
    ),
    "datasets": _index_by_name({"list_datasets load_dataset": "Read a file with sepset.read_table."}),
    "estimators": _index_by_name(
        {
            "ExpertInLoop GES MmhcEstimator ScoreCache StructureEstimator": "Use sepset.learn_structure.",
            "ConstraintBasedEstimator": 'Use PC(data).estimate(return_type="dag"), or sepset.pc.',
            "IVEstimator SEMEstimator": "Use sepset.fit with continuous=True.",
            "MarginalEstimator MirrorDescentEstimator": "Use sepset.fit.",
        }
    ),
    "example_models": _index_by_name({"list_models": "sepset.examples has the textbook networks."}),
    "factors": _index_by_name(
        {"FactorDict FactorSet factorset_divide factorset_product": "Use sepset.Factor."}
    ),
    "factors.continuous": _index_by_name({"ContinuousFactor": _CONTINUOUS_ADVICE}),
    "factors.distributions": _index_by_name(
        {"CanonicalDistribution GaussianDistribution": _CONTINUOUS_ADVICE}
    ),
    "factors.hybrid": _index_by_name({"FunctionalCPD": _CONTINUOUS_ADVICE}),
    "factors.discrete": _index_by_name(
        {
            "JointProbabilityDistribution": "Use sepset.Factor, with sepset.independent and sepset.is_imap.",
            "NoisyOR NoisyORCPD": "Use sepset.NoisyOr, and DiscreteBayesianNetwork.from_native.",
        }
    ),
    "identification": _index_by_name({"Adjustment Frontdoor": "Use sepset.causal.identify."}),
    "inference": _index_by_name(
        {
            "BeliefPropagationWithMessagePassing": f'Use net.marginals(..., method="loopy"). {_TO_NATIVE}',
            "Mplp": f"Use net.mpe. {_TO_NATIVE}",
            "EliminationOrder MinFill MinNeighbors MinWeight WeightedMinFill": f"Use net.plan. {_TO_NATIVE}",
        }
    ),
    "metrics": _index_by_name(
        {
            "correlation_score CorrelationScore fisher_c FisherC implied_cis ImpliedCIs": (
                "Use sepset.check_graph."
            ),
            "log_likelihood_score BayesianModelProbability": f"Use net.log_likelihood. {_TO_NATIVE}",
            "structure_score StructureScore": "Use sepset.graph_score.",
            "SHD": "Use sepset.compare_graphs.",
        }
    ),
    "models": _index_by_name(
        {
            "MarkovChain": "Use sepset.MarkovChain.",
            "ClusterGraph FactorGraph JunctionTree": "Add the factors to sepset.pgmpy's MarkovNetwork.",
            "FunctionalBayesianNetwork SEM SEMAlg SEMGraph": _CONTINUOUS_ADVICE,
        }
    ),
    "parameter_estimator": _index_by_name(
        {
            "BaseParameterEstimator": "Use sepset.fit.",
        }
    ),
    "prediction": _index_by_name(
        {"DoubleMLRegressor NaiveAdjustmentRegressor NaiveIVRegressor": "Use sepset.causal.estimate_effect."}
    ),
    "readwrite": _index_by_name(
        {
            "PomdpXReader PomdpXWriter UAIReader UAIWriter XBNReader XBNWriter": (
                "See the formats of sepset.load and sepset.save."
            )
        }
    ),
    "sampling": _index_by_name(
        {"BayesianModelInference": f"net.sample draws exact, independent rows. {_TO_NATIVE}"}
    ),
    "structure_score": _index_by_name(
        {
            "BDs BDsScore get_scoring_method": 'sepset.graph_score has "bic", "aic", "bdeu" and "k2".',
        }
    ),
    "utils": _index_by_name(
        {
            "discretize": "Pass bins= to sepset.fit or sepset.learn.",
            "build_state_names collect_state_names get_dataset_type get_state_counts preprocess_data": (
                "See the report and the counts of a network from sepset.fit."
            ),
            "llm_pairwise_orient manual_pairwise_orient": "Pass required= to sepset.learn_structure.",
            "sample_discrete": f"Use net.sample. {_TO_NATIVE}",
            "to_timeseries_format": "sepset.fit_dynamic reads sequences as they are.",
        }
    ),
}
UNSUPPORTED_NAMES["estimators"] |= UNSUPPORTED_NAMES["structure_score"]

_UNSUPPORTED_METHODS = _index_by_name(
    {
        "to_junction_tree junction_tree get_cliques get_clique_beliefs get_sepset_beliefs induced_graph "
        "induced_width": f"net.plan() shows the steps, and net.query any joint posterior. {_TO_NATIVE}",
        "max_marginal": f"Use net.mpe(evidence).probability, or net.map. {_TO_NATIVE}",
        "transition_models": f"GibbsSampling draws independent rows with net.sample. {_TO_NATIVE}",
        "is_imap": "Use sepset.is_imap.",
        "edge_strength": f"Use sepset.arc_influences or sepset.bootstrap. {_TO_NATIVE}",
        "closure entails is_equivalent reduce": "Ask a sepset.Dag, by d_separated or is_equivalent.",
        "get_random": "Give the edges, and call get_random_cpds.",
        "identification_method get_ivs get_conditional_ivs get_total_conditional_ivs": (
            "Use sepset.causal.identify."
        ),
    }
)


class Unsupported(SepsetError, NotImplementedError):
    """An argument that pgmpy accepts, and that could change the result, is not supported."""


class UnsupportedName(SepsetError, ImportError):
    """A class or function is not supported.

    This is not an `AttributeError`, because an import statement would replace the message of one.
    """


class UnsupportedAttribute(SepsetError, AttributeError):
    """A method or attribute is not supported."""


class _AttributeAdviceMixin:
    """Adds the native alternative to the error for a missing attribute."""

    if not TYPE_CHECKING:  # otherwise any misspelt attribute would pass the type check

        def __getattr__(self, name):
            owner = self if isinstance(self, type) else type(self)
            advice = _UNSUPPORTED_METHODS.get(name, f"See docs/pgmpy.md for what is supported. {_TO_NATIVE}")
            raise UnsupportedAttribute(f"sepset.pgmpy's {owner.__name__} has no {name!r}. {advice}")


class _AttributeAdviceMeta(_AttributeAdviceMixin, type):
    """Does the same for attributes of the class, such as class methods."""


class PartialApi(_AttributeAdviceMixin, metaclass=_AttributeAdviceMeta):
    """The base of each class that implements only some of the methods that it has in pgmpy."""


def require_supported_value(argument: str, value: object, supported: Collection[object], advice: str) -> None:
    """Raise `Unsupported`, with `advice`, unless the `value` of `argument` is in `supported`."""
    if not any(
        value is choice or (isinstance(value, str | int | float) and value == choice) for choice in supported
    ):
        description = repr(value) if isinstance(value, str | int | float) else f"<{type(value).__name__}>"
        raise Unsupported(
            f"sepset.pgmpy supports {argument} of {format_names(supported)}, not {description}. {advice}"
        )


def reject_extra_arguments(arguments: Collection[str], advice: str) -> None:
    """Raise `Unsupported` for any keyword in `arguments` except those that cannot affect the result."""
    if others := [name for name in arguments if name not in ("n_jobs", "show_progress", "use_cache")]:
        raise Unsupported(f"sepset.pgmpy does not support the argument {format_names(others)} here. {advice}")


def register_module(name: str, *submodules: str) -> None:
    """Register the module `name` under its `submodules` paths too, and explain the names that it lacks.

    pgmpy has a submodule for nearly every class, and programs import from both levels.
    """
    module, advice_by_name = sys.modules[name], UNSUPPORTED_NAMES.get(name.removeprefix(_PACKAGE_PREFIX), {})

    def import_attribute(attribute: str) -> ModuleType:
        if attribute in advice_by_name:
            raise UnsupportedName(f"sepset.pgmpy has no {attribute}. {advice_by_name[attribute]}")
        if "__path__" in vars(module) and attribute.isidentifier() and find_spec(f"{name}.{attribute}"):
            return import_module(f"{name}.{attribute}")  # importing one module of pgmpy imports most others
        raise AttributeError(f"module {name!r} has no attribute {attribute!r}")

    vars(module)["__getattr__"] = import_attribute
    # Importing a real submodule would replace the class of the same name.
    sys.modules.update({f"{name}.{submodule}": module for submodule in (*submodules, *advice_by_name)})
    for submodule in submodules:
        vars(module).setdefault(submodule, module)


def register_unsupported_modules(package: str, *modules: str) -> None:
    """Register empty `modules` in `package`, so that an import from one names the native alternative."""
    for module in modules:
        name = f"{package}.{module}"
        vars(sys.modules[package])[module] = sys.modules[name] = ModuleType(name)
        register_module(name)
