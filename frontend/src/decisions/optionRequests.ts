import { callCancellable } from "../api/transport";
import { serializeFindings } from "../state/findings";
import type { WorkbenchStore } from "../state/store";

/** Add the options' expected utilities to the strategy. For a large diagram, `query` leaves them out. */
export async function loadDeferredOptions(store: WorkbenchStore, signal: AbortSignal): Promise<void> {
  const { findings, variables, strategy } = store.getState();
  if (signal.aborted || !strategy) return;
  const conditions = serializeFindings(findings, variables);
  // If the request fails, the options show only their probabilities.
  const response = await callCancellable(store.transport, "options", conditions, signal).catch(() => null);
  if (response && !signal.aborted)
    store.setState({ strategy: { ...strategy, decisions: new Map(Object.entries(response.decisions)) } });
}
