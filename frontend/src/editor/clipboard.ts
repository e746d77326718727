// Copying and pasting of variables through the system clipboard. The server produces and reads the text.

import type { Point } from "../api/types";
import { formatCount } from "../format";
import { enqueueRequest, flushPositions } from "../state/document";
import { applyModelUpdate } from "../state/modelUpdate";
import { removeVariables, selectVariables } from "../state/selection";
import type { WorkbenchStore } from "../state/store";
import { reportFailure, showToast } from "../state/toasts";

const CLIPBOARD_PREFIX = '{"format":"sepset-variables"';
const NO_VARIABLES_MESSAGE =
  "The clipboard holds no variables. To paste numbers, click a cell of a table first.";

/** This page's latest copy. `isLocal` is true until the system clipboard has accepted it. */
let latestCopy: { text: Promise<string>; isLocal: boolean } | null = null;

/** Copy the selected variables and, if `isCut`, then delete them. */
export function copySelection(store: WorkbenchStore, isCut = false): void {
  const variables = store.getState().selection;
  if (!variables.length) return;
  flushPositions(store);
  const text = enqueueRequest(store, () => fetchText(store, variables));
  const copy = { text, isLocal: true };
  latestCopy = copy;
  const task = text.then(
    () =>
      isCut
        ? removeVariables(store, variables)
        : showToast(store, `Copied ${formatCount(variables.length, "variable")}.`),
    (error) => {
      if (latestCopy === copy) latestCopy = null;
      throw error;
    },
  );
  reportFailure(store, task);
  writeClipboard(text).then(
    () => Object.assign(copy, { isLocal: false }),
    () =>
      latestCopy === copy &&
      showToast(
        store,
        "The browser denies access to the clipboard, so the copy can be pasted only in this tab.",
      ),
  );
}

export function duplicateSelection(store: WorkbenchStore): void {
  flushPositions(store);
  const task = enqueueRequest(store, async (revision) => {
    const { selection } = store.getState();
    if (selection.length) await sendPaste(store, revision, await fetchText(store, selection));
  });
  reportFailure(store, task);
}

/** Paste near `position`. `eventText` is that of a paste event; without it, the clipboard is read. */
export function pasteVariables(store: WorkbenchStore, position: Point, eventText?: string): void {
  const source = latestCopy?.isLocal ? latestCopy.text : Promise.resolve(eventText ?? readClipboard());
  const task = source.then((text) => {
    // Other text never leaves the page.
    if (!text.trimStart().startsWith(CLIPBOARD_PREFIX)) throw new Error(NO_VARIABLES_MESSAGE);
    flushPositions(store);
    return enqueueRequest(store, (revision) => sendPaste(store, revision, text, position));
  });
  reportFailure(store, task);
}

async function fetchText(store: WorkbenchStore, variables: string[]): Promise<string> {
  return (await store.transport.call("copy_variables", { variables })).text;
}

async function sendPaste(store: WorkbenchStore, revision: number, text: string, position?: Point) {
  const model = await store.transport.call("paste_variables", { revision, text, position });
  applyModelUpdate(store, model);
  selectVariables(store, model.pasted);
  store.setState({ revealRequest: { name: model.pasted[0] ?? "", shouldFocus: true } });
  showToast(store, [`Added ${formatCount(model.pasted.length, "variable")}.`, ...model.notes].join(" "));
}

/** Start the write before `text` has resolved, because Safari allows it only during the user's gesture. */
async function writeClipboard(text: Promise<string>): Promise<void> {
  if (typeof ClipboardItem === "undefined") return navigator.clipboard.writeText(await text);
  const blob = text.then((content) => new Blob([content], { type: "text/plain" }));
  blob.catch(() => {}); // the caller reports a failure of `text`
  return navigator.clipboard.write([new ClipboardItem({ "text/plain": blob })]);
}

async function readClipboard(): Promise<string> {
  try {
    return await navigator.clipboard.readText();
  } catch {
    if (latestCopy) return latestCopy.text;
    throw new Error("The browser denies access to the clipboard from a menu. Paste with the keyboard.");
  }
}
