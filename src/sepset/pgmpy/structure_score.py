"""Structure scores, computed by `sepset.graph_score`. Each family is scored on its complete rows.

pgmpy's Gaussian scores estimate variances differently from sepset's, so their values come from
`learning.least_squares`. A search runs on the native score of the same name.
"""

from collections.abc import Iterable
from math import log, prod
from typing import Any, ClassVar

import numpy as np
import pandas as pd

import sepset as ss
from sepset.learning.least_squares import compute_normal_log_likelihood
from sepset.pgmpy.base import DAG
from sepset.pgmpy.bridge.frames import (
    TrainingData,
    list_numeric_columns,
    to_continuous_arguments,
    validate_frame,
)
from sepset.pgmpy.bridge.names import NameMap, StateNames, Variable
from sepset.pgmpy.bridge.unsupported import PartialApi, register_module, reject_extra_arguments

__all__ = [
    "AIC",
    "BIC",
    "K2",
    "AICCondGauss",
    "AICGauss",
    "BDeu",
    "BICCondGauss",
    "BICGauss",
    "BaseStructureScore",
    "LogLikelihood",
    "LogLikelihoodCondGauss",
    "LogLikelihoodGauss",
]


class StructureScore(PartialApi):
    """The base of the scores. A subclass that overrides `local_score` cannot be used in a search."""

    _name: ClassVar[ss.ScoreName]
    equivalent_sample_size: float = 1

    def __init__(self, data: Any, state_names: StateNames | None = None, **others: Any) -> None:
        reject_extra_arguments(others, "See the options of sepset.graph_score.")
        self.data, self._training_data = data, TrainingData(data, state_names)
        self.variables, self.state_names = list(self._training_data.states), self._training_data.states

    def score(self, model: DAG) -> float:
        if len(model) and type(self) in (AIC, BIC, BDeu, K2) and self._training_data.is_complete:
            training_data = self._training_data
            dag = ss.Dag(training_data.to_native_arcs(model.edges()), training_data.get_names(model.nodes()))
            return self._compute_native_score(dag, training_data.to_learner_arguments(model.nodes()))
        local = sum(self.local_score(node, list(model.predecessors(node))) for node in model.nodes())
        return local + self.structure_prior(model)

    def local_score(self, variable: Variable, parents: Iterable[Variable]) -> float:
        training_data, family = self._training_data, [variable, *parents]
        arguments = training_data.to_learner_arguments(family, training_data.find_complete_rows(family))
        name, *names = training_data.get_names(family)
        family_score = self._compute_native_score(
            ss.Dag([(parent, name) for parent in names], [name, *names]), arguments
        )
        return family_score - (self._compute_native_score(ss.Dag([], names), arguments) if names else 0)

    def structure_prior(self, model: DAG) -> float:
        return 0

    def structure_prior_ratio(self, operation: str) -> float:
        return 0

    def state_counts(
        self, variable: Variable, parents: Iterable[Variable] = (), *, reindex: bool = True
    ) -> pd.DataFrame:
        return self._training_data.count_states(variable, list(parents), None, reindex)

    def _to_learner_arguments(self, variables: list[Variable]) -> dict[str, Any]:
        return self._training_data.to_learner_arguments(variables)

    def _compute_native_score(self, dag: ss.Dag, arguments: dict[str, Any]) -> float:
        return ss.graph_score(
            dag,
            score=self._name,
            equivalent_sample_size=self.equivalent_sample_size if self._name == "bdeu" else 1.0,
            **arguments,
        )

    def _count_free_parameters(self, variable: Variable, parents: Iterable[Variable]) -> int:
        return (len(self.state_names[variable]) - 1) * prod(
            len(self.state_names[parent]) for parent in parents
        )


class K2(StructureScore):
    _name = "k2"


class BDeu(StructureScore):
    _name = "bdeu"

    def __init__(
        self,
        data: Any,
        equivalent_sample_size: float = 10,
        state_names: StateNames | None = None,
        **others: Any,
    ) -> None:
        self.equivalent_sample_size = equivalent_sample_size
        super().__init__(data, state_names, **others)


class AIC(StructureScore):
    _name = "aic"


class LogLikelihood(AIC):
    def local_score(self, variable: Variable, parents: Iterable[Variable]) -> float:
        parents = list(parents)
        return super().local_score(variable, parents) + self._count_free_parameters(variable, parents)


