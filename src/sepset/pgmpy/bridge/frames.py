"""pandas frames of pgmpy states, encoded as state indices for learning and prediction, and decoded again.

By default sepset bins numbers, drops identifier columns and reads `NA` as missing. pgmpy treats each distinct
value as a state, so sepset is given categoricals with fixed states. This module imports pandas, so the
modules that a query needs import it lazily.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from operator import getitem
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[import-not-found]

import sepset as ss
from sepset.errors import format_names
from sepset.pgmpy.bridge.names import (
    NameMap,
    StateNames,
    Variable,
    describe_unknown_variable,
    make_unknown_state_error,
    sort_values,
)

if TYPE_CHECKING:
    from sepset.pgmpy.models.discrete import TranslatedNetwork

Codes = NDArray[np.intp]  # state indices; -1 is a missing value
type Families = Mapping[Variable, Sequence[Variable]]  # the parents of each variable
_MAX_ROWWISE_COUNT = 64  # up to this many rows, a Python loop is faster than pandas' per-column overhead


def validate_frame(data: object) -> pd.DataFrame:
    """Return `data`. Raise `DataError` unless it is a pandas frame with unique column names."""
    if not isinstance(data, pd.DataFrame):
        raise ss.DataError(
            f"Expected a pandas DataFrame, not a {type(data).__name__}. sepset.fit and net.predict also "
            "take files and other frames."
        )
    if not data.columns.is_unique:
        raise ss.DataError(f"Two columns are named {data.columns[data.columns.duplicated()][0]!r}.")
    return data


def encode_column(column: pd.Series[Any], states: Sequence[Any] | None = None) -> tuple[list[Any], Codes]:
    """Return the states, by default the sorted distinct values, and the state index of each cell."""
    keys, distinct = pd.factorize(column)
    values = distinct.tolist()
    states = sort_values(values) if states is None else list(states)
    positions = {state: position for position, state in enumerate(states)}
    for key, value in enumerate(values):
        if value not in positions:
            raise make_unknown_state_error(
                column.name, value, states, f"Row {column.index[keys == key][0]}: "
            )
    return states, np.array([*map(positions.get, values), -1], np.intp)[keys]


def decode_column(states: Sequence[Any], codes: NDArray[Any]) -> Any:
    """Return the states at `codes`, as an array of the dtype that pandas infers for `states`."""
    return pd.Series(states).array.take(codes)


def build_frame(names: Sequence[Variable], columns: Iterable[Any]) -> pd.DataFrame:
    frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
    frame.columns = pd.Index(names, tupleize_cols=False)
    return frame


def build_native_frame(name_map: NameMap, codes: Mapping[Variable, Codes]) -> pd.DataFrame:
    """Return a frame of categoricals with native names and labels."""
    dtypes: dict[tuple[str, ...], pd.CategoricalDtype] = {}
    columns = {}
    for variable, column_codes in codes.items():
        if (labels := tuple(name_map.labels[variable].values())) not in dtypes:
            dtypes[labels] = pd.CategoricalDtype(list(labels))
        columns[name_map.names[variable]] = pd.Categorical.from_codes(
            column_codes, dtype=dtypes[labels], validate=False
        )
    return pd.DataFrame(columns, copy=False)


def select_native_columns(
    data: Any, name_map: NameMap, variables: Iterable[Variable] | None = None
) -> pd.DataFrame:
    """Return the columns of `variables`, by default all those of `name_map`, under their native names."""
    columns = dict(validate_frame(data).items())
    selected = list(name_map.names if variables is None else variables)
    if absent := [variable for variable in selected if variable not in columns]:
        raise ss.DataError(f"The data has no column for {format_names(absent)}.")
    arrays = {name_map.get_name(variable): columns[variable].array for variable in selected}
    return pd.DataFrame(arrays, pd.RangeIndex(len(data)), copy=False)


def list_numeric_columns(data: pd.DataFrame) -> list[Variable]:
    """Return the columns that pgmpy's Gaussian scores and tests read as numbers."""
    return [column for column, dtype in data.dtypes.items() if pd.api.types.is_any_real_numeric_dtype(dtype)]


def infer_data_kind(data: pd.DataFrame) -> str:
    """Return the key of pgmpy's default score and test, except that integers alone are "discrete"."""
    numeric = list_numeric_columns(data)
    if not any((data[variable] % 1 > 0).any() for variable in numeric):
        return "discrete"
    return "continuous" if len(numeric) == len(data.columns) else "mixed"


