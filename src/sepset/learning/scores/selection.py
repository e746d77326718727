"""The choice of a `LocalScore` by the name of its score and the types of the variables."""

import math

from sepset.errors import DataError, ModelError
from sepset.graph import Dag
from sepset.learning.design_matrix import NO_CURVES, DesignMatrix, find_curves
from sepset.learning.options import CONTINUOUS_SCORES, DISCRETE_SCORES
from sepset.learning.scores import LocalScore, compute_penalties
from sepset.learning.scores.discrete import DiscreteScore, validate_score
from sepset.learning.scores.gaussian import GaussianScore
from sepset.learning.scores.mixed import MixedScore
from sepset.learning.search_limits import SearchClock
from sepset.learning.sufficient_statistics import build_requests, get_parent_indices
from sepset.learning.variable_types import require_continuous_variables, require_discrete_variables
from sepset.tables.datasets import EncodedDataset


def resolve_score(cases: EncodedDataset, score: str | None, equivalent_sample_size: float = 1.0) -> str:
    """Return `score`, or the default for `cases` if it is None. Raise `ModelError` unless it suits them."""
    if score is None:
        score = "ebic" if cases.continuous_indices else "cbic"
    validate_score(score, equivalent_sample_size)
    if score in DISCRETE_SCORES:
        require_discrete_variables(cases, "score", score)
    if score == "bge":
        require_continuous_variables(cases, "score", score)
        if cases.has_interventions:
            raise ModelError("The score 'bge' does not support interventions. Omit `score`.")
    return score


def create_score(
    cases: EncodedDataset,
    score: str | None,
    equivalent_sample_size: float,
    family_count: float,
    clock: SearchClock | None = None,
    *,
    is_exact: bool = False,
    design: DesignMatrix | None = None,
) -> LocalScore:
    """Create the scorer of complete `cases`. `family_count` and `is_exact` are those of `MixedScore`.

    `design` saves computing that of "ebic" again, if the caller has it.
    """
    score = resolve_score(cases, score, equivalent_sample_size)
    if not cases.continuous_indices and score not in CONTINUOUS_SCORES:
        return DiscreteScore(cases, score, equivalent_sample_size, family_count, clock)
    if not (cases.total_weight > 0 and cases.is_complete):
        raise DataError("A score needs at least one case, and no missing cells.")
    clock = clock or SearchClock()
    if design is not None and score == "ebic":
        design = design.with_clock(clock)
    else:
        design = DesignMatrix(cases, find_curves(cases) if score == "ebic" else NO_CURVES, clock)
    penalties = compute_penalties(score, cases.total_weight, len(cases.variables))
    if score == "bge":
        return GaussianScore(design, None, equivalent_sample_size, family_count)
    if is_exact or cases.has_interventions or max(cases.cardinalities) > 1:
        return MixedScore(design, penalties, family_count, is_exact=is_exact)
    return GaussianScore(design, penalties, equivalent_sample_size, family_count)


def score_graph(
    cases: EncodedDataset, dag: Dag, score: str = "bic", equivalent_sample_size: float = 1.0
) -> float:
    """Return the score of `dag`, summed over its variables only."""
    parents = get_parent_indices(dag, cases.variables)
    families = [(child, *parents[child]) for child, name in enumerate(cases.variables) if name in dag]
    local_score = create_score(cases, score, equivalent_sample_size, len(families), is_exact=True)
    return math.fsum(local_score.score_families(build_requests(families)))
