"""The executor for a Dask cluster.

Every partition is the result of a task, so the scheduler can recompute the partitions of a lost worker.
Reductions follow the order of the partitions, so results do not depend on which worker holds them.
"""

import asyncio
import pickle
import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial, reduce
from itertools import batched, islice
from typing import Any

from sepset import progress
from sepset._utils.threads import use_single_thread
from sepset._utils.warning_reports import warn_caller
from sepset.errors import DataError, SepsetError
from sepset.tables.executors.base import CallArguments, Executor, Partitions, identity
from sepset.tables.executors.local import LOCAL_EXECUTOR, serialize_partition

_CONNECT_TIMEOUT_SECONDS = 5
_REDUCTION_FAN_IN = 16
_SUBMIT_BATCH_SIZE = 512  # for calls whose data is already on the cluster
_UPLOAD_BATCH_SIZE = 4  # for calls whose arguments may contain rows


def connect_to_cluster(scheduler: Any) -> ClusterExecutor:
    """Return an executor for `scheduler`: a Dask client, a Dask cluster or a scheduler's address."""
    try:
        from distributed import Client
    except ImportError:
        raise SepsetError(
            "A cluster needs Dask. Install it with: pip install 'dask[dataframe,distributed]'"
        ) from None
    if isinstance(scheduler, Client):
        return ClusterExecutor(scheduler)
    address = getattr(scheduler, "scheduler_address", scheduler)
    if not isinstance(address, str) or not address.strip():
        raise SepsetError(
            f"scheduler must be an address such as tcp://host:8786, or a client, but got {address!r}."
        )
    try:
        with ThreadPoolExecutor(1) as pool:  # a notebook's main thread already runs an event loop
            pool.submit(asyncio.run, _verify_scheduler(address)).result()
        client = Client(address, timeout=2 * _CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except Exception as error:  # another service at that address can cause any error
        cause = str(error.__cause__ or error).rpartition(">: ")[2] or "no response"
        raise SepsetError(
            f"Cannot reach a Dask scheduler at {address} ({cause}). Check that it is running there."
        ) from None
    executor = ClusterExecutor(client)
    weakref.finalize(executor, client.close)
    return executor


async def _verify_scheduler(address: str) -> None:
    """Check that a scheduler responds. `Client` hangs on a port that is open but unresponsive."""
    from distributed import Security, rpc

    async with rpc(address, connection_args=Security().get_connection_args("client")) as peer:
        response = await asyncio.wait_for(peer.identity(), _CONNECT_TIMEOUT_SECONDS)
    if response["type"] != "Scheduler":
        raise ValueError(f"the address belongs to a {response['type']}")


def get_default_executor() -> Executor:
    """Return an executor for Dask's current client, or the local executor if there is no client."""
    if "distributed" not in sys.modules:
        return LOCAL_EXECUTOR
    from distributed import Client

    try:
        return ClusterExecutor(Client.current())
    except ValueError:
        return LOCAL_EXECUTOR


def build_read_error(location: int | str | None, error: BaseException) -> DataError:
    """Describe a failure to compute a Dask frame. `location` is a partition's index or file, if known."""
    subject = "The Dask frame" if location is None else f"The Dask frame's partition in {location}"
    if isinstance(location, int):
        subject = f"Partition {location} of the Dask frame (counting from 0)"
    cause = str(error).strip().partition("\n")[0]
    return DataError(f"{subject} cannot be read: {type(error).__name__}: {cause}")


class ClusterExecutor(Executor):
    """Runs calls on the workers of a Dask client. A partition's handle is a Dask future."""

    is_remote = True

    def __init__(self, client: Any) -> None:
        if client.status != "running":
            raise SepsetError(f"The Dask client is {client.status}. Connect a new one.")
        self._client, self._address = client, client.scheduler.address
        self._thread_count = sum(client.nthreads().values())
        if not self._thread_count:
            message = f"The scheduler at {self._address} has no workers yet. Tasks will wait for one."
            warn_caller(message)

    def run_calls[Result](
        self,
        function: Callable[..., Result],
        calls: Iterable[CallArguments],
        task_name: str = "",
        call_count: int = 0,
    ) -> Iterator[Result]:
        # A bounded prefetch keeps unread results from accumulating on the workers.
        prefetch_count, remaining_calls, done_count = 4 * max(self._thread_count, 2), iter(calls), 0
        pending: deque[Any] = deque()
        while True:
            if len(pending) <= prefetch_count // 2:
                pending += self._submit_calls(function, islice(remaining_calls, prefetch_count))
            if not pending:
                return
            with self._translate_errors(pending[0], done_count):
                result = pending.popleft().result()
            done_count += 1
            if task_name and call_count:
                progress.report(task_name, done_count, call_count)
            yield result

    def store_results[Result](
        self,
        function: Callable[..., Result],
        calls: Iterable[CallArguments],
        task_name: str = "",
        call_count: int = 0,
    ) -> Partitions[Result]:
        futures = self._submit_calls(partial(_store_result, function), calls)
        self._wait_for(futures, task_name)
        return Partitions(self, futures)

    def reduce_results(
        self,
        function: Callable[..., Any],
        calls: Sequence[CallArguments],
        combine: Callable[[Any, Any], Any],
        finalize: Callable[[Any], Any],
        task_name: str,
    ) -> Any:
        futures = self._submit_calls(function, calls)
        while len(futures) > _REDUCTION_FAN_IN:
            groups = batched(futures, _REDUCTION_FAN_IN, strict=False)
            futures = self._submit_calls(_reduce_group, [(combine, identity, *group) for group in groups])
        if finalize is not identity:  # run it on a worker, since it shrinks the result to be transferred
            futures = self._submit_calls(_reduce_group, [(combine, finalize, *futures)])
        self._wait_for(futures, task_name)
        with self._translate_errors():
            return reduce(combine, self._client.gather(futures))

    def persist_values(self, delayed_values: list[Any]) -> list[Any]:
        """Start computing `delayed_values`, and keep the results on the workers."""
        with self._translate_errors():
            return list(self._client.persist(delayed_values))

    def _submit_calls(self, function: Callable[..., Any], calls: Iterable[CallArguments]) -> list[Any]:
        import dask
        from dask.delayed import Delayed
        from distributed import Future

        futures: list[Any] = []
        remaining_calls, dask_types = iter(calls), (Future, Delayed)
        for first_call in remaining_calls:
            has_dependencies = any(isinstance(value, dask_types) for value in first_call)
            batch_size = _SUBMIT_BATCH_SIZE if has_dependencies else _UPLOAD_BATCH_SIZE
            batch = [first_call, *islice(remaining_calls, batch_size - 1)]
            tasks = [_RemoteCall(function, call, dask_types) for call in batch]
            dependencies = [[value for value in call if isinstance(value, dask_types)] for call in batch]
            # Rows are embedded in tasks deliberately: scattered data would be lost with its worker.
            with (
                self._translate_errors(),
                dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}),
            ):
                if any(isinstance(value, Delayed) for value in first_call):
                    execute = dask.delayed(_execute_frame_call)
                    delayed_calls = list(map(execute, tasks, dependencies, strict=True))
                    futures += self._client.compute(delayed_calls, optimize_graph=False)
                else:
                    key = _get_task_prefix(function)
                    futures += self._client.map(_execute_call, tasks, dependencies, pure=False, key=key)
        return futures

    def _wait_for(self, futures: list[Any], task_name: str) -> None:
        for index, future in enumerate(futures):
            with self._translate_errors(future, index):
                if future.exception() is not None or future.cancelled():
                    future.result()
            if task_name:
                progress.report(task_name, index + 1, len(futures))

    @contextmanager
    def _translate_errors(self, future: Any = None, call_index: int = 0) -> Iterator[None]:
        """Replace Dask's exceptions with errors that name the cause and the remedy."""
        from distributed import KilledWorker
        from distributed.client import ClosedClientError
        from distributed.comm import CommClosedError

        try:
            yield
        except _RemoteCallError as error:
            raise error.args[0] from None
        except KilledWorker:
            raise SepsetError(
                f"Workers of the cluster at {self._address} crashed repeatedly on the same partition. "
                "Give them more memory, or use smaller partitions."
            ) from None
        except CancelledError, ClosedClientError, CommClosedError:
            raise SepsetError(
                f"The Dask scheduler at {self._address} disconnected or cancelled the tasks."
            ) from None
        except SepsetError, MemoryError:
            raise
        except ModuleNotFoundError as error:
            raise SepsetError(
                f"The cluster at {self._address} lacks the package {error.name}. Install the client's "
                "package versions on its scheduler and workers."
            ) from None
        except Exception as error:  # from a dependency, since `_execute_call` wraps its own errors
            if future is None or not future.key.startswith(_execute_frame_call.__name__):
                raise
            raise build_read_error(call_index, error) from error


