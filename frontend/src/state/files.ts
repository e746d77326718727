import { getErrorDetails } from "../api/transport";
import type { Download, Model } from "../api/types";
import { findVariableLabel } from "../format";
import { enqueueRequest, flushPositions, requestModelChange } from "./document";
import { submitAllDrafts } from "./draftRequests";
import { serializeFindings } from "./findings";
import { applyModelUpdate } from "./modelUpdate";
import { openTable } from "./selection";
import type { WorkbenchStore } from "./store";
import { reportFailure, showToast } from "./toasts";
import { isHybrid } from "./variables";

const LARGE_UPLOAD_BYTES = 5e6;
const FORMAT_LABELS: Record<string, string> = {
  json: "sepset JSON",
  net: "Hugin NET",
  xdsl: "GeNIe XDSL",
  svg: "SVG picture",
  png: "PNG picture",
  pdf: "PDF picture",
  xlsx: "Excel workbook",
  dot: "Graphviz DOT",
};

export function getFormatLabel(format: string): string {
  return FORMAT_LABELS[format] ?? format.toUpperCase();
}

/** Replace the open network with the result of `sendRequest`, and clear the findings. */
export async function replaceNetwork(
  store: WorkbenchStore,
  sendRequest: (revision: number) => Promise<Model>,
): Promise<void> {
  await requestModelChange(store, async (revision) => {
    const model = await sendRequest(revision);
    store.setState({ findings: new Map(), tab: "Inspect" });
    return model;
  });
}

export function openEmptyNetwork(store: WorkbenchStore): void {
  void runAfterUnsavedCheck(store, () =>
    replaceNetwork(store, (revision) => store.transport.call("new", { revision })),
  );
}

export function openExample(store: WorkbenchStore, name: string): void {
  void runAfterUnsavedCheck(store, () =>
    replaceNetwork(store, (revision) => store.transport.call("example", { revision, name })),
  );
}

export function openFilePicker(store: WorkbenchStore, isTable: boolean): void {
  pickFile((file) => openFile(store, file, isTable));
}

export function pickFile(onPick: (file: File) => void): void {
  const input = document.createElement("input");
  input.type = "file";
  input.onchange = () => input.files?.[0] && onPick(input.files[0]);
  input.click();
}

/** Return whether `file` is within the upload limit. If it is not, tell the user. */
export function isUploadable(store: WorkbenchStore, file: File): boolean {
  const maxUploadBytes = store.getState().model.limits.upload;
  if (file.size <= maxUploadBytes) return true;
  const message = `${file.name} is larger than ${maxUploadBytes / 1e6} MB. The command line reads larger files.`;
  showToast(store, message, true);
  return false;
}

/** Open `file` as a model, or as a data table for learning if `isTable` or its extension says so. */
export function openFile(store: WorkbenchStore, file: File, isTable = false): void {
  if (!isUploadable(store, file)) return;
  // Commit the focused field, because dropping a file does not blur it.
  (document.activeElement as HTMLElement | null)?.blur();
  void runAfterUnsavedCheck(store, async () => {
    if (file.size > LARGE_UPLOAD_BYTES) showToast(store, `Reading ${file.name}…`);
    const { upload, is_table } = await store.transport.upload(file);
    if (isTable || is_table) store.setState({ dialog: { kind: "learn", upload, name: file.name } });
    else await replaceNetwork(store, (revision) => store.transport.call("open", { revision, upload }));
  });
}

export function restoreRecord(store: WorkbenchStore, key: string): void {
  flushPositions(store);
  const task = replaceNetwork(store, (revision) => store.transport.call("restore_record", { revision, key }));
  reportFailure(store, task);
}

export function deleteRecord(store: WorkbenchStore, key: string, description: string): void {
  const sendRequest = () => store.transport.call("delete_record", { key });
  const action = () => reportFailure(store, requestModelChange(store, sendRequest));
  const message = `${description} will be deleted. This cannot be undone.`;
  const choices = [{ label: "Discard the edits", action }];
  store.setState({ dialog: { kind: "choice", title: "Discard the unsaved edits?", message, choices } });
}

/** Save the network. `onSaved` is called only on success. */
export function saveNetwork(store: WorkbenchStore, onSaved?: () => void): void {
  runAfterDrafts(store, "Save", () => reportFailure(store, writeNetwork(store, { onSaved })));
}

export function openSaveAsDialog(store: WorkbenchStore): void {
  runAfterDrafts(store, "Save", () => store.setState({ dialog: { kind: "saveAs" } }));
}

