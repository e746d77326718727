"""Issue a `SepsetWarning`, or collect the messages of one job without changing the process's filters."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from sepset.errors import SepsetWarning

_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__)) + os.sep
_collected_messages: ContextVar[list[str] | None] = ContextVar("sepset_warnings", default=None)


def warn_caller(message: str) -> None:
    """Issue a `SepsetWarning` that is attributed to the first stack frame outside this package."""
    messages = _collected_messages.get()
    if messages is None:
        warnings.warn(message, SepsetWarning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))
    elif message not in messages:
        messages.append(message)


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Yield a list that receives each distinct message of this thread, which then issues no warning."""
    messages: list[str] = []
    token = _collected_messages.set(messages)
    try:
        yield messages
    finally:
        _collected_messages.reset(token)
