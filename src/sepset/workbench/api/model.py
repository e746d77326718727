"""API methods that describe the open model and its running jobs."""

from collections.abc import Sequence
from dataclasses import asdict

from sepset import progress
from sepset.drawing.labels import get_state_labels
from sepset.drawing.layout import DENSITY_CARD_SIZE, MAX_CARD_ROWS, compute_card_size
from sepset.examples import ALL_EXAMPLES
from sepset.formats.registry import WRITABLE_TEXT_FORMATS, list_output_formats
from sepset.jit import is_compiling
from sepset.model.base_node import BaseNode
from sepset.workbench.api.registry import MAX_UPLOAD_BYTES, Json, register_method
from sepset.workbench.document import DocumentVersion, Snapshot, StaticModel
from sepset.workbench.learning.data_table import to_keywords
from sepset.workbench.learning.refitting import list_fittable_variables
from sepset.workbench.node_kinds import (
    get_node_kind,
    get_variable_type,
    has_density,
    is_numeric,
    serialize_definition,
)
from sepset.workbench.session import Session
from sepset.workbench.storage import get_file_stem
from sepset.workbench.table.grid import compute_digest, list_columns
from sepset.workbench.temporal.serialization import serialize_dynamic_fields

PICTURE_FORMATS = ("svg", "png", "pdf", "dot")


@register_method("model")
def get_model(session: Session) -> Json:
    version = session.document.version
    notes = session.notes if version.revision == session.notes_revision else ()
    return serialize_model(session, version, notes)


@register_method("status")
def get_status(session: Session) -> Json:
    return _serialize_status(session, session.document.version)


@register_method("progress")
def get_job_progress(session: Session, job: str) -> Json:
    return asdict(session.jobs[job])


@register_method("cancel")
def cancel_job(session: Session, job: str) -> Json:
    session.jobs[job].cancelled = True
    return {}


def commit_snapshot(
    session: Session, revision: int, action: str, snapshot: Snapshot, notes: Sequence[str] = ()
) -> Json:
    """Make `snapshot`, which was computed without the document's lock, current as one undo step."""
    progress.report("Finishing", 0, 0)  # the last cancellation point
    return serialize_model(session, session.document.apply_edit(revision, action, lambda _: snapshot), notes)


def serialize_model(session: Session, version: DocumentVersion, notes: Sequence[str] = ()) -> Json:
    """Serialise everything about the document except the network's parameters."""
    snapshot, network = version.snapshot, version.snapshot.network
    model: Json = {
        **_serialize_status(session, version),
        "title": get_title(session, snapshot),
        "name": network.name,
        "description": network.description,
        "recall": getattr(network, "recall", None),
        **_serialize_files(session, snapshot),
        "undo": version.undo_stack[-1].action if version.undo_stack else None,
        "redo": version.redo_stack[-1].action if version.redo_stack else None,
        "variables": [_serialize_variable(network, node) for node in network.nodes],
        "positions": snapshot.positions,
        "cases": [{"name": name, "evidence": case} for name, case in network.cases.items()],
        "parameters": network.free_parameters,
        "report": str(network.report) if network.report else None,
        "unsettled": snapshot.unsettled_arcs,
        "data": _serialize_attachment(snapshot),
        "drafts": [
            {"variable": variable, "digest": draft.digest, "rows": draft.rows}
            for variable, draft in session.get_drafts(snapshot).items()
        ],
        "recovery_records": [
            {"key": record.key, "title": record.title, "modified": record.modified}
            for record in session.recovery_records
        ],
        "notes": notes,
        "examples": ALL_EXAMPLES,
        "formats": (*list_output_formats(snapshot.model), *PICTURE_FORMATS),
        "limits": {"upload": MAX_UPLOAD_BYTES, "rows_in_card": MAX_CARD_ROWS},
    }
    return (
        model | serialize_dynamic_fields(snapshot.dynamic, model["variables"]) if snapshot.dynamic else model
    )


def _serialize_attachment(snapshot: Snapshot) -> Json | None:
    if (attachment := snapshot.attachment) is None:
        return None
    fittable = set(list_fittable_variables(snapshot.network, attachment))
    return {
        "upload": attachment.table.key,
        "name": attachment.table.name,
        "rows": attachment.row_count,
        "reading": to_keywords(attachment.table.reading),
        "choices": to_keywords(attachment.choices),
        "search": None if attachment.search is None else to_keywords(attachment.search),
        "variables": [
            {"name": name, "column": binding.column, "status": binding.status, "fittable": name in fittable}
            for name in snapshot.network
            if (binding := attachment.bindings.get(name))
        ],
    }


def get_title(session: Session, snapshot: Snapshot) -> str:
    save_name = session.get_save_name(snapshot)
    return get_file_stem(save_name) if save_name else snapshot.title or snapshot.network.name


def _serialize_files(session: Session, snapshot: Snapshot) -> Json:
    save_file, reload_file = session.get_save_file(snapshot), session.get_reload_file(snapshot)
    return {
        "file": str(save_file.path) if save_file else None,
        "save_name": save_file.path.name if save_file else session.get_save_name(snapshot),
        "save_directory": str(session.file.path.parent) if session.file else None,
        "save_formats": WRITABLE_TEXT_FORMATS,
        "reload_name": reload_file.path.name if reload_file else None,
    }


def _serialize_status(session: Session, version: DocumentVersion) -> Json:
    return {
        "revision": version.revision,
        "edition": version.network_revision,
        "opening": version.snapshot.lineage_id,
        "saved": version.is_saved,
        "compiling": is_compiling(),
        "learning": session.jobs.find_running_job("learn"),
        "warning": session.recovery_warning,
    }


def _serialize_variable(network: StaticModel, node: BaseNode) -> Json:
    return {
        "name": node.name,
        "type": get_variable_type(node),
        "states": node.states,
        "state_labels": get_state_labels(node),
        "state_titles": [node.annotations.get("state_titles", {}).get(state, "") for state in node.states],
        "numeric": is_numeric(node),
        "parents": node.parents,
        "kind": get_node_kind(node),
        "plotted": has_density(node),
        "definition": serialize_definition(node),
        "columns": list_columns(node),
        "digest": compute_digest(network, node),
        "title": node.title,
        "description": node.description,
        "role": node.annotations.get("role"),
        "cost": node.annotations.get("cost"),
        "faults": node.annotations.get("faults", ()),
        "size": DENSITY_CARD_SIZE if has_density(node) else compute_card_size(node),
    }
