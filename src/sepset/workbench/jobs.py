"""The progress and the cancellation of API calls."""

import secrets
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Lock

from sepset import progress
from sepset.workbench.errors import JobCancelledError, serialize_error

_MAX_JOB_COUNT = 256


@dataclass
class Job:
    """The progress of one API call. The fields are the response of the `progress` method."""

    task: str = ""
    done: float = 0.0
    total: float = 0.0
    cancelled: bool = False
    finished: bool = False
    error_message: str = ""

    def record_progress(self, task: str, done: float, total: float) -> None:
        """Store a progress report. If the job is cancelled, raise instead, which stops the computation."""
        if self.cancelled:
            raise JobCancelledError("The job was cancelled, and nothing was changed.")
        self.task, self.done, self.total = task, float(done), float(total)


class JobRegistry:
    """Jobs by name: all that are running, and the most recently used of the others."""

    def __init__(self) -> None:
        self._recent: OrderedDict[str, Job] = OrderedDict()
        self._running: dict[str, tuple[str, Job]] = {}  # name -> (method, job)
        self._lock = Lock()

    def __getitem__(self, name: str) -> Job:
        """Return the job `name`. It is created if unknown, since a cancellation can precede its call."""
        with self._lock:
            job = self._recent.setdefault(name, self._running[name][1] if name in self._running else Job())
            self._recent.move_to_end(name)
            if len(self._recent) > _MAX_JOB_COUNT:
                self._recent.popitem(last=False)
            return job

    def find_running_job(self, method: str) -> str | None:
        """Return the name of the oldest job that is running `method` and is not cancelled."""
        with self._lock:
            for name, (job_method, job) in self._running.items():
                if job_method == method and not job.cancelled:
                    return name
        return None

    @contextmanager
    def track_job(self, name: str | None, method: str) -> Iterator[None]:
        """Record the progress and the outcome of a call. If `name` is None, a random name is used."""
        name, job = (secrets.token_hex(8), Job()) if name is None else (name, self[name])
        with self._lock:
            job.finished, job.error_message = False, ""
            self._running[name] = method, job
        try:
            with progress.listening(job.record_progress):
                yield
        except Exception as error:
            job.error_message = serialize_error(error)[1]["error"]["message"]
            raise
        finally:
            with self._lock:
                job.finished = True
                self._running.pop(name, None)
