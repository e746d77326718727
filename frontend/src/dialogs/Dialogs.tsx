import { ContextMenu } from "../editor/ContextMenu";
import { SaveAsDialog } from "../editor/SaveAsDialog";
import { AttachDialog, LearnDialog } from "../learning/LearnDialog";
import { RunningJobDialog, SlowEditDialog } from "../learning/RunningJobDialogs";
import { SHORTCUTS } from "../shortcuts";
import { type DialogState, useSelector, useWorkbenchStore } from "../state/store";
import { showToast } from "../state/toasts";
import { Button } from "../ui/Button";
import { ErrorBoundary } from "../ui/ErrorBoundary";
import { Modal } from "../ui/Modal";
import { NewVariableDialog } from "./NewVariableDialog";
import { SearchDialog } from "./SearchDialog";

export function Dialogs() {
  const store = useWorkbenchStore();
  const dialog = useSelector((state) => state.dialog);
  const learningJob = useSelector((state) => (state.isConnected ? state.model.learning : null));
  const editJob = useSelector((state) => state.editJob);

  function closeFailedDialog(message: string) {
    store.setState({ dialog: null }); // an open dialog disables the shortcuts
    showToast(store, message, true);
  }

  return (
    <ErrorBoundary label="The dialog" resetKey={dialog} onError={closeFailedDialog}>
      <ActiveDialog dialog={dialog} />
      {learningJob && dialog?.kind !== "learn" && <RunningJobDialog key={learningJob} job={learningJob} />}
      {editJob && <SlowEditDialog key={editJob} job={editJob} />}
    </ErrorBoundary>
  );
}

function ActiveDialog({ dialog }: { dialog: DialogState | null }) {
  switch (dialog?.kind) {
    case "variable":
      return <NewVariableDialog position={dialog.position} />;
    case "learn":
      return <LearnDialog key={dialog.upload} upload={dialog.upload} name={dialog.name} />;
    case "attach":
      return <AttachDialog key={dialog.upload} upload={dialog.upload} name={dialog.name} />;
    case "choice":
      return <ChoiceDialog {...dialog} />;
    case "menu":
      return <ContextMenu key={`${dialog.x} ${dialog.y}`} x={dialog.x} y={dialog.y} />;
    case "saveAs":
      return <SaveAsDialog />;
    case "search":
      return <SearchDialog />;
    case "help":
      return <HelpDialog />;
    default:
      return null;
  }
}

function ChoiceDialog({ title, message, choices }: Extract<DialogState, { kind: "choice" }>) {
  const store = useWorkbenchStore();
  const closeAndRun = (action?: () => void) => {
    store.setState({ dialog: null });
    action?.();
  };
  return (
    <Modal title={title}>
      <p>{message}</p>
      <footer>
        <Button variant="quiet" onClick={() => closeAndRun()}>
          Cancel
        </Button>
        {choices.map(({ label, action }, index) => (
          <Button key={label} variant={index ? "danger" : "plain"} onClick={() => closeAndRun(action)}>
            {label}
          </Button>
        ))}
      </footer>
    </Modal>
  );
}

function HelpDialog() {
  return (
    <Modal title="Keys">
      <dl className="keys">
        {SHORTCUTS.map(([keys, action]) => (
          <div key={keys}>
            <dt>
              <kbd>{keys}</kbd>
            </dt>
            <dd>{action}</dd>
          </div>
        ))}
      </dl>
      <p className="hint">
        To add an arc, drag from the dot under a variable, or choose a parent in the side panel. Shift+drag
        selects several variables.
      </p>
    </Modal>
  );
}
