"""The registry of API methods, and the validation of their arguments.

A method is a function registered under its API name. Its first parameter is the `Session`. The others are
the JSON arguments, which are validated against their annotations, so their names are part of the API.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, get_type_hints

import msgspec
from msgspec import Meta, Struct

from sepset.workbench.errors import BadRequestError

MAX_UPLOAD_BYTES = 256_000_000
DEFAULT_ITEM_LIMIT = 20

type Json = dict[str, Any]
type Index = Annotated[int, Meta(ge=0, le=2**40)]
type ItemLimit = Annotated[int, Meta(ge=0, le=100_000)]

METHODS: dict[str, Callable[..., Json]] = {}
EXPENSIVE_METHODS: set[str] = set()  # their concurrency is limited, so that the others stay responsive


def register_method[F: Callable[..., Json]](name: str, *, is_expensive: bool = False) -> Callable[[F], F]:
    def register_function(function: F) -> F:
        METHODS[name] = function
        if is_expensive:
            EXPENSIVE_METHODS.add(name)
        return function

    return register_function


def validate_arguments(name: str, function: Callable[..., Any], arguments: Mapping[str, Any]) -> Json:
    """Convert JSON `arguments` to the annotated types of `function`, whose API name is `name`."""
    try:
        converted = msgspec.convert(arguments, _build_argument_schema(function), str_keys=True)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise BadRequestError(f"{name}: {error}.") from None
    return msgspec.structs.asdict(converted)


@cache
def _build_argument_schema(function: Callable[..., Any]) -> type[Struct]:
    """Return a struct type with a field for each parameter of `function` after the first."""
    hints = get_type_hints(function, include_extras=True)
    fields = [
        (name, hints[name], msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default)
        for name, parameter in list(inspect.signature(function).parameters.items())[1:]
    ]
    return msgspec.defstruct(function.__name__, fields, kw_only=True, forbid_unknown_fields=True)
