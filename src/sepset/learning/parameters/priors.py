"""Dirichlet priors over CPTs, as pseudo-counts that are added to the counts of the data.

K2 gives every entry one pseudo-count (Cooper and Herskovits, 1992). BDe gives the expected counts of
`equivalent_sample_size` cases from a prior network, and BDeu is BDe with a uniform one (Heckerman, Geiger and
Chickering, 1995). "auto" gives each CPT the pseudo-count that best predicts each case from the others. By
the same criterion, a row borrows counts from the rows of neighbouring bins of a parent, with the geometric
kernel for ordered categories (Racine and Li, 2004).
"""

from collections.abc import Collection, Sequence
from math import log, prod
from numbers import Real
from typing import Any, NamedTuple, get_args

import numpy as np

from sepset._utils.error_advice import use_error_advice
from sepset._utils.memory import require_memory
from sepset._utils.validation import validate_number
from sepset.errors import DataError, ModelError, format_names, suggest_choices
from sepset.learning.options import Options, PriorName
from sepset.learning.parameters.maximum_likelihood import Families, normalize_counts
from sepset.learning.sufficient_statistics import count_families
from sepset.model.cpds.k_out_of_n import KOutOfN
from sepset.model.cpds.noisy import NoisyGate
from sepset.model.cpds.table import Table
from sepset.network import Network
from sepset.tables.datasets import EncodedDataset

PRIOR_NETWORK_ADVICE = "To avoid inference on the prior network, fit its graph to the data alone."
_PRIOR_NAMES = get_args(PriorName.__value__)
_PSEUDO_COUNTS = {"mle": 0.0, "k2": 1.0}
_DESCRIPTIONS = {0.0: "maximum likelihood", 1.0: "smoothed by a K2 prior"}
_MAX_PSEUDO_COUNT = 1e100  # as for weights, so that sums stay finite
_DEFAULT_NETWORK_SAMPLE_SIZE = 10.0
_AUTO_DESCRIPTION = "each smoothed by the pseudo-count that predicts best"
_CANDIDATE_PSEUDO_COUNTS = [2.0**exponent for exponent in range(-12, 5)]
_CANDIDATE_DECAYS = (0.03, 0.1, 0.25, 0.5, 0.8)  # the share of its counts that a bin lends to the next
_MIN_SCORE_GAIN = 1e-6  # so that rounding does not decide a tie
_MAX_BORROWING_ENTRIES = 2**16  # a larger table borrows nothing
_TYPICAL_PSEUDO_COUNT, _HYPERPRIOR_WEIGHT = 0.2, 0.1

# Peak memory of a fit, which holds the prior, the counts, the CPTs and their temporary copies.
_COUNTING_BYTES_PER_ENTRY = 56
_EM_BYTES_PER_ENTRY = 160
_BYTES_PER_TABLE_ROW = 56  # a Python integer in `Report.empty_rows`
_MAX_UNCHECKED_ENTRIES = 100_000


class DirichletPrior(NamedTuple):
    """A prior over all CPTs of one graph.

    Attributes:
        description: The prior's description in the report.
        counts: The pseudo-counts, shaped like the CPTs.
        default_tables: The CPTs that supply each row that has neither counts nor pseudo-counts.
        is_informative: Whether the prior comes from a network, and so distinguishes between states.
    """

    description: str
    counts: Sequence[Table]
    default_tables: Sequence[Table]
    is_informative: bool = False

    def compute_posterior_mean(self, counts: Sequence[Table]) -> list[Table]:
        """Return the CPTs, given the counts of the data."""
        posterior_counts = map(np.add, counts, self.counts, strict=True)
        return list(map(normalize_counts, posterior_counts, self.default_tables, strict=True))


def get_prior_network(options: Options) -> Network | None:
    """Validate the option `prior`, and return it if it is a network."""
    prior = options.get("prior", "bdeu")
    if isinstance(prior, Network):
        return prior
    if get_pseudo_count(options) is None and not (isinstance(prior, str) and prior in _PRIOR_NAMES):
        raise DataError(
            f"Unknown prior {prior!r}. {suggest_choices(prior, _PRIOR_NAMES)} "
            "A Network is also accepted, and so is a number as the pseudo-count of each entry."
        )
    return None


def get_pseudo_count(options: Options) -> float | None:
    """Return the pseudo-count of each entry, or None if `prior` makes it depend on the table."""
    if isinstance(prior := options.get("prior"), Real):
        return validate_number(prior, "A numeric prior", 0, _MAX_PSEUDO_COUNT, "[]", DataError)
    return _PSEUDO_COUNTS.get(prior) if isinstance(prior, str) else None


