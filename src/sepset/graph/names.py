"""Validation of the variable names and arcs that users pass."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence, Set

from sepset.errors import ModelError, describe_unknown_variable, format_names

type Arc = tuple[str, str]
type Names = str | Iterable[str]
"""One variable, or a collection of variables."""

# By class name, since these classes depend on this module.
_CONVERSION_ADVICE = {
    "Pag": "It stands for many graphs, with hidden causes. Choose one: list its arcs, and give a causal call "
    "the confounded pairs as bidirected=. Pag.from_dag(dag, hidden) gives the Pag of a Dag.",
    "Pdag": "Direct its edges with to_dag(). A causal query depends on the directions that it chooses.",
    "PcResult": "Use its pdag, or learn_structure(data, method='pc').",
    "DiGraph": "Convert it with Dag.from_networkx.",
}


def to_stable_tuple[T](items: Iterable[T], description: str) -> tuple[T, ...]:
    """Return `items` as a tuple. A set is sorted, since its iteration order depends on the hash seed."""
    if isinstance(items, tuple | list):
        return tuple(items)
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise ModelError(f"Give {description} as a list, not as {items!r}.")
    return tuple(sorted(items, key=str) if isinstance(items, set | frozenset) else items)


def validate_new_names(names: Iterable[str]) -> tuple[str, ...]:
    """Return `names` as a tuple, if they are distinct non-empty strings."""
    declared = to_stable_tuple(names, "the variables")
    unique_names = set()
    for name in declared:
        if not isinstance(name, str) or not name:
            raise ModelError(f"A variable's name must be a non-empty string, not {name!r}.")
        if name in unique_names:
            raise ModelError(f"The variable {name!r} is listed twice.")
        unique_names.add(name)
    return declared


def make_unused_name(name: str, used_names: Container[str], suffix: str = "'") -> str:
    """Append `suffix` to `name` until it is not one of `used_names`."""
    while name in used_names:
        name += suffix
    return name


def validate_arcs(pairs: Iterable[Arc]) -> tuple[Arc, ...]:
    """Return `pairs` as a tuple of (parent, child) tuples, without duplicates."""
    if isinstance(pairs, Mapping):
        raise ModelError("Give arcs as (parent, child) pairs, or use Dag.from_parents({child: parents}).")
    if hasattr(type(pairs), "columns"):  # iterating over a data frame yields its columns, not its rows
        raise ModelError("Give arcs as (parent, child) pairs, or use Dag.from_pandas(frame).")
    if advice := _CONVERSION_ADVICE.get(type(pairs).__name__):
        raise ModelError(f"This needs a Dag or a list of arcs, but got a {type(pairs).__name__}. {advice}")
    validated: dict[Arc, None] = {}
    for pair in to_stable_tuple(pairs, "the arcs"):
        endpoints: tuple[object, ...] = pair
        if not isinstance(pair, tuple):
            is_positional = not (isinstance(pair, str | Set) or hasattr(pair, "items"))
            endpoints = tuple(pair) if isinstance(pair, Iterable) and is_positional else ()
        if len(endpoints) != 2 or not (isinstance(endpoints[0], str) and isinstance(endpoints[1], str)):
            raise ModelError(f"Each arc must be a (parent, child) pair of strings, not {pair!r}.")
        validated[endpoints[0], endpoints[1]] = None
    return tuple(validated)


def list_endpoints(pairs: Iterable[Arc]) -> list[str]:
    """Return the names in `pairs`, in order of first mention."""
    return list(dict.fromkeys(name for pair in pairs for name in pair))


def format_variable_set(names: Sequence[str]) -> str:
    """Format one name as `A`, and several as `{A, B}`."""
    return names[0] if len(names) == 1 else "{" + ", ".join(names) + "}"


def build_unknown_variable_error(name: object, known_names: Iterable[str]) -> ModelError:
    return ModelError(describe_unknown_variable(name, known_names))


def validate_known_names(names: Names | None, known_names: Collection[str]) -> tuple[str, ...]:
    """Return one name or several as a tuple without duplicates, if all are in `known_names`."""
    if names is None:
        return ()
    is_collection = isinstance(names, Iterable) and not isinstance(names, str)
    requested = to_stable_tuple(names if is_collection else [names], "the variables")
    validated: dict[str, None] = {}
    for name in requested:
        if not isinstance(name, str) or name not in known_names:
            raise build_unknown_variable_error(name, known_names)
        validated[name] = None
    return tuple(validated)


def validate_independence_query(
    known_names: Collection[str], x: Names, y: Names, **other_sets: Names | None
) -> list[tuple[str, ...]]:
    """Return `x`, `y` and `other_sets` as disjoint tuples, of which the first two are non-empty."""
    sets = validate_disjoint_sets(known_names, x=x, y=y, **other_sets)
    if not sets["x"] or not sets["y"]:
        raise ModelError("x and y must each have at least one variable.")
    return list(sets.values())


def validate_disjoint_sets(
    known_names: Collection[str], **named_sets: Names | None
) -> dict[str, tuple[str, ...]]:
    """Return each of `named_sets` as a tuple of known names, if no two overlap."""
    sets = {role: validate_known_names(names, known_names) for role, names in named_sets.items()}
    roles: dict[str, str] = {}
    for role, names in sets.items():
        if shared := [name for name in names if name in roles]:
            first_role = roles[shared[0]]
            overlap = format_names(name for name in shared if roles[name] == first_role)
            raise ModelError(
                f"{overlap} cannot be in both {first_role} and {role}: the sets must not overlap."
            )
        roles.update(dict.fromkeys(names, role))
    return sets
