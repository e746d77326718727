import { isUploadable, pickFile, runAfterUnsavedCheck } from "../state/files";
import type { WorkbenchStore } from "../state/store";
import { reportFailure } from "../state/toasts";

/** Let the user choose a table, and pass its upload key and its name to `onUpload`. */
export function uploadTable(store: WorkbenchStore, onUpload: (upload: string, name: string) => void): void {
  pickFile((file) => {
    if (!isUploadable(store, file)) return;
    const task = store.transport.upload(file).then(({ upload }) => onUpload(upload, file.name));
    reportFailure(store, task);
  });
}

export function openAttachDialog(store: WorkbenchStore): void {
  uploadTable(store, (upload, name) => store.setState({ dialog: { kind: "attach", upload, name } }));
}

/** Open the learning dialog for a table that the server already has. */
export function reopenLearnDialog(
  store: WorkbenchStore,
  { upload, name }: { upload: string; name: string },
): void {
  void runAfterUnsavedCheck(store, async () => store.setState({ dialog: { kind: "learn", upload, name } }));
}
