"""A log-linear model of the class given the features: smooth main effects, and selected interactions.

It is a multinomial logistic regression on products of `feature_basis` functions. Each term's weights have a
normal prior, whose variance maximizes the Laplace approximation of the marginal likelihood (MacKay, 1992) and
is drawn towards that of the other terms of its kind. Interactions are added in rounds, by a score test.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import log_softmax, softmax

from sepset._utils.array_types import FloatArray
from sepset.learning.classifiers.feature_basis import FeatureBasis

_INITIAL_VARIANCES = (0.5, 0.1, 0.1)  # by kind: linear effects, curves, interactions
_LINEAR, _CURVE, _INTERACTION = range(3)
_INTERCEPT_VARIANCE = 100.0
_POOLING_WEIGHT = 1.0  # of its kind's variance in a term's, in degrees of freedom
_INITIAL_WEIGHT = 0.5  # of the initial variance in a kind's, likewise
_MAX_VARIANCE = 1e3
_MAX_STEP_HALVINGS = 20
_INTERACTION_RANK = 5  # the functions that a feature adds to an interaction
MAX_INTERACTION_COLUMNS = 24
_TESTED_VARIANCES = (0.03, 0.3, 3.0)
_MIN_LOG_BAYES_FACTOR = 0.0  # above the logarithm of the number of candidates
_SCALE_BOUNDS = (0.5, 1.5)
_SCALE_PRECISION = 10.0  # of the normal prior of the logits' scale, whose mean is 1


class LogLinearTerm(NamedTuple):
    """A function of some features: a weighted sum of products of one basis function of each.

    Attributes:
        features: The features' variable indices.
        functions: Shape (features, columns). The index of each one's basis function in each product.
        kind: The index of the group of terms that share a prior.
    """

    features: tuple[int, ...]
    functions: NDArray[np.intp]
    kind: int

    def evaluate_columns(self, values: Mapping[int, FloatArray]) -> FloatArray:
        """Return the products `[column, ...]`, given `values[feature][function, ...]`."""
        factors = [
            values[feature][indices] for feature, indices in zip(self.features, self.functions, strict=True)
        ]
        return np.asarray(reduce(np.multiply, factors))


def list_main_effects(feature: int, basis: FeatureBasis) -> list[LogLinearTerm]:
    """Return a linear term and a curve for a numeric feature, and one term for a categorical one."""
    indices = np.arange(len(basis.variances))[None]
    if not basis.variances[0]:
        return [LogLinearTerm((feature,), indices[:, 1:], _LINEAR)]
    return [
        LogLinearTerm((feature,), indices[:, :1], _LINEAR),
        LogLinearTerm((feature,), indices[:, 1:], _CURVE),
    ]


class LogLinearModel:
    """The model on given training rows. Terms can be added between calls of `fit_weights`.

    Args:
        values: By feature, its basis functions' `values[function, row]`.
        is_actual: Shape (classes, rows). Whether the row has the class.
        row_weights: The number of cases that each row represents.

    Attributes:
        terms: The terms, after the intercept.
        weights: Shape (classes, columns). They sum to 0 over the classes.
    """

    def __init__(
        self, values: Mapping[int, FloatArray], is_actual: NDArray[np.bool_], row_weights: FloatArray
    ) -> None:
        self._values, self._is_actual, self._row_weights = values, is_actual, row_weights
        self.terms: list[LogLinearTerm] = []
        log_counts = np.log(is_actual @ row_weights + 0.5)
        self._marginal_logits = (log_counts - log_counts.mean())[:, None]
        self.weights: FloatArray = self._marginal_logits
        self._design, self._owners = np.ones((1, len(row_weights))), np.zeros(1, np.intp)
        self._variances = np.array([_INTERCEPT_VARIANCE])  # of the intercept, then of each term

    def add_terms(self, terms: Sequence[LogLinearTerm]) -> None:
        """Add terms with weights of 0. Arrays are replaced, so a shallow copy keeps the earlier model."""
        blocks = [term.evaluate_columns(self._values) for term in terms]
        owners = np.arange(len(terms)).repeat(list(map(len, blocks))) + len(self._variances)
        self.terms, self._design = [*self.terms, *terms], np.vstack([self._design, *blocks])
        self._owners = np.append(self._owners, owners)
        self._variances = np.append(self._variances, [_INITIAL_VARIANCES[term.kind] for term in terms])
        self.weights = np.pad(self.weights, [(0, 0), (0, len(owners))])

    def fit_weights(self, step_count: int) -> None:
        """Alternate Newton steps on the weights with updates of the variances, from the third step on."""
        for step in range(step_count):
            probabilities = softmax(self.weights @ self._design, axis=0)
            curvatures = self._compute_curvatures(probabilities)
            columns = (self._design * np.sqrt(row * self._row_weights) for row in curvatures)
            self._hessians = np.array([block @ block.T for block in columns])
            self._covariances = np.linalg.inv(self._hessians + np.diag(1 / self._variances[self._owners]))
            if step >= 2:
                self._update_variances()
            self._take_newton_step(probabilities)

    def _compute_curvatures(self, probabilities: FloatArray) -> FloatArray:
        """Return `[class, row]` for a Hessian with a block per class. Two classes have one exact block."""
        count = len(probabilities)
        return (probabilities * (1 - probabilities) * count / (count - 1))[: 1 if count == 2 else count]

    def _update_variances(self) -> None:
        determined = (self._covariances * self._hessians).sum(axis=2).mean(axis=0) * (len(self.weights) - 1)
        freedoms = np.bincount(self._owners, determined.clip(0))[1:]
        squares = np.bincount(self._owners, (self.weights**2).sum(axis=0))[1:]
        kinds = np.array([term.kind for term in self.terms], np.intp)
        pooled = (np.bincount(kinds, squares, 3) + _INITIAL_WEIGHT * np.array(_INITIAL_VARIANCES)) / (
            np.bincount(kinds, freedoms, 3) + _INITIAL_WEIGHT
        )
        variances = (squares + _POOLING_WEIGHT * pooled[kinds]) / (freedoms + _POOLING_WEIGHT)
        self._variances = np.append(_INTERCEPT_VARIANCE, variances.clip(1e-12, _MAX_VARIANCE))

    def _take_newton_step(self, probabilities: FloatArray) -> None:
        """Solve for the step by conjugate gradients, with the Hessian's blocks as the preconditioner."""
        design, shape, precisions = self._design, self.weights.shape, 1 / self._variances[self._owners]

        def multiply_by_hessian(vector: FloatArray) -> FloatArray:
            changes = probabilities * (vector.reshape(shape) @ design)
            changes -= probabilities * changes.sum(axis=0)
            return np.ravel((changes * self._row_weights) @ design.T + precisions * vector.reshape(shape))

        def precondition(vector: FloatArray) -> FloatArray:
            solution = np.matvec(self._covariances, vector.reshape(shape))
            return np.ravel(solution - solution.mean(axis=0))

        def compute_objective(weights: FloatArray) -> float:
            return self._compute_loss(weights @ design) + float((precisions * weights**2).sum()) / 2

        residuals = (self._is_actual - probabilities) * self._row_weights
        gradient = residuals @ design.T - precisions * self.weights
        gradient -= gradient.mean(axis=0)
        hessian, inverse = (
            LinearOperator((gradient.size,) * 2, function, dtype=np.float64)
            for function in (multiply_by_hessian, precondition)
        )
        step = cg(hessian, gradient.ravel(), rtol=0.03, atol=1e-9, maxiter=10, M=inverse)[0].reshape(shape)
        objective = compute_objective(self.weights)
        for _ in range(_MAX_STEP_HALVINGS):
            if compute_objective(self.weights + step) <= objective:
                self.weights = self.weights + step
                break
            step = step / 2

    def _compute_loss(self, logits: FloatArray) -> float:
        return -float((log_softmax(logits, axis=0) * self._is_actual).sum(axis=0) @ self._row_weights)

    def estimate_held_out_loss(self) -> tuple[float, float]:
        """Return the approximate leave-one-out log loss, and the factor on the weights that minimizes it."""
        logits = self.weights @ self._design
        probabilities = softmax(logits, axis=0)
        variances = np.array(
            [((block @ self._design) * self._design).sum(axis=0) for block in self._covariances]
        )
        leverages = (variances * self._compute_curvatures(probabilities)).clip(max=0.99)
        logits -= (self._is_actual - probabilities) * variances / (1 - leverages)
        result = minimize_scalar(
            lambda scale: self._compute_loss(scale * logits) + _SCALE_PRECISION * (scale - 1) ** 2 / 2,
            bounds=_SCALE_BOUNDS,
        )
        return float(result.fun), float(result.x)

    def compute_logits(self) -> FloatArray:
        """Return `[class, row]`, for the rows of weight 0 too."""
        return self.weights @ self._design

    def shrink_weights(self, held_out_logits: FloatArray) -> None:
        """Move the model towards the class's marginal, as far as minimizes the loss of `held_out_logits`."""
        marginal = self._marginal_logits
        scale = minimize_scalar(
            lambda scale: self._compute_loss(marginal + scale * (held_out_logits - marginal)),
            bounds=(0, _SCALE_BOUNDS[1]),
        ).x
        self.weights = scale * self.weights
        self.weights[:, :1] += (1 - scale) * marginal

    def iterate_term_weights(self) -> Iterator[tuple[LogLinearTerm, FloatArray]]:
        """Yield each term with its `weights[class, column]`."""
        return ((term, self.weights[:, self._owners == index]) for index, term in enumerate(self.terms, 1))

    def rank_interactions(self, bases: Mapping[int, FeatureBasis]) -> list[LogLinearTerm]:
        """Return the products of a term and a further feature that the residuals support, best first.

        The Bayes factor of each is approximated from the gradient and the diagonal of the Hessian.
        """
        probabilities = softmax(self.weights @ self._design, axis=0)
        curvatures = self._compute_curvatures(probabilities) * self._row_weights
        class_count = len(probabilities)
        residuals = ((self._is_actual - probabilities) * self._row_weights)[: len(curvatures)]
        residuals *= np.sqrt(class_count / (class_count - 1))
        factors = [
            LogLinearTerm(term.features, term.functions[:, :_INTERACTION_RANK], term.kind)
            for term in self.terms
            if term.kind != _INTERACTION and term.functions[0, 0]
        ]
        stems = factors + [term for term in self.terms if term.kind == _INTERACTION]
        if len(factors) < 2:
            return []
        blocks = [term.evaluate_columns(self._values) for term in stems]
        starts, left = np.cumsum([0, *map(len, blocks)]), np.vstack(blocks)
        right = left[: starts[len(factors)]]
        gradients = np.array([(left * row) @ right.T for row in residuals])
        hessians = np.array([(left**2 * row) @ (right**2).T for row in curvatures])
        scores = np.full((len(stems), len(factors)), -np.inf)
        for variance in _TESTED_VARIANCES:
            entries = gradients**2 * variance / (1 + variance * hessians) - np.log1p(variance * hessians)
            sums = np.add.reduceat(entries.mean(axis=0) * (class_count - 1) / 2, starts[:-1])
            scores = np.maximum(scores, np.add.reduceat(sums, starts[: len(factors)], axis=1))
        threshold = _MIN_LOG_BAYES_FACTOR + np.log(len(factors))
        scopes, interactions = {frozenset(term.features) for term in self.terms}, []
        for stem, factor in sorted(
            np.argwhere(scores > threshold).tolist(), key=lambda pair: -scores[*pair].round(6)
        ):
            if (scope := frozenset(stems[stem].features + factors[factor].features)) not in scopes:
                scopes.add(scope)
                interactions.append(_multiply_terms(stems[stem], factors[factor], bases))
        return interactions


def _multiply_terms(
    first: LogLinearTerm, second: LogLinearTerm, bases: Mapping[int, FeatureBasis]
) -> LogLinearTerm:
    """Return the interaction of two terms: the products of their columns that have the most variance."""
    left, right = np.indices((first.functions.shape[1], second.functions.shape[1])).reshape(2, -1)
    functions = np.vstack([first.functions[:, left], second.functions[:, right]])
    term = LogLinearTerm(first.features + second.features, functions, _INTERACTION)
    variances = term.evaluate_columns({feature: bases[feature].variances for feature in term.features})
    leading = np.argsort(-variances.round(9), kind="stable")[:MAX_INTERACTION_COLUMNS]
    return term._replace(functions=functions[:, leading])
