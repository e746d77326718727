"""API methods that copy and paste variables."""

from typing import Annotated

from msgspec import Meta

from sepset.workbench import clipboard
from sepset.workbench.api.model import serialize_model
from sepset.workbench.api.registry import Json, register_method
from sepset.workbench.edits import BoundedPoint
from sepset.workbench.learning import refitting
from sepset.workbench.session import Session


@register_method("copy_variables")
def copy_variables(session: Session, variables: Annotated[list[str], Meta(min_length=1)]) -> Json:
    return {"text": clipboard.copy_variables(session.snapshot, variables)}


@register_method("paste_variables")
def paste_variables(session: Session, revision: int, text: str, position: BoundedPoint | None = None) -> Json:
    with session.document.lock_version(revision) as version:
        result = clipboard.paste_variables(version.snapshot, text, position)
        snapshot = refitting.track_edit(version.snapshot, result.snapshot, "paste", {})
        version = session.document.apply_edit(revision, "paste", lambda _: snapshot)
    return serialize_model(session, version, result.notes) | {"pasted": result.variables}
