"""The errors of a score or a test that does not suit the types of the variables."""

from sepset.errors import ModelError, format_names
from sepset.tables.datasets import EncodedDataset


def require_discrete_variables(cases: EncodedDataset, option: str, value: str) -> None:
    """Raise `ModelError` if a variable is continuous, which the `value` of `option` does not support."""
    if names := [cases.variables[index] for index in cases.continuous_indices]:
        raise ModelError(
            f"The {option} {value!r} needs discrete variables, but these are continuous: "
            f"{format_names(names)}. Omit `{option}`, or pass continuous=False to bin them."
        )


def require_continuous_variables(cases: EncodedDataset, option: str, value: str) -> None:
    """Raise `ModelError` if a variable is discrete, which the `value` of `option` does not support."""
    if names := [name for name, states in zip(cases.variables, cases.states, strict=True) if states]:
        raise ModelError(
            f"The {option} {value!r} needs continuous variables, but these are discrete: "
            f"{format_names(names)}. Omit `{option}`, or list them in continuous= if they are numbers."
        )
