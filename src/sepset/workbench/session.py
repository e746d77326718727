"""The server-side state of one workbench: its document, model file, drafts, uploads and jobs."""

import io
import secrets
from collections.abc import Callable, Collection
from dataclasses import replace
from threading import BoundedSemaphore

from sepset.errors import FormatError
from sepset.formats import AnyModel
from sepset.formats.registry import list_output_formats
from sepset.workbench.document import DocumentVersion, NetworkDocument, Snapshot, StaticModel
from sepset.workbench.errors import (
    ConflictError,
    RequestError,
    describe_os_error,
)
from sepset.workbench.jobs import JobRegistry
from sepset.workbench.learning.attachment import Attachment
from sepset.workbench.recovery import Autosave, Draft, Drafts, RecordSummary, RecoveryStore, UnsavedWork
from sepset.workbench.storage import ModelFile, get_file_stem, is_written_by_sepset

_MAX_UPLOAD_COUNT = 2
_MAX_CONCURRENT_COMPUTATIONS = 4


class Session:
    """One workbench, shared by all its clients.

    Args:
        network: The network to open.
        title: The name of the file or example that the network came from.
        file: The file that saving writes. Save As writes other files in its directory.
        recovery: The store of unsaved edits. The newest record of an earlier server is restored.
        notes: Messages for the user, shown until the first change.

    Attributes:
        notes_revision: The revision to which `notes` apply.
        recovery_warning: Why the last write of the recovery record failed, or "".
        on_change: Called with each new version of the document.
    """

    def __init__(
        self,
        network: AnyModel,
        title: str = "",
        file: ModelFile | None = None,
        recovery: RecoveryStore | None = None,
        notes: tuple[str, ...] = (),
    ) -> None:
        self.file, self.notes = file, notes
        self.jobs = JobRegistry()
        self.computation_semaphore = BoundedSemaphore(_MAX_CONCURRENT_COMPUTATIONS)
        self.recovery_warning = ""
        self.on_change: Callable[[DocumentVersion], None] = lambda version: None
        self._has_writable_file = file is not None and file.format is not None
        self._autosave = Autosave(recovery) if recovery else None
        self._uploads: tuple[tuple[str, str, bytes], ...] = ()  # (key, file name, content)
        self._drafts: dict[int, Drafts] = {}  # by lineage ID
        self._save_names: dict[int, str] = {}  # by lineage ID
        self._sibling_files: dict[str, ModelFile] = {}  # by name
        keep_positions = file is not None and file.is_written_by_sepset(network)
        snapshot = Snapshot.from_network(
            network, title, self._has_writable_file, keep_positions=keep_positions
        )
        # By lineage ID, the fingerprint of the file content on which the lineage is based.
        self._fingerprints = {snapshot.lineage_id: file.fingerprint if file else None}
        self.document = NetworkDocument(snapshot, self._handle_change)
        self._restore_newest_record()
        self.notes_revision = self.document.version.revision

    @property
    def snapshot(self) -> Snapshot:
        return self.document.version.snapshot

    @property
    def network(self) -> StaticModel:
        """The open network, for inference. Raises `NeedsUnrollingError` if it is dynamic."""
        return self.document.version.query_network

    def close(self) -> None:
        if self._autosave is not None:
            self._autosave.close()

    # Opening and saving

    def open_network(
        self,
        revision: int | None,
        action: str,
        network: AnyModel,
        title: str,
        *,
        is_unsaved: bool = False,
        keep_positions: bool = False,
        attachment: Attachment | None = None,
    ) -> DocumentVersion:
        """Open another network. It is saved to `file` only if that does not exist yet."""
        belongs_in_file = self.file is not None and self.file.fingerprint is None
        # Positions that came from this canvas, as through `Workbench.network`, are already in its scale.
        positions = self.snapshot.positions
        keep_positions |= all(node.position in (None, positions.get(node.name)) for node in network.nodes)
        snapshot = Snapshot.from_network(network, title, belongs_in_file, keep_positions=keep_positions)
        snapshot = replace(snapshot, attachment=attachment)
        if is_unsaved or belongs_in_file:
            return self.document.apply_edit(revision, action, lambda _: snapshot)
        return self.document.open_snapshot(revision, action, snapshot)

    def open_upload(self, revision: int, network: AnyModel, name: str, content: bytes) -> DocumentVersion:
        """Open the network of an uploaded file. If the upload is identical to `file`, saving writes that."""
        title, keep_positions = get_file_stem(name), is_written_by_sepset(network, name, content)
        with self.document.lock_version(revision):
            if self.file is None or not self.file.match_upload(name, content):
                return self.open_network(revision, "open file", network, title, keep_positions=keep_positions)
            snapshot = Snapshot.from_network(network, title, True, keep_positions=keep_positions)
            self._fingerprints[snapshot.lineage_id] = self.file.fingerprint
            return self.document.open_snapshot(revision, "open file", snapshot)

    def get_save_name(self, snapshot: Snapshot) -> str | None:
        """Return the file name that Save As last gave to the lineage of `snapshot`."""
        return self._save_names.get(snapshot.lineage_id)

    def get_save_file(self, snapshot: Snapshot) -> ModelFile | None:
        """Return the file that saving `snapshot` writes, or None if it produces a download."""
        if self.file is None:
            return None
        if name := self.get_save_name(snapshot):
            return self._get_sibling_file(name)
        if snapshot.dynamic is not None and self.file.format not in list_output_formats(snapshot.dynamic):
            return None
        # A new file belongs to the first network that is saved in it.
        is_owner = self._fingerprints.get(snapshot.lineage_id) is not None or not self.file.was_written
        return self.file if snapshot.belongs_in_file and self._has_writable_file and is_owner else None

    def get_reload_file(self, snapshot: Snapshot) -> ModelFile | None:
        """Return the file that reloading reads: that of `snapshot` or else `file`, if it has ever existed."""
        file = self.get_save_file(snapshot) or self.file
        return file if file and file.fingerprint else None

    def write_file(self, accept: Collection[str], name: str | None = None) -> list[str]:
        """Save the current snapshot in its file or, from now on, in the file `name` beside `file`.

        The caller must hold the document's lock. See `ModelFile.write_network` for `accept` and the result.
        """
        snapshot = self.snapshot
        lineage_id, old_file = snapshot.lineage_id, self.get_save_file(snapshot)
        file = old_file if name is None else self._get_sibling_file(name)
        assert file is not None
        self._check_inside_directory(file)
        fingerprint = self._fingerprints.get(lineage_id) if file is old_file else None
        losses = file.write_network(snapshot.to_model(), accept, fingerprint)
        self._fingerprints[lineage_id] = file.fingerprint
        if name is not None:
            self._save_names[lineage_id] = name
        self.document.mark_saved(lambda other: self.get_save_file(other) is file)
        return losses

    def record_download(self, name: str | None) -> None:
        """Mark the current snapshot as saved by a download. Later downloads reuse `name`."""
        if name is not None:
            self._save_names[self.snapshot.lineage_id] = name
        self.document.mark_saved(lambda other: False)

    def reload_file(self, revision: int) -> DocumentVersion:
        """Open the current content of the file. Unsaved work becomes a recovery record."""
        with self.document.lock_version(revision) as version:
            if (file := self.get_reload_file(version.snapshot)) is None:
                raise RequestError("This network has no file to reload. Use Open instead.")
            self._check_inside_directory(file)
            network, keep_positions = file.read_network()
            title = get_file_stem(file.path.name)
            snapshot = Snapshot.from_network(network, title, file is self.file, keep_positions=keep_positions)
            self._fingerprints[snapshot.lineage_id] = file.fingerprint
            if file is not self.file:
                self._save_names[snapshot.lineage_id] = file.path.name
            if self._autosave is not None:
                self._autosave.retain_active_record()
            return self.document.open_snapshot(revision, "reload", snapshot)

    def _get_sibling_file(self, name: str) -> ModelFile:
        """Return the file `name` in the directory of `file`. The name must have been validated."""
        assert self.file is not None
        if name == self.file.path.name and self._has_writable_file:
            return self.file
        if name not in self._sibling_files:
            self._sibling_files[name] = ModelFile(str(self.file.path.with_name(name)))
        return self._sibling_files[name]

    def _check_inside_directory(self, file: ModelFile) -> None:
        """Raise if a name that a client chose leads to anything but a regular file in the directory."""
        path = file.path
        if file is not self.file and (path.is_symlink() or (path.exists() and not path.is_file())):
            raise RequestError(f"{path.name} is a link, a directory or a device. Choose another name.")

    # Uploads

    def add_upload(self, name: str, content: bytes) -> str:
        """Store an uploaded file, evicting the oldest if necessary, and return its key."""
        key = secrets.token_hex(8)
        self._uploads = (*self._uploads, (key, name, content))[-_MAX_UPLOAD_COUNT:]
        return key

    def get_upload(self, key: str) -> io.BytesIO:
        """Return an upload as a stream. Its `name` is a label, and is never used as a path."""
        for upload_key, name, content in self._uploads:
            if upload_key == key:
                stream = io.BytesIO(content)
                stream.name = name
                return stream
        raise RequestError("That upload has expired. Choose the file again.")

    # Drafts and recovery

    @property
    def recovery_records(self) -> list[RecordSummary]:
        """The unsaved work that can be restored and is not open."""
        return self._autosave.records if self._autosave else []

    def get_drafts(self, snapshot: Snapshot) -> Drafts:
        return self._drafts.get(snapshot.lineage_id, {})

    def set_draft(self, lineage_id: int, variable: str, draft: Draft) -> None:
        """Replace the draft of `variable`. A draft without rows is deleted."""
        with self.document.lock_version() as version:
            if lineage_id != version.snapshot.lineage_id:
                raise ConflictError(f"The network of opening {lineage_id} is not open.", reason="revision")
            drafts = {**self.get_drafts(version.snapshot), variable: draft}
            self._drafts[lineage_id] = {name: entry for name, entry in drafts.items() if entry.rows}
            self._update_recovery_record(version)

    def restore_record(self, revision: int | None, key: str) -> DocumentVersion:
        with self.document.lock_version(revision):
            snapshot, fingerprint, drafts, save_name = self._require_autosave().restore_record(key)
            if save_name:
                self._save_names[snapshot.lineage_id] = save_name
            self._fingerprints[snapshot.lineage_id], self._drafts[snapshot.lineage_id] = fingerprint, drafts
            return self.document.apply_edit(revision, "recovery of unsaved edits", lambda _: snapshot)

    def delete_record(self, key: str) -> None:
        with self.document.lock_version():
            self._require_autosave().delete_record(key)

    def _get_recovery_save_name(self, snapshot: Snapshot) -> str | None:
        """Return the name from Save As, unless the edits belong in `file` without it."""
        is_in_file = self.file and snapshot.belongs_in_file and self.get_save_file(snapshot) is self.file
        return None if is_in_file else self.get_save_name(snapshot)

    def _require_autosave(self) -> Autosave:
        if self._autosave is None:
            raise RequestError("This workbench has no recovery records.")
        return self._autosave

    def _restore_newest_record(self) -> None:
        """Restore the newest readable record. With a writable `file`, only its own edits qualify."""
        for record in self.recovery_records:
            if record.belongs_in_file or not self._has_writable_file:
                try:
                    self.restore_record(None, record.key)
                except (FormatError, RequestError) as error:
                    self.notes += (str(error),)
                else:
                    self.notes += ("Unsaved edits from last time were recovered. Undo sets them aside.",)
                    return

    def _handle_change(self, version: DocumentVersion) -> None:
        self._update_recovery_record(version)
        self.on_change(version)

    def _update_recovery_record(self, version: DocumentVersion) -> None:
        if self._autosave is None:
            return
        snapshot, drafts = version.snapshot, self.get_drafts(version.snapshot)
        work = UnsavedWork(
            snapshot,
            self._fingerprints.get(snapshot.lineage_id),
            drafts,
            self._get_recovery_save_name(snapshot),
        )
        has_drafts = any(variable in snapshot.network for variable in drafts)
        try:
            self._autosave.update_record(work, is_saved=version.is_saved and not has_drafts)
            self.recovery_warning = ""
        except OSError as error:
            self.recovery_warning = (
                f"Edits cannot be stored for recovery. {describe_os_error(error)} "
                "Save often, or restart with SEPSET_STATE_DIR set to a writable directory."
            )