class _RemoteCallError(Exception):
    """Wraps an exception from `_execute_call`, to distinguish it from those of Dask."""


class _SerializedPayload:
    """An object that is transferred as bytes. Dask would deliver its arrays unaligned or read-only."""

    def __getstate__(self) -> bytes:
        import cloudpickle

        return bytes(cloudpickle.dumps(vars(self), protocol=4))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))


class _RemoteCall(_SerializedPayload):
    """A call without its Dask dependencies. Dask would interpret plain lists and tuples as task graphs."""

    def __init__(
        self, function: Callable[..., Any], call: CallArguments, dask_types: tuple[type, ...]
    ) -> None:
        self.function = function
        self.dependency_indices = [index for index, value in enumerate(call) if isinstance(value, dask_types)]
        self.arguments = [None if isinstance(value, dask_types) else value for value in call]


class _StoredPartition(_SerializedPayload):
    """A partition that reports its size, which Dask uses for task placement and spilling."""

    def __init__(self, partition: object) -> None:
        self.partition = partition
        self._size_bytes = sum(buffer.nbytes for buffer in serialize_partition(partition))

    def __sizeof__(self) -> int:
        return self._size_bytes


def _execute_call(call: _RemoteCall, dependencies: list[Any]) -> Any:
    arguments = list(call.arguments)
    for index, value in zip(call.dependency_indices, dependencies, strict=True):
        arguments[index] = value.partition if isinstance(value, _StoredPartition) else value
    try:
        with use_single_thread():
            return call.function(*arguments)
    except SepsetError:
        raise
    except Exception as error:
        raise _RemoteCallError(error) from error


def _execute_frame_call(call: _RemoteCall, dependencies: list[Any]) -> Any:
    """Execute a call that depends on a Dask frame. `_translate_errors` recognises it by this name."""
    return _execute_call(call, dependencies)


def _get_task_prefix(function: Callable[..., Any]) -> str:
    """Return a task name for `function`. Dask estimates durations by name, for work stealing."""
    if isinstance(function, partial) and function.func is _store_result:
        function = function.args[0]
    return f"sepset_{getattr(function, '__name__', 'job').strip('_')}"


def _store_result(function: Callable[..., Any], *arguments: Any) -> _StoredPartition:
    return _StoredPartition(function(*arguments))


def _reduce_group(combine: Callable[[Any, Any], Any], finalize: Callable[[Any], Any], *results: Any) -> Any:
    return finalize(reduce(combine, results))
