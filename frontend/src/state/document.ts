// Changes to the network. Requests are sent one at a time, each with the revision that it is based on.

import { shallow } from "zustand/shallow";
import { createUniqueId, getErrorDetails } from "../api/transport";
import type { Edit, Model } from "../api/types";
import { filterValidFindings, parseFindings, serializeFindings } from "./findings";
import { applyPatch, createStep, getNextStep, type HistoryDirection, moveStep, recordStep } from "./history";
import { applyModelUpdate } from "./modelUpdate";
import type { WorkbenchStore } from "./store";
import { reportFailure, showToast } from "./toasts";
import { indexVariables } from "./variables";

/** Run `task` after all queued requests. A revision conflict triggers a refresh of the model. */
export function enqueueRequest<T>(store: WorkbenchStore, task: (revision: number) => Promise<T>): Promise<T> {
  const result = store.requestQueue.then(() => task(store.getState().model.revision));
  store.requestQueue = result.catch((error) =>
    getErrorDetails(error).reason === "revision" ? refreshModel(store) : undefined,
  );
  return result;
}

export function requestModelChange(
  store: WorkbenchStore,
  sendRequest: (revision: number) => Promise<Model>,
): Promise<void> {
  return enqueueRequest(store, async (revision) => {
    const model = await sendRequest(revision);
    applyModelUpdate(store, model);
    for (const note of model.notes) showToast(store, note);
  });
}

/** In-flight edits, keyed by the value of `requestQueue` just after each was enqueued. */
const pendingEdits = new WeakMap<Promise<unknown>, { json: string; result: Promise<void> }>();

/** Send `edits` to the server. A duplicate of the last in-flight request shares its result. */
export function applyEdits(store: WorkbenchStore, ...edits: Edit[]): Promise<void> {
  const json = JSON.stringify(edits);
  const pending = pendingEdits.get(store.requestQueue);
  if (pending?.json === json) return pending.result;
  const result = requestModelChange(store, (revision) => sendEdits(store, revision, edits));
  const { requestQueue } = store;
  pendingEdits.set(requestQueue, { json, result });
  void requestQueue.then(() => pendingEdits.delete(requestQueue));
  return result;
}

/** An edit that refits nodes to the attached table may be slow, so it runs as a job that can be cancelled. */
async function sendEdits(store: WorkbenchStore, revision: number, edits: Edit[]): Promise<Model> {
  const mayRefit = edits.some(({ op }) => op.endsWith("_arc") || op.startsWith("remove_variable"));
  if (!mayRefit || !store.getState().model.data) return store.transport.call("edit", { revision, edits });
  const job = createUniqueId();
  store.setState({ editJob: job });
  try {
    return await store.transport.call("edit", { revision, edits, job });
  } finally {
    store.setState({ editJob: null });
  }
}

/** Apply `edits` without waiting, and show any error as a toast. */
export function dispatchEdits(store: WorkbenchStore, ...edits: Edit[]): void {
  reportFailure(store, applyEdits(store, ...edits));
}

/** Undo or redo one step. */
export function navigateHistory(store: WorkbenchStore, direction: HistoryDirection): void {
  const task = enqueueRequest(store, async (revision) => {
    const step = getNextStep(store.getState(), direction);
    if (!step) return;
    const model = step.isEdit ? await store.transport.call(direction, { revision }) : null;
    const previous = store.getState();
    if (model) applyModelUpdate(store, model);
    const { findings: current, variables } = store.getState();
    const findings = step.patch.size ? filterValidFindings(applyPatch(current, step), variables) : current;
    const inverse = createStep(step.isEdit, previous.findings, findings);
    store.setState({ findings, history: moveStep(previous.history, direction, step, inverse) });
  });
  reportFailure(store, task);
}

export function flushPositions(store: WorkbenchStore): void {
  const sentPositions = store.getState().pendingPositions;
  if (!sentPositions.size) return;
  const task = applyEdits(store, { op: "move", positions: Object.fromEntries(sentPositions) }).finally(() => {
    const entries = [...store.getState().pendingPositions];
    const unsent = entries.filter(([name, position]) => sentPositions.get(name) !== position);
    store.setState({ pendingPositions: new Map(unsent) });
  });
  reportFailure(store, task);
}

/** Store the findings in the host, and apply changes made by other tabs or by Python. */
export function synchronizeWithHost(store: WorkbenchStore, signal: AbortSignal): void {
  store.subscribe((state, previous) => {
    if (state.model.revision !== previous.model.revision) {
      recordStep(store, createStep(true, previous.findings, state.findings));
    }
    const { findings, variables } = state;
    if (findings !== previous.findings || (variables !== previous.variables && findings.size)) {
      store.transport.storeFindings(serializeFindings(findings, variables));
    }
  });
  let isRefreshQueued = false;
  store.transport.watch(() => {
    if (isRefreshQueued) return;
    isRefreshQueued = true;
    void enqueueRequest(store, () => {
      isRefreshQueued = false;
      return refreshModel(store);
    });
  }, signal);
}

export function enqueueRefresh(store: WorkbenchStore): Promise<void> {
  return enqueueRequest(store, () => refreshModel(store));
}

/** Report on a `job` started before a reload or in another tab, whose response this page cannot receive. */
async function showLearningOutcome(store: WorkbenchStore, job: string): Promise<void> {
  const { cancelled, finished, error_message: error } = await store.transport.call("progress", { job });
  if (finished && !error) {
    store.setState({ findings: new Map(), tab: "Inspect" });
    showToast(store, "Learning has finished. This is the learned network.");
  } else if (error && !cancelled) showToast(store, `Learning failed. ${error}`, true);
}

/** Fetch the host's status, and the model if its revision changed. Update `isConnected`. */
async function refreshModel(store: WorkbenchStore): Promise<void> {
  try {
    const status = await store.transport.call("status", {});
    const { learning } = store.getState().model;
    const isOutdated = status.revision !== store.getState().model.revision;
    const model = isOutdated
      ? await store.transport.call("model", {})
      : { ...store.getState().model, ...status };
    const { findings, variables } = store.getState();
    const hostConditions = store.transport.loadFindings();
    const matchesHost =
      JSON.stringify(hostConditions) === JSON.stringify(serializeFindings(findings, variables));
    const hostFindings = matchesHost ? undefined : parseFindings(hostConditions, indexVariables(model));
    if (isOutdated || !matchesHost) applyModelUpdate(store, model, hostFindings);
    else if (!shallow(model, store.getState().model)) store.setState({ model });
    if (!isOutdated && !matchesHost) {
      const hostStep = createStep(false, findings, store.getState().findings);
      if (hostStep.patch.size) recordStep(store, hostStep);
    }
    if (learning && learning !== model.learning) await showLearningOutcome(store, learning);
    else if (isOutdated && !learning && store.isStandalone)
      showToast(store, "The network was changed elsewhere. This is its latest state.");
    if (!store.getState().isConnected) store.setState({ isConnected: true });
  } catch {
    store.setState({ isConnected: false });
  }
}
