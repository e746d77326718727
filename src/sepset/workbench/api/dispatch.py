"""Handle one API request, independently of the transport."""

import json
import logging
from contextlib import nullcontext

from sepset import progress
from sepset.errors import suggest_choices
from sepset.workbench.advice import restate_message
from sepset.workbench.api.files import store_upload
from sepset.workbench.api.registry import EXPENSIVE_METHODS, METHODS, Json, validate_arguments
from sepset.workbench.errors import BadRequestError, UnknownMethodError, serialize_error
from sepset.workbench.session import Session

_MODEL_FILE_METHODS = ("model", "open", "reload")  # their notes are the warnings of `ss.load`


def handle_request(
    session: Session, method: str, arguments: object, content: bytes | None = None
) -> tuple[int, str]:
    """Call `method`, and return the HTTP status and the JSON text. `content` is the file for `upload`."""
    try:
        response = _dispatch_method(session, method, arguments, content)
        if notes := response.get("notes"):
            is_about_table = method not in _MODEL_FILE_METHODS
            response["notes"] = [restate_message(note, is_about_table=is_about_table) for note in notes]
        return 200, json.dumps(response, allow_nan=False, default=dict)
    except Exception as error:
        status, body = serialize_error(error)
        if status == 500:
            logging.getLogger("sepset").exception("The workbench method %r failed.", method)
        return status, json.dumps(body)


def _dispatch_method(session: Session, method: str, arguments: object, content: bytes | None) -> Json:
    if not isinstance(arguments, dict):
        raise BadRequestError("The arguments must be a JSON object.")
    if method == "upload":
        return store_upload(session, str(arguments.get("name", "")), content or b"")
    if method not in METHODS:
        suggestion = suggest_choices(method, [*METHODS, "upload"])
        raise UnknownMethodError(f"There is no method {method!r}. {suggestion}")
    arguments = dict(arguments)
    job = None if method in ("progress", "cancel") else arguments.pop("job", None)
    with (
        session.jobs.track_job(None if job is None else str(job), method),
        session.computation_semaphore if method in EXPENSIVE_METHODS else nullcontext(),
    ):
        progress.report("Starting", 0, 0)  # raises if the job was cancelled while it was queued
        return METHODS[method](session, **validate_arguments(method, METHODS[method], arguments))