/** Open the file's current content, and keep the findings and pins. The server retains any unsaved work. */
export function reloadNetwork(store: WorkbenchStore): void {
  const task = flushEdits(store).then(async () => {
    const { comparison } = store.getState();
    await requestModelChange(store, (revision) => store.transport.call("reload", { revision }));
    store.setState({ comparison });
    showToast(store, `Reloaded ${store.getState().model.reload_name}. Undo goes back.`);
  });
  reportFailure(store, task);
}

export function exportNetwork(store: WorkbenchStore, format: string): void {
  runAfterDrafts(store, "Export", () => downloadExport(store, format));
}

/** Send all pending positions and drafts to the server. Return the variables that still have a draft. */
function flushEdits(store: WorkbenchStore): Promise<string[]> {
  flushPositions(store);
  return submitAllDrafts(store);
}

/** Run `action` once all drafts are applied, or the user has agreed to omit the invalid ones. */
export function runAfterDrafts(store: WorkbenchStore, verb: string, action: () => void): void {
  const task = flushEdits(store).then((variables) => {
    const [firstVariable] = variables;
    if (firstVariable === undefined) return action();
    const state = store.getState();
    const cause = state.drafts.get(firstVariable)?.error?.message ?? "";
    const labels = variables.map((name) => findVariableLabel(state.variables, name));
    const message = `The changes typed in ${labels.join(", ")} are not applied. ${cause}`;
    const choices = [
      { label: "Show the changes", action: () => openTable(store, firstVariable) },
      { label: `${verb} without them`, action },
    ];
    store.setState({ dialog: { kind: "choice", title: "Leave out the typed changes?", message, choices } });
  });
  reportFailure(store, task);
}

interface SaveOptions {
  /** The file name for Save As. */
  name?: string;
  /** The conflicts that the user has already confirmed. */
  accept?: string[];
  onSaved?: () => void;
}

/** Send the save request. A conflict opens a dialog, and any other error rejects. */
export async function writeNetwork(store: WorkbenchStore, options: SaveOptions): Promise<void> {
  const { name, accept = [], onSaved } = options;
  try {
    await enqueueRequest(store, async (revision) => {
      const model = await store.transport.call("save", { revision, accept, name });
      applyModelUpdate(store, model);
      if (model.download) downloadFile(store, model.download);
      else showToast(store, [`Saved to ${model.file}.`, ...model.notes].join(" "));
      onSaved?.();
    });
  } catch (error) {
    const { type, reason, message } = getErrorDetails(error);
    // The format of the current file cannot hold the model.
    if (type === "FormatError" && name === undefined) store.setState({ dialog: { kind: "saveAs" } });
    if (reason !== "changed" && reason !== "lossy") throw error;
    const isOverwrite = reason === "changed" || (name === undefined && store.getState().model.file !== null);
    const label = isOverwrite ? "Overwrite the file" : "Save anyway";
    const choices = [
      { label: "Download a copy as JSON", action: () => downloadExport(store, "json") },
      {
        label,
        action: () => reportFailure(store, writeNetwork(store, { ...options, accept: [...accept, reason] })),
      },
    ];
    store.setState({ dialog: { kind: "choice", title: `${label}?`, message, choices } });
  }
}

function downloadExport(store: WorkbenchStore, format: string): void {
  const task = store.requestQueue.then(async () => {
    const { findings, variables, inferenceError, fallback, showsStrengths } = store.getState();
    const options = {
      format,
      posteriors: !inferenceError && !fallback,
      strengths: showsStrengths && !isHybrid(variables),
    };
    const file = await store.transport.call("export", {
      ...options,
      ...serializeFindings(findings, variables),
    });
    downloadFile(store, file);
  });
  reportFailure(store, task);
}

export function downloadFile(store: WorkbenchStore, file: Download): void {
  const content =
    "text" in file ? file.text : Uint8Array.from(atob(file.base64), (byte) => byte.charCodeAt(0));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  link.download = file.name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  showToast(store, [`Downloaded ${file.name}.`, ...file.notes].join(" "));
}

/** Call `replace`, after asking for confirmation if the network has unsaved changes. */
export async function runAfterUnsavedCheck(
  store: WorkbenchStore,
  replace: () => Promise<void>,
): Promise<void> {
  const draftVariables = await flushEdits(store);
  const { model } = store.getState();
  const action = () => reportFailure(store, replace());
  if ((model.saved && !draftVariables.length) || !model.variables.length) {
    action();
    return;
  }
  const choices = [
    { label: "Save first", action: () => saveNetwork(store, action) },
    { label: "Continue without saving", action },
  ];
  const message = "This network has unsaved changes. Undo can bring it back only until the workbench stops.";
  store.setState({ dialog: { kind: "choice", title: "Leave this network?", message, choices } });
}
