"""Gaussian and logistic nodes as bound expressions, so that they are sampled and discretized as equations."""

from sepset._utils.array_types import Array
from sepset.model.expressions.evaluation import fold_constants
from sepset.model.expressions.syntax import Call, Expression, Number, Variable
from sepset.model.gaussian_node import GaussianNode
from sepset.model.regression_node import RegressionNode


def build_gaussian_expression(node: GaussianNode) -> Expression:
    """Return the expression of the value of `node`."""
    mean = build_predictor(node, node._weights)
    return Call("Normal", (mean, _select_by_row(node, node._deviations))) if node._deviations.any() else mean


def build_row_expressions(node: GaussianNode) -> list[Expression]:
    """Return the expression of each row of `node`, in the form that people write."""
    rows: list[Expression] = []
    for (intercept, *coefficients), std in zip(
        node._weights.tolist(), node._deviations.tolist(), strict=True
    ):
        terms: list[Expression] = [
            Call("Normal", (Number(intercept), Number(std))) if std else Number(intercept)
        ]
        for parent, coefficient in zip(node.continuous_parents, coefficients, strict=True):
            product = Call("*", (Number(abs(coefficient)), Variable(parent)))
            terms.append(Call("Negate", (product,)) if coefficient < 0 else product)
        rows.append(Call("+", tuple(terms)) if coefficients else terms[0])
    return rows


def build_predictor(node: RegressionNode, weights: Array) -> Expression:
    """Return the linear predictor of `node` for `weights[row, term]`."""
    intercept, *slopes = [_select_by_row(node, column) for column in weights.T]
    pairs = zip(slopes, node.continuous_parents, strict=True)
    terms = [Call("*", (slope, Variable(parent))) for slope, parent in pairs if slope != Number(0.0)]
    return fold_constants(Call("+", (intercept, *terms)))


def _select_by_row(node: RegressionNode, values: Array) -> Expression:
    """Return an expression for the entry of `values` in the row of the discrete parents of `node`."""
    numbers = list(map(Number, values.tolist()))
    if len(set(numbers)) == 1:
        return numbers[0]
    row: Expression = Number(0.0)
    for parent, cardinality in zip(node.discrete_parents, node._row_shape, strict=True):
        row = Call("+", (Call("*", (row, Number(float(cardinality)))), Variable(parent)))
    return Call("[]", (row, *numbers))
