"""API methods that open, save and export models. Files arrive as uploads, and no method takes a path."""

import re
from base64 import b64encode
from collections.abc import Callable
from typing import Literal

import sepset as ss
from sepset._utils.warning_reports import collect_warnings
from sepset.errors import format_bytes
from sepset.examples import load_any_example
from sepset.formats import load_any
from sepset.formats.files import MAX_BYTES
from sepset.workbench import storage
from sepset.workbench.api.model import PICTURE_FORMATS, get_title, serialize_model
from sepset.workbench.api.queries import Interventions, JsonEvidence, convert_evidence
from sepset.workbench.api.registry import MAX_UPLOAD_BYTES, Json, register_method
from sepset.workbench.decisions.query import DecisionQuery
from sepset.workbench.errors import BodyTooLargeError, ConflictError
from sepset.workbench.session import Session

_MAX_UPLOAD_NAME_LENGTH = 200
_MAX_DOWNLOAD_STEM_LENGTH = 60
_DYNAMIC_PICTURE_NOTE = (
    "It shows the graph of the first steps. Unroll first for a picture with probabilities."
)


def store_upload(session: Session, name: str, content: bytes) -> Json:
    if len(content) > MAX_UPLOAD_BYTES:
        raise BodyTooLargeError(f"An upload can hold at most {format_bytes(MAX_UPLOAD_BYTES)}.")
    base_name = re.split(r"[/\\]", name)[-1][-_MAX_UPLOAD_NAME_LENGTH:]
    key = session.add_upload(base_name, content)
    return {"upload": key, "is_table": storage.is_data_table(base_name, content)}


@register_method("new")
def create_network(session: Session, revision: int) -> Json:
    return serialize_model(session, session.open_network(revision, "new network", ss.Network([]), ""))


@register_method("example")
def open_example(session: Session, revision: int, name: str) -> Json:
    network = load_any_example(name)
    return serialize_model(session, session.open_network(revision, "open example", network, name))


@register_method("open")
def open_upload(
    session: Session, revision: int, upload: str, format: str | None = None, encoding: str | None = None
) -> Json:
    stream = session.get_upload(upload)
    content = stream.getvalue()
    with collect_warnings() as notes:
        network = load_any(stream, format, encoding, MAX_BYTES)
    return serialize_model(session, session.open_upload(revision, network, stream.name, content), notes)


@register_method("reload")
def reload_network(session: Session, revision: int) -> Json:
    with session.document.lock_version(revision), collect_warnings() as notes:  # in saving's order
        version = session.reload_file(revision)
    return serialize_model(session, version, notes)


@register_method("save")
def save_network(
    session: Session,
    revision: int,
    accept: frozenset[Literal["changed", "lossy"]] = frozenset(),
    name: str | None = None,
) -> Json:
    """Write the network's file or, if it has none, return a download. With `name`, this is Save As."""
    if name is not None:
        storage.validate_file_name(name)
    with session.document.lock_version(revision) as version:
        snapshot = version.snapshot
        if session.get_save_file(snapshot) or (name and session.file):
            losses = session.write_file(accept, name)
            return serialize_model(session, session.document.version, losses)
        save_name = name or session.get_save_name(snapshot)
        format = storage.validate_file_name(save_name) if save_name else "json"
        file_name = save_name or build_file_name(get_title(session, snapshot), format)
        text, losses = storage.serialize_network(snapshot.to_model(), format)
        if losses and "lossy" not in accept:
            raise ConflictError(
                f"Saving as {file_name} loses information. {' '.join(losses)}", reason="lossy"
            )
        session.record_download(name)
        download = build_download(file_name, text, losses)
        return {**serialize_model(session, session.document.version), "download": download}


@register_method("restore_record")
def restore_record(session: Session, revision: int, key: str) -> Json:
    return serialize_model(session, session.restore_record(revision, key))


@register_method("delete_record")
def delete_record(session: Session, key: str) -> Json:
    session.delete_record(key)
    return serialize_model(session, session.document.version)


@register_method("export", is_expensive=True)
def export_network(
    session: Session,
    format: str,
    evidence: JsonEvidence | None = None,
    do: Interventions | None = None,
    posteriors: bool = True,
    strengths: bool = False,
) -> Json:
    snapshot = session.snapshot
    name = build_file_name(get_title(session, snapshot), format)
    if format == "xlsx":
        return build_download(name, *storage.serialize_workbook(snapshot.to_model()))
    if format not in PICTURE_FORMATS:
        return build_download(name, *storage.serialize_network(snapshot.to_model(), format))
    network = snapshot.to_model()
    notes = []
    findings = convert_evidence(evidence) or None
    if isinstance(network, ss.DynamicNetwork):
        findings, do, posteriors, strengths, notes = None, None, False, False, [_DYNAMIC_PICTURE_NOTE]
    if isinstance(network, ss.InfluenceDiagram):
        query = DecisionQuery(network, findings or {}, do)
        network, findings, do = query.diagram, query.evidence or None, None
        posteriors, strengths = posteriors and query.has_strategy, False
    picture = ss.draw(network, findings, do=do or None, posteriors=posteriors, strengths=strengths)
    renderers: dict[str, Callable[[], str | bytes]] = {
        "svg": picture.to_svg,
        "png": picture.to_png,
        "pdf": picture.to_pdf,
        "dot": picture.to_dot,
    }
    return build_download(name, renderers[format](), notes)


def build_file_name(title: str, extension: str) -> str:
    """Return the name of a download, without any character that a file system may reject."""
    stem = re.sub(r"[^\w\- ]+", "_", title).strip(" _")
    return f"{stem[:_MAX_DOWNLOAD_STEM_LENGTH] or 'network'}.{extension}"


def build_download(name: str, content: str | bytes, notes: list[str]) -> Json:
    body = {"text": content} if isinstance(content, str) else {"base64": b64encode(content).decode()}
    return {"name": name, **body, "notes": notes}
