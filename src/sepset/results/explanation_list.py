"""The result of a k-best MPE or marginal MAP query."""

import math
from collections.abc import Sequence

from sepset._utils.lazy_imports import pd
from sepset._utils.text import join_truncated
from sepset.graph.names import make_unused_name
from sepset.results.explanation import Explanation
from sepset.results.record_list import RecordList

_MAX_VARIABLE_COLUMNS = 6  # with more variables, a row shows only its differences from the best
_MAX_TITLE_VARIABLES = 40


class Explanations(RecordList[Explanation]):
    """A sequence of `Explanation` by descending probability, as returned by `Network.explanations`.

    Attributes:
        variables: The variables that each explanation assigns.
        exact: False if a search was stopped before it had proved that no better assignment is missing.
        note: A warning if `exact` is False, and otherwise "".

    Example:
        >>> best = ss.example("student").explanations(3)
        >>> len(best), best[0].probability >= best[1].probability
        (3, True)
    """

    _record_type = Explanation
    _records_key = "explanations"
    _right_aligned_columns = (0,)

    def __init__(self, items: Sequence[Explanation]) -> None:
        self._best_assignment = items[0].assignment
        self.variables = tuple(self._best_assignment)
        self.exact = items[0].exact
        super().__init__(items, "" if self.exact else "Not proved best: likelier assignments may be missing.")
        self._is_wide = len(self.variables) > _MAX_VARIABLE_COLUMNS
        self._headings = (
            "probability",
            *(["differences from the best"] if self._is_wide else self.variables),
        )

    @property
    def probability(self) -> float:
        """The total probability of these assignments, given the evidence."""
        return min(math.fsum(item.probability for item in self), 1.0)

    def to_pandas(self) -> pd.DataFrame:
        """Convert the explanations to a data frame.

        Returns:
            A frame with one row for each explanation, and a column for each variable. Then come "probability"
            and "log_probability", or their bounds if the exact values are too expensive. If a variable has
            the name of such a column, the column gets a trailing underscore.

        Example:
            >>> ss.example("student").explanations(2, variables="Difficulty").to_pandas().round(3)
              Difficulty  probability  log_probability
            0       easy          0.6           -0.511
            1       hard          0.4           -0.916
        """
        frame = pd.DataFrame([item.assignment for item in self], columns=list(self.variables))
        all_bounds = [item.bounds for item in self]
        fields = {"probability": "lower", "log_probability": "log_lower"}
        if not all(bounds.exact for bounds in all_bounds):
            fields = {field: field for field in ("lower", "upper", "log_lower", "log_upper")}
        for column, field in fields.items():
            frame[make_unused_name(column, frame, "_")] = [getattr(bounds, field) for bounds in all_bounds]
        return frame

    def _format_title(self) -> str:
        if not self._is_wide:
            return ""
        return "Best: " + join_truncated(
            list(map("=".join, self._best_assignment.items())), _MAX_TITLE_VARIABLES
        )

    def _format_cells(self, item: Explanation) -> Sequence[str]:
        if not self._is_wide:
            return (str(item.bounds), *item.assignment.values())
        best = self._best_assignment
        differences = [f"{name}={state}" for name, state in item.assignment.items() if state != best[name]]
        return str(item.bounds), ", ".join(differences) or "none"
