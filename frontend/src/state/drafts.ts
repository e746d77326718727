// Drafts: edited cells that are not yet applied to the network, for example while a row does not sum to 1.

import type { ErrorDetails } from "../api/transport";
import type { Model, Rows, StoredDraft, Variable } from "../api/types";
import { renameInExpression } from "../continuous/completion";
import type { Renaming } from "./renaming";
import type { WorkbenchState, WorkbenchStore } from "./store";
import { getRowStates, isGate, type Variables } from "./variables";

interface Draft {
  digest: string;
  rows: Rows;
  error?: ErrorDetails;
}

/** Drafts by variable name. The draft of a deleted variable is retained, so that undo restores both. */
export type Drafts = ReadonlyMap<string, Draft>;

export function setDraft(store: WorkbenchStore, variable: string, draft: Draft | null): void {
  const drafts = new Map(store.getState().drafts);
  if (draft && Object.keys(draft.rows).length) drafts.set(variable, draft);
  else drafts.delete(variable);
  store.setState({ drafts });
}

export function listDraftVariables({ drafts, variables }: WorkbenchState): string[] {
  return [...drafts.keys()].filter((name) => variables.has(name));
}

export function getStoredDrafts(model: Model): Map<string, Draft> {
  return new Map(model.drafts.map(({ variable, ...draft }) => [variable, draft]));
}

/** List the drafts that differ from the server's copy. An entry without rows requests a deletion. */
export function listUnstoredDrafts({ drafts, model }: WorkbenchState): StoredDraft[] {
  return listDifferences(drafts, getStoredDrafts(model)).map((variable) => {
    const { digest = "", rows = {} } = drafts.get(variable) ?? {};
    return { variable, digest, rows };
  });
}

/** Merge in the drafts that another tab changed, except where this tab has unstored changes. */
export function mergeDrafts(previous: WorkbenchState, model: Model): Drafts {
  const [base, stored] = [getStoredDrafts(previous.model), getStoredDrafts(model)];
  const unstored = listDifferences(previous.drafts, base);
  const changed = listDifferences(base, stored).filter((name) => !unstored.includes(name));
  if (!changed.length) return previous.drafts;
  return new Map([
    ...[...previous.drafts].filter(([name]) => !changed.includes(name)),
    ...[...stored].filter(([name]) => changed.includes(name)),
  ]);
}

/** Remove the `retyped` rows from `error`, because their reported sums are out of date. */
export function dropRowErrors(error: ErrorDetails | undefined, retyped: Rows): ErrorDetails | undefined {
  const rows = error?.rows?.filter(({ index }) => !retyped[index]);
  if (!error || !rows || rows.length === error.rows?.length) return error;
  return rows[0] && { ...error, rows, message: rows[0].problem };
}

function listDifferences(first: Drafts, second: Drafts): string[] {
  const serializeDraft = (draft?: Draft) => JSON.stringify([draft?.digest, draft?.rows]);
  const names = new Set([...first.keys(), ...second.keys()]);
  return [...names].filter((name) => serializeDraft(first.get(name)) !== serializeDraft(second.get(name)));
}

// Migration maps draft cells to their new indices after an edit to a variable or its parents.

/** The parents' states that identify a row. A gate's row has one entry, or none for the leak. */
type RowLabels = [parent: string, state: string][];

/** A draft with a cell that has no counterpart keeps its digest, so that undo makes it valid again. */
export function migrateDrafts(
  drafts: Drafts,
  before: Variables,
  after: Variables,
  renaming: Renaming,
): Drafts {
  function migrateDraft(name: string, draft: Draft): Draft {
    const [source, target] = [before.get(name), after.get(renaming.variable(name))];
    if (!source || !target || draft.digest !== source.digest || draft.digest === target.digest) return draft;
    const hasTables = [source, target].every(({ kind }) => kind === "table" || kind === "deterministic");
    if (source.kind !== target.kind && !hasTables) return draft;
    const columns = renameColumns(source, target, renaming);
    const rows: Rows = {};
    for (const [index, cells] of Object.entries(draft.rows)) {
      const labels: RowLabels = getRowLabels(source, before, Number(index)).map(([parent, state]) => [
        renaming.variable(parent),
        renaming.state(parent, state),
      ]);
      const indices = findRowIndices(target, after, labels);
      const losesCell = columns.some(
        (state, column) => cells[column] !== null && !target.columns.includes(state),
      );
      if (!indices.length || losesCell) return draft;
      for (const row of indices)
        rows[row] = target.columns.map((state) => cells[columns.indexOf(state)] ?? null);
    }
    return { digest: target.digest, rows };
  }
  function migrateExpression(name: string, draft: Draft): Draft {
    const [expression, ...otherFields] = draft.rows[0] ?? [];
    if (before.get(name)?.kind !== "equation" || !expression) return draft;
    const oldName = [...before.keys()].find((other) => renaming.variable(other) !== other);
    if (oldName === undefined) return draft;
    const renamed = renameInExpression(expression, oldName, renaming.variable(oldName));
    return { ...draft, rows: { 0: [renamed, ...otherFields] } };
  }
  return new Map(
    [...drafts].map(([name, draft]) => [
      renaming.variable(name),
      migrateExpression(name, migrateDraft(name, draft)),
    ]),
  );
}

/** Return the new label of each column of `source`. Those of a regression contain states and parents. */
function renameColumns(source: Variable, target: Variable, renaming: Renaming): string[] {
  const renameState = (state: string) => renaming.state(source.name, state);
  const isOnlyRenamed =
    JSON.stringify([source.states.map(renameState), source.parents.map(renaming.variable)]) ===
    JSON.stringify([target.states, target.parents]);
  return isOnlyRenamed && !isGate(source) ? target.columns : source.columns.map(renameState);
}

/** List the parents that select a row, with their states. */
function listParentStates(variable: Variable, variables: Variables): [string, string[]][] {
  return variable.parents
    .map((parent): [string, string[]] => [parent, getRowStates(variable, variables.get(parent))])
    .filter(([, states]) => states.length);
}

function listGateRows(variable: Variable, variables: Variables): RowLabels[] {
  const parents = listParentStates(variable, variables);
  return [[], ...parents.flatMap(([parent, states]) => states.map((state): RowLabels => [[parent, state]]))];
}

function getRowLabels(variable: Variable, variables: Variables, index: number): RowLabels {
  if (isGate(variable)) return listGateRows(variable, variables)[index] ?? [];
  let quotient = index;
  return listParentStates(variable, variables)
    .toReversed()
    .map(([parent, states]) => {
      const state = states[quotient % states.length] ?? "";
      quotient = Math.floor(quotient / states.length);
      return [parent, state];
    });
}

/** Return the indices of the rows that match `labels`. A CPT has one for each state of a new parent. */
function findRowIndices(variable: Variable, variables: Variables, labels: RowLabels): number[] {
  if (isGate(variable)) {
    const key = JSON.stringify(labels);
    return listGateRows(variable, variables).flatMap((row, index) =>
      JSON.stringify(row) === key ? index : [],
    );
  }
  if (labels.some(([parent]) => !variable.parents.includes(parent))) return [];
  const required = new Map(labels);
  let indices = [0];
  for (const [parent, states] of listParentStates(variable, variables)) {
    const offsets = states.flatMap((state, offset) =>
      (required.get(parent) ?? state) === state ? offset : [],
    );
    indices = indices.flatMap((index) => offsets.map((offset) => index * states.length + offset));
  }
  return indices;
}
