"""The thread pool for parallel work, and pools of scratch buffers. Kernels release the GIL while they run."""

from __future__ import annotations

import os
from _thread import allocate_lock, get_ident
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING

from sepset import progress
from sepset._utils.resource_limits import count_processors

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

_MAX_THREADS = 16
_POLL_SECONDS = 0.1
_is_single_threaded = ContextVar("sepset_single_threaded", default=False)


@cache
def get_thread_count() -> int:
    """Return `SEPSET_THREADS`, or else the number of processors that this process may use."""
    configured = os.environ.get("SEPSET_THREADS", "")
    if configured.isdecimal():
        return max(int(configured), 1)
    return min(count_processors(), _MAX_THREADS)


@cache
def _get_thread_pool() -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(max(get_thread_count() - 1, 1), thread_name_prefix="sepset")


if hasattr(os, "register_at_fork"):  # a child process inherits no threads
    os.register_at_fork(after_in_child=_get_thread_pool.cache_clear)


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Make `run_in_parallel` sequential inside the block, as in a cluster task, which has its own threads."""
    token = _is_single_threaded.set(True)
    try:
        yield
    finally:
        _is_single_threaded.reset(token)


def run_in_parallel(
    run_task: Callable[[int], object],
    task_count: int,
    *,
    max_threads: int | None = None,
    task_name: str = "",
) -> None:
    """Call `run_task(index)` for each index below `task_count`, on this thread and others.

    Progress is reported as `task_name`, if one is given. After an error or Ctrl-C, no further task starts.
    """
    pending = list(range(task_count - 1, -1, -1))

    def run_pending_tasks(reports_progress: bool) -> None:
        try:
            while True:
                try:
                    index = pending.pop()
                except IndexError:
                    return
                run_task(index)
                if reports_progress:
                    progress.report(task_name, index, task_count)
        finally:
            pending.clear()

    thread_count = 1 if _is_single_threaded.get() else min(max_threads or get_thread_count(), task_count)
    futures = []
    try:
        for _ in range(thread_count - 1):
            futures.append(_get_thread_pool().submit(run_pending_tasks, False))
    except RuntimeError:  # no thread can start, as during interpreter shutdown
        pass
    run_pending_tasks(bool(task_name))
    for future in futures:
        if not future.cancel():  # waiting only for started futures keeps nested calls from deadlocking
            future.result()
    if task_name and task_count:
        progress.report(task_name, task_count, task_count)


def run_cancellable[Result](
    run: Callable[[], Result], cancel: Callable[[], object], task_name: str
) -> Result:
    """Call `run` on another thread, so that Ctrl-C or a progress callback can interrupt this one.

    After such an interruption, `cancel` is called, and must make `run` return soon.
    """
    from concurrent.futures import ThreadPoolExecutor, wait

    with ThreadPoolExecutor(1, thread_name_prefix="sepset") as pool:
        future = pool.submit(run)
        try:
            while wait([future], _POLL_SECONDS).not_done:
                progress.report(task_name, 0, 0)
        except BaseException:
            cancel()
            raise
    return future.result()


class _TaskCancelledError(Exception):
    """Stops a task on another thread after the calling thread has raised an error."""


def map_in_parallel[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    item_count: int,
    task_name: str,
    max_threads: int,
) -> list[Result]:
    """Return `function(item)` for each of `item_count` items, in order. It suits long calls.

    Items are generated in order, and only as threads become free. After an error or Ctrl-C on the calling
    thread, the other threads stop at their next progress report.
    """
    numbered_items, lock, is_cancelled = enumerate(items), allocate_lock(), False
    results: dict[int, Result] = {}
    # The remaining items are fewer than the threads, so their calls may use the idle ones.
    single_threaded_count = item_count - item_count % get_thread_count() if max_threads > 1 else 0
    calling_thread = get_ident()

    def check_cancellation(*_: object) -> None:
        if is_cancelled:
            raise _TaskCancelledError

    def run_next_item(_: int) -> None:
        with lock:
            index, item = next(numbered_items)
        with (
            use_single_thread() if index < single_threaded_count else nullcontext(),
            progress.report_as_subtask(task_name, len(results), item_count)
            if get_ident() == calling_thread
            else progress.listening(check_cancellation),
        ):
            results[index] = function(item)

    progress.report(task_name, 0, item_count)
    try:
        run_in_parallel(run_next_item, item_count, max_threads=max_threads, task_name=task_name)
    finally:
        is_cancelled = True
    return [results[index] for index in range(item_count)]


def acquire_buffer[Item](pool: list[Item], allocate: Callable[[], Item]) -> Item:
    """Pop a buffer from `pool`, or allocate one. Append it after use: reuse avoids page faults."""
    try:
        return pool.pop()
    except IndexError:
        return allocate()


def acquire_sized_buffer[Buffer: Sized](
    pool: list[Buffer], size: int, allocate: Callable[[], Buffer]
) -> Buffer:
    """Acquire a buffer of at least `size` items. A pooled buffer that is too short is discarded."""
    buffer = acquire_buffer(pool, allocate)
    return buffer if len(buffer) >= size else allocate()
