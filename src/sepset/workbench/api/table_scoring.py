"""API methods that return a data table as CSV, with predictions appended or with its missing cells filled."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import sepset as ss
from sepset import progress
from sepset._utils.lazy_imports import pd
from sepset._utils.warning_reports import collect_warnings
from sepset.errors import DataError, TooLarge, format_bytes, format_names
from sepset.network import Network
from sepset.network.options import UnknownPolicy
from sepset.tables.column_matching import check_absent_variables, match_columns
from sepset.workbench import storage
from sepset.workbench.api.attached_data import require_network
from sepset.workbench.api.files import build_download, build_file_name
from sepset.workbench.api.learning import get_table
from sepset.workbench.api.registry import MAX_UPLOAD_BYTES, Json, register_method
from sepset.workbench.learning import refitting
from sepset.workbench.learning.attachment import Attachment
from sepset.workbench.learning.data_table import ColumnChoices, ReadingArguments
from sepset.workbench.session import Session

_MAX_DOWNLOAD_CHARACTERS = MAX_UPLOAD_BYTES
_IMPUTED_ROWS_PER_STEP = 20_000
_ESCAPE_NOTE = "Text that a spreadsheet would run as a formula has an apostrophe in front."


def _bind_table(
    session: Session,
    upload: str | None,
    reading: ReadingArguments | None,
    unknown: UnknownPolicy,
    target: str | None = None,
) -> tuple[Network[Any], Attachment]:
    """Return the network, and its bindings to the table of `upload` or else to the attached table.

    An upload may name a column as the attached table does, or after its variable. `unknown` applies to an
    upload only.
    """
    snapshot = session.snapshot
    network, attached = require_network(snapshot), snapshot.attachment
    if upload is None:
        return network, refitting.require_attachment(snapshot)
    table = get_table(session, upload, reading)
    attachment = Attachment.from_table(table, attached.choices if attached else ColumnChoices())
    if attached is not None:
        columns = match_columns(
            attachment.columns, [binding.column for binding in attached.bindings.values()]
        )
        attachment = attachment.with_bindings({
            name: replace(binding, column=str(columns[binding.column]))
            for name, binding in attached.bindings.items()
            if binding.column in columns
        })  # fmt: skip
    attachment = replace(attachment.bind_variables(network), unknown=unknown)
    unused = set(attachment.columns).difference(
        network, (item.column for item in attachment.bindings.values())
    )
    check_absent_variables(
        [*attachment.bindings, *sorted(unused)],
        network.variables,
        optional_variables=[target] if target else [],
    )
    return network, attachment


@register_method("predict", is_expensive=True)
def predict_column(
    session: Session,
    target: str,
    upload: str | None = None,
    reading: ReadingArguments | None = None,
    unknown: UnknownPolicy = "error",
) -> Json:
    """Return the table with the most probable state of `target` and each probability, or with its mean."""
    from sepset.formats.table_export import PredictedCopy, select_separator
    from sepset.network.prediction import ScoringOptions, compute_posteriors
    from sepset.tables.streams import open_stream

    network, attachment = _bind_table(session, upload, reading, unknown, target)
    table, states = attachment.table, network[target].states
    evidence_variables = [name for name in attachment.bindings if name != target]
    _require_evidence(attachment, evidence_variables)
    options, row_count = ScoringOptions(target, impossible="mark"), attachment.row_count

    def compute_chunk_posteriors(chunk: pd.DataFrame) -> Any:
        progress.report("Scoring rows", copy.written.rows, row_count)
        frame = attachment.build_frame(network, evidence_variables, chunk)
        return compute_posteriors(network._batch_session, frame, options)[2]

    stream = open_stream(ss.scan_table(table.open_stream(), **table.reader_options))
    copy = PredictedCopy(stream, target, states, compute_chunk_posteriors)
    with progress.report_as_subtask("Scoring rows", 0, 1), collect_warnings() as warning_notes:
        frames, separator = copy.iterate_frames()
        download = _build_csv_download(attachment, "scored", frames, select_separator(".csv", separator))
    download["notes"] += _describe_variables(network, [*evidence_variables, target]) + warning_notes
    if impossible_count := copy.written.impossible:
        download["notes"].append(
            f"Rows without a prediction, since they have probability 0: {impossible_count:,}."
        )
    return download


@register_method("impute", is_expensive=True)
def impute_cells(
    session: Session,
    upload: str | None = None,
    reading: ReadingArguments | None = None,
    unknown: UnknownPolicy = "error",
) -> Json:
    """Return the table with the missing cells of each variable's column filled."""
    network, attachment = _bind_table(session, upload, reading, unknown)
    variables, source, filled_count = list(attachment.bindings), attachment.table.frame, 0
    _require_evidence(attachment, variables)

    def iterate_filled_frames() -> Iterator[pd.DataFrame]:
        nonlocal filled_count
        for start in range(0, max(len(source), 1), _IMPUTED_ROWS_PER_STEP):
            progress.report("Imputing rows", start, len(source))
            rows = source.iloc[start : start + _IMPUTED_ROWS_PER_STEP].copy()
            frame = attachment.build_frame(network, variables, rows)
            with collect_warnings():  # of absent variables, which the notes name once
                imputed = network.impute_missing(frame, impossible="mark")
            for name, binding in attachment.bindings.items():
                old, new = (cells[name].astype(object) for cells in (frame, imputed))
                if (is_filled := new.notna() & (old.isna() | (old != new))).any():
                    cells = rows[binding.column].astype(object)
                    rows[binding.column] = cells.mask(is_filled, binding.restore_cells(new[is_filled]))
                    filled_count += int(is_filled.sum())
            yield rows

    download = _build_csv_download(attachment, "imputed", iterate_filled_frames(), ",")
    download["notes"] += [f"Cells filled: {filled_count:,}.", *_describe_variables(network, variables)]
    return download


def _require_evidence(attachment: Attachment, variables: list[str]) -> None:
    if not variables:
        raise DataError(
            f"{attachment.table.name} has no column to predict from. Name its columns after the variables."
        )


def _describe_variables(network: Network[Any], present: list[str]) -> list[str]:
    """Return notes on the variables that are not `present`, and on those that require sampling."""
    absent = network.dag.in_order(set(network).difference(present))
    inexact = () if network.is_discrete else network._hybrid_session.inexact_variables
    notes = [f"Unobserved, since they have no column: {format_names(absent)}."] if absent else []
    if sampled := [name for name in present if name in inexact]:
        notes.append(f"Results that involve {format_names(sampled)} are estimates by sampling.")
    return notes


def _build_csv_download(
    attachment: Attachment, suffix: str, frames: Iterable[pd.DataFrame], separator: str
) -> Json:
    """Return `frames` as one CSV file, in which no cell is a spreadsheet formula."""
    from sepset.tables.writing import iterate_delimited_text

    blocks, character_count, has_escapes = [], 0, False
    for index, frame in enumerate(frames):
        with collect_warnings() as escape_warnings:
            header, *lines = iterate_delimited_text([frame], separator)
        blocks += lines if index else [header, *lines]
        has_escapes |= bool(escape_warnings)
        character_count += sum(map(len, lines))
        if character_count > _MAX_DOWNLOAD_CHARACTERS:
            raise TooLarge(
                f"A download holds at most {format_bytes(_MAX_DOWNLOAD_CHARACTERS)}. "
                "Save the network, and use `sepset predict` or the library."
            )
    name = build_file_name(f"{storage.get_file_stem(attachment.table.name)} {suffix}", "csv")
    return build_download(name, "".join(blocks), [_ESCAPE_NOTE] if has_escapes else [])
