"""Encoding a file or frame as a `Dataset`. No row is dropped, and every choice about a column is reported."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sepset._utils.array_types import FloatArray
from sepset._utils.memory import require_memory
from sepset.errors import DataError, format_names, suggest_choices
from sepset.learning.options import Options
from sepset.learning.preprocessing.binning import (
    BinEdges,
    Binning,
    BinningResult,
    compute_bin_means,
    get_supervisor,
)
from sepset.learning.preprocessing.column_options import (
    ColumnSettings,
    apply_netica_defaults,
    are_frequency_weights,
    read_interventions,
    read_weights,
    require_positive_weight,
)
from sepset.learning.preprocessing.column_types import (
    ColumnProfile,
    ColumnVariable,
    Markers,
    are_measurements,
    count_value_cells,
    encode_simple_column,
    has_declared_categories,
    sum_value_weights,
)
from sepset.learning.preprocessing.dataset import Dataset, NumericColumn
from sepset.model.base_node import BaseNode
from sepset.model.bins import infer_edges, make_bin_labels
from sepset.model.labels import find_state_index
from sepset.model.learning_report import ColumnReport, ColumnUse
from sepset.tables.column_matching import match_columns
from sepset.tables.datasets import (
    MAX_BYTE_STATE_COUNT,
    MAX_STATE_COUNT,
    EncodedTable,
    StateCodes,
    get_missing_code,
    widen_codes,
)
from sepset.tables.factorization import (
    FactorizedColumn,
    factorize_column,
    get_declared_order,
    map_keys,
    select_key_dtype,
)
from sepset.tables.number_encoding import MAX_MAGNITUDE, encode_numbers, get_native_floats
from sepset.tables.result_frames import are_intervals
from sepset.tables.source import FrameSource, convert_array, has_file_categories, open_frame
from sepset.tables.state_encoding import (
    EMPTY,
    CellFormat,
    allocate_codes,
    check_known_values,
    encode_values,
    validate_unknown_option,
)
from sepset.tables.streams import TableStream, open_data
from sepset.tables.values import MISSING_MARKERS

NO_ROWS_MESSAGE = "The table has no rows, so there is nothing to learn from."
_EMPTY_COLUMN_REASON = "every cell is empty"
_WIDENING_ADVICE = "Ignore that column, or pass the path of a file, which is read in chunks."
_BINNING_REMARKS = {
    "quantile": "of equal shares",
    "tails": "with small tails",
    "width": "of equal width",
    "mdl": "by MDL",
}
_UNEVEN_BINS_REMARK = "by quantiles, uneven because values tie"


def encode_dataset(
    data: object,
    options: Options,
    variables: Sequence[str] | None = None,
    *,
    known_nodes: Iterable[BaseNode] = (),
    hidden: Mapping[str, tuple[str, ...]] | None = None,
    required_columns: Collection[str] = (),
    target: str | None = None,
    allow_rebinning: bool = False,
    learned_bin_rules: Mapping[str, Binning] | None = None,
    allow_empty: bool = False,
    unknown: str = "error",
) -> Dataset:
    """Encode a data table. The cases are partitioned if the table is large or on a cluster.

    Args:
        data: A path, frame, array or stream.
        options: The `ColumnOptions`. Other keys are ignored. `continuous` is False by default.
        variables: The variables to encode, in order. The default is every suitable column.
        known_nodes: Nodes whose states and bins apply to the columns of the same names.
        hidden: The states of those `variables` that have no column.
        required_columns: Columns that raise `DataError` if unusable, where others are excluded.
        target: A required column that supervises MDL binning, and whose bins are the same in every fold.
        allow_rebinning: Whether to keep the raw numbers for `Dataset.rebin_from_rows`.
        learned_bin_rules: Rules that replace the bins of `known_nodes`, for columns that hold raw numbers.
        allow_empty: Whether a column may be entirely missing, as it may for a fitted network.
        unknown: Whether a value that is not a state of a known variable is an "error" or "missing".
    """
    validate_unknown_option(unknown)
    encoder_type, data = DatasetEncoder, open_data(convert_array(data))
    options = apply_netica_defaults(data, options, [*(variables or ()), *required_columns, target or ""])
    if isinstance(data, TableStream):
        from sepset.learning.preprocessing.streaming.encoder import StreamEncoder

        encoder_type = StreamEncoder
    encoder = encoder_type(options, hidden or {}, target, allow_rebinning, allow_empty, unknown)
    return encoder.encode(data, variables, known_nodes, required_columns, learned_bin_rules or {})


def find_learned_bin_rules(reports: Collection[ColumnReport]) -> dict[str, Binning]:
    """Return the rule of each column whose remark says that its bins were chosen from data."""
    rules = {}
    for report in reports:
        remark = report.remark.removeprefix(f"{report.states} bins ")
        if report.use != "binned":
            continue
        if remark.startswith((_BINNING_REMARKS["quantile"], _UNEVEN_BINS_REMARK)):
            rules[report.name] = Binning("quantile", report.states)
        elif remark.startswith(_BINNING_REMARKS["tails"]):
            rules[report.name] = Binning("tails", report.states)
        elif remark.startswith(_BINNING_REMARKS["width"]):
            rules[report.name] = Binning("width", report.states)
        elif remark.startswith(_BINNING_REMARKS["mdl"]):
            for supervisor in reports:
                if f"{remark}; ".startswith(f"{_BINNING_REMARKS['mdl']} against {supervisor.name}; "):
                    rules[report.name] = Binning("mdl", target=supervisor.name)
    return rules


def encode_known_variable(
    variable: ColumnVariable,
    column: FactorizedColumn,
    source: FrameSource,
    advice: str | None,
    out: StateCodes,
) -> NDArray[np.intp]:
    """Write the state of each row to `out`, and return the code of each distinct value.

    A value that is not a state raises `DataError`, which suggests passing `advice`. If `advice` is None, such
    a value is a missing cell.
    """
    cell_format = CellFormat(variable.bins, variable.missing)
    value_codes = encode_values(column.values, variable.states, cell_format, find_state_index)
    if advice is not None:
        check_known_values(source, variable.name, variable.states, column, value_codes, advice)
    map_keys(np.maximum(value_codes, EMPTY), column.keys, out)
    return value_codes


def mask_zero_weight_keys(column: FactorizedColumn, weights: NDArray[np.float64]) -> FactorizedColumn:
    """Return `column` with null in each row of weight 0, whose value is then neither a state nor an error."""
    keys = column.keys.astype(select_key_dtype(len(column.values)))
    keys[weights == 0] = -1
    return column._replace(keys=keys)


def mark_missing_numbers(numbers: FloatArray, out: StateCodes) -> None:
    """Write the codes of a continuous variable to `out`: the missing code for NaN, and otherwise 0."""
    np.multiply(np.isnan(numbers), out.dtype.type(get_missing_code(out)), out=out)


def fill_zero_weight_rows(
    codes: StateCodes, numbers: dict[int, FloatArray], weights: FloatArray | None, is_hidden: Sequence[bool]
) -> None:
    """Write the first state, or 0, to each row of weight 0, so that it does not make the data incomplete."""
    if weights is not None and not weights.all():
        codes[np.ix_(np.logical_not(is_hidden), weights == 0)] = 0
        for index, values in numbers.items():
            numbers[index] = values if is_hidden[index] else np.where(weights == 0, 0.0, values)


class DatasetEncoder:
    """Decides what each column of a frame becomes. The arguments are those of `encode_dataset`.

    Only the methods from `_open` onwards read rows. `StreamEncoder` overrides those.
    """

    source: FrameSource
    columns: dict[str, Any]
    is_from_file: bool

    def __init__(
        self,
        options: Options,
        hidden: Mapping[str, tuple[str, ...]],
        target: str | None,
        allow_rebinning: bool,
        allow_empty: bool,
        unknown: str,
    ) -> None:
        self.options, self.hidden, self.target = options, hidden, target
        self.allow_rebinning, self.allow_empty, self.unknown = allow_rebinning, allow_empty, unknown
        self.weights: NDArray[np.float64] | None = None
        self.has_zero_weights = False
        self.numeric_columns: dict[str, NumericColumn] = {}
        self._numbers: dict[str, FloatArray] = {}
        self._supervisors: dict[str, tuple[tuple[str, ...], StateCodes]] = {}
        self._pending_supervisors: set[str] = set()

    def encode(
        self,
        data: object,
        variables: Sequence[str] | None,
        known_nodes: Iterable[BaseNode],
        required_columns: Collection[str],
        learned_bin_rules: Mapping[str, Binning],
    ) -> Dataset:
        self._learned_bin_rules = learned_bin_rules
        self._open(data)
        if variables is not None:  # a column may differ from its variable by letter case or spaces
            renamed = {column: name for name, column in match_columns(self.columns, variables).items()}
            self.columns = {renamed.get(name, name): column for name, column in self.columns.items()}
        if "weights" in self.options:
            self._read_weights(self.options["weights"])
        self.settings = ColumnSettings(self.options, self.columns, known_nodes, self.target)
        self.excluded_columns = dict(self.settings.reserved_columns)
        self._required_columns = self.settings.configured_columns.union(variables or ())
        self.variables = self._select_variables(variables)
        self._required_columns.update(required_columns)
        if (target := self.target) is not None:
            if target not in self.variables:
                raise DataError(f"There is no target {target!r}. {suggest_choices(target, self.variables)}")
            self._required_columns.add(target)
        self._default_bin_rule = self.settings.get_bin_rule(None)
        self._scan_rows()
        codes = self._allocate_codes(len(self.variables), np.uint8)
        encoded: list[ColumnVariable] = []
        for name in self.variables:
            if (variable := self._encode_column(name, codes[len(encoded)])) is None:
                continue
            if len(variable.states) > get_missing_code(codes):  # its codes overflowed one byte
                require_memory(
                    3 * codes.size, None, f"Two-byte codes, which {name!r} needs, take", _WIDENING_ADVICE
                )
                codes = widen_codes(codes, [len(variable.states)])
                self._encode_column(name, codes[len(encoded)])
            encoded.append(variable)
        if not encoded:
            reports = list(self.excluded_columns.values())[:5]
            reasons = "; ".join(f"{report.name!r} is {report.remark}" for report in reports)
            raise DataError(f"No column of the table can be a variable. {reasons}".strip())
        dataset = self._build_dataset(tuple(encoded), codes[: len(encoded)])
        for variable in encoded:
            if variable.name == target and variable.bins and target not in self.hidden:
                return replace(dataset, target_numbers=self._read_raw_numbers(variable))
        return dataset

    def _select_variables(self, variables: Sequence[str] | None) -> Sequence[str]:
        excluded = self.excluded_columns
        if variables is None:
            return [name for name in self.columns if name not in excluded]
        for name in variables:
            if name in excluded:
                raise DataError(f"Column {name!r} cannot be a variable too: {excluded[name].remark}.")
        if absent := [name for name in variables if name not in self.columns and name not in self.hidden]:
            raise DataError(
                f"The table has no column for {format_names(absent)}. "
                f"{suggest_choices(absent[0], self.columns)} "
                "If a variable is never observed, name it in hidden=."
            )
        for name in self.columns.keys() - self._required_columns - excluded.keys():
            self._record_exclusion(name, "unused", "not in the graph")
        return variables

    def _record_exclusion(self, name: str, use: ColumnUse, remark: str, state_count: int = 0) -> None:
        self.excluded_columns[name] = ColumnReport(name, use, state_count, remark=remark)

    def _reject_column(self, name: str, reason: str) -> ColumnVariable | None:
        """Exclude an unusable column and return None, or raise `DataError` if it is required."""
        if name in self._required_columns:
            is_empty = reason == _EMPTY_COLUMN_REASON
            advice = "Fill it, or name it in hidden=" if is_empty else "Bin it, or merge its values"
            raise DataError(f"Column {name!r} cannot be a variable: {reason}. {advice}.")
        self._record_exclusion(name, "left out", f"left out: {reason}")
        return None

    def _encode_column(self, name: str, out: StateCodes) -> ColumnVariable | None:
        """Write a column's codes to `out` and return its variable, or return None if it is excluded.

        The codes are invalid if the type of `out` is too narrow for the variable's states.
        """
        if name in self.hidden:
            out[:] = get_missing_code(out)
            self._record_exclusion(name, "hidden", "hidden", len(self.hidden[name]))
            return self.settings.get_variable(name) or ColumnVariable(name, self.hidden[name])
        if not name:
            return self._reject_column(name, "a column with no name")
        variable = self.settings.get_variable(name)
        if self._try_native_floats(name, variable, out):
            return variable or ColumnVariable(name, ())
        column, is_ordered, is_declared = self._factorize(name, variable.states if variable else ())
        if variable and not variable.states:
            self._encode_continuous(variable, column, out)
        elif variable:
            variable = self._try_rebinning(variable, column, out) or self._encode_with_states(
                variable, column, out
            )
        else:
            variable = self._encode_by_inferred_type(name, column, is_ordered, is_declared, out)
        if not variable or self.allow_empty or len(variable.states) > get_missing_code(out):
            return variable
        if out[0] == get_missing_code(out) == out.min():
            return self._reject_column(name, _EMPTY_COLUMN_REASON)
        return variable

    @property
    def _advice(self) -> str | None:
        """The option to suggest for an invalid value of a known variable, or None if that is no error."""
        if self.unknown != "error":
            return None
        return 'unknown="missing"' if self.allow_empty else "them in missing="

    def _try_rebinning(
        self, variable: ColumnVariable, column: FactorizedColumn, out: StateCodes
    ) -> ColumnVariable | None:
        """Bin a known variable by its learned rule. Return None if it has none, or its cells are labels."""
        name = variable.name
        if name not in self._learned_bin_rules or name in self.settings.configured_columns:
            return None
        profile = self._profile_column(name, column, variable.missing or None, False)
        if not (profile.is_numeric and np.isfinite(profile.numbers).any()):
            return None
        numeric_column = NumericColumn(column.keys, profile.numbers, self._learned_bin_rules[name])
        edges = self._encode_numeric(name, numeric_column, out)[0]
        return variable._replace(states=make_bin_labels(edges), bins=edges)

    def _encode_with_states(
        self, variable: ColumnVariable, column: FactorizedColumn, out: StateCodes
    ) -> ColumnVariable:
        value_codes = self._encode_known(variable, column, self._advice, out)
        missing_values = [column.values[i] for i in np.flatnonzero(value_codes == EMPTY).tolist()]
        strings = [str(value).strip() for value in missing_values if isinstance(value, str)]
        markers = sorted(
            string for string in strings if string.lower() in MISSING_MARKERS or string in variable.missing
        )
        return variable._replace(remark=f"{format_names(markers)} read as missing" if markers else "")

    def _encode_by_inferred_type(
        self, name: str, column: FactorizedColumn, is_ordered: bool | None, is_declared: bool, out: StateCodes
    ) -> ColumnVariable | None:
        markers, has_bin_rule = self.settings.get_markers(name), name in self.settings.bin_rules
        mode = False if has_bin_rule else self.settings.continuous_mode
        if not (markers or has_bin_rule or self.has_zero_weights or mode is True) and (
            variable := self._try_fast_path(name, column, is_declared, out)
        ):
            return variable

        profile = self._profile_column(name, column, markers, is_declared)
        if not profile.observed_cell_count:
            return self._reject_column(name, _EMPTY_COLUMN_REASON)
        rule = self.settings.get_bin_rule(name) if has_bin_rule else self._default_bin_rule
        is_optional = name not in self._required_columns and not is_ordered
        if is_optional and (reason := profile.find_exclusion_reason(name)):
            return self._reject_column(name, reason)
        if has_bin_rule and rule and not profile.is_numeric:
            raise DataError(
                f"Column {name!r} cannot be binned, because {profile.first_string!r} is not a number."
            )
        remarks = profile.describe_markers()
        if profile.should_keep_numbers(mode):
            variable = ColumnVariable(name, (), missing=markers or (), remark="; ".join(remarks))
            self._encode_continuous(variable, column, out)
            return variable
        if rule and (has_bin_rule or profile.is_continuous) and np.isfinite(profile.numbers).any():
            numeric_column = NumericColumn(column.keys, profile.numbers, rule)
            edges, remark = self._encode_numeric(name, numeric_column, out)
            means = compute_bin_means(edges, *self._sum_by_bin(name, numeric_column, edges))
            remark = "; ".join([f"{len(edges) + 1} {remark}", *remarks])
            return ColumnVariable(name, make_bin_labels(edges), edges, None, markers or (), remark, means)
        if profile.exceeds_state_limit:
            reason = f"too many states ({profile.state_count:,}, and the limit is {MAX_STATE_COUNT:,})"
            return self._reject_column(name, reason)
        is_rare = profile.state_count > max(MAX_BYTE_STATE_COUNT, profile.observed_cell_count / 2)
        if is_rare and not (is_optional or is_declared or has_bin_rule):  # an identifier that a graph names
            reason = f"too many states ({profile.state_count:,}, most in one row) unless `states` lists them"
            return self._reject_column(name, reason)
        return self._encode_as_states(name, column, profile, out)

    def _encode_as_states(
        self, name: str, column: FactorizedColumn, profile: ColumnProfile, out: StateCodes
    ) -> ColumnVariable | None:
        states, value_codes, value_type = profile.build_states(self.is_from_file)
        map_keys(value_codes, column.keys, out)
        remark = "; ".join(profile.describe_states(states) + profile.describe_markers())
        edges = infer_edges(states) if are_intervals(column.values) else ()
        return ColumnVariable(name, states, edges, value_type, self.settings.get_markers(name) or (), remark)

    def _encode_numeric(self, name: str, column: NumericColumn, out: StateCodes) -> tuple[BinEdges, str]:
        """Write each row's bin to `out`. Return the edges, and a remark on how they were chosen."""
        if get_supervisor(column.rule) == name:
            column = column._replace(rule=Binning())
        edges, is_uneven = self._discretize(name, column, out)
        if not isinstance(rule := column.rule, Binning):
            return edges, "bins, as given"
        if self.allow_rebinning and name != self.target:
            self.numeric_columns[name] = column
        if is_uneven:
            return edges, f"bins {_UNEVEN_BINS_REMARK}"
        suffix = f" against {rule.target}" if get_supervisor(rule) else ""
        return edges, f"bins {_BINNING_REMARKS[rule.method]}{suffix}"

    def _encode_supervisor(self, name: str) -> tuple[tuple[str, ...], StateCodes]:
        """Return the states and codes of the class column of MDL binning."""
        if name not in self._supervisors:
            if name not in self.variables or name in self.hidden:
                raise DataError(
                    f"There is no column {name!r} to supervise MDL. {suggest_choices(name, self.variables)}"
                )
            if name in self._pending_supervisors:
                raise DataError(f"The MDL bins of {name!r} would depend on themselves. Give it another rule.")
            self._required_columns.add(name)
            self._pending_supervisors.add(name)
            variable = self._encode_column(name, codes := self._allocate_codes(1, np.uint16)[0])
            assert variable is not None
            if not variable.states:
                raise DataError(f"{name!r} is continuous, so it cannot supervise MDL bins. Use another rule.")
            self._supervisors[name] = variable.states, codes
        return self._supervisors[name]

    def _open(self, data: Any) -> None:
        self.source, self.columns = open_frame(data)
        self.is_from_file = self.source.file_frame is not None
        if not self.source.row_count:
            raise DataError(NO_ROWS_MESSAGE)

    def _read_weights(self, option: object) -> None:
        self.weights = read_weights(option, self.source, self.columns)
        require_positive_weight(option, bool(self.weights.any()))
        self.has_zero_weights = not self.weights.all()

    def _scan_rows(self) -> None:
        """Read the selected columns, once the options are validated. A frame is in memory already."""

    def _allocate_codes(self, variable_count: int, dtype: DTypeLike) -> StateCodes:
        return allocate_codes(variable_count, self.source.row_count, dtype)

    def _factorize(self, name: str, states: Sequence[str]) -> tuple[FactorizedColumn, bool | None, bool]:
        """Return a column, its `get_declared_order`, and its `has_declared_categories`."""
        array, library = self.columns[name], self.source.library
        column = factorize_column(library, array, states)
        if self.weights is not None and self.has_zero_weights:
            column = mask_zero_weight_keys(column, self.weights)
        is_ordered = None if states else get_declared_order(library, array)
        is_from_file = self.is_from_file or has_file_categories(array)
        return column, is_ordered, has_declared_categories(is_ordered, column.values, is_from_file)

    def _try_fast_path(
        self, name: str, column: FactorizedColumn, is_declared: bool, out: StateCodes
    ) -> ColumnVariable | None:
        return encode_simple_column(name, column, is_declared, out)

    def _try_native_floats(self, name: str, variable: ColumnVariable | None, out: StateCodes) -> bool:
        """Take a float column as a continuous variable without factorizing it, if the result is the same."""
        if variable is None:
            is_eligible = self.settings.continuous_mode and name not in self.settings.bin_rules
        else:
            is_eligible = not variable.states and not variable.missing
        if not is_eligible or self.has_zero_weights or self.settings.get_markers(name):
            return False
        numbers = get_native_floats(self.source.library, self.columns[name])
        if numbers is None or not (variable or are_measurements(numbers)):
            return False
        with np.errstate(over="ignore"):
            sum_of_squares = numbers @ numbers  # the fastest check; it is NaN if a cell is
        if sum_of_squares <= MAX_MAGNITUDE**2:
            out[:] = 0
        elif np.fmax.reduce(np.abs(numbers)) <= MAX_MAGNITUDE:
            mark_missing_numbers(numbers, out)
        else:
            return False
        self._numbers[name] = numbers
        return True

    def _encode_continuous(self, variable: ColumnVariable, column: FactorizedColumn, out: StateCodes) -> None:
        name = variable.name
        self._numbers[name] = encode_numbers(self.source, name, column, variable.missing, self._advice)
        mark_missing_numbers(self._numbers[name], out)

    def _profile_column(
        self, name: str, column: FactorizedColumn, markers: Markers | None, is_declared: bool
    ) -> ColumnProfile:
        frequencies = None
        if self.weights is not None and are_frequency_weights(self.weights):
            frequencies = sum_value_weights(column, self.weights)
        return ColumnProfile(column.values, count_value_cells(column), frequencies, markers, is_declared)

    def _encode_known(
        self, variable: ColumnVariable, column: FactorizedColumn, advice: str | None, out: StateCodes
    ) -> NDArray[np.intp]:
        return encode_known_variable(variable, column, self.source, advice, out)

    def _discretize(self, name: str, column: NumericColumn, out: StateCodes) -> BinningResult:
        supervisor = get_supervisor(column.rule)
        classes = self._encode_supervisor(supervisor)[1] if supervisor else None
        return column.discretize(self.weights, classes, out)

    def _sum_by_bin(self, name: str, column: NumericColumn, edges: BinEdges) -> tuple[FloatArray, FloatArray]:
        return column.sum_by_bin(edges, self.weights)

    def _read_raw_numbers(self, variable: ColumnVariable) -> FloatArray:
        """Return the number in each row of a binned variable's column, or NaN if the cell holds none."""
        column = self._factorize(variable.name, ())[0]
        return encode_numbers(self.source, variable.name, column, variable.missing, None)

    def _build_dataset(self, variables: tuple[ColumnVariable, ...], codes: StateCodes) -> Dataset:
        names, is_forced = tuple(variable.name for variable in variables), None
        numbers = {
            index: np.full(codes.shape[1], np.nan) if name in self.hidden else self._numbers[name]
            for index, name in enumerate(names)
            if not variables[index].states
        }
        fill_zero_weight_rows(codes, numbers, self.weights, [name in self.hidden for name in names])
        if "interventions" in self.options:
            option = self.options["interventions"]
            is_forced = read_interventions(option, self.source, self.columns, names, codes)
        states = tuple(variable.states for variable in variables)
        cases = EncodedTable(names, states, codes, self.weights, is_forced, numbers)
        numeric = {
            names.index(name): column for name, column in self.numeric_columns.items() if name in names
        }
        return Dataset(cases, variables, self.source, tuple(self.columns), self.excluded_columns, numeric)
