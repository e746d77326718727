"""The keyword options that the learning functions share. None always selects an option's default."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from numpy.typing import ArrayLike

import sepset as ss
from sepset._utils.random_state import Seed, validate_seed
from sepset.errors import DataError, format_names, suggest_choices

Options = Mapping[str, Any]
type ContinuousColumns = bool | Literal["auto"] | Collection[str]
type PriorName = Literal["auto", "bdeu", "k2", "mle"]
type StructureMethod = Literal["order", "hc", "tabu", "pc", "chow-liu", "exact"]
type PagMethod = Literal["order", "fci"]
type ScoreName = Literal["cbic", "bic", "ebic", "aic", "bdeu", "k2", "bge"]
type IndependenceTestName = Literal[
    "g2", "chi2", "g2-bnlearn", "chi2-bnlearn", "g2-yates", "chi2-yates", "regression", "fisher-z"
]

DISCRETE_SCORES, CONTINUOUS_SCORES = ("cbic", "bdeu", "k2"), ("ebic", "bge")
CONTINUOUS_TESTS = ("regression", "fisher-z")


class ColumnOptions(TypedDict, total=False):
    """Keywords that control how the columns of a data table become variables.

    Attributes:
        ignore: The columns to exclude.
        states: A dict from a column to its state labels, in order. Any other value is then an error.
        bins: How to discretize numeric columns that have many distinct values: a number of bins, "quantile"
            (the default, with 4 bins), "tails" (that of `learn`, with 5), "width", "mdl", a list of inner
            edges, a `Binning`, or False to keep each value as a state. A dict gives rules by column.
        continuous: Which numeric columns stay numbers instead of being binned: a list of columns, False for
            none, or True for all but those of a few repeated integers. "auto" selects those that False would
            bin, except integer codes and columns for which `bins` is given. The default is False in calls
            that fit a network, and "auto" in calls that return only a graph, a score or a test.
        missing: The values that mark a missing cell, replacing the defaults such as "NA" and "?"; or a dict
            of them by column. `[]` makes every default marker a state.
        weights: The number of cases that each row represents: a column name, or one number per row.
        interventions: The name of a column that lists the variables that an experiment forced in each row,
            or a dict from a variable to one boolean per row (or to the name of a boolean column).
    """

    ignore: str | Collection[str] | None
    states: Mapping[str, Iterable[object]] | None
    bins: ss.BinRule | Mapping[str, ss.BinRule] | None
    continuous: ContinuousColumns | None
    missing: str | Collection[object] | Mapping[str, Collection[object]] | None
    weights: str | ArrayLike | None
    interventions: str | Mapping[str, str | ArrayLike] | None


class _CommonOptions(ColumnOptions, total=False):
    equivalent_sample_size: float | None
    seed: Seed


class FitOptions(_CommonOptions, total=False):
    """Keywords that control parameter estimation, in addition to those of `ColumnOptions`.

    Attributes:
        prior: The Dirichlet prior: "bdeu" (the default), "auto" (that of `learn`) for a pseudo-count chosen
            for each table, "k2", "mle" for none, a number that is the pseudo-count of each entry, or a
            network whose joint distribution gives the pseudo-counts.
        equivalent_sample_size: The sum of the pseudo-counts of each table. The default is 1 for "bdeu" and
            10 for a network.
        restarts: The number of EM runs. The default is 5 if hidden variables start from random tables, and
            1 otherwise.
        max_iterations: The maximum number of iterations of each EM run; 500 by default.
        tolerance: EM stops when an iteration raises its objective by at most this much per case; 1e-7 by
            default.
        seed: The seed of every random choice; 0 by default.
    """

    prior: PriorName | float | ss.Network | None
    restarts: int | None
    max_iterations: int | None
    tolerance: float | None


class _GraphOptions(_CommonOptions, total=False):
    score: ScoreName | None
    required: Iterable[tuple[str, str]] | None
    forbidden: Iterable[tuple[str, str]] | None
    tiers: Sequence[Iterable[str]] | None
    max_parents: int | None
    seconds: float | None
    start: ss.Dag | None
    alpha: float | None
    test: IndependenceTestName | None
    max_given: int | None


class SearchOptions(_GraphOptions, total=False):
    """Keywords that control structure learning, in addition to those of `ColumnOptions`.

    Attributes:
        method: "order" (the default), "hc", "tabu", "pc", "chow-liu" or "exact".
        score: "bic", "ebic" or "aic"; "cbic", "bdeu" or "k2" for discrete variables; or "bge" for continuous
            ones. The default is "ebic" if any variable is continuous, and otherwise "cbic", which is BIC with
            a penalty by cell and a prior on arcs. Method "pc" takes none.
        equivalent_sample_size: The prior strength of the "bdeu" or "bge" score; 1 by default.
        required: Arcs that the graph must contain.
        forbidden: Arcs that the graph must not contain.
        tiers: Two or more groups of variables in temporal order. No arc points to an earlier group.
        max_parents: The maximum number of parents of any variable.
        seconds: A time limit, after which the best graph so far is returned.
        start: The initial graph of method "order", "hc" or "tabu".
        alpha: The significance level of the tests of method "pc". `pc` describes the default.
        test: The independence test of method "pc", as in `independence_test`.
        max_given: The maximum size of a conditioning set in method "pc".
        seed: The seed of every random choice; 0 by default.
    """

    method: StructureMethod | None


class PagOptions(_GraphOptions, total=False):
    """The keywords of `learn_pag`, in addition to those of `ColumnOptions`.

    Attributes:
        method: "order" (the default) or "fci".
        alpha: The significance level of the tests. The default is 0.05 for "order", and that of `pc` for
            "fci".
        test, max_given, required, forbidden, tiers, seconds, seed: As in `SearchOptions`.
        score, equivalent_sample_size, max_parents, start: As in `SearchOptions`, for method "order".
    """

    method: PagMethod | None


class LearnOptions(FitOptions, SearchOptions, total=False):
    """All keywords of `ColumnOptions`, `SearchOptions` and `FitOptions`, which describe them in full.

    Attributes:
        ignore, states, bins, continuous, missing, weights, interventions: As in `ColumnOptions`.
        method, score, required, forbidden, tiers, max_parents, seconds, start, alpha, test, max_given: As in
            `SearchOptions`.
        prior, restarts, max_iterations, tolerance: As in `FitOptions`.
        equivalent_sample_size: The strength of the prior, and of the score if that is "bdeu".
        seed: The seed of every random choice; 0 by default.
    """


def validate_options(options: Options, options_type: Any) -> dict[str, Any]:
    """Return the options that are not None. Raise `TypeError` for a key that `options_type` lacks."""
    valid_names = options_type.__optional_keys__
    for name in options:
        if name not in valid_names:
            raise TypeError(f"There is no option {name!r} here. {suggest_choices(name, sorted(valid_names))}")
    specified = {name: value for name, value in options.items() if value is not None}
    # A generator is converted to an integer once, so that threads and workers do not share its state.
    return specified | {"seed": get_seed(specified)} if "seed" in specified else specified


def validate_scoring_options(options: Options) -> dict[str, Any]:
    """Validate the options for scoring a fitted model: the `ColumnOptions`, less `states` and `bins`."""
    settings = validate_options({name: options[name] for name in options if name != "seed"}, ColumnOptions)
    if rejected := sorted(settings.keys() & {"states", "bins"}):
        raise DataError(f"A fitted model has fixed states and bins, so omit {format_names(rejected)}.")
    return settings


def apply_learn_defaults(options: Options) -> dict[str, Any]:
    """Return `options` with the smoothing and the bins that `learn` has by default, where `fit` differs.

    The internal option `default_bins` is the rule of each column for which `bins` has none.
    """
    prior = "bdeu" if "equivalent_sample_size" in options else "auto"
    return {"prior": prior, "default_bins": "tails", **options}


def keep_numbers_by_default(options: Options) -> dict[str, Any]:
    """Return `options` with `continuous` defaulting to "auto", unless the score or test needs states."""
    needs_states = options.get("score") in DISCRETE_SCORES or options.get("test") not in (
        None,
        *CONTINUOUS_TESTS,
    )
    return {"continuous": False if needs_states else "auto", **options}


def get_seed(options: Options) -> int:
    """Return the option `seed` as an integer, which is 0 by default."""
    return validate_seed(options.get("seed"), DataError) or 0
