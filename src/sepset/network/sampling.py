"""Exact sampling from a network's posterior, as a data frame."""

from collections.abc import Iterable, Sequence

import numpy as np

from sepset._utils.array_types import Array
from sepset._utils.error_advice import restrict_error_advice
from sepset._utils.lazy_imports import pd
from sepset._utils.memory import require_memory
from sepset._utils.random_state import Seed, validate_seed
from sepset._utils.validation import validate_integer, validate_limit
from sepset.inference.discrete.sampling import sample_posterior
from sepset.model.base_node import BaseNode
from sepset.network.session import InferenceSession
from sepset.tables import build_categorical_frame
from sepset.tables.state_encoding import select_code_dtype


def validate_sample_arguments(count: int, seed: Seed) -> tuple[int, np.random.SeedSequence]:
    count = validate_integer(count, "The number of samples", minimum=0)
    return count, np.random.SeedSequence(validate_seed(seed))


def require_sample_memory(count: int, bytes_per_row: float, memory_limit: float | None) -> None:
    """Validate `memory_limit`, and raise `TooLarge` if `count` samples exceed it."""
    validate_limit(memory_limit, "memory_limit")
    advice = "Write them to disk with write_samples, or make several calls."
    require_memory(count * bytes_per_row, memory_limit, f"{count:,} samples need", advice)


def build_hybrid_frame(nodes: Sequence[BaseNode], columns: Iterable[Array]) -> pd.DataFrame:
    """Return a frame of `columns`, which hold state indices or, for continuous `nodes`, numbers."""
    arrays = {
        node.name: pd.Categorical.from_codes(column, pd.Index(node.states)) if node.states else column
        for node, column in zip(nodes, columns, strict=True)
    }
    return pd.DataFrame(arrays, copy=False)


@restrict_error_advice
def draw_samples(
    session: InferenceSession, count: int, seed: Seed, evidence: object, memory_limit: float | None
) -> pd.DataFrame:
    """Implement `Network.sample`."""
    count, seed_sequence = validate_sample_arguments(count, seed)
    code_bytes = select_code_dtype(session.flat_network.cardinalities).itemsize
    require_sample_memory(count, len(session.variables) * code_bytes, memory_limit)
    encoded = session.encode_evidence(evidence)[0]
    codes = sample_posterior(session.flat_network, count, seed_sequence, encoded, memory_limit)
    if codes is None:
        raise session.build_impossible_error(encoded, memory_limit)
    return build_categorical_frame(session.states, codes)
