"""Crash recovery: unsaved work is written to disk after every change.

A recovery record is a directory that holds `model.json` (the network), `canvas.json` (everything else) and a
lock file. A server locks the record that it is writing. An unlocked record can be restored or deleted by any
server that was started on the same model.
"""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from filelock import BaseFileLock, FileLock, Timeout
from platformdirs import user_state_path

from sepset.errors import FormatError
from sepset.formats import files, load_any, save
from sepset.workbench.document import Snapshot, StaticModel
from sepset.workbench.errors import RequestError

_MODEL_FILE, _CANVAS_FILE, _LOCK_FILE = "model.json", "canvas.json", "lock"
_READ_ERRORS = (ValueError, KeyError, TypeError, OSError)


class Draft(msgspec.Struct, frozen=True):
    """Rows that were typed into a grid and are not yet applied to the network.

    Attributes:
        digest: The `Grid.digest` of the grid in which the rows were typed.
        rows: The text of each cell, by row index. None is an unedited cell.
    """

    digest: str
    rows: dict[int, list[str | None]]


type Drafts = Mapping[str, Draft]  # by variable


class UnsavedWork(NamedTuple):
    """The content of a record.

    Attributes:
        fingerprint: Identifies the file content on which the edits are based.
        save_name: The file name that Save As gave to the network, if it is not that of the served file.
    """

    snapshot: Snapshot
    fingerprint: str | None
    drafts: Drafts
    save_name: str | None = None


class RecordSummary(NamedTuple):
    """A restorable record. `key` is the name of its directory, and `modified` a POSIX timestamp."""

    key: str
    title: str
    modified: float
    belongs_in_file: bool


class RecoveryStore:
    """The records of one `origin`: a file's real path, an example's name, or "" for an empty start.

    At most one record is active, which means locked and written by this store.
    """

    def __init__(self, origin: str) -> None:
        state_directory = os.environ.get("SEPSET_STATE_DIR") or user_state_path("sepset", appauthor=False)
        self._root = Path(state_directory, "recovery")
        self._prefix = hashlib.sha256(os.fsencode(origin)).hexdigest()[:16] + "-"
        self._active_directory: Path | None = None
        self._lock: BaseFileLock | None = None
        self._written_network: StaticModel | None = None

    @property
    def active_key(self) -> str | None:
        return self._active_directory.name if self._active_directory else None

    def list_records(self) -> list[RecordSummary]:
        """List the records that no server has locked, newest first."""
        records = []
        for path in self._root.glob(f"{self._prefix}*/{_CANVAS_FILE}"):
            with suppress(OSError), _make_lock(path.parent):  # `Timeout` is an `OSError`
                title, belongs_in_file = "", True
                with suppress(*_READ_ERRORS):  # `read_record` reports the corruption
                    canvas = json.loads(path.read_bytes())
                    title = str(canvas.get("save_name") or canvas["title"])
                    belongs_in_file = bool(canvas["belongs_in_file"]) and not canvas.get("save_name")
                records.append(RecordSummary(path.parent.name, title, path.stat().st_mtime, belongs_in_file))
        return sorted(records, key=lambda record: record.modified, reverse=True)

    def read_record(self, key: str) -> UnsavedWork:
        """Read a record. A corrupt one raises `FormatError`, and is renamed so that nothing overwrites it."""
        directory = self._find_record(key)
        try:
            return _read_directory(directory)
        except _READ_ERRORS as error:
            renamed = directory.rename(directory.with_name(f"damaged-{key}"))
            raise FormatError(f"The unsaved edits in {renamed} cannot be read: {error}") from None

    def delete_record(self, key: str) -> None:
        _delete_directory(self._find_record(key))

    def resume_record(self, key: str) -> None:
        """Make an existing record active, unless another server has locked or deleted it."""
        if (self._root / key / _CANVAS_FILE).exists():
            with suppress(Timeout):
                self._lock_directory(self._root / key)

    def write_active_record(self, work: UnsavedWork) -> None:
        """Write `work` to the active record, which is created if there is none."""
        if self._active_directory is None:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock_directory(Path(tempfile.mkdtemp(prefix=self._prefix, dir=self._root)))
        assert self._active_directory is not None
        snapshot = work.snapshot
        if snapshot.network is not self._written_network:
            save(snapshot.model, self._active_directory / _MODEL_FILE)
            self._written_network = snapshot.network
        canvas = {
            "positions": snapshot.positions,
            "title": snapshot.title,
            "belongs_in_file": snapshot.belongs_in_file,
            "unsettled": snapshot.unsettled_arcs,
            "fingerprint": work.fingerprint,
            "save_name": work.save_name,
            "drafts": msgspec.to_builtins(work.drafts),
        }
        files.write_text(self._active_directory / _CANVAS_FILE, [json.dumps(canvas)])

    def discard_active_record(self) -> None:
        if (directory := self._active_directory) is None:
            return
        # Invalidate the record while it is locked, so that no other server restores it.
        (directory / _CANVAS_FILE).unlink(missing_ok=True)
        self.release_active_record()
        _delete_directory(directory)

    def release_active_record(self) -> None:
        """Unlock the active record, and leave it on disk."""
        if self._lock is not None:
            self._lock.release()
        self._active_directory = self._lock = self._written_network = None

    def _find_record(self, key: str) -> Path:
        if all(record.key != key for record in self.list_records()):
            raise RequestError(f"There is no recovery record {key!r}. Another server may have restored it.")
        return self._root / key

    def _lock_directory(self, directory: Path) -> None:
        lock = _make_lock(directory)
        lock.acquire()
        self._active_directory, self._lock = directory, lock


