"""Log-likelihoods and predictions of many rows under a hybrid network, by the E step of `completion`.

That step handles interventions, and integrates over a logistic node's missing parents tens of times faster
than `Network.predict`. Its quadrature rule is fixed, so the rows that need a finer one are left to the
inference engine.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from sepset._utils.array_types import Array, FloatArray
from sepset._utils.lazy_imports import pd
from sepset.errors import ModelError, TooLarge
from sepset.learning.parameters.completion import RowCompleter
from sepset.learning.parameters.gaussian import GaussianRegression
from sepset.learning.parameters.hybrid import HybridStructure, extract_local_model
from sepset.network import Network
from sepset.network.prediction import ScoringOptions, compute_log_likelihood_series, compute_posteriors
from sepset.tables.datasets import EncodedDataset, EncodedTable


class HybridScorer:
    """Scores and predicts rows with the variables of `cases`, under a hybrid network."""

    def __init__(self, network: Network[Any], cases: EncodedDataset) -> None:
        self._network = network
        self._families = HybridStructure(network.dag, cases, network).families
        self._models = list(map(extract_local_model, network.nodes))
        for name, model in zip(network.variables, self._models, strict=True):
            if isinstance(model, GaussianRegression) and not model.deviations.all():
                raise ModelError(
                    f"Node {name!r} has a std of 0, so a row has no density. Give it a small std."
                )

    def compute_log_likelihoods(self, cases: EncodedTable) -> FloatArray:
        completer = RowCompleter(cases, self._families)
        log_likelihoods = completer.compute_log_likelihoods(self._models)
        if len(rows := self._find_steep_rows(completer)):
            with suppress(TooLarge):  # another part of the rows has too many dimensions for the engine
                frame = _decode_rows(cases, rows)
                series = compute_log_likelihood_series(
                    self._network._batch_session, frame, ScoringOptions(None)
                )
                log_likelihoods[rows] = series.to_numpy()
        return log_likelihoods

    def predict_target(self, cases: EncodedTable, target: int) -> FloatArray:
        """Return each row's posterior over the states of `target`, or its mean. Its codes are overwritten."""
        cases.codes[target], state_count = cases.missing_code, cases.cardinalities[target]
        posteriors, sums = np.zeros((cases.row_count, state_count or 1)), np.zeros(cases.row_count)
        completer = RowCompleter(cases, self._families, [target])
        for block in completer.iterate_completed_blocks(self._models):
            if target in block.layout.families:
                (columns, groups, _, weights), rows = block.get_family_cases(target, 0)
                assert weights is not None
                np.add.at(posteriors, (rows, groups % posteriors.shape[1]), weights)
                if not state_count:
                    np.add.at(sums, rows, weights * columns[-1])
        predictions = posteriors if state_count else np.where(posteriors > 0, sums[:, None], np.inf)
        if len(rows := self._find_steep_rows(completer)):
            with suppress(TooLarge):
                options = ScoringOptions(cases.variables[target], impossible="mark")
                exact = compute_posteriors(self._network._batch_session, _decode_rows(cases, rows), options)[
                    2
                ]
                predictions[rows] = np.nan_to_num(exact, nan=0.0 if state_count else np.inf)
        return predictions if state_count else predictions[:, 0]

    def _find_steep_rows(self, completer: RowCompleter) -> Array:
        """Return the rows for the engine, which takes no interventions."""
        rows, intervened = completer.find_steep_rows(self._models), completer.cases.intervened
        return rows if intervened is None else rows[~intervened[:, rows].any(axis=0)]


def _decode_rows(cases: EncodedTable, rows: Array) -> pd.DataFrame:
    """Return `rows` as a frame of state labels and numbers."""
    columns: dict[str, Any] = {}
    for index, (name, states) in enumerate(zip(cases.variables, cases.states, strict=True)):
        codes = cases.codes[index, rows].astype(np.intp)
        is_missing = codes == cases.missing_code
        if states:
            columns[name] = pd.Categorical.from_codes(np.where(is_missing, -1, codes), pd.Index(states))
        else:
            columns[name] = np.where(is_missing, np.nan, cases.numbers[index][rows])
    return pd.DataFrame(columns)