def to_continuous_arguments(data: Any, name_map: NameMap, *, allow_discrete: bool = False) -> dict[str, Any]:
    """Return the `data` and `continuous` arguments of sepset's learners, with numbers kept as numbers."""
    frame = select_native_columns(data, name_map)
    numeric = list_numeric_columns(frame)
    if not allow_discrete and (others := [name for name in frame if name not in numeric]):
        raise ss.DataError(
            f"A Gaussian model, score or test needs numeric columns, unlike {format_names(others)}. "
            'The score "bic-cg" takes both kinds, and so do sepset.fit and sepset.pc.'
        )
    return {"data": frame, "continuous": numeric}


class TrainingData(NameMap):
    """The encoded columns of a frame: those of `variables`, or by default all."""

    def __init__(
        self, data: Any, state_names: StateNames | None = None, variables: Iterable[Variable] | None = None
    ) -> None:
        columns = dict(validate_frame(data).items())
        selected = list(columns if variables is None else variables)
        if absent := [variable for variable in selected if variable not in columns]:
            raise ss.DataError(
                f"The data has no column for {format_names(absent)}. To learn a variable that is never "
                "observed, make it latent and use ExpectationMaximization."
            )
        self.row_count = len(data)
        self.states: dict[Variable, list[Any]] = {}
        self.codes: dict[Variable, Codes] = {}
        for variable in selected:
            self.states[variable], self.codes[variable] = encode_column(
                columns[variable], (state_names or {}).get(variable)
            )
            if not self.states[variable]:
                raise ss.DataError(
                    f"Column {variable!r} has no values. Give its state_names, or leave it out."
                )
        super().__init__(selected, self.states)

    @cached_property
    def is_complete(self) -> bool:
        return all(codes.min(initial=0) >= 0 for codes in self.codes.values())

    def find_complete_rows(self, variables: Iterable[Variable]) -> NDArray[np.bool_]:
        """Return a mask of the rows that have a value for each of `variables`."""
        cells = [self.codes[self.variables[name]] for name in self.get_names(variables)]
        return np.min(cells, axis=0) >= 0

    def to_learner_arguments(self, variables: Iterable[Variable], rows: Any = slice(None)) -> dict[str, Any]:
        """Return the `data` and `states` arguments of sepset's learners for `variables` and `rows`."""
        names = dict(zip(selected := list(variables), self.get_names(selected), strict=True))
        return {
            "data": build_native_frame(self, {variable: self.codes[variable][rows] for variable in names}),
            "states": {name: list(self.labels[variable].values()) for variable, name in names.items()},
        }

    def count_states(
        self, variable: Variable, parents: list[Variable], weights: Any, with_unseen: bool
    ) -> pd.DataFrame:
        """Return counts with a row for each state, and a column for each parent configuration."""
        counts = np.array(self.fit_nodes({variable: parents}, weights, prior="mle")[variable].counts)
        index = pd.Index(self.states[variable], name=variable, tupleize_cols=False)
        frame = pd.DataFrame(counts.reshape(-1, len(index)).T, index, dtype=int if weights is None else float)
        if not parents:
            return frame.set_axis(["count"], axis=1)
        frame.columns = pd.MultiIndex.from_product([self.states[parent] for parent in parents], names=parents)
        return frame if with_unseen else frame.loc[frame.any(axis=1), frame.any()]

    def fit_nodes(
        self,
        families: Families,
        weights: Any = None,
        prior_counts: Mapping[Variable, Any] | None = None,
        **prior: Any,
    ) -> dict[Variable, ss.Node]:
        """Fit a node for each variable of `families`, on the rows that are complete for its family.

        The prior is `prior_counts`, the pseudo-counts of each node, or else `prior`, options of `sepset.fit`.
        """
        if weights is not None and len(weights := np.asarray(weights, np.float64).ravel()) != self.row_count:
            raise ss.DataError(f"Give a weight for each of the {self.row_count} rows, not {len(weights)}.")
        if len(families) > 1 and not self.is_complete:
            return {
                variable: self.fit_nodes({variable: parents}, weights, prior_counts, **prior)[variable]
                for variable, parents in families.items()
            }
        members = {
            member: families.get(member, ())
            for variable, parents in families.items()
            for member in (variable, *parents)
        }
        rows: Any = slice(None) if self.is_complete else self.find_complete_rows(members)
        if not self.row_count or not np.any(rows):
            counts = prior_counts or {}
            return {node: self._make_prior_node(node, families[node], counts.get(node)) for node in families}
        arguments = self.to_learner_arguments(members, rows)
        row_weights = None if weights is None else weights[rows]
        if prior_counts is None:
            dag = ss.Dag.from_parents({self.names[node]: self.get_names(members[node]) for node in members})
            network = ss.fit(dag, **arguments, weights=row_weights, **prior)
        else:
            counts = {variable: prior_counts[variable] for variable in families}
            nodes = [self._make_uniform_node(node, members[node], counts.get(node)) for node in members]
            network = ss.update(ss.Network(nodes), arguments["data"], weights=row_weights)
        return {variable: network[self.names[variable]] for variable in families}

    def _make_uniform_node(
        self, variable: Variable, parents: Sequence[Variable], counts: Any = None
    ) -> ss.Node:
        """Return a uniform node with `counts`. A parent configuration that gets no cases stays uniform."""
        labels = list(self.labels[variable].values())
        shape = [len(self.states[member]) for member in (*parents, variable)]
        table, counts = np.full(shape, 1 / len(labels)), np.zeros(shape) if counts is None else counts
        return ss.Node(self.names[variable], labels, table, self.get_names(parents), counts=counts)

    def _make_prior_node(self, variable: Variable, parents: Sequence[Variable], counts: Any) -> ss.Node:
        """Return the node for no cases: each row is its normalised pseudo-counts, or else uniform."""
        node = self._make_uniform_node(variable, parents, counts)
        if counts is None:
            return node
        states = {self.names[member]: self.labels[member].values() for member in (*parents, variable)}
        weights = np.where(counts.any(axis=-1, keepdims=True), counts, node.table)
        return node.replace(table=ss.Factor(states, weights).normalize(node.name).to_numpy())


