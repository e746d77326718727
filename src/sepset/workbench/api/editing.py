"""API methods that edit the model and page through its tables."""

from typing import Annotated

from msgspec import Meta

from sepset.errors import suggest_choices
from sepset.model import Node
from sepset.model.cpd_conversion import infer_severity_order
from sepset.workbench.api.model import serialize_model
from sepset.workbench.api.registry import Index, Json, register_method, validate_arguments
from sepset.workbench.document import Snapshot
from sepset.workbench.edits import EDIT_OPERATIONS
from sepset.workbench.errors import BadRequestError
from sepset.workbench.learning import refitting
from sepset.workbench.node_kinds import get_node_kind
from sepset.workbench.recovery import Draft
from sepset.workbench.session import Session
from sepset.workbench.table.conversions import NodeKind, convert_node, describe_conversion
from sepset.workbench.table.grid import create_grid
from sepset.workbench.table.pasted_block import align_pasted_text
from sepset.workbench.temporal.edits import DYNAMIC_OPERATIONS, select_operation

_MAX_RESPONSE_CELLS = 1_000_000


@register_method("edit")
def apply_edits(session: Session, revision: int, edits: Annotated[list[Json], Meta(min_length=1)]) -> Json:
    """Apply all of `edits` as one undo step, or none of them."""
    names = [str(edit.get("op")) for edit in edits]
    for name in names:
        if name not in EDIT_OPERATIONS and name not in DYNAMIC_OPERATIONS:
            raise BadRequestError(f"There is no op {name!r}. {suggest_choices(name, EDIT_OPERATIONS)}")

    notes: list[str] = []

    def apply_operations(original: Snapshot) -> Snapshot:
        snapshot = original
        for name, edit in zip(names, edits, strict=True):
            operation = select_operation(snapshot, name)
            arguments = {key: value for key, value in edit.items() if key != "op"}
            edited = operation(snapshot, **validate_arguments(name, operation, arguments))
            snapshot = refitting.track_edit(snapshot, edited, name, arguments)
        snapshot, notes[:] = refitting.refit_after_edits(original, snapshot, names)
        return snapshot

    action = names[-1].replace("_", " ")
    return serialize_model(session, session.document.apply_edit(revision, action, apply_operations), notes)


@register_method("undo")
def undo_edit(session: Session, revision: int) -> Json:
    return serialize_model(session, session.document.undo_edit(revision))


@register_method("redo")
def redo_edit(session: Session, revision: int) -> Json:
    return serialize_model(session, session.document.redo_edit(revision))


@register_method("table")
def get_grid_page(
    session: Session,
    variable: str,
    where: dict[str, str] | None = None,
    start: Index = 0,
    count: Index = 100,
) -> Json:
    grid = create_grid(session.snapshot.network, variable)
    matching_rows = grid.filter_rows(where or {})
    page_rows = matching_rows[start : start + count]
    if len(page_rows) * len(grid.columns) > _MAX_RESPONSE_CELLS:
        raise BadRequestError(f"A response holds at most {_MAX_RESPONSE_CELLS:,} cells. Reduce `count`.")
    return {
        "variable": variable,
        "kind": get_node_kind(grid.node),
        "order": infer_severity_order(grid.node) if isinstance(grid.node, Node) else grid.node.states,
        "headings": grid.headings,
        "columns": grid.columns,
        "probabilities": grid.holds_probabilities,
        "sums_to_one": grid.rows_sum_to_one,
        "digest": grid.digest,
        "matching": len(matching_rows),
        "rows": [
            {"index": row, "labels": grid.get_row_labels(row), "values": grid.values[row].tolist()}
            for row in page_rows.tolist()
        ],
    }


@register_method("paste")
def parse_pasted_text(
    session: Session,
    variable: str,
    text: str,
    row: Index = 0,
    column: Index = 0,
    where: dict[str, str] | None = None,
) -> Json:
    network = session.snapshot.network
    grid = create_grid(network, variable)
    matching_rows = grid.filter_rows(where or {})
    block = align_pasted_text(network, grid, text, matching_rows[matching_rows >= row].tolist(), column)
    return {"rows": block.rows, "notes": block.notes}


@register_method("set_draft")
def set_draft(
    session: Session, opening: int, variable: str, digest: str, rows: dict[int, list[str | None]]
) -> Json:
    session.set_draft(opening, variable, Draft(digest, rows))
    return {}


@register_method("preview_kind")
def preview_conversion(
    session: Session, variable: str, kind: NodeKind, order: list[str] | None = None
) -> Json:
    network = session.snapshot.network
    return {"change": describe_conversion(network, convert_node(network, variable, kind, order))}
