"""Matching of the labels that people type in spreadsheets to the names of variables and states."""

import unicodedata
from collections.abc import Sequence

from sepset.model.labels import find_state_index

TOTAL_LABELS = ("total", "totals", "sum")  # folded


def fold_label(label: str) -> str:
    """Return `label` in a form that ignores letter case, character width and repeated whitespace."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split())


class LabelIndex:
    """Finds the label that a text denotes: exactly, or else in another letter case or spelling.

    Each of `aliases` has one alternative text for each label. Earlier sequences take precedence.
    """

    def __init__(self, labels: Sequence[str], *aliases: Sequence[str]) -> None:
        self.labels = labels
        self._index_by_text: dict[str, int | None] = {label: index for index, label in enumerate(labels)}
        self._index_by_folded: dict[str, int | None] = {}
        for texts in (labels, *aliases):
            indices: dict[str, int | None] = {}
            for index, folded in enumerate(map(fold_label, texts)):
                indices[folded] = None if folded in indices else index
            self._index_by_folded = indices | self._index_by_folded

    def find_text(self, text: str) -> int | None:
        """Return the index of the only label that `text` denotes, or None."""
        if text not in self._index_by_text:
            index = self._index_by_folded.get(fold_label(text))
            self._index_by_text[text] = find_state_index(self.labels, text) if index is None else index
        return self._index_by_text[text]
