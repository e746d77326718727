import type { Arc, Variable } from "../api/types";
import { findVariableLabel, formatCount, getStateLabel } from "../format";
import { applyEdits } from "./document";
import type { WorkbenchState, WorkbenchStore } from "./store";
import { reportFailure, showToast } from "./toasts";

export function selectVariables(store: WorkbenchStore, selection: string[]): void {
  const { openTableName } = store.getState();
  store.setState({
    selection,
    selectedArc: null,
    openTableName: openTableName && selection.length === 1 ? selection[0] : openTableName,
  });
}

export function selectArc(store: WorkbenchStore, arc: Arc): void {
  store.setState({ selectedArc: arc, selection: [], tab: "Inspect" });
}

/** Select a variable and scroll it into view. */
export function revealVariable(store: WorkbenchStore, name: string, shouldFocus = false): void {
  selectVariables(store, [name]);
  store.setState({ revealRequest: { name, shouldFocus } });
}

/** Open the table editor of a variable and focus its first cell. */
export function openTable(store: WorkbenchStore, name: string): void {
  store.setState({ openTableName: name, shouldFocusCell: true, revealRequest: { name } });
}

export function closeTable(store: WorkbenchStore): void {
  const { openTableName } = store.getState();
  store.setState({
    openTableName: null,
    revealRequest: openTableName === null ? null : { name: openTableName, shouldFocus: true },
  });
}

export function removeSelection(store: WorkbenchStore): void {
  const { selection, selectedArc } = store.getState();
  if (selectedArc) reportFailure(store, removeArc(store, selectedArc));
  else if (selection.length) reportFailure(store, removeVariables(store, selection));
}

/** Return the parent state whose rows the user chose for the child to retain when the arc is removed. */
export function getRetainedState(
  { variables, arcRemovalChoice: choice }: WorkbenchState,
  [parent, child]: Arc,
): string | undefined {
  const states = variables.get(parent)?.states ?? [];
  const isChoiceValid = choice?.parent === parent && choice.child === child && states.includes(choice.state);
  return isChoiceValid ? choice.state : undefined;
}

export async function removeArc(store: WorkbenchStore, [parent, child]: Arc): Promise<void> {
  const before = store.getState();
  const given = getRetainedState(before, [parent, child]);
  await applyEdits(store, { op: "remove_arc", parent, child, given });
  const note =
    given === undefined
      ? describeAveraging(before, store.getState(), [[parent, child]])
      : `${findVariableLabel(before.variables, child)} keeps its rows for ${findVariableLabel(before.variables, parent)} = ${getStateLabel(before.variables.get(parent), given)}. `;
  showToast(store, `Deleted the arc. ${note}Undo puts things back.`);
}

export async function removeVariables(store: WorkbenchStore, names: string[]): Promise<void> {
  const [before, removedNames] = [store.getState(), new Set(names)];
  const arcs = [...before.variables.values()]
    .filter(({ name }) => !removedNames.has(name))
    .flatMap(({ name, parents }) =>
      parents.filter((parent) => removedNames.has(parent)).map((parent): Arc => [parent, name]),
    );
  const [variable = ""] = names;
  await applyEdits(
    store,
    names.length > 1 ? { op: "remove_variables", variables: names } : { op: "remove_variable", variable },
  );
  const subject =
    names.length > 1 ? formatCount(names.length, "variable") : findVariableLabel(before.variables, variable);
  const note = describeAveraging(before, store.getState(), arcs);
  showToast(store, `Deleted ${subject}. ${note}Undo puts things back.`);
}

/** Describe the children of the removed `arcs` that were averaged. The server reports those that it refits. */
function describeAveraging(before: WorkbenchState, after: WorkbenchState, arcs: Arc[]): string {
  const refitted = after.model.data?.variables.filter(({ status }) => status === "fitted");
  const [firstArc, ...otherArcs] = arcs.filter(
    ([parent, child]) =>
      before.variables.get(parent)?.type !== "utility" &&
      before.variables.get(child)?.type !== "decision" &&
      !refitted?.some(({ name }) => name === child),
  );
  if (!firstArc) return "";
  if (otherArcs.length) return "The children are averaged over their lost parents. ";
  const [parent, child] = firstArc;
  return `${findVariableLabel(before.variables, child)} ${describeLostParent(before.variables.get(child), findVariableLabel(before.variables, parent))}. `;
}

/** Describe what the server does to `child` when it loses a parent and is not refitted. */
export function describeLostParent(child: Variable | undefined, parentLabel: string): string {
  const isFixed = child?.kind === "equation" || (child?.kind === "k-out-of-n" && child.parents.length > 1);
  return isFixed ? `gets the typical value of ${parentLabel}` : `is averaged over ${parentLabel}`;
}
