// A single undo history for edits and findings. The server stores the edits, and the page the findings.

import { findVariableLabel } from "../format";
import type { Finding, Findings } from "./findings";
import type { WorkbenchState, WorkbenchStore } from "./store";

export type HistoryDirection = "undo" | "redo";

interface HistoryStep {
  /** Whether the step is in the server's history. If false, it changed only findings. */
  isEdit: boolean;
  /** The findings to restore when the step is reversed. Null retracts a finding. */
  patch: ReadonlyMap<string, Finding | null>;
}

export type History = Record<HistoryDirection, readonly HistoryStep[]>;

const MAX_STEP_COUNT = 1000;
const EDIT_STEP: HistoryStep = { isEdit: true, patch: new Map() };

/** Create a history in which restored `findings` are undone before any edit, as their order is unknown. */
export function createHistory(findings: Findings): History {
  const undo = [...findings.keys()].map((name) => ({ isEdit: false, patch: new Map([[name, null]]) }));
  return { undo, redo: [] };
}

/** Create the step that reverses a change of the findings from `before` to `after`. */
export function createStep(isEdit: boolean, before: Findings, after: Findings): HistoryStep {
  const serializeFinding = (finding?: Finding) =>
    JSON.stringify(finding?.kind === "likelihood" ? [...finding.weights] : finding);
  // Renames are applied to the findings separately, so an edit restores only the findings that it dropped.
  const names = [...before.keys(), ...(isEdit ? [] : after.keys())].filter(
    (name) => serializeFinding(before.get(name)) !== serializeFinding(after.get(name)),
  );
  return { isEdit, patch: new Map(names.map((name) => [name, before.get(name) ?? null])) };
}

export function applyPatch(findings: Findings, { patch }: HistoryStep): Findings {
  const patched = new Map(findings);
  for (const [name, finding] of patch) {
    if (finding) patched.set(name, finding);
    else patched.delete(name);
  }
  return patched;
}

export function recordStep(store: WorkbenchStore, step: HistoryStep): void {
  const { undo, redo } = store.getState().history;
  const remaining = step.isEdit ? [] : redo.filter(({ isEdit }) => isEdit); // as on the server
  store.setState({ history: { undo: [...undo, step].slice(-MAX_STEP_COUNT), redo: remaining } });
}

/** Return the next step in `direction`. The server's history may be longer or shorter than the page's. */
export function getNextStep(
  { history, model }: WorkbenchState,
  direction: HistoryDirection,
): HistoryStep | undefined {
  const hasEdit = model[direction] !== null;
  return history[direction].findLast(({ isEdit }) => hasEdit || !isEdit) ?? (hasEdit ? EDIT_STEP : undefined);
}

export function getStepLabel(state: WorkbenchState, direction: HistoryDirection): string | null {
  const step = getNextStep(state, direction);
  if (!step || step.isEdit) return state.model[direction];
  const labels = [...step.patch.keys()].map((name) => findVariableLabel(state.variables, name));
  return labels.length === 1 ? `the finding on ${labels}` : "the change of findings";
}

/** Return `history` after taking `step` in `direction`, with `inverse` pushed on the opposite stack. */
export function moveStep(
  history: History,
  direction: HistoryDirection,
  step: HistoryStep,
  inverse: HistoryStep,
): History {
  const remaining = history[direction].filter((other) => other !== step);
  return direction === "undo"
    ? { undo: remaining, redo: [...history.redo, inverse] }
    : { undo: [...history.undo, inverse], redo: remaining };
}
