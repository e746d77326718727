import { CircleHelp, PanelRight, Plus, Redo2, Save, Search, Undo2, Workflow } from "lucide-react";
import { useViewportActions } from "../canvas/viewport";
import { EditMenuItems } from "../editor/EditMenuItems";
import { LearnAgainItem } from "../learning/LearnAgainItem";
import { MODIFIER_KEY_LABEL } from "../shortcuts";
import { dispatchEdits, navigateHistory } from "../state/document";
import { listDraftVariables } from "../state/drafts";
import {
  exportNetwork,
  getFormatLabel,
  openEmptyNetwork,
  openExample,
  openFilePicker,
  openSaveAsDialog,
  reloadNetwork,
  saveNetwork,
} from "../state/files";
import { getStepLabel } from "../state/history";
import { useIsDynamic, useSelector, useWorkbenchStore } from "../state/store";
import { isHybrid } from "../state/variables";
import { Button, IconButton } from "../ui/Button";
import { Menu, MenuHeading, MenuItem } from "../ui/Menu";

export function TopBar() {
  const store = useWorkbenchStore();
  const viewport = useViewportActions();
  const model = useSelector((state) => state.model);
  const isSidebarOpen = useSelector((state) => state.isSidebarOpen);
  const undoLabel = useSelector((state) => getStepLabel(state, "undo"));
  const redoLabel = useSelector((state) => getStepLabel(state, "redo"));
  const isSaved = useSelector((state) => state.model.saved && !listDraftVariables(state).length);
  const isEmpty = model.variables.length === 0;
  return (
    <header className="top-bar">
      <span className="brand">sepset</span>
      <FileMenu />
      <Menu label="Edit">
        <EditMenuItems />
      </Menu>
      <ViewMenu />
      <span className="divider" />
      <IconButton
        icon={Undo2}
        label="Undo"
        title={`Undo ${undoLabel ?? ""}`}
        disabled={!undoLabel}
        data-repeatable
        onClick={() => navigateHistory(store, "undo")}
      />
      <IconButton
        icon={Redo2}
        label="Redo"
        title={`Redo ${redoLabel ?? ""}`}
        disabled={!redoLabel}
        data-repeatable
        onClick={() => navigateHistory(store, "redo")}
      />
      <span className="divider" />
      <Button icon={Plus} variant="quiet" onClick={viewport.addVariable}>
        <span className="optional">Add variable</span>
      </Button>
      <Button
        icon={Workflow}
        variant="quiet"
        disabled={isEmpty}
        title="Lay the network out automatically"
        onClick={viewport.arrangeNodes}
      >
        <span className="optional">Arrange</span>
      </Button>
      <div className="document" title={model.file ?? undefined}>
        <h1>{model.title || "Untitled"}</h1>
        {!isSaved && <span className="unsaved">Unsaved</span>}
      </div>
      <Button
        icon={Search}
        variant="quiet"
        disabled={isEmpty}
        onClick={() => store.setState({ dialog: { kind: "search" } })}
      >
        <span className="optional">Find</span>
      </Button>
      <Button
        icon={Save}
        variant={isSaved ? "plain" : "primary"}
        title={model.file ? `Save to ${model.file}` : `Download as ${model.save_name ?? "JSON"}`}
        onClick={() => saveNetwork(store)}
      >
        Save
      </Button>
      <IconButton
        icon={CircleHelp}
        label="Help"
        onClick={() => store.setState({ dialog: { kind: "help" } })}
      />
      <IconButton
        icon={PanelRight}
        label="Side panel"
        aria-pressed={isSidebarOpen}
        disabled={isEmpty}
        onClick={() => store.setState({ isSidebarOpen: !isSidebarOpen })}
      />
    </header>
  );
}

const THEME_OPTIONS = [
  ["system", "Follow the system"],
  ["light", "Light"],
  ["dark", "Dark"],
] as const;

function FileMenu() {
  const store = useWorkbenchStore();
  const reloadName = useSelector((state) => state.model.reload_name);
  const { formats, examples } = useSelector((state) => state.model);
  return (
    <Menu label="File">
      <MenuItem onClick={() => openEmptyNetwork(store)}>New network</MenuItem>
      <MenuItem shortcut={`${MODIFIER_KEY_LABEL}O`} onClick={() => openFilePicker(store, false)}>
        Open a model…
      </MenuItem>
      <MenuItem onClick={() => openFilePicker(store, true)}>Learn from a table…</MenuItem>
      <LearnAgainItem />
      <MenuItem shortcut={`${MODIFIER_KEY_LABEL}S`} onClick={() => saveNetwork(store)}>
        Save
      </MenuItem>
      <MenuItem shortcut={`${MODIFIER_KEY_LABEL}Shift+S`} onClick={() => openSaveAsDialog(store)}>
        Save as…
      </MenuItem>
      {reloadName && <MenuItem onClick={() => reloadNetwork(store)}>Reload {reloadName} from disk</MenuItem>}
      <MenuHeading>Export as</MenuHeading>
      {formats.map((format) => (
        <MenuItem key={format} onClick={() => exportNetwork(store, format)}>
          {getFormatLabel(format)}
        </MenuItem>
      ))}
      <MenuHeading>Examples</MenuHeading>
      {examples.map((name) => (
        <MenuItem key={name} onClick={() => openExample(store, name)}>
          {name}
        </MenuItem>
      ))}
    </Menu>
  );
}

function ViewMenu() {
  const store = useWorkbenchStore();
  const isCompact = useSelector((state) => state.isCompact);
  const isDynamic = useIsDynamic();
  const needsTables = useSelector((state) => isHybrid(state.variables) && !state.bootstrap);
  const prerequisite = isDynamic ? "unroll" : needsTables ? "discretise" : null;
  const showsStrengths = useSelector((state) => state.showsStrengths);
  const theme = useSelector((state) => state.theme);
  return (
    <Menu label="View">
      <MenuItem isChecked={isCompact} onClick={() => store.setState({ isCompact: !isCompact })}>
        Compact nodes
      </MenuItem>
      <MenuItem
        isChecked={showsStrengths && !prerequisite}
        isDisabled={prerequisite !== null}
        onClick={() => store.setState({ showsStrengths: !showsStrengths })}
      >
        Arc strength as width{prerequisite && ` (${prerequisite} first)`}
      </MenuItem>
      <MenuItem onClick={() => dispatchEdits(store, { op: "spread_positions" })}>
        Spread out crowded nodes
      </MenuItem>
      <MenuHeading>Theme</MenuHeading>
      {THEME_OPTIONS.map(([option, label]) => (
        <MenuItem key={option} isChecked={theme === option} onClick={() => store.setState({ theme: option })}>
          {label}
        </MenuItem>
      ))}
    </Menu>
  );
}
