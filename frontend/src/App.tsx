import { Activity, type DragEvent, useRef, useState } from "react";
import { FindingsBar } from "./bar/FindingsBar";
import { DisconnectedNotice, RecoveryNotices } from "./bar/RecoveryNotices";
import { TopBar } from "./bar/TopBar";
import { Canvas } from "./canvas/Canvas";
import { WelcomeScreen } from "./canvas/WelcomeScreen";
import { Dialogs } from "./dialogs/Dialogs";
import { Sidebar } from "./panels/Sidebar";
import { useShortcuts } from "./shortcuts";
import { openFile } from "./state/files";
import { useSelector, useWorkbenchStore } from "./state/store";
import { NodeEditor } from "./table/NodeEditor";
import { TimelineBar } from "./temporal/TimelineBar";
import { ErrorBoundary } from "./ui/ErrorBoundary";
import { Notice } from "./ui/Notice";
import { Toasts } from "./ui/Toasts";

export function App() {
  const store = useWorkbenchStore();
  const root = useRef<HTMLDivElement>(null);
  const [isDraggingFile, setDraggingFile] = useState(false);
  const theme = useSelector((state) => state.theme);
  const isSidebarOpen = useSelector((state) => state.isSidebarOpen);
  const openTableName = useSelector((state) => state.openTableName);
  const isEmpty = useSelector((state) => state.variables.size === 0);
  const isConnected = useSelector((state) => state.isConnected);
  const isSlow = useSelector((state) => state.isSlow);
  const warning = useSelector((state) => state.model.warning);
  const edition = useSelector((state) => state.model.edition);
  useShortcuts(root);

  function onDrag(event: DragEvent) {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    event.stopPropagation();
    setDraggingFile(event.type === "dragover");
    const file = event.dataTransfer.files[0];
    if (event.type === "drop" && file) openFile(store, file);
  }

  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: the File menu is the keyboard equivalent
    <div
      ref={root}
      className="sepset"
      data-theme={theme}
      tabIndex={-1}
      onDragOver={onDrag}
      onDragLeave={onDrag}
      onDrop={onDrag}
    >
      <TopBar />
      {isConnected ? <RecoveryNotices /> : <DisconnectedNotice />}
      {warning && <Notice isError>{warning}</Notice>}
      <div className={isSlow ? "workspace outdated" : "workspace"}>
        <main>
          <ErrorBoundary label="The findings" resetKey={edition}>
            {!isEmpty && <FindingsBar />}
          </ErrorBoundary>
          <div className="stage">
            <ErrorBoundary label="The canvas" resetKey={edition}>
              <Canvas />
            </ErrorBoundary>
            {isEmpty && <WelcomeScreen />}
            <Toasts />
          </div>
          <TimelineBar />
          <ErrorBoundary label="The table" resetKey={openTableName}>
            {openTableName !== null && <NodeEditor key={openTableName} name={openTableName} />}
          </ErrorBoundary>
        </main>
        <Activity mode={isSidebarOpen ? "visible" : "hidden"}>{!isEmpty && <Sidebar />}</Activity>
      </div>
      <Dialogs />
      {isDraggingFile && <div className="drop">Drop a model to open it, or a table to learn from it</div>}
    </div>
  );
}