def _make_lock(directory: Path) -> BaseFileLock:
    return FileLock(directory / _LOCK_FILE, timeout=0, thread_local=False)


def _delete_directory(directory: Path) -> None:
    (directory / _CANVAS_FILE).unlink(missing_ok=True)
    shutil.rmtree(directory, ignore_errors=True)


def _read_directory(directory: Path) -> UnsavedWork:
    network = load_any(directory / _MODEL_FILE, None, None, files.MAX_BYTES)
    canvas = json.loads((directory / _CANVAS_FILE).read_bytes())
    positions = {name: (x, y) for name, (x, y) in canvas["positions"].items()}
    if positions.keys() != set(network):  # the server stopped between writing the two files
        defaults = Snapshot.from_network(network).positions
        positions = {name: positions.get(name, defaults[name]) for name in network}
    unsettled_arcs = tuple((parent, child) for parent, child in canvas.get("unsettled", ()))
    snapshot = Snapshot.from_positions(
        network, positions, canvas["title"], canvas["belongs_in_file"], unsettled_arcs
    )
    drafts = msgspec.convert(canvas.get("drafts", {}), dict[str, Draft], str_keys=True)
    return UnsavedWork(snapshot, canvas["fingerprint"], drafts, canvas.get("save_name"))


class Autosave:
    """The policy that decides which record is written, retained or deleted as the document changes.

    Work that was restored from a record, or replaced by a reload, stays on disk until it is saved or
    discarded, even while another network is open. Any other work has a record only while it is open and
    unsaved.

    Attributes:
        records: The unsaved work that is on disk and is not open.
    """

    def __init__(self, store: RecoveryStore) -> None:
        self._store = store
        self._lineage_id: int | None = None
        self._retained_keys: dict[int, str] = {}  # by lineage ID
        self.records = store.list_records()

    def update_record(self, work: UnsavedWork, *, is_saved: bool) -> None:
        """Write the record of `work`, which is now open, or delete the record if `work` is saved."""
        lineage_id = work.snapshot.lineage_id
        if lineage_id != self._lineage_id:
            self._switch_record(lineage_id)
        if is_saved:
            self._store.discard_active_record()
            self._retained_keys.pop(lineage_id, None)
        else:
            self._store.write_active_record(work)

    def restore_record(self, key: str) -> UnsavedWork:
        """Read a record in order to open it. The unsaved work that it replaces is retained."""
        try:
            work = self._store.read_record(key)
        finally:
            self.records = self._store.list_records()
        self._remove_retained_key(key)
        self.retain_active_record()
        self._retained_keys[work.snapshot.lineage_id] = key
        return work

    def retain_active_record(self) -> None:
        """Keep the record of the open work, if it has one, when another network is opened."""
        if self._lineage_id is not None and self._store.active_key is not None:
            self._retained_keys[self._lineage_id] = self._store.active_key

    def delete_record(self, key: str) -> None:
        try:
            self._store.delete_record(key)
        finally:
            self.records = self._store.list_records()
        self._remove_retained_key(key)

    def close(self) -> None:
        self._store.release_active_record()

    def _switch_record(self, lineage_id: int) -> None:
        if self._lineage_id in self._retained_keys:
            self._store.release_active_record()
        else:
            self._store.discard_active_record()
        self._lineage_id = lineage_id
        if lineage_id in self._retained_keys:
            self._store.resume_record(self._retained_keys[lineage_id])
        self.records = self._store.list_records()

    def _remove_retained_key(self, key: str) -> None:
        self._retained_keys = {
            lineage_id: other for lineage_id, other in self._retained_keys.items() if other != key
        }
