"""API methods that learn a network from an uploaded data table."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import msgspec

import sepset as ss
from sepset import progress
from sepset._utils.lazy_imports import pd
from sepset.errors import DataError, ModelError
from sepset.workbench import storage
from sepset.workbench.advice import restate_message
from sepset.workbench.api.model import serialize_model
from sepset.workbench.api.registry import Json, register_method
from sepset.workbench.learning.attachment import Attachment
from sepset.workbench.learning.data_table import (
    ArcList,
    ColumnChoices,
    DataTable,
    ReadingArguments,
    SearchArguments,
    Tiers,
    to_keywords,
)
from sepset.workbench.session import Session

_PREVIEW_STATE_COUNT = 8
_PREVIEW_ROW_COUNT = 3


def get_table(session: Session, upload: str, reading: ReadingArguments | None) -> DataTable:
    """Return the table of an upload. That of the attached table does not expire."""
    reading, attachment = reading or ReadingArguments(), session.snapshot.attachment
    if attachment is not None and attachment.table.key == upload:
        return replace(attachment.table, reading=reading)
    stream = session.get_upload(upload)
    return DataTable(upload, stream.name, stream.getvalue(), reading)


@register_method("columns", is_expensive=True)
def describe_columns(
    session: Session,
    upload: str,
    reading: ReadingArguments | None = None,
    choices: ColumnChoices | None = None,
    max_parents: int | None = None,
    required: ArcList | None = None,
    forbidden: ArcList | None = None,
    tiers: Tiers | None = None,
) -> Json:
    """Describe how learning would use each column. An invalid choice is reported, and the others apply."""
    frame, choices = get_table(session, upload, reading).frame, choices or ColumnChoices()
    problems: list[Json] = []
    try:
        dataset = _encode_columns(frame, choices)
    except DataError:
        problems = list(_find_column_problems(frame, choices))
        invalid = {problem["key"] for problem in problems}
        dataset = _encode_columns(frame, _select_choices(choices, set(frame.columns) - invalid))
    states = {variable.name: variable.states for variable in dataset.variables}
    search = SearchArguments(max_parents=max_parents, required=required, forbidden=forbidden, tiers=tiers)
    preview = frame.head(_PREVIEW_ROW_COUNT).astype("string").fillna("")
    return {
        "rows": len(frame),
        "notes": list(frame.attrs["sepset"]["notes"]),
        "columns": [
            {
                **asdict(report),
                "labels": states.get(report.name, ())[:_PREVIEW_STATE_COUNT],
                "first": preview[report.name].tolist() if report.name in preview else [],
            }
            for report in dataset.build_column_reports()
        ],
        "problems": [*problems, *_find_constraint_problems(search, set(frame.columns), set(states))],
    }


def _encode_columns(frame: pd.DataFrame, choices: ColumnChoices) -> Any:
    from sepset.learning.options import apply_learn_defaults
    from sepset.learning.preprocessing.encoding import encode_dataset

    return encode_dataset(frame, apply_learn_defaults(choices.build_options(list(frame.columns))))


def _select_choices(choices: ColumnChoices, columns: set[str]) -> ColumnChoices:
    """Return the choices that apply to `columns`."""
    return msgspec.structs.replace(
        choices,
        ignore=[name for name in choices.ignore if name in columns],
        bins={name: rule for name, rule in choices.bins.items() if name in columns},
        continuous=[name for name in choices.continuous if name in columns],
        column_missing={name: values for name, values in choices.column_missing.items() if name in columns},
    )


def _find_column_problems(frame: pd.DataFrame, choices: ColumnChoices) -> Iterator[Json]:
    """Yield a problem for each column that is absent, or that cannot be encoded as was chosen."""
    configured = [*choices.bins, *choices.continuous]
    for name in dict.fromkeys([*configured, *choices.ignore, *choices.column_missing]):
        if name not in frame:
            yield {"field": "column", "key": name, "message": f"There is no column {name!r}."}
        elif name in configured and name not in choices.ignore:
            try:
                _encode_columns(frame[[name]], _select_choices(choices, {name}))
            except DataError as error:
                message = restate_message(str(error), is_about_table=True)
                yield {"field": "column", "key": name, "message": message}


def _find_constraint_problems(
    search: SearchArguments, columns: set[str], variables: set[str]
) -> Iterator[Json]:
    """Yield a problem for invalid tiers, and for each arc that conflicts with the valid ones before it."""
    from sepset.learning.structure.constraints import Constraints

    tiers, forbidden = search.tiers or [], search.forbidden or []
    try:
        Constraints(tiers=tiers)
        if sum(map(bool, tiers)) == 1:
            raise ModelError("One tier constrains nothing. Put the later columns in a second tier.")
    except ModelError as error:
        tiers = []
        yield {"field": "tiers", "key": None, "message": str(error)}
    for index, arc in enumerate(forbidden):
        if absent := [name for name in arc if name not in columns]:
            yield {"field": "forbidden", "key": index, "message": f"There is no column {absent[0]!r}."}
    valid_arcs: list[tuple[str, str]] = []
    for index, arc in enumerate(search.required or ()):
        try:
            if absent := [name for name in arc if name not in variables]:
                raise ModelError(f"{absent[0]!r} is not among the variables, so it cannot have an arc.")
            Constraints([*valid_arcs, arc], forbidden, tiers, search.max_parents)
            valid_arcs.append(arc)
        except ModelError as error:
            yield {"field": "required", "key": index, "message": restate_message(str(error))}


@register_method("learn", is_expensive=True)
def learn_network(
    session: Session,
    revision: int,
    upload: str,
    reading: ReadingArguments | None = None,
    choices: ColumnChoices | None = None,
    method: str | None = None,
    score: str | None = None,
    max_parents: int | None = None,
    seconds: float | None = None,
    required: ArcList | None = None,
    forbidden: ArcList | None = None,
    tiers: Tiers | None = None,
) -> Json:
    """Learn a network, and open it with the table attached."""
    from sepset.learning.preprocessing.encoding import find_learned_bin_rules

    with session.document.lock_version(revision):  # reject a stale revision before the search starts
        table, choices = get_table(session, upload, reading), choices or ColumnChoices()
    search = SearchArguments(
        method, score, max_parents, seconds, required or None, forbidden or None, tiers or None
    )
    network = ss.learn(table.frame, **to_keywords(search), **choices.build_options(list(table.frame.columns)))
    attachment = replace(Attachment.from_table(table, choices).bind_variables(network), search=search)
    bin_rules = find_learned_bin_rules(network.report.columns) if network.report else {}
    attachment = attachment.with_bindings({
        name: replace(binding, status="fitted", bin_rule=bin_rules.get(name))
        for name, binding in attachment.bindings.items()
    })  # fmt: skip
    progress.report("Drawing the network", 0, 0)  # the last cancellation point
    title = storage.get_file_stem(table.name)
    version = session.open_network(revision, "learn", network, title, is_unsaved=True, attachment=attachment)
    return serialize_model(session, version) | {"learning": None}  # this job ends with this response
