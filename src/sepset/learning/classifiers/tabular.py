"""Classifiers of data tables, which differ only in how their network is learned.

It is naive Bayes, tree-augmented naive Bayes (Friedman, Geiger and Goldszmidt, 1997), or found by a search.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, Literal, Self

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from sepset._utils.random_state import Seed
from sepset._utils.warning_reports import warn_caller
from sepset.errors import DataError, ImpossibleEvidence
from sepset.graph import Dag
from sepset.graph.names import Arc, Names, make_unused_name
from sepset.learning.classifiers.labels import encode_labels
from sepset.learning.classifiers.odds import Odds, Ratio, build_odds, select_class_pair
from sepset.learning.evaluation.hybrid_scoring import HybridScorer
from sepset.learning.learners import find_graph, prepare_search, warn_about_dataset
from sepset.learning.options import (
    ContinuousColumns,
    LearnOptions,
    Options,
    PriorName,
    ScoreName,
    StructureMethod,
    validate_options,
)
from sepset.learning.parameters.fitting import encode_for_network, fit_dataset
from sepset.learning.preprocessing.binning import BinRule
from sepset.learning.preprocessing.column_types import are_measurements
from sepset.learning.preprocessing.dataset import Dataset
from sepset.learning.preprocessing.encoding import encode_dataset
from sepset.learning.structure.search import find_tan_structure
from sepset.network import Network
from sepset.network.options import UnknownPolicy
from sepset.network.prediction import find_best_states, find_most_probable_states
from sepset.network.session import InferenceSession
from sepset.tables.source import align_with_rows

type UnseenValuePolicy = Literal["warn", "error", "missing"]

_NON_OPTION_PARAMETERS = ("unknown", "score_name", "random_state")  # the others are `LearnOptions`
_GENERATIVE_OPTIONS = ("method", "score", "prior", "equivalent_sample_size", "continuous")


class TableClassifier(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """The base of the classifiers of data tables. A subclass learns the network."""

    network_: Network[Any]
    classes_: NDArray[Any]

    def __init__(
        self,
        *,
        prior: PriorName | float | None = "bdeu",
        equivalent_sample_size: float | None = 1.0,
        bins: BinRule | Mapping[str, BinRule] | None = None,
        continuous: ContinuousColumns | None = None,
        missing: Any = None,
        unknown: UnseenValuePolicy = "warn",
    ) -> None:
        self.prior = prior
        self.equivalent_sample_size = equivalent_sample_size
        self.bins = bins
        self.continuous = continuous
        self.missing = missing
        self.unknown = unknown

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @abstractmethod
    def _learn_network(self, frame: pd.DataFrame, options: Options) -> tuple[Dataset, Network[Any]]:
        """Return the encoded `frame`, which includes the class, and the network that was learned from it."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the graph and its tables.

        Args:
            X: A frame or 2-D array. Cells may be strings, numbers or missing. Numeric columns are binned if
                they have many distinct values, or any that is not an integer, unless `continuous` keeps them.
            y: The class of each row.
            sample_weight: The number of cases that each row represents: one number for all rows, one for
                each, or a boolean mask.

        Returns:
            The classifier itself.

        Raises:
            DataError: If a class is missing, `X` and `y` differ in length, or a parameter is invalid.

        Example:
            >>> ss.NaiveBayesClassifier().fit([["sun"], ["rain"]], ["dry", "wet"]).classes_.tolist()
            ['dry', 'wet']
        """
        index = X.index if isinstance(X, pd.DataFrame) else None
        y = align_with_rows(y, index, "y", is_positional=True)
        sample_weight = align_with_rows(sample_weight, index, "sample_weight", is_positional=True)
        frame = self._to_frame(X, reset=True)
        self.target_, self.classes_, codes = encode_labels(y, len(frame))
        self.target_ = make_unused_name(self.target_, frame.columns, "_")
        states = list(map(str, self.classes_))
        options = {
            name: value
            for name, value in self.get_params().items()
            if value is not None and name not in _NON_OPTION_PARAMETERS
        }
        options["states"] = {self.target_: states}
        if self.bins is None:  # a few fractional values are not states, since later rows will have others
            fractional = [name for name, column in frame.items() if _has_fractions(column)]
            options["bins"] = {name: True for name in fractional if not self._keeps_numbers(frame[name])}
        if sample_weight is not None:
            weights = np.asarray(sample_weight)
            weights = np.full(len(frame), weights) if np.isscalar(sample_weight) else weights
            options["weights"] = weights.astype(np.float64) if weights.dtype == bool else weights
        frame[self.target_] = pd.Categorical.from_codes(codes, pd.Index(states))
        dataset, self.network_ = self._learn_network(frame, options)
        warn_about_dataset(dataset)
        return self

    def _keeps_numbers(self, column: pd.Series[Any]) -> bool:
        """Return whether `continuous` selects a column that has fractional values."""
        if not isinstance(self.continuous, str):
            return (
                column.name in self.continuous
                if isinstance(self.continuous, Collection)
                else bool(self.continuous)
            )
        return column.name == self.continuous or (
            self.continuous == "auto" and are_measurements(column.to_numpy(np.float64, na_value=np.nan))
        )

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Compute each row's posterior over the classes, given its observed cells.

        Args:
            X: Rows with the columns that `fit` received.

        Returns:
            An array of shape (rows, classes), in the order of `classes_`.

        Raises:
            DataError: If `unknown="error"` and a value did not occur in training.

        Example:
            >>> model = ss.NaiveBayesClassifier().fit([["sun"], ["rain"]], ["dry", "wet"])
            >>> model.predict_proba([["rain"]]).round(3).tolist()
            [[0.167, 0.833]]
        """
        network = self.to_network()
        predict = network.predict_proba if network.is_discrete else self._predict_hybrid
        return np.array(self._apply_unseen_policy(predict, self._to_frame(X, reset=False)), np.float64)

    def predict(self, X: Any) -> NDArray[Any]:
        """Find each row's most probable class.

        Args:
            X: Rows with the columns that `fit` received.

        Returns:
            One of `classes_` for each row; the first in a tie.

        Raises:
            DataError: If `unknown="error"` and a value did not occur in training.

        Example:
            >>> model = ss.NaiveBayesClassifier().fit([["sun"], ["rain"]], ["dry", "wet"])
            >>> model.predict([["rain"]]).tolist()
            ['wet']
        """
        if not self.to_network().is_discrete:
            return np.asarray(self.classes_[find_most_probable_states(self.predict_proba(X))])
        predict = partial(find_best_states, self.network_._session)
        class_indices: NDArray[np.intp] = self._apply_unseen_policy(predict, self._to_frame(X, reset=False))
        return self.classes_[class_indices]

    def to_network(self) -> Network[Any]:
        """Return the fitted network.

        Returns:
            `network_`, in which the class is the variable `target_`.

        Example:
            >>> ss.NaiveBayesClassifier().fit([["sun"], ["rain"]], ["dry", "wet"]).to_network().variables
            ('x0', 'class')
        """
        check_is_fitted(self, "network_")
        return self.network_

    def explain(self, X: Any, against: object = None) -> list[Odds]:
        """Decompose the odds of each row's most probable class into a likelihood ratio per feature.

        Features are taken in topological order, and each ratio is conditional on the features before it.

        Args:
            X: Rows with the columns that `fit` received.
            against: The class to compare with. The runner-up is used by default, and in rows where `against`
                is the most probable class.

        Returns:
            An `Odds` for each row.

        Raises:
            DataError: If there is only one class, or `against` is not a class.

        Example:
            >>> model = ss.NaiveBayesClassifier().fit([["sun"], ["rain"]], ["dry", "wet"])
            >>> [(odds.favoured, round(odds.posterior_odds, 6)) for odds in model.explain([["rain"]])]
            [('wet', 5.0)]
        """
        network, frame = self.to_network(), self._to_frame(X, reset=False)
        features = [name for name in network.dag.topological_order if name != self.target_]
        predict = network.predict_proba if network.is_discrete else self._predict_hybrid
        posteriors = np.array(self._apply_unseen_policy(predict, frame), np.float64)
        return [
            self._explain_row(features, row, select_class_pair(posterior, self.classes_, against))
            for row, posterior in zip(frame[features].astype(object).to_numpy(), posteriors, strict=True)
        ]

    def _explain_row(self, features: list[str], row: NDArray[Any], pair: list[int]) -> Odds:
        # Prefix i observes the first i cells, so successive log odds differ by one cell's log ratio.
        prefixes = np.where(np.tri(len(row) + 1, len(row), -1, bool), row, np.array(None))
        cases = pd.DataFrame(np.vstack([prefixes, prefixes]), columns=features, dtype=object)
        cases[self.target_] = np.repeat(list(map(str, self.classes_[pair])), len(prefixes))
        if self.network_.is_discrete:
            log_joints = self.network_.log_likelihood(cases, unknown="missing").to_numpy()
        else:
            encoded = encode_for_network(self.network_, cases, {}, None, "missing").cases.collect_rows()
            log_joints = HybridScorer(self.network_, encoded).compute_log_likelihoods(encoded)
        log_odds = np.subtract(*log_joints.reshape(2, -1))
        is_finite = np.isfinite(log_odds[:-1])
        log_ratios = np.subtract(log_odds[1:], log_odds[:-1], out=np.zeros(len(row)), where=is_finite)
        findings = zip(features, row, log_ratios.tolist(), pd.isna(row), strict=True)
        ratios = [
            Ratio(name, str(cell), log_ratio)
            for name, cell, log_ratio, is_missing in findings
            if not is_missing
        ]
        return build_odds(self.classes_[pair], log_odds[0], ratios)

    def _predict_hybrid(
        self, frame: pd.DataFrame, target: str, unknown: UnknownPolicy
    ) -> NDArray[np.float64]:
        """Act as `Network.predict_proba`, but integrate over missing parents of logistic nodes as EM does."""
        cases = encode_for_network(self.network_, frame, {}, target, unknown).cases.collect_rows()
        posteriors = HybridScorer(self.network_, cases).predict_target(cases, cases.variables.index(target))
        if not (is_possible := posteriors.any(axis=1)).all():
            raise ImpossibleEvidence(
                f"Row {is_possible.argmin()} (counting from 0) is impossible in every class."
            )
        return InferenceSession.round_posteriors(posteriors)

    def _apply_unseen_policy(self, predict: Callable[..., Any], frame: pd.DataFrame) -> Any:
        """Call `predict` on `frame`, and apply `self.unknown` to values that were not in training."""
        if self.unknown != "warn":
            return predict(frame, self.target_, unknown=self.unknown)
        try:
            return predict(frame, self.target_, unknown="error")
        except DataError as error:
            result = predict(frame, self.target_, unknown="missing")
            detail = str(error).partition(" To treat")[0]
            warn_caller(f"Values that training never saw count as unobserved. {detail}")
            return result

    def _to_frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """Validate `X` as scikit-learn does, but keep each column's dtype, which one array would lose."""
        if nw.dependencies.is_into_dataframe(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = X.copy(deep=False) if isinstance(X, pd.DataFrame) else nw.from_native(X).to_pandas()
        else:
            # NumPy would convert a NaN among strings to "nan".
            has_strings = isinstance(X, list) and np.asarray(X).dtype.kind == "U"
            cells = np.array(X, object) if has_strings else X
            frame = pd.DataFrame(validate_data(self, cells, reset=reset, dtype=None, ensure_all_finite=False))
        if not frame.shape[1]:
            raise DataError("The table has no columns to classify by.")
        frame.columns = list(getattr(self, "feature_names_in_", [f"x{i}" for i in range(frame.shape[1])]))
        return frame


def _has_fractions(column: pd.Series[Any]) -> bool:
    column = column.infer_objects()
    return bool(column.dtype.kind == "f" and (column.dropna() % 1 > 0).any())


class NaiveBayesClassifier(TableClassifier):
    """Naive Bayes for data tables: the class is the only parent of every feature.

    Args:
        prior: The Dirichlet prior: "bdeu", "k2", "mle" for none, or the pseudo-count of each entry.
        equivalent_sample_size: The sum of the pseudo-counts of each table, for "bdeu".
        bins: How to discretize numeric columns, as in `ColumnOptions`.
        continuous: Which numeric columns stay numbers, as in `ColumnOptions`; none by default.
        missing: The values that mark a missing cell, as in `ColumnOptions`.
        unknown: How to treat a value that did not occur in training: as unobserved with a warning ("warn"),
            as unobserved ("missing"), or as an "error".

    Attributes:
        classes_: The sorted classes.
        network_: The fitted network, with its `report`.
        target_: The network's class variable, whose states are `classes_` as strings.

    Example:
        >>> model = ss.NaiveBayesClassifier().fit([["sun", 1], ["rain", 0]], ["dry", "wet"])
        >>> model.predict([["rain", None]]).tolist()
        ['wet']
    """

    def _learn_network(self, frame: pd.DataFrame, options: Options) -> tuple[Dataset, Network[Any]]:
        dataset = encode_dataset(frame, options, target=self.target_)
        names = dataset.cases.variables
        dag = Dag([(self.target_, name) for name in names if name != self.target_], names)
        return dataset, fit_dataset(dag, dataset, options)


class TANClassifier(TableClassifier):
    """Tree-augmented naive Bayes: each feature depends on the class and on at most one other feature.

    Args:
        prior: The Dirichlet prior: "bdeu", "k2", "mle" for none, or the pseudo-count of each entry.
        equivalent_sample_size: The sum of the pseudo-counts of each table, for "bdeu".
        bins: How to discretize numeric columns, as in `ColumnOptions`.
        continuous: Which numeric columns stay numbers, as in `ColumnOptions`; none by default.
        missing: The values that mark a missing cell, as in `ColumnOptions`.
        unknown: How to treat a value that did not occur in training: as unobserved with a warning ("warn"),
            as unobserved ("missing"), or as an "error".

    Attributes:
        classes_: The sorted classes.
        network_: The fitted network, with its `report`.
        target_: The network's class variable, whose states are `classes_` as strings.

    Example:
        >>> model = ss.TANClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], ["even", "odd", "odd", "even"])
        >>> model.predict([[1, 0], [1, 1]]).tolist()
        ['odd', 'even']
    """

    def _learn_network(self, frame: pd.DataFrame, options: Options) -> tuple[Dataset, Network[Any]]:
        dataset = encode_dataset(frame, options, target=self.target_)
        return dataset, fit_dataset(find_tan_structure(dataset.cases, self.target_), dataset, options)


class NetworkClassifier(TableClassifier):
    """A network that is learned to predict the class.

    By default, its graph and tables maximize the likelihood of the class given the features, under priors
    that the data chooses. Giving `method`, `score_name`, `prior`, `equivalent_sample_size` or `continuous`
    selects generative learning, in which the class is a variable like any other, as in `learn`.

    Args:
        required: (parent, child) arcs that the graph must have. The class is named as `y` is, or "class".
        forbidden: Arcs that it must not have.
        tiers: Two or more groups of variables, earliest first. No arc points into an earlier tier.
        max_parents: The maximum number of parents of any variable.
        seconds: A time limit for the structure search.
        random_state: The option `seed` of `learn`: an integer, or a NumPy `RandomState` or `Generator`.
        bins: How to discretize numeric columns, as in `ColumnOptions`.
        missing: The values that mark a missing cell, as in `ColumnOptions`.
        unknown: How to treat a value that did not occur in training: as unobserved with a warning ("warn"),
            as unobserved ("missing"), or as an "error".
        method: The structure learning method, as for `learn`.
        score_name: The option `score` of `learn`. In scikit-learn, `score` is the name of a method.
        prior: The Dirichlet prior: "bdeu", "k2", "mle" for none, or the pseudo-count of each entry.
        equivalent_sample_size: The sum of the pseudo-counts of each table, for "bdeu".
        continuous: Which numeric columns stay numbers, as in `ColumnOptions`; none by default.

    Attributes:
        classes_: The sorted classes.
        network_: The fitted network, with its `report`.
        target_: The network's class variable, whose states are `classes_` as strings.

    Example:
        >>> model = ss.NetworkClassifier().fit([["sun"], ["rain"]] * 5, ["dry", "wet"] * 5)
        >>> model.predict([["rain"]]).tolist()
        ['wet']
    """

    def __init__(
        self,
        *,
        required: Collection[Arc] | None = None,
        forbidden: Collection[Arc] | None = None,
        tiers: Sequence[Names] | None = None,
        max_parents: int | None = None,
        seconds: float | None = None,
        random_state: Seed = 0,
        bins: BinRule | Mapping[str, BinRule] | None = None,
        missing: Any = None,
        unknown: UnseenValuePolicy = "warn",
        method: StructureMethod | None = None,
        score_name: ScoreName | None = None,
        prior: PriorName | float | None = None,
        equivalent_sample_size: float | None = None,
        continuous: ContinuousColumns | None = None,
    ) -> None:
        super().__init__(
            prior=prior,
            equivalent_sample_size=equivalent_sample_size,
            bins=bins,
            continuous=continuous,
            missing=missing,
            unknown=unknown,
        )
        self.required = required
        self.forbidden = forbidden
        self.tiers = tiers
        self.max_parents = max_parents
        self.seconds = seconds
        self.random_state = random_state
        self.method = method
        self.score_name = score_name

    def _learn_network(self, frame: pd.DataFrame, options: Options) -> tuple[Dataset, Network[Any]]:
        options = validate_options(
            {**options, "score": self.score_name, "seed": self.random_state}, LearnOptions
        )
        if options.keys().isdisjoint(_GENERATIVE_OPTIONS) and len(self.classes_) > 1:
            from sepset.learning.classifiers.discriminative import learn_discriminatively

            if (result := learn_discriminatively(frame, self.target_, options)) is not None:
                return result
        dataset, constraints = prepare_search(frame, options, target=self.target_)
        search = find_graph(dataset.cases, options, constraints)
        return dataset, fit_dataset(search.dag, dataset, options, notes=search.notes)