class BIC(StructureScore):
    _name = "bic"

    def local_score(self, variable: Variable, parents: Iterable[Variable]) -> float:
        parents = list(parents)
        score = super().local_score(variable, parents)
        complete_fraction = self._training_data.find_complete_rows([variable, *parents]).mean()
        # pgmpy's penalty counts the incomplete rows too.
        return score + self._count_free_parameters(variable, parents) * log(complete_fraction) / 2


class LogLikelihoodCondGauss(StructureScore):
    """The conditional Gaussian likelihood (Andrews, Ramsey and Cooper, 2018), with numbers continuous."""

    _allows_discrete: ClassVar[bool] = True
    _variance_ddof: ClassVar[int] = 1

    def __init__(self, data: Any, state_names: StateNames | None = None, **others: Any) -> None:
        reject_extra_arguments(others, "See the options of sepset.graph_score.")
        self.data, self.variables = data, list(validate_frame(data).columns)
        self._numeric = set(list_numeric_columns(data))

    def _to_learner_arguments(self, variables: list[Variable]) -> dict[str, Any]:
        return to_continuous_arguments(self.data, NameMap(variables), allow_discrete=self._allows_discrete)

    def _get_parameter_penalty(self) -> float:
        return 0

    def local_score(self, variable: Variable, parents: Iterable[Variable]) -> float:
        arguments = self._to_learner_arguments([variable, *parents])
        frame = arguments["data"].dropna()
        child, *names = frame.columns
        continuous = [name for name in names if name in arguments["continuous"]]
        discrete = [name for name in names if name not in continuous]
        parameter_count = prod(frame[name].nunique() for name in discrete)
        if variable in self._numeric:
            likelihood = self._compute_likelihood(frame, [child], continuous, discrete)
            parameter_count *= len(continuous) + 2
        else:  # Bayes' rule, with the continuous parents normal in each stratum
            family = [child, *discrete]
            likelihood = _sum_count_logs(frame, family) - _sum_count_logs(frame, discrete)
            likelihood += self._compute_likelihood(frame, continuous, [], family)
            likelihood -= self._compute_likelihood(frame, continuous, [], discrete)
            parameter_count *= (frame[child].nunique() - 1) * (len(continuous) + 2 if continuous else 1)
        return float(likelihood - parameter_count * self._get_parameter_penalty())

    def _compute_likelihood(
        self, frame: pd.DataFrame, targets: list[str], predictors: list[str], discrete: list[str]
    ) -> float:
        """Return the log density of `targets` given `predictors`, with a regression in each stratum."""
        strata = frame.groupby(discrete, observed=True) if discrete else [((), frame)]
        blocks = (stratum[predictors + targets].to_numpy(float) for _, stratum in strata)
        return sum(
            compute_normal_log_likelihood(values, len(predictors), self._variance_ddof) for values in blocks
        )


def _sum_count_logs(frame: pd.DataFrame, columns: list[str]) -> float:
    """Return the sum of n log n over the count n of each configuration of `columns`."""
    counts = frame.groupby(columns, observed=True).size().to_numpy() if columns else np.array([len(frame)])
    return float(counts @ np.log(counts))


class AICCondGauss(LogLikelihoodCondGauss):
    _name = "aic"

    def _get_parameter_penalty(self) -> float:
        return 1


class BICCondGauss(LogLikelihoodCondGauss):
    _name = "bic"

    def _get_parameter_penalty(self) -> float:
        return log(len(self.data)) / 2


class LogLikelihoodGauss(LogLikelihoodCondGauss):
    _allows_discrete, _variance_ddof = False, 0


class AICGauss(LogLikelihoodGauss, AICCondGauss):
    pass


class BICGauss(LogLikelihoodGauss, BICCondGauss):
    pass


BaseStructureScore = StructureScore
SEARCHABLE_SCORES: dict[str, type[StructureScore]] = {
    "bic": BIC,
    "aic": AIC,
    "bdeu": BDeu,
    "k2": K2,
    "bic-g": BICGauss,
    "aic-g": AICGauss,
    "bic-cg": BICCondGauss,
    "aic-cg": AICCondGauss,
}

register_module(__name__, "aic", "bdeu", "bic", "k2", "log_likelihood")
register_module(
    __name__,
    *(f"{score}_{kind}" for score in ("aic", "bic", "log_likelihood") for kind in ("gauss", "cond_gauss")),
)
