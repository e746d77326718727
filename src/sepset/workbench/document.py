"""The edited document: immutable snapshots of a network and its layout, with an undo history.

Changes are serialised by a lock and are atomic. Each one publishes a new immutable `DocumentVersion`, so
readers take no lock. A client names the revision on which its change is based (optimistic concurrency).
"""

from collections.abc import Callable, Iterator, Mapping, Sized
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from itertools import count
from threading import RLock
from typing import Any, NamedTuple

from sepset.decision.diagram import InfluenceDiagram
from sepset.drawing import layout
from sepset.errors import TooLarge
from sepset.formats import AnyModel
from sepset.network import Network
from sepset.temporal.dynamic_network import DynamicNetwork
from sepset.workbench.errors import ConflictError, NeedsUnrollingError, RequestError
from sepset.workbench.learning.attachment import Attachment
from sepset.workbench.temporal import template

type StaticModel = Network[Any] | InfluenceDiagram

MAX_VARIABLE_COUNT = 5000
_MAX_UNDO_STEPS = 200


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A network and its layout at one point of the history.

    Attributes:
        positions: The centre of each node. They are stored outside the network, so that moving a node
            does not invalidate the network's cached plans.
        title: The name of the file or example that the network came from.
        belongs_in_file: Whether saving writes this snapshot to the session's file.
        unsettled_arcs: The learned arcs whose direction the data does not determine.
        lineage_id: Shared by all snapshots derived from one opened network. The API calls it `opening`.
        attachment: The attached data table, which is neither saved nor recovered.
        dynamic: The dynamic network, if one is open. `network` is then its template.
    """

    network: StaticModel
    positions: Mapping[str, layout.Point]
    title: str = ""
    belongs_in_file: bool = False
    unsettled_arcs: tuple[tuple[str, str], ...] = ()
    lineage_id: int = field(default_factory=count(1).__next__)
    attachment: Attachment | None = None
    dynamic: DynamicNetwork | None = None

    def __post_init__(self) -> None:
        _require_editable(self.network)

    @classmethod
    def from_network(
        cls,
        network: AnyModel,
        title: str = "",
        belongs_in_file: bool = False,
        *,
        keep_positions: bool = False,
    ) -> Snapshot:
        """Start a lineage. With `keep_positions`, the nodes' positions are used even if nodes overlap."""
        _require_editable(network)  # before the layout, which is expensive
        unsettled_arcs = network.report.unsettled if network.report else ()
        if isinstance(network, DynamicNetwork):
            positions = template.resolve_positions(network, allow_overlap=keep_positions)
        else:
            positions = layout.resolve_positions(network, allow_overlap=keep_positions)
        return cls.from_positions(network, positions, title, belongs_in_file, unsettled_arcs)

    @classmethod
    def from_positions(
        cls,
        network: AnyModel,
        positions: Mapping[str, layout.Point],
        title: str,
        belongs_in_file: bool,
        unsettled_arcs: tuple[tuple[str, str], ...],
    ) -> Snapshot:
        """Start a lineage with a position for every variable."""
        if isinstance(network, DynamicNetwork):
            return cls(template.build_template(network), positions, title, belongs_in_file, dynamic=network)
        return cls(network, positions, title, belongs_in_file, unsettled_arcs)

    def with_network(self, network: StaticModel) -> Snapshot:
        """Return the snapshot with `network`. Any change to the arcs clears `unsettled_arcs`.

        A diagram that has only chance nodes becomes a `Network`.
        """
        if isinstance(network, InfluenceDiagram) and not (network.decisions or network.utilities):
            network = Network(
                network.nodes, name=network.name, description=network.description, cases=network.cases
            )
        is_still_valid = self.unsettled_arcs and set(network.dag.arcs) == set(self.network.dag.arcs)
        return replace(self, network=network, unsettled_arcs=self.unsettled_arcs if is_still_valid else ())

    def with_dynamic(self, network: DynamicNetwork) -> Snapshot:
        return replace(self, network=template.build_template(network), dynamic=network)

    @property
    def model(self) -> AnyModel:
        """The open model, of any kind. Its nodes' positions may be out of date."""
        return self.network if self.dynamic is None else self.dynamic

    def to_model(self) -> AnyModel:
        """Return the open model, of any kind, with `positions` stored in its nodes."""
        if self.dynamic is None:
            return self.to_network()
        return template.store_positions(self.dynamic, self.positions)

    def to_network(self) -> StaticModel:
        """Return the static network with `positions` stored in its nodes."""
        return require_static(self.model).replace(
            nodes=[
                node if node.position == position else node.replace(position=position)
                for node in self.network.nodes
                for position in [self.positions[node.name]]
            ]
        )

    def compute_card_sizes(self) -> dict[str, layout.Size]:
        if self.dynamic is not None:
            return template.compute_layout_sizes(self.dynamic)
        return {node.name: layout.compute_card_size(node) for node in self.network.nodes}


def require_static(model: AnyModel) -> StaticModel:
    """Return `model`, or raise `NeedsUnrollingError` if it is a dynamic network."""
    if isinstance(model, DynamicNetwork):
        raise NeedsUnrollingError
    return model


def _require_editable(network: Sized) -> None:
    if len(network) > MAX_VARIABLE_COUNT:
        raise TooLarge(
            f"The network has {len(network):,} variables, and the workbench's limit is "
            f"{MAX_VARIABLE_COUNT:,}. The library and the other commands have no such limit."
        )


class HistoryEntry(NamedTuple):
    """The name of an action, and the snapshot that undoing or redoing it restores."""

    action: str
    snapshot: Snapshot