def inherit_auto_prior(options: Options, structure: object) -> dict[str, Any]:
    """Return `options` with the default prior "auto" if `structure` is a network that was fitted with it."""
    report = structure.report if isinstance(structure, Network) else None
    is_inherited = report and report.prior == _AUTO_DESCRIPTION and "equivalent_sample_size" not in options
    return {"prior": "auto", **options} if is_inherited else dict(options)


def build_prior(
    options: Options, cases: EncodedDataset, families: Families, binned: Collection[int] = ()
) -> DirichletPrior:
    """Build the prior that the options `prior` and `equivalent_sample_size` describe.

    `binned` has the indices of the variables whose neighbouring states "auto" may pool.
    """
    _require_table_memory(cases, families)
    network, cardinalities = get_prior_network(options), cases.cardinalities
    sample_size = get_sample_size(options)
    if network is not None:
        pairs = [_compute_bde_counts(network, cases, family, sample_size) for family in families]
        counts, tables = zip(*pairs, strict=True)
        description = f"a network as the prior, worth {sample_size:g} cases"
        return DirichletPrior(description, counts, tables, is_informative=True)
    shapes = [[cardinalities[member] for member in family] for family in families]
    uniform_tables = [np.full(shape, 1 / shape[-1]) for shape in shapes]
    if options.get("prior") == "auto":
        auto_counts = _select_auto_counts(count_families(cases, families), families, frozenset(binned))
        return DirichletPrior(_AUTO_DESCRIPTION, auto_counts, uniform_tables)
    if (count := get_pseudo_count(options)) is not None:
        description = _DESCRIPTIONS.get(count, f"smoothed by a pseudo-count of {count:g} in each entry")
        return DirichletPrior(description, [np.full(shape, count) for shape in shapes], uniform_tables)
    description = f"smoothed by a BDeu prior worth {sample_size:g} case{'' if sample_size == 1 else 's'}"
    pseudo_counts = [np.full(shape, sample_size / prod(shape)) for shape in shapes]
    return DirichletPrior(description, pseudo_counts, uniform_tables)


def _select_auto_counts(tables: Sequence[Table], families: Families, binned: frozenset[int]) -> list[Table]:
    """Return the pseudo-counts of "auto" for each table of counts. Each binned parent gets its own decay."""
    pooled = list(tables)  # the counts, plus those that each row borrows
    scores, constants = _select_pseudo_counts(tables, pooled)
    axes = [
        [axis for axis, parent in enumerate(family[:-1]) if parent in binned]
        if table.size <= _MAX_BORROWING_ENTRIES
        else []
        for family, table in zip(families, tables, strict=True)
    ]
    for rank in range(max(map(len, axes))):
        indices = [index for index, table_axes in enumerate(axes) if rank < len(table_axes)]
        sources = [pooled[index] for index in indices]
        for decay in _CANDIDATE_DECAYS:
            candidates = [
                _pool_neighbors(source, axes[index][rank], decay)
                for index, source in zip(indices, sources, strict=True)
            ]
            results = _select_pseudo_counts([tables[index] for index in indices], candidates)
            for index, candidate, score, constant in zip(indices, candidates, *results, strict=True):
                if score > scores[index] + _MIN_SCORE_GAIN:
                    pooled[index], scores[index], constants[index] = candidate, score, constant
    return [
        np.maximum(sums - table, 0) + constant
        for table, sums, constant in zip(tables, pooled, constants, strict=True)
    ]


def _pool_neighbors(table: Table, axis: int, decay: float) -> Table:
    """Return the sums of `table` along `axis`, with weight `decay ** distance` around each index."""
    positions = np.arange(table.shape[axis])
    weights = decay ** np.abs(positions[:, None] - positions)
    blocks = table.reshape(prod(table.shape[:axis]), len(positions), -1)
    return np.asarray((weights @ blocks).reshape(table.shape))


