"""Conditional independence in an explicit joint distribution: I-maps and faithfulness (Pearl, 1988).

A graph is an *I-map* of a joint if every d-separation in it is a true independence. That is so
exactly when the joint is the product of one table per variable given its parents. The joint is
also *faithful* to the graph if it has no independence beyond those.

X is independent of Y given Z when P(x | y, z) = P(x | z) wherever P(y, z) > 0. Each such pair is
compared relative to its own size, so a dependence among events of probability 1e-30 counts as much
as any other. The default tolerance allows only for rounding error: these are tests of exact
distributions, not statistical tests on data.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np

from sepset._utils.validation import validate_number
from sepset._utils.warning_reports import warn_caller
from sepset.errors import ModelError, TooLarge, format_names
from sepset.graph import Dag
from sepset.graph.d_separation import Independence
from sepset.graph.names import Names, validate_independence_query, validate_new_names
from sepset.model.factor import Factor
from sepset.model.node import Node

DEFAULT_TOLERANCE = 1e-9
MAX_JOINT_ENTRIES = 2**22
MAX_FAITHFULNESS_VARIABLES = 12


def independent(
    joint: Factor, x: Names, y: Names, given: Names | None = (), *, tolerance: float = DEFAULT_TOLERANCE
) -> bool:
    """Test conditional independence in a joint distribution.

    Args:
        joint: The joint distribution, which need not be normalized.
        x: One variable or several.
        y: One variable or several, disjoint from `x`.
        given: The conditioning variables, disjoint from both.
        tolerance: The relative difference up to which two conditional probabilities count as equal.

    Returns:
        Whether `x` is independent of `y` given `given`.

    Raises:
        ModelError: If an argument is invalid, or `joint` is all zeros.
        TooLarge: If `joint` has more than 4,194,304 entries.

    Example:
        >>> xor = ss.Factor({"A": [0, 1], "B": [0, 1], "C": [0, 1]}, [1, 0, 0, 1, 0, 1, 1, 0])
        >>> ss.independent(xor, "A", "C"), ss.independent(xor, "A", "C", given="B")
        (True, False)
    """
    joint = _validate_and_normalize(joint, tolerance)
    return _is_independent(
        joint, Independence(*validate_independence_query(joint.variables, x, y, given=given)), tolerance
    )


def is_imap(dag: Dag, joint: Factor, *, tolerance: float = DEFAULT_TOLERANCE) -> bool:
    """Test whether a graph is an independence map (I-map) of a joint distribution.

    Args:
        dag: A graph over the variables of `joint`.
        joint: The joint distribution, which need not be normalized.
        tolerance: The relative difference up to which two conditional probabilities count as equal.

    Returns:
        Whether every d-separation in `dag` is an independence in `joint`.

    Raises:
        ModelError: If an argument is invalid, the variables of `dag` and `joint` differ, or `joint` is 0.
        TooLarge: If `joint` has more than 4,194,304 entries.

    Example:
        >>> xor = ss.Factor({"A": [0, 1], "B": [0, 1], "C": [0, 1]}, [1, 0, 0, 1, 0, 1, 1, 0])
        >>> dag = ss.Dag([("A", "C"), ("B", "C")])
        >>> ss.is_imap(dag, xor)
        True
    """
    return _find_violated_independence(dag, _validate_and_normalize(joint, tolerance), tolerance) is None


def is_faithful(dag: Dag, joint: Factor, *, tolerance: float = DEFAULT_TOLERANCE) -> bool:
    """Test whether a graph's d-separations are exactly the independencies of a joint distribution.

    Every pair of variables is tested given every subset of the others.

    Args:
        dag: A graph over the variables of `joint`.
        joint: The joint distribution, which need not be normalized.
        tolerance: The relative difference up to which two conditional probabilities count as equal.

    Returns:
        Whether `dag` is an I-map of `joint`, and `joint` has no further independence.

    Raises:
        ModelError: If an argument is invalid, the variables of `dag` and `joint` differ, or `joint` is 0.
        TooLarge: If there are more than 12 variables, or 4,194,304 entries in all their marginals.

    Example:
        >>> xor = ss.Factor({"A": [0, 1], "B": [0, 1], "C": [0, 1]}, [1, 0, 0, 1, 0, 1, 1, 0])
        >>> dag = ss.Dag([("A", "C"), ("B", "C")])
        >>> ss.is_faithful(dag, xor)
        False
    """
    joint = _validate_and_normalize(joint, tolerance)
    if _find_violated_independence(dag, joint, tolerance) is not None:
        return False
    entry_count = math.prod(count + 1 for count in joint.shape)
    if len(dag) > MAX_FAITHFULNESS_VARIABLES or entry_count > MAX_JOINT_ENTRIES:
        raise TooLarge(
            f"Faithfulness is tested on every subset of the variables: here {len(dag)} variables, whose "
            f"marginals have {entry_count:,} entries. The limits are {MAX_FAITHFULNESS_VARIABLES} and "
            f"{MAX_JOINT_ENTRIES:,}. Test the statements that matter with independent()."
        )
    # Pairs suffice: independent sets have independent pairs, and pairwise d-separation implies it for sets.
    for marginal in _iterate_marginals(joint):
        for a, b in combinations(marginal.variables, 2):
            statement = Independence((a,), (b,), _remove_names(marginal.variables, (a, b)))
            if _is_independent(marginal, statement, tolerance) and not dag.d_separated(*statement):
                return False
    return True


def minimal_imap(
    joint: Factor, order: Iterable[str] | None = None, *, tolerance: float = DEFAULT_TOLERANCE
) -> Dag:
    """Find an I-map of a joint distribution from which no arc can be removed.

    A joint with zeros can have several. This one prefers parents that come early in `order`.

    Args:
        joint: The joint distribution, which need not be normalized.
        order: All the variables, in the order that arcs must follow. By default, that of `joint`.
        tolerance: The relative difference up to which two conditional probabilities count as equal.

    Returns:
        A minimal I-map.

    Raises:
        ModelError: If an argument is invalid, or `joint` is all zeros.
        TooLarge: If `joint` has more than 4,194,304 entries.

    Example:
        >>> xor = ss.Factor({"A": [0, 1], "B": [0, 1], "C": [0, 1]}, [1, 0, 0, 1, 0, 1, 1, 0])
        >>> ss.minimal_imap(xor).arcs
        (('A', 'C'), ('B', 'C'))
    """
    joint = _validate_and_normalize(joint, tolerance)
    if isinstance(order, set | frozenset):
        raise ModelError("order sets the direction of the arcs, so it must be a list, not a set.")
    ordered = joint if order is None else joint.reorder(validate_new_names(order))
    parents = {}
    for child, predecessors, marginal in _iterate_prefix_marginals(ordered):
        current_parents = predecessors
        for candidate in reversed(predecessors):
            # Test all the dropped parents together: with zeros, parents that are each redundant (two
            # copies of one variable) need not be redundant at once.
            reduced_parents = _remove_names(current_parents, (candidate,))
            if _is_independent(
                marginal,
                Independence((child,), _remove_names(predecessors, reduced_parents), reduced_parents),
                tolerance,
            ):
                current_parents = reduced_parents
        parents[child] = current_parents
    return Dag.from_parents({name: parents[name] for name in ordered.variables})


def factorize(dag: Dag, joint: Factor, *, tolerance: float = DEFAULT_TOLERANCE) -> list[Node]:
    """Factorize a joint distribution into one conditional probability table for each variable of a graph.

    The joint does not determine a row whose parent states have probability zero. Such a row is made uniform,
    with a `SepsetWarning`: no observation depends on it, but an intervention can.

    Args:
        dag: A graph over the variables of `joint`.
        joint: The joint distribution, which need not be normalized.
        tolerance: The relative difference up to which two conditional probabilities count as equal.

    Returns:
        The nodes whose product is the normalized joint, in the order of `dag`.

    Raises:
        ModelError: If an argument is invalid, `joint` is all zeros, or `dag` is not an I-map of it.
        TooLarge: If `joint` has more than 4,194,304 entries.

    Example:
        >>> xor = ss.Factor({"A": [0, 1], "B": [0, 1], "C": [0, 1]}, [1, 0, 0, 1, 0, 1, 1, 0])
        >>> dag = ss.Dag([("A", "C"), ("B", "C")])
        >>> from sepset.model.independence import factorize
        >>> factorize(dag, xor)[0].table.tolist()
        [0.5, 0.5]
    """
    joint = _validate_and_normalize(joint, tolerance)
    if (statement := _find_violated_independence(dag, joint, tolerance)) is not None:
        raise ModelError(
            f"The graph is not an I-map of the joint: it claims that {statement}, which is false in the "
            "joint. Add arcs, or take the graph from minimal_imap(joint)."
        )
    nodes, undetermined = [], []
    for name in dag:
        table = joint.marginal((*dag.parents(name), name)).to_numpy()
        unreachable = ~table.any(axis=-1)
        if unreachable.any():
            table[unreachable] = 1
            undetermined.append(name)
        table /= table.sum(axis=-1, keepdims=True)
        nodes.append(Node(name, joint.states[name], table, dag.parents(name)))
    if undetermined:
        warn_caller(
            f"Some parent states of {format_names(undetermined)} have probability zero: "
            "their rows are uniform."
        )
    return nodes


def _validate_and_normalize(joint: Factor, tolerance: float) -> Factor:
    if not isinstance(joint, Factor):
        raise ModelError(f"The joint must be a Factor, not a {type(joint).__name__}.")
    validate_number(tolerance, "tolerance", 0, 1, "[)", ModelError)
    if (entry_count := math.prod(joint.shape)) > MAX_JOINT_ENTRIES:
        raise TooLarge(
            f"The joint has {entry_count:,} entries, and independence tests accept at most "
            f"{MAX_JOINT_ENTRIES:,}. Take the marginal of the variables that matter."
        )
    return joint.normalize()


def _is_independent(joint: Factor, statement: Independence, tolerance: float) -> bool:
    sizes = dict(zip(joint.variables, joint.shape, strict=True))
    table = np.asarray(joint.marginal(statement.x + statement.y + statement.given))
    xyz = table.reshape([math.prod(sizes[name] for name in side) for side in statement])
    xz, yz = xyz.sum(axis=1, keepdims=True), xyz.sum(axis=0, keepdims=True)
    # Quotients, because P(x, y, z) P(z) and P(x, z) P(y, z) would both underflow for a rare z. An
    # impossible condition gives NaN, which never compares as different.
    with np.errstate(invalid="ignore", under="ignore"):
        x_given_yz, x_given_z = xyz / yz, xz / xz.sum(axis=0)
        return not (abs(x_given_yz - x_given_z) > tolerance * np.maximum(x_given_yz, x_given_z)).any()


def _find_violated_independence(dag: Dag, joint: Factor, tolerance: float) -> Independence | None:
    """Return a d-separation of `dag` that fails in `joint`, with a minimal right side, or None."""
    _check_same_variables(dag, joint)
    # One statement per variable implies all the others, by the chain rule, with or without zeros.
    for child, predecessors, marginal in _iterate_prefix_marginals(joint.reorder(dag.topological_order)):
        statement = Independence(
            (child,), _remove_names(predecessors, dag.parents(child)), dag.parents(child)
        )
        if statement.y and not _is_independent(marginal, statement, tolerance):
            for name in statement.y:
                reduced = statement._replace(y=_remove_names(statement.y, (name,)))
                if reduced.y and not _is_independent(marginal, reduced, tolerance):
                    statement = reduced
            return statement
    return None


def _check_same_variables(dag: Dag, joint: Factor) -> None:
    if not isinstance(dag, Dag):
        raise ModelError(f"The graph must be a Dag, not a {type(dag).__name__}.")
    if missing := _remove_names(dag.variables, joint.variables):
        raise ModelError(
            f"The joint lacks the graph's {format_names(missing)}. It has {format_names(joint.variables)}."
        )
    if extra := _remove_names(joint.variables, dag.variables):
        raise ModelError(
            f"The graph lacks the joint's {format_names(extra)}. Add to the graph with with_variables(), "
            "or remove from the joint with sum_out()."
        )


def _iterate_prefix_marginals(joint: Factor) -> Iterator[tuple[str, tuple[str, ...], Factor]]:
    """Yield each variable from last to first, its predecessors, and the marginal of it and them."""
    while joint.variables:
        yield joint.variables[-1], joint.variables[:-1], joint
        joint = joint.sum_out(joint.variables[-1])


def _iterate_marginals(joint: Factor) -> Iterator[Factor]:
    """Yield the marginal of each subset once, computed from a marginal with one more variable."""
    pending = [(joint, 0)]
    while pending:
        marginal, first = pending.pop()
        yield marginal
        pending += [(marginal.sum_out(name), i) for i, name in enumerate(marginal.variables) if i >= first]


def _remove_names(names: Sequence[str], excluded: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in names if name not in excluded)