class _PredictionLayout:
    """What prediction derives from a frame's column names, cached for the next frame with the same ones.

    `names` and `labels` list the `observed` variables, which have a column, and then the `absent` ones.
    """

    def __init__(self, model: TranslatedNetwork, observed: list[Variable]) -> None:
        for column in observed:
            if column not in model.states:
                raise ss.DataError(
                    f"Each column must be a variable. {describe_unknown_variable(column, model.states)}"
                )
        present = set(observed)
        self.observed = observed
        self.absent = [variable for variable in model.states if variable not in present]
        if not self.absent or not observed:
            raise ss.DataError("The data needs a column of evidence, and none for the variables to predict.")
        self.names = model.get_names(observed + self.absent)
        self.labels = [list(model.labels[variable].values()) for variable in observed + self.absent]
        self.positions = [
            {state: index for index, state in enumerate(model.states[variable])} for variable in observed
        ]
        self._absent_states = [model.states[variable] for variable in self.absent]

    @cached_property
    def _output_template(self) -> tuple[pd.Index[Any], list[Any]]:
        """The names of the absent variables, and the states of each as an array of pandas' inferred dtype."""
        typed = [pd.Series(states) for states in self._absent_states]
        arrays = [
            states.to_numpy() if isinstance(states.dtype, np.dtype) else states.array for states in typed
        ]
        return pd.Index(self.absent, tupleize_cols=False), arrays

    def decode_predictions(self, codes: Any, index: pd.Index[Any]) -> pd.DataFrame:
        """Return the absent variables' columns. pandas' constructor would take longer than the inference."""
        columns, arrays = self._output_template
        blocks = [
            # A block is a pandas extension array, or a NumPy array with a row for each column.
            (
                states.take(codes[[position] if isinstance(states, np.ndarray) else position]),
                np.array([position]),
            )
            for position, states in enumerate(arrays)
        ]
        frame: pd.DataFrame = create_dataframe_from_blocks(blocks, index.view(), columns.view())
        return frame