def _select_pseudo_counts(
    tables: Sequence[Table], pooled: Sequence[Table]
) -> tuple[list[float], list[float]]:
    """Return each table's best leave-one-out log-likelihood, and the constant pseudo-count that gives it.

    A case of `tables` is predicted from `pooled`, which includes it. The pseudo-count is tiny if rare entries
    are absent, as in a deterministic CPT, and large if the rows are nearly uniform. A weak log-normal prior
    decides where the counts do not.
    """
    state_counts = np.array([table.shape[-1] for table in tables])
    row_lengths = state_counts.repeat([table.size // table.shape[-1] for table in tables])
    entries, ends = np.concatenate(tables, axis=None), np.cumsum([table.size for table in tables])
    row_starts, pooled_entries = row_lengths.cumsum() - row_lengths, np.concatenate(pooled, axis=None)
    indices = np.flatnonzero(entries)
    rows, owners = row_starts.searchsorted(indices, "right") - 1, ends.searchsorted(indices, "right")
    counts, totals = entries[indices], np.add.reduceat(pooled_entries, row_starts)[rows]
    held_out = np.minimum(counts, 1)  # a weight below 1 is held out whole
    remaining_counts, remaining_totals = pooled_entries[indices] - held_out, totals - held_out
    lengths = row_lengths[rows]
    scores = [
        np.bincount(
            owners,
            counts * np.log((remaining_counts + count) / (remaining_totals + lengths * count)),
            len(tables),
        )
        - _HYPERPRIOR_WEIGHT * log(count / _TYPICAL_PSEUDO_COUNT) ** 2
        for count in _CANDIDATE_PSEUDO_COUNTS
    ]
    best_counts = np.take(_CANDIDATE_PSEUDO_COUNTS, np.argmax(scores, axis=0))
    return np.max(scores, axis=0).tolist(), best_counts.tolist()


def build_update_prior(
    network: Network, options: Options, cases: EncodedDataset, families: Families
) -> DirichletPrior:
    """Build the prior for an update: each node's counts, or BDe pseudo-counts for a node that has none.

    A numeric `prior` is added to each entry of a CPT.
    """
    _require_table_memory(cases, families)
    without_counts = [
        node.name for node in network.nodes if node.counts is None and not isinstance(node.gate, KOutOfN)
    ]
    if without_counts and "equivalent_sample_size" not in options:
        raise ModelError(
            f"There are no counts for {format_names(without_counts)}, so their weight against new cases is "
            "unknown. Pass equivalent_sample_size, the number of cases that the current tables represent."
        )
    sample_size = get_sample_size(options)
    counts = [
        _compute_bde_counts(network, cases, family, sample_size)[0] if node.counts is None else node.counts
        for node, family in zip(network.nodes, families, strict=True)
    ]
    # A gate's entry is a placeholder that `add_gate_priors` replaces. Its CPT may be too large to build.
    tables = [
        placeholder if isinstance(node.gate, NoisyGate | KOutOfN) else node.table
        for node, placeholder in zip(network.nodes, counts, strict=True)
    ]
    description = "updated from earlier counts"
    if count := get_pseudo_count(options):
        counts = [
            table if node.gate else table + count for node, table in zip(network.nodes, counts, strict=True)
        ]
        description += f", plus a pseudo-count of {count:g} in each entry"
    return DirichletPrior(description, counts, tables, is_informative=True)


def get_sample_size(options: Options) -> float:
    """Return the option `equivalent_sample_size`, whose default depends on the prior."""
    name = "equivalent_sample_size"
    default = 1.0 if get_prior_network(options) is None else _DEFAULT_NETWORK_SAMPLE_SIZE
    return validate_number(options.get(name, default), name, error_type=DataError)


@use_error_advice(PRIOR_NETWORK_ADVICE)
def _compute_bde_counts(
    network: Network, cases: EncodedDataset, family: Sequence[int], sample_size: float
) -> tuple[Table, Table]:
    """Return a family's expected counts in `sample_size` cases from `network`, and the implied CPT."""
    names = [cases.variables[member] for member in family]
    for name, member in zip(names, family, strict=True):
        if name not in network or network[name].states != cases.states[member]:
            raise ModelError(
                f"The prior network needs a variable {name!r} with the states "
                f"{format_names(cases.states[member])}, in that order."
            )
    counts, node = sample_size * network.query(names).to_numpy(), network[names[-1]]
    if sorted(node.parents) != sorted(names[:-1]):
        return counts, normalize_counts(counts, np.full(counts.shape, 1 / counts.shape[-1]))
    return counts, node.table.transpose([*map(node.parents.index, names[:-1]), len(node.parents)])


def _require_table_memory(cases: EncodedDataset, families: Families) -> None:
    """Raise `TooLarge` if estimating the CPTs of `families` would exceed the memory allowance."""
    cardinalities = cases.cardinalities
    sizes = [prod([cardinalities[member] for member in family]) for family in families]
    if (entry_count := sum(sizes)) <= _MAX_UNCHECKED_ENTRIES:
        return
    row_count = sum(size // cardinalities[family[-1]] for size, family in zip(sizes, families, strict=True))
    bytes_per_entry = _COUNTING_BYTES_PER_ENTRY if cases.is_complete else _EM_BYTES_PER_ENTRY
    required_bytes = entry_count * bytes_per_entry + row_count * _BYTES_PER_TABLE_ROW
    *parents, child = families[sizes.index(max(sizes))]
    advice = (
        f"The largest table is that of {cases.variables[child]!r}, given its {len(parents)} parents. "
        "Give it fewer parents, merge some states, or make it a noisy gate."
    )
    require_memory(required_bytes, None, f"Estimating {entry_count:,} table entries needs", advice)
