"""Binding of an expression to the states of its variables.

A bound expression has no quoted states, and reads each discrete variable as its state index. In the source, a
discrete variable stands for its label if all its labels are numbers or booleans (such as "yes" and "no"),
and otherwise for its 0-based state index, as in GeNIe. `Index(variable)` is always the index.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from sepset.errors import suggest_choices
from sepset.model.expressions.functions import SELECTORS
from sepset.model.expressions.syntax import (
    COMPARISONS,
    Call,
    Expression,
    ExpressionError,
    Number,
    StateLabel,
    Variable,
    substitute_variables,
)
from sepset.model.labels import find_state_index, parse_typed_states

type VariableStates = Mapping[str, Sequence[str]]


def bind_expression(
    expression: Expression, variable_states: VariableStates, result_states: Sequence[str] = ()
) -> Expression:
    """Return `expression` in terms of state indices, or raise `ExpressionError` for an unknown state.

    Args:
        expression: A parsed expression.
        variable_states: The states of each variable. A continuous variable has none, or is omitted.
        result_states: The states that the expression may return in quotes. Each becomes its index.
    """
    match expression:
        case Number():
            return expression
        case StateLabel(label, position):
            if not result_states:
                message = f"the state {label!r} must be compared with a discrete parent, as in X = {label!r}."
                raise ExpressionError(f"{message} To quote a variable's name, use backticks.", position)
            return _resolve_label(expression, "the node", result_states)
        case Variable(name):
            return _map_indices(expression, parse_state_values(variable_states.get(name, ())))
        case Call("Index", (Variable() as variable,)):
            return variable
    arguments = list(expression.arguments)
    bound_arguments = _bind_compared_states(expression, variable_states)
    for index, argument in enumerate(arguments):
        is_result = expression.function in SELECTORS and index not in _list_compared_indices(expression)
        arguments[index] = bound_arguments.get(index) or bind_expression(
            argument, variable_states, result_states if is_result else ()
        )
    return Call(expression.function, tuple(arguments), expression.position)


def parse_state_values(states: Sequence[str]) -> list[float]:
    """Return the number that each state stands for in an expression."""
    answers = [state.casefold() for state in states] if len(states) == 2 else []
    if sorted(answers) == ["no", "yes"]:
        return [float(answer == "yes") for answer in answers]
    values = (
        parse_typed_states(states, "float") or parse_typed_states(states, "boolean") or range(len(states))
    )
    return [float(value) for value in values]  # type: ignore[arg-type]


def fix_variable(
    expression: Expression, name: str, value: float, variable_states: VariableStates
) -> Expression:
    """Return the unbound `expression` with `name` fixed at `value`: a number or a state index."""
    states = variable_states[name]

    def replace_use(use: Expression) -> Expression:
        if not isinstance(use, Call):
            return Number(parse_state_values(states)[int(value)] if states else value)
        if use.function == "Index":
            return Number(value)
        bound = _bind_compared_states(use, variable_states)
        bound = {index: substitute_variables(term, {name: Number(value)}) for index, term in bound.items()}
        return replace(use, arguments=tuple([bound.get(*item) for item in enumerate(use.arguments)]))

    return _replace_uses(expression, name, variable_states, replace_use)


def preserve_state_values(
    expression: Expression,
    name: str,
    new_states: Sequence[str],
    old_indices: Sequence[int],
    variable_states: VariableStates,
) -> Expression:
    """Return the unbound `expression`, with the same meaning, for a variable `name` that has `new_states`.

    `old_indices` gives the former index of each state. An added state is last, and repeats an index.
    """
    old_states, retained_count = variable_states[name], len(set(old_indices))
    new_labels = dict(zip(old_indices[:retained_count], new_states, strict=False))
    has_same_labels = set(new_states) == set(old_states)
    old_values = [parse_state_values(old_states)[index] for index in old_indices]
    has_same_values = old_values[:retained_count] == parse_state_values(new_states)[:retained_count]
    old_index = _map_indices(Call("Index", (Variable(name),)), old_indices)

    def replace_operand(operand: Expression, bound: Expression) -> Expression:
        """Rewrite an argument that is compared by label: a quoted state, or one of two variables."""
        if isinstance(operand, StateLabel) and isinstance(bound, Number):
            return replace(operand, label=new_labels.get(int(bound.value), operand.label))
        assert isinstance(operand, Variable)
        index = old_index if operand.name == name else Call("Index", (operand,))
        return substitute_variables(bound, {operand.name: index})

    def replace_use(use: Expression) -> Expression:
        if not isinstance(use, Call):
            return use if has_same_values else _map_indices(Call("Index", (use,)), old_values)
        if use.function == "Index":
            return old_index
        if has_same_labels:
            return use
        arguments = list(use.arguments)
        has_labels = any(isinstance(argument, StateLabel) for argument in arguments)
        for index, bound in _bind_compared_states(use, variable_states).items():
            if not (has_labels and isinstance(arguments[index], Variable)):
                arguments[index] = replace_operand(arguments[index], bound)
        return replace(use, arguments=tuple(arguments))

    return _replace_uses(expression, name, variable_states, replace_use)


def _replace_uses(
    expression: Expression,
    name: str,
    variable_states: VariableStates,
    replace_use: Callable[[Expression], Expression],
) -> Expression:
    """Apply `replace_use` to each use of `name`: the variable, its `Index`, or a comparison by label."""
    variable = Variable(name)
    if expression in (variable, Call("Index", (variable,))):
        return replace_use(expression)
    if not isinstance(expression, Call):
        return expression
    compared_indices = _bind_compared_states(expression, variable_states).keys()
    arguments = [
        argument if index in compared_indices else _replace_uses(argument, name, variable_states, replace_use)
        for index, argument in enumerate(expression.arguments)
    ]
    call = replace(expression, arguments=tuple(arguments))
    return replace_use(call) if any(arguments[index] == variable for index in compared_indices) else call


def _list_compared_indices(call: Call) -> Sequence[int]:
    """Return the indices of the arguments that `call` compares with each other, or that select its branch."""
    if call.function == "Switch":
        return [0, *range(1, len(call.arguments) - 1, 2)]
    return (0, 1) if call.function in COMPARISONS else (0,)


def _bind_compared_states(call: Call, variable_states: VariableStates) -> dict[int, Expression]:
    """Bind the arguments that are compared by label, and return them by index."""
    operands = {index: call.arguments[index] for index in _list_compared_indices(call) if call.arguments}
    variables = {index: operand for index, operand in operands.items() if isinstance(operand, Variable)}
    if not variables or len(operands) < 2:
        return {}
    subject_index, subject = next(iter(variables.items()))
    states = variable_states.get(subject.name, ())
    bound: dict[int, Expression] = {}
    for index, operand in operands.items():
        if isinstance(operand, StateLabel):
            bound[index] = _resolve_label(operand, repr(subject.name), states)
    if bound:
        if len(bound) < len(operands) - 1:
            raise ExpressionError("quote all the keys of Switch as states, or none.", call.position)
        return bound | {subject_index: subject}
    if call.function in COMPARISONS and len(variables) == 2:
        other_states = variable_states.get(variables[1].name, ())
        is_labelled = parse_state_values(states) == list(range(len(states)))
        if is_labelled and states and set(states) == set(other_states):  # the orders may differ
            return {
                0: subject,
                1: _map_indices(variables[1], [states.index(state) for state in other_states]),
            }
    return {}


def _resolve_label(label: StateLabel, owner: str, states: Sequence[str]) -> Number:
    if (index := find_state_index(states, label.label)) is None:
        advice = suggest_choices(label.label, states) if states else "It is continuous."
        raise ExpressionError(f"{owner} has no state {label.label!r}. {advice}", label.position)
    return Number(float(index), label.position)


def _map_indices(variable: Expression, values: Sequence[float]) -> Expression:
    """Return an expression for the entry of `values` at the state index of `variable`."""
    if list(values) == list(range(len(values))):
        return variable
    numbers = [Number(float(value), variable.position) for value in values]
    return Call("Choose", (variable, *numbers), variable.position)
