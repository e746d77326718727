"""The error types of the workbench's API, and the JSON representation of any error."""

from typing import Any

from sepset.errors import DataError, ImpossibleEvidence, SepsetError
from sepset.workbench.advice import restate_message


class RequestError(SepsetError):
    """A request cannot be fulfilled.

    Attributes:
        status: The HTTP status.
        type_name: The `type` field of the response, as listed in `docs/workbench-api.md`.
        details: Additional fields of the response.
    """

    status, type_name = 422, "Refusal"

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.details = details


class BadRequestError(RequestError):
    status, type_name = 400, "BadRequest"


class ForbiddenError(RequestError):
    status, type_name = 403, "Forbidden"


class UnknownMethodError(RequestError):
    status, type_name = 404, "UnknownMethod"


class ConflictError(RequestError):
    """The request would overwrite a change that the client has not seen. `reason` gives its kind."""

    status, type_name = 409, "Conflict"


class JobCancelledError(RequestError):
    status, type_name = 409, "Cancelled"


class BodyTooLargeError(RequestError):
    status, type_name = 413, "BodyTooLarge"


class BadRowsError(RequestError):
    """Rows of a grid are invalid. `rows` gives the index, sum and problem of each."""

    type_name = "BadRows"


class NeedsUnrollingError(RequestError):
    type_name = "NeedsUnrolling"

    def __init__(self) -> None:
        super().__init__("This needs a static network. Unroll makes one from this dynamic network.")


def describe_os_error(error: OSError) -> str:
    """Return the file name and the cause as a sentence, without the error number."""
    prefix = f"{error.filename}: " if error.filename else ""
    return f"{prefix}{error.strerror or error}."


def serialize_error(error: Exception) -> tuple[int, dict[str, Any]]:
    """Return the HTTP status and the response body that report `error`."""
    status, type_name, message, details = RequestError.status, type(error).__name__, str(error), {}
    if isinstance(error, RequestError):
        status, type_name, details = error.status, error.type_name, error.details
    elif isinstance(error, ImpossibleEvidence):
        details = {"findings": [*dict.fromkeys((*error.interventions, *error.findings))]}
    elif isinstance(error, OSError):
        message = describe_os_error(error)
    elif isinstance(error, MemoryError):
        message = "The machine ran out of memory."
    elif not isinstance(error, SepsetError):
        status, message = 500, f"Internal error in sepset; nothing was changed: {error!r}"
    if isinstance(error, SepsetError) and not isinstance(error, RequestError):
        message = restate_message(message, is_about_table=isinstance(error, DataError))
    return status, {"error": {"type": type_name, "message": message, **details}}
