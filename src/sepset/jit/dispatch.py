"""The `Kernel` class, which chooses between a function's interpreted form and its machine code.

Loading machine code takes about 40 ms and compiling a kernel several seconds, which a small job should never
pay. Each kernel therefore accumulates the time that it has run interpreted, and switches once that exceeds
the cost of switching. `SEPSET_JIT=always` or `never` overrides this.

If a kernel cannot be compiled or loaded, small jobs stay interpreted, with one warning, and large jobs raise
`SepsetError` with the cause.
"""

from __future__ import annotations

import os
import sys
from _thread import TIMEOUT_MAX, RLock
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset._utils.memory import require_memory
from sepset._utils.warning_reports import warn_caller
from sepset.errors import SepsetError, TooLarge
from sepset.jit.primitives import DTYPES

if TYPE_CHECKING:
    from sepset.jit.loader import CpuTarget

_INTERPRETER_SLOWDOWN = 400  # the ratio of interpreted to compiled time
# (interpreted seconds, call count): reaching either causes the switch. Many calls indicate a long loop.
_LOAD_THRESHOLD = 0.04, 15
_COMPILE_THRESHOLD = 2.5, 125
_MAX_INTERPRETED_SECONDS = 30.0  # without machine code, a longer job raises an error
# Checked before compiling, because LLVM aborts the process if it runs out of memory.
_NUMBA_IMPORT_BYTES, _COMPILATION_BYTES = 100e6, 50e6

_has_warned = False
_is_compiling = False
_loading_seconds = 0.0
_unregistered_routines: list[tuple[Callable[..., Any], bool]] = []  # (function, whether to inline it)
_lock = RLock()  # held while loading or compiling

if hasattr(os, "register_at_fork"):  # a child process must not inherit a compilation in progress
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def kernel(function: Callable[..., Any]) -> Kernel:
    """Decorate a function that Python calls. Its annotations must be `int`, `float`, `bool` or pointers."""
    return Kernel(function)


