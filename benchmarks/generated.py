"""Seeded random networks with properties that the public networks lack."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import sepset as ss


def generate_network(name: str) -> ss.Network:
    """Generate the network `name` of `GENERATORS`, seeded by its name."""
    return GENERATORS[name](np.random.default_rng(list(name.encode())))


def generate_mixed(rng: np.random.Generator, count: int) -> ss.Network:
    """Generate `count` variables of 2 to 4 states, with up to three nearby parents, as in a typical model."""
    return _build_random_network(
        rng, _draw_banded_parents(rng, count, window=10, parent_range=(1, 3)), rng.integers(2, 5, count)
    )


def generate_hybrid(rng: np.random.Generator, count: int) -> ss.Network[Any]:
    """Generate `count` variables: the odd ones are Gaussian, and the even ones are binary or logistic."""
    nodes: list[Any] = []
    for child, parents in enumerate(_draw_banded_parents(rng, count, window=6, parent_range=(1, 2))):
        name, discrete = f"v{child}", [f"v{parent}" for parent in parents if parent % 2 == 0]
        slopes = {
            f"v{parent}": rng.uniform(0.4, 0.9) * rng.choice([-1, 1]) for parent in parents if parent % 2
        }
        shape = [2] * len(discrete)
        regression = {"intercept": rng.normal(size=shape), "coefficients": slopes, "parents": discrete}
        if child % 2:
            nodes.append(ss.GaussianNode(name, **regression))
        elif slopes:
            nodes.append(ss.LogisticNode(name, ["s0", "s1"], **regression))
        else:
            nodes.append(ss.Node(name, ["s0", "s1"], rng.dirichlet([2, 2], shape), discrete))
    return ss.Network(nodes)


def generate_equations(rng: np.random.Generator, count: int) -> ss.Network[Any]:
    """Generate `count` nonlinear equations, each of the two variables before it."""
    forms = ["Sqrt(Abs({} * {})) + Normal(0, 0.3)", "Max({}, {}) * Uniform(0.5, 1.2)", "({} + {}) / 2"]
    expressions = ["Lognormal(0, 0.5)"] * 2
    expressions += [rng.choice(forms).format(f"v{index}", f"v{index + 1}") for index in range(count - 2)]
    return ss.Network([ss.EquationNode(f"v{index}", text) for index, text in enumerate(expressions)])


def _generate_dense(rng: np.random.Generator) -> ss.Network:
    """Generate 30 binary variables with up to six parents each."""
    return _build_random_network(rng, _draw_banded_parents(rng, 30, window=14, parent_range=(4, 6)), [2] * 30)


def _generate_sparse(rng: np.random.Generator) -> ss.Network:
    """Generate a network in which about 70% of the CPT entries are zero."""
    return _build_random_network(
        rng, _draw_banded_parents(rng, 60, window=8, parent_range=(1, 3)), rng.integers(4, 7, 60), zeros=0.88
    )


def _generate_high_cardinality(rng: np.random.Generator) -> ss.Network:
    """Generate 40 variables of 8 to 15 states."""
    return _build_random_network(
        rng, _draw_banded_parents(rng, 40, window=5, parent_range=(1, 2)), rng.integers(8, 16, 40)
    )


def _generate_thin(rng: np.random.Generator) -> ss.Network:
    """Generate 2,000 variables of low treewidth. Peaked CPT rows prevent underflow in the peers."""
    return _build_random_network(
        rng, _draw_banded_parents(rng, 2000, window=8, parent_range=(1, 3)), [2] * 2000, concentration=0.3
    )


def generate_grid(rng: np.random.Generator, side: int) -> ss.Network:
    """Generate a `side` × `side` grid of binary variables, with parents above and to the left."""
    parents = [[i - side] * (i >= side) + [i - 1] * (i % side > 0) for i in range(side * side)]
    return _build_random_network(rng, parents, [2] * len(parents))


def _draw_banded_parents(
    rng: np.random.Generator, count: int, window: int, parent_range: tuple[int, int]
) -> list[list[int]]:
    """Draw each variable's parents from the preceding `window` variables, which bounds the treewidth."""
    parent_lists = []
    for child in range(count):
        candidates = np.arange(max(0, child - window), child)
        parent_count = rng.integers(*parent_range, endpoint=True)
        parent_lists.append(sorted(rng.permutation(candidates)[:parent_count].tolist()))
    return parent_lists


def _build_random_network(
    rng: np.random.Generator,
    parents: Sequence[Sequence[int]],
    cardinalities: Sequence[int],
    zeros: float = 0.0,
    concentration: float = 1.0,
) -> ss.Network:
    nodes = []
    for child, child_parents in enumerate(parents):
        table = rng.gamma(concentration, size=[cardinalities[v] for v in (*child_parents, child)]) + 1e-6
        is_largest = table == table.max(axis=-1, keepdims=True)
        table *= is_largest | (rng.random(table.shape) >= zeros)
        table /= table.sum(axis=-1, keepdims=True)
        states = [f"s{i}" for i in range(cardinalities[child])]
        nodes.append(ss.Node(f"v{child}", states, table, parents=[f"v{v}" for v in child_parents]))
    # Shuffled, because the creation order is a good elimination order.
    return ss.Network([nodes[i] for i in rng.permutation(len(nodes))])


GENERATORS: dict[str, Callable[[np.random.Generator], ss.Network]] = {
    "dense-30": _generate_dense,
    "zeros-60": _generate_sparse,
    "states-40": _generate_high_cardinality,
    "grid-8x8": lambda rng: generate_grid(rng, 8),
    "grid-14x14": lambda rng: generate_grid(rng, 14),
    "thin-2000": _generate_thin,
}
