// Commands on the selected variables or arc.

import type { Arc } from "../api/types";
import { getVariableBox, toModelPosition } from "../canvas/geometry";
import { findVariableLabel } from "../format";
import { applyEdits, dispatchEdits, flushPositions } from "../state/document";
import { selectVariables } from "../state/selection";
import type { WorkbenchStore } from "../state/store";
import { reportFailure, showToast } from "../state/toasts";
import { type Arrangement, type Axis, arrangeSpans } from "./alignment";

export function selectAll(store: WorkbenchStore): void {
  selectVariables(store, [...store.getState().variables.keys()]);
}

export function arrangeSelection(store: WorkbenchStore, axis: Axis, arrangement: Arrangement): void {
  const state = store.getState();
  const variables = state.selection.flatMap((name) => state.variables.get(name) ?? []);
  const items = variables.map((variable) => ({ name: variable.name, box: getVariableBox(variable, state) }));
  const spans = items.map(({ box }) => ({
    center: box[axis],
    length: axis === "x" ? box.width : box.height,
  }));
  const centers = arrangeSpans(spans, arrangement);
  const positions = items.map(({ name, box }, index) => [
    name,
    toModelPosition({ ...box, [axis]: centers[index] }, state.isCompact),
  ]);
  flushPositions(store);
  dispatchEdits(store, { op: "move", positions: Object.fromEntries(positions) });
}

/** Reverse an arc, and report the arcs that the server added to preserve the joint distribution. */
export function reverseArc(store: WorkbenchStore, [parent, child]: Arc): void {
  const { variables: before, selectedArc } = store.getState();
  const task = applyEdits(store, { op: "reverse_arc", parent, child }).then(() => {
    const { variables } = store.getState();
    const getLabel = (name: string) => findVariableLabel(variables, name);
    const addedArcs = [parent, child].flatMap((name) =>
      (variables.get(name)?.parents ?? [])
        .filter((other) => other !== child && !before.get(name)?.parents.includes(other))
        .map((other) => `${getLabel(other)} → ${getLabel(name)}`),
    );
    if (selectedArc) store.setState({ selectedArc: [child, parent] });
    const addition = addedArcs.length ? ` Added ${addedArcs.join(", ")} to keep the dependencies.` : "";
    showToast(store, `The arc is now ${getLabel(child)} → ${getLabel(parent)}.${addition}`);
  });
  reportFailure(store, task);
}