class EvidenceRows:
    """A frame of evidence, from which to predict the variables that have no column."""

    def __init__(self, model: TranslatedNetwork, data: Any) -> None:
        observed, layout = validate_frame(data).columns.tolist(), model.layout
        if layout is None or layout.observed != observed:
            layout = model.layout = _PredictionLayout(model, observed)
        self._model, self._data = model, data
        self._layout: _PredictionLayout = layout
        # A row for each variable, and a column for each row of the frame.
        self._codes = np.full((len(layout.names), len(data)), -1)
        self._codes[: len(observed)] = self._encode_observed()

    def _encode_observed(self) -> Any:
        data, positions = self._data, self._layout.positions
        if 0 < len(data) <= _MAX_ROWWISE_COUNT:
            with suppress(KeyError, TypeError):  # a missing value or an unknown state
                return np.transpose(
                    [list(map(getitem, positions, row, strict=True)) for row in _list_rows(data)]
                )
        return [encode_column(column, self._model.states[variable])[1] for variable, column in data.items()]

    def predict_probabilities(self) -> pd.DataFrame:
        states = self._model.states
        names = [f"{variable}_{state}" for variable in self._layout.absent for state in states[variable]]
        return pd.DataFrame(self._compute_marginals(), self._data.index, names)

    def predict_states(self, rng: np.random.Generator | None, with_evidence: bool) -> pd.DataFrame:
        """Return the MAP states of each row's unobserved variables or, with `rng`, a posterior sample."""
        model, data, layout = self._model, self._data, self._layout
        names, observed_count = layout.names, len(layout.observed)
        codes, rows = self._codes.copy(), np.arange(len(data))
        is_missing = codes[:observed_count] < 0
        if rng is None and len(layout.absent) == 1:
            # The marginal gives the MAP state, except in rows with missing values, which are targets too.
            codes[-1] = (
                self._compute_marginals().round(12).argmax(axis=1)
            )  # so that rounding error breaks no tie
            rows = rows[is_missing.any(axis=0)]
        for group in self._group_equal_rows(rows.tolist()):
            targets = np.flatnonzero(self._codes[:, group[0]] < 0).tolist()
            if rng is None:
                best = self._query_row(
                    group[0], model.network.map, [names[target] for target in targets]
                ).assignment
                predicted: Any = [[layout.labels[target].index(best[names[target]])] for target in targets]
            else:
                samples = self._query_row(group[0], model.network.sample, len(group), seed=rng)
                predicted = [samples[names[target]].cat.codes for target in targets]
            codes[np.array(targets)[:, None], group] = predicted
        frame = layout.decode_predictions(codes[observed_count:], data.index)
        if with_evidence:
            frame = pd.concat([data, frame], axis=1)
            for target in is_missing.any(axis=1).nonzero()[0].tolist():
                frame.isetitem(target, decode_column(model.states[layout.observed[target]], codes[target]))
        return frame

    def _compute_marginals(self) -> Any:
        """Return the posteriors of the absent variables, concatenated along the columns."""
        network, layout, row_count = self._model.network, self._layout, len(self._data)
        names = layout.names[len(layout.observed) :]
        rows: Iterable[int] = range(row_count)
        if row_count <= _MAX_ROWWISE_COUNT:
            posteriors = np.empty((row_count, sum(map(len, layout.labels[len(layout.observed) :]))))
        else:
            frame = build_native_frame(self._model, dict(zip(layout.observed, self._codes, strict=False)))
            with warnings.catch_warnings(action="ignore", category=ss.SepsetWarning):  # about absent columns
                posteriors = np.hstack(
                    [network.predict_proba(frame, name, impossible="mark") for name in names]
                )
            rows = np.flatnonzero(
                np.isnan(posteriors[:, 0])
            ).tolist()  # queried again, to raise the row's error
        for group in self._group_equal_rows(rows):
            posteriors[group] = self._query_row(group[0], network.marginals, variables=names).to_numpy()
        return posteriors

    def _query_row(self, row: int, query: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call `query` with the evidence of `row`, and name the row if that evidence is impossible."""
        cells = zip(self._layout.names, self._layout.labels, self._codes[:, row].tolist(), strict=True)
        evidence = {name: labels[code] for name, labels, code in cells if code >= 0}
        try:
            return query(*arguments, evidence=evidence, **options)
        except ss.ImpossibleEvidence as error:
            raise ss.ImpossibleEvidence(
                f"Row {self._data.index[row]}: {error} BayesianEstimator fits tables that have no zeros.",
                error.findings,
            ) from None

    def _group_equal_rows(self, rows: Iterable[int]) -> Iterable[list[int]]:
        """Group the `rows` that have the same evidence."""
        groups: dict[bytes, list[int]] = {}
        by_row = self._codes.T
        for row in rows:
            groups.setdefault(by_row[row].tobytes(), []).append(row)
        return groups.values()


def _list_rows(data: pd.DataFrame) -> Any:
    """Return the values row by row. pandas reads a single row much faster than it converts each column."""
    if len(data) == 1 and (row := data.iloc[0]).dtype.kind != "f":  # floats may have been integers
        return [row.tolist()]
    return data.to_numpy(object).tolist()