@dataclass(frozen=True)
class DocumentVersion:
    """The complete state of a document.

    Attributes:
        snapshot: The current snapshot.
        query_model: A copy of its model for inference, so that the history retains no cached plans.
        saved_snapshots: The snapshot that was last read or written, by lineage ID.
        revision: Incremented by every change.
        network_revision: Incremented by every change to more than positions. The API calls it `edition`.
    """

    snapshot: Snapshot
    query_model: AnyModel
    saved_snapshots: Mapping[int, Snapshot]
    revision: int = 1
    network_revision: int = 1
    undo_stack: tuple[HistoryEntry, ...] = ()
    redo_stack: tuple[HistoryEntry, ...] = ()

    @property
    def query_network(self) -> StaticModel:
        """`query_model`, for a computation that needs a static network."""
        return require_static(self.query_model)

    @property
    def is_saved(self) -> bool:
        saved = self.saved_snapshots.get(self.snapshot.lineage_id)
        names = [item.name for item in fields(Snapshot) if item.name != "attachment"]
        return saved is not None and all(
            getattr(saved, name) is getattr(self.snapshot, name) for name in names
        )


class NetworkDocument:
    """A network under edit. `on_change` receives each new version, in order, before the change returns."""

    def __init__(self, snapshot: Snapshot, on_change: Callable[[DocumentVersion], None]) -> None:
        self.version = DocumentVersion(snapshot, snapshot.model.replace(), {snapshot.lineage_id: snapshot})
        self._on_change = on_change
        self._lock = RLock()

    @contextmanager
    def lock_version(self, revision: int | None = None) -> Iterator[DocumentVersion]:
        """Block other changes. Raise `ConflictError` if `revision` is given and is not the latest."""
        with self._lock:
            if revision not in (None, self.version.revision):
                raise ConflictError(
                    "The network was changed elsewhere, perhaps in another tab, so this change was not "
                    "applied. Check the latest version and try again.",
                    reason="revision",
                )
            yield self.version

    def get_snapshot(self, revision: int) -> Snapshot:
        """Return the snapshot on which to base a slow change. Reject a stale `revision` before it starts."""
        with self.lock_version(revision) as version:
            return version.snapshot

    def apply_edit(
        self, revision: int | None, action: str, edit: Callable[[Snapshot], Snapshot]
    ) -> DocumentVersion:
        """Apply `edit` to the current snapshot, as one undo step named `action`."""
        with self.lock_version(revision) as version:
            undo_stack = (*version.undo_stack, HistoryEntry(action, version.snapshot))
            return self._commit_snapshot(edit(version.snapshot), undo_stack[-_MAX_UNDO_STEPS:], ())

    def undo_edit(self, revision: int) -> DocumentVersion:
        with self.lock_version(revision) as version:
            if not version.undo_stack:
                raise RequestError("There is nothing to undo.")
            action, snapshot = version.undo_stack[-1]
            redo_stack = (*version.redo_stack, HistoryEntry(action, version.snapshot))
            return self._commit_snapshot(snapshot, version.undo_stack[:-1], redo_stack)

    def redo_edit(self, revision: int) -> DocumentVersion:
        with self.lock_version(revision) as version:
            if not version.redo_stack:
                raise RequestError("There is nothing to redo.")
            action, snapshot = version.redo_stack[-1]
            undo_stack = (*version.undo_stack, HistoryEntry(action, version.snapshot))
            return self._commit_snapshot(snapshot, undo_stack, version.redo_stack[:-1])

    def open_snapshot(self, revision: int | None, action: str, snapshot: Snapshot) -> DocumentVersion:
        """Switch to a snapshot that has a copy elsewhere, and therefore counts as saved."""
        with self.lock_version(revision):
            self.version = self._with_saved_snapshot(snapshot)
            return self.apply_edit(revision, action, lambda _: snapshot)

    def mark_saved(self, is_overwritten: Callable[[Snapshot], bool]) -> DocumentVersion:
        """Mark the current snapshot as saved, and each one for which `is_overwritten` is true as unsaved."""
        with self.lock_version() as version:
            saved = {
                key: other for key, other in version.saved_snapshots.items() if not is_overwritten(other)
            }
            self.version = replace(version, saved_snapshots=saved)
            return self._commit_version(self._with_saved_snapshot(version.snapshot))

    def _with_saved_snapshot(self, snapshot: Snapshot) -> DocumentVersion:
        """Return the version with `snapshot` saved, and without the lineages that undo cannot reach."""
        version = self.version
        reachable = {version.snapshot.lineage_id, *(step.snapshot.lineage_id for step in version.undo_stack)}
        saved = {key: value for key, value in version.saved_snapshots.items() if key in reachable}
        return replace(version, saved_snapshots={**saved, snapshot.lineage_id: snapshot})

    def _commit_snapshot(
        self, snapshot: Snapshot, undo_stack: tuple[HistoryEntry, ...], redo_stack: tuple[HistoryEntry, ...]
    ) -> DocumentVersion:
        old = self.version
        new = replace(
            old, snapshot=snapshot, undo_stack=undo_stack, redo_stack=redo_stack, revision=old.revision + 1
        )
        if snapshot.network is not old.snapshot.network:
            model = snapshot.model.replace()
            new = replace(new, query_model=model, network_revision=old.network_revision + 1)
        return self._commit_version(new)

    def _commit_version(self, version: DocumentVersion) -> DocumentVersion:
        self.version = version
        self._on_change(version)
        return version
