// Sends drafts to the server: as edits once they are valid, and for recovery until then.

import { getErrorDetails } from "../api/transport";
import type { BalanceMode, Edit, Rows } from "../api/types";
import { toEquationFields } from "../continuous/equationDraft";
import { enqueueRequest } from "./document";
import { dropRowErrors, listDraftVariables, listUnstoredDrafts, setDraft } from "./drafts";
import { applyModelUpdate } from "./modelUpdate";
import type { WorkbenchStore } from "./store";

/** Apply the draft of `variable`, or store the server's error in it. `onApplied` receives the applied rows. */
export async function submitDraft(
  store: WorkbenchStore,
  variable: string,
  balance: BalanceMode,
  onApplied?: (rows: Rows) => void,
): Promise<void> {
  const getDraft = () => store.getState().drafts.get(variable);
  const submission = enqueueRequest(store, async (revision) => {
    const sentDraft = getDraft();
    if (!sentDraft) return;
    const { rows, digest } = sentDraft;
    const getRetypedRows = (): Rows =>
      Object.fromEntries(
        Object.entries(getDraft()?.rows ?? {}).filter(([index, row]) => row !== rows[Number(index)]),
      );
    const edit: Edit =
      digest === "equation"
        ? { op: "set_equation", variable, ...toEquationFields(rows) }
        : { op: "set_rows", variable, rows, balance, digest };
    try {
      applyModelUpdate(store, await store.transport.call("edit", { revision, edits: [edit] }));
    } catch (error) {
      const [draft, draftError] = [getDraft(), dropRowErrors(getErrorDetails(error), getRetypedRows())];
      if (draft) setDraft(store, variable, { ...draft, error: draftError });
      throw error; // so that the queue fetches the latest model after a revision conflict
    }
    onApplied?.(rows);
    setDraft(store, variable, { digest, rows: getRetypedRows() });
  });
  await submission.catch(() => {});
}

/** Apply every valid draft, after all queued requests. Return the variables that still have a draft. */
export async function submitAllDrafts(store: WorkbenchStore): Promise<string[]> {
  await store.requestQueue;
  for (const variable of listDraftVariables(store.getState())) await submitDraft(store, variable, "refuse");
  await store.requestQueue;
  return listDraftVariables(store.getState());
}

/** Keep the server's copy of the drafts up to date, so that they survive a reload or a restart. */
export function synchronizeDrafts(store: WorkbenchStore, signal: AbortSignal): void {
  let isQueued = false;
  store.subscribe((state, previous) => {
    const hasChanged = state.drafts !== previous.drafts || state.isConnected !== previous.isConnected;
    if (isQueued || !hasChanged || !state.isConnected) return;
    isQueued = true;
    enqueueRequest(store, () => {
      isQueued = false;
      return storeDrafts(store);
    }).catch(
      (error) => getErrorDetails(error).type === "Unreachable" && store.setState({ isConnected: false }),
    );
  });
  if (store.isStandalone) {
    const confirmUnload = (event: Event) =>
      listUnstoredDrafts(store.getState()).some(({ digest }) => digest) && event.preventDefault();
    window.addEventListener("beforeunload", confirmUnload, { signal });
  }
}

async function storeDrafts(store: WorkbenchStore): Promise<void> {
  for (const draft of listUnstoredDrafts(store.getState())) {
    await store.transport.call("set_draft", { opening: store.getState().model.opening, ...draft });
    const { model } = store.getState();
    const otherDrafts = model.drafts.filter(({ variable }) => variable !== draft.variable);
    store.setState({
      model: { ...model, drafts: Object.keys(draft.rows).length ? [...otherDrafts, draft] : otherDrafts },
    });
  }
}
