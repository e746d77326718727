"""The workbench's JSON API. `docs/workbench-api.md` specifies each method."""

# Importing these modules registers their methods.
from sepset.workbench.api import (  # noqa: F401
    analyses,
    attached_data,
    clipboard,
    continuous,
    decisions,
    editing,
    files,
    learning,
    model,
    queries,
    scenarios,
    table_scoring,
    temporal,
)
from sepset.workbench.api.dispatch import handle_request
from sepset.workbench.api.queries import JsonEvidence, convert_evidence
from sepset.workbench.api.registry import EXPENSIVE_METHODS, MAX_UPLOAD_BYTES, METHODS

__all__ = [
    "EXPENSIVE_METHODS",
    "MAX_UPLOAD_BYTES",
    "METHODS",
    "JsonEvidence",
    "convert_evidence",
    "handle_request",
]