def routine[Function: Callable[..., Any]](function: Function) -> Function:
    """Decorate a function that kernels call. It remains a plain function."""
    _unregistered_routines.append((function, False))
    return function


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Decorate a `routine` that is always inlined, such as a small function in a hot loop."""
    _unregistered_routines.append((function, True))
    return function


def get_loading_seconds() -> float:
    """Return the total time that this process has spent on compiling and loading kernels."""
    return _loading_seconds


def is_compiling() -> bool:
    """Return whether any thread is compiling a kernel."""
    return _is_compiling


class Kernel:
    """A function that is called with NumPy arrays, and that indexes them as flat pointers.

    The interpreted form checks bounds, dtypes and contiguity. Machine code checks none of them.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._interpreted_seconds = 0.0
        self._call_count = 0
        self._compiled: Callable[..., Any] | None = None
        self._failure: Exception | None = None

    @property
    def is_compiled(self) -> bool:
        """Whether the machine code is loaded."""
        return self._compiled is not None

    @property
    def has_failed(self) -> bool:
        """Whether the last attempt to compile or load the machine code failed."""
        return self._failure is not None

    def select_implementation(self, cost_ns: float) -> Callable[..., Any]:
        """Return the form to call for a job that takes about `cost_ns` nanoseconds as machine code."""
        if self._compiled is None:
            interpreted_seconds = cost_ns * 1e-9 * _INTERPRETER_SLOWDOWN
            if self._should_use_machine_code(interpreted_seconds):
                if interpreted_seconds > _MAX_INTERPRETED_SECONDS:
                    self.require_compiled()
                return self.load_implementation()
        return self._compiled or self.run_interpreted

    def run_interpreted(self, *arguments: Any) -> Any:
        """Call the kernel as plain Python."""
        start_time = perf_counter()
        result = self._function(*map(_convert_argument, arguments, self._type_names[:-1], strict=True))
        self._interpreted_seconds += perf_counter() - start_time
        return result

    def load_implementation(self) -> Callable[..., Any]:
        """Return the machine code, or the interpreted form if that is disabled or unavailable."""
        global _has_warned
        if self._compiled is None and (cause := self._try_loading()) and not _has_warned:
            _has_warned = True
            message = f"sepset cannot use machine code ({cause}). Small jobs run as plain Python."
            warn_caller(message)
        return self._compiled or self.run_interpreted

    def require_compiled(self) -> None:
        """Load the machine code, unless it is disabled. Raise `SepsetError` with the cause if that fails."""
        if cause := self._try_loading():
            if isinstance(self._failure, TooLarge):
                raise self._failure
            raise SepsetError(
                f"This job needs machine code, which sepset cannot compile or load here ({cause}). "
                "Correct that, or set SEPSET_JIT=never to run it as plain Python, hundreds of times slower."
            ) from self._failure

    def get_file_name(self, target: CpuTarget) -> str:
        """Return the name of the object file for `target`, which changes whenever the machine code would."""
        return f"{self._function.__name__}-{self._fingerprint}-{target.tag}.kernel"

    def compile_object_files(self, targets: Sequence[CpuTarget]) -> list[bytes]:
        """Compile the kernel once, and return an object file for each of `targets`."""
        with _suppress_interrupts():
            from sepset.jit import compiler

            compiler.check_compiler()
            while _unregistered_routines:
                compiler.register_routine(*_unregistered_routines.pop())
        return compiler.compile_object_files(self._function, self._type_names, targets)

    def _should_use_machine_code(self, interpreted_seconds: float) -> bool:
        mode = _get_jit_mode()
        if mode in ("always", "never"):
            return mode == "always"
        self._call_count += 1
        if not _wait_for_lock(interpreted_seconds):
            return False

        def exceeds_threshold(max_seconds: float, max_calls: int) -> bool:
            total_seconds = self._interpreted_seconds + interpreted_seconds
            return total_seconds >= max_seconds or self._call_count >= max_calls

        if exceeds_threshold(*_COMPILE_THRESHOLD):
            return True
        if "sepset.jit.loader" not in sys.modules and not exceeds_threshold(*_LOAD_THRESHOLD):
            return False
        with _lock:
            return self._cached_object_file is not None

    def _try_loading(self) -> str | None:
        """Load or compile the machine code. Return the cause of a failure, or None."""
        global _loading_seconds
        if _get_jit_mode() == "never":
            return None
        with _lock:
            # Only a lack of memory is worth another attempt.
            if self._compiled is None and isinstance(self._failure, TooLarge | None):
                self._failure, start_time = None, perf_counter()
                try:
                    object_file = self._cached_object_file or self._compile_for_host()
                    from sepset.jit import loader

                    self._compiled = loader.load_object_file(self._function.__name__, object_file)
                except Exception as cause:  # Numba, LLVM and the system raise many types
                    self._failure = cause
                _loading_seconds += perf_counter() - start_time
        error = self._failure
        return None if error is None else f"{type(error).__name__}: {error}".splitlines()[0]

    def _compile_for_host(self) -> bytes:
        global _is_compiling
        from sepset.jit.cache import write_object_file
        from sepset.jit.loader import get_host_target

        required_bytes = _COMPILATION_BYTES + (0 if "numba" in sys.modules else _NUMBA_IMPORT_BYTES)
        require_memory(required_bytes, None, "The compiler needs", "Free some memory, or raise the limit.")
        _log_once(
            "sepset is compiling what this job needs. It can take a minute, and is kept for later runs."
        )
        _is_compiling = True
        try:
            (object_file,) = self.compile_object_files([get_host_target()])
        finally:
            _is_compiling = False
        if not write_object_file(self.get_file_name(get_host_target()), object_file):
            _log_once("sepset found no writable directory for compiled code. Set NUMBA_CACHE_DIR to one.")
        return object_file

    @cached_property
    def _cached_object_file(self) -> bytes | None:
        """The best object file that this processor can run, from the wheel or else from the cache."""
        try:
            with _suppress_interrupts():
                from sepset.jit import cache, loader
        except ImportError, OSError:  # LLVM does not load, which `_try_loading` reports once a job needs it
            return None
        for target in loader.get_supported_targets():
            if object_file := cache.read_precompiled_file(self.get_file_name(target)):
                return object_file
        return cache.read_object_file(self.get_file_name(loader.get_host_target()))

    @cached_property
    def _fingerprint(self) -> str:
        from sepset.jit.cache import compute_fingerprint

        return compute_fingerprint(self._function, self._type_names)

    @cached_property
    def _type_names(self) -> list[str]:
        """The name of each parameter's type, followed by that of the result."""
        return [getattr(hint, "__name__", str(hint)) for hint in self._function.__annotations__.values()]


def _get_jit_mode() -> str | None:
    """Return "always" or "never" if the environment overrides the choice of implementation."""
    is_disabled = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")
    return "never" if is_disabled else os.environ.get("SEPSET_JIT")


def _wait_for_lock(timeout_seconds: float) -> bool:
    """Wait until no other thread is loading or compiling. Return False after `timeout_seconds`."""
    if is_free := _lock.acquire(timeout=min(timeout_seconds, TIMEOUT_MAX)):
        _lock.release()
    return is_free


def _convert_argument(argument: Any, type_name: str) -> Any:
    """Convert an argument for the interpreted form, in which a pointer is a flat memoryview."""
    if type_name == "Words":
        return memoryview(argument).cast("i")
    if type_name not in DTYPES:
        return argument.item() if isinstance(argument, np.generic) else argument
    if argument.dtype != DTYPES[type_name] or not argument.flags.c_contiguous:
        raise TypeError(f"a kernel needs a contiguous {DTYPES[type_name]} array, not {argument.dtype}")
    return memoryview(argument.reshape(-1))


@contextmanager
def _suppress_interrupts() -> Iterator[None]:
    """Defer Ctrl-C to the end of the block. An interrupted import leaves Numba unusable."""
    import signal
    import threading

    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    received_signals: list[int] = []
    signal.signal(signal.SIGINT, lambda number, frame: received_signals.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if received_signals:
        raise KeyboardInterrupt


@cache
def _log_once(message: str) -> None:
    import logging

    logging.getLogger("sepset").warning(message)
