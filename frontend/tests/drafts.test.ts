import assert from "node:assert/strict";
import { test } from "node:test";
import type { Rows, Variable } from "../src/api/types";
import { dropRowErrors, listUnstoredDrafts, mergeDrafts, setDraft } from "../src/state/drafts";
import { applyModelUpdate } from "../src/state/modelUpdate";
import { createStore, createVariable, editModel, GRASS, MODEL, RAIN } from "./fixtures";

/** The row for Rain = yes has "0.3" under "dry". */
const DRAFT = { digest: GRASS.digest, rows: { 1: ["0.3", null] } as Rows };

function getDraftAfterEdit(variables: Variable[]) {
  const store = createStore(MODEL);
  setDraft(store, "Grass", DRAFT);
  applyModelUpdate(store, editModel(MODEL, "edit", variables));
  return store.getState().drafts.get("Grass");
}

test("draft cells follow their column when states are reordered", () => {
  const grass = createVariable("Grass", ["wet", "dry"], { parents: ["Rain"] });
  assert.deepEqual(getDraftAfterEdit([RAIN, grass]), { digest: grass.digest, rows: { 1: [null, "0.3"] } });
});

test("draft rows follow their labels when a parent's states are reordered", () => {
  const variables = [createVariable("Rain", ["yes", "no"]), { ...GRASS, digest: "reordered" }];
  assert.deepEqual(getDraftAfterEdit(variables)?.rows, { 0: ["0.3", null] });
});

test("a draft row is repeated for each state of a new parent", () => {
  const grass = createVariable("Grass", GRASS.states, { parents: ["Rain", "Hose"] });
  const draft = getDraftAfterEdit([RAIN, createVariable("Hose", ["off", "on"]), grass]);
  assert.deepEqual(draft?.rows, { 2: ["0.3", null], 3: ["0.3", null] });
});

test("a draft is retained unchanged, for undo, if its state or its variable is removed", () => {
  assert.deepEqual(getDraftAfterEdit([RAIN, createVariable("Grass", ["wet"], { parents: ["Rain"] })]), DRAFT);
  assert.deepEqual(getDraftAfterEdit([RAIN]), DRAFT);
});

test("listUnstoredDrafts lists new drafts, and deleted ones without rows", () => {
  const store = createStore({ ...MODEL, drafts: [{ variable: "Grass", ...DRAFT }] });
  assert.deepEqual(listUnstoredDrafts(store.getState()), []);
  setDraft(store, "Grass", null);
  setDraft(store, "Rain", DRAFT);
  const expected = [
    { variable: "Rain", ...DRAFT },
    { variable: "Grass", digest: "", rows: {} },
  ];
  assert.deepEqual(listUnstoredDrafts(store.getState()), expected);
});

test("mergeDrafts takes another tab's drafts, except where this tab has unstored changes", () => {
  const store = createStore(MODEL);
  setDraft(store, "Grass", DRAFT);
  const otherDraft = { digest: "other", rows: { 0: ["9", null] } };
  const drafts = ["Rain", "Grass"].map((variable) => ({ variable, ...otherDraft }));
  const merged = mergeDrafts(store.getState(), { ...MODEL, drafts });
  assert.deepEqual(Object.fromEntries(merged), { Grass: DRAFT, Rain: otherDraft });
});

test("dropRowErrors removes the errors of retyped rows", () => {
  const rows = [0, 1].map((index) => ({ index, sum: 2, problem: `problem ${index}` }));
  const error = { type: "BadRows", message: "problem 0", rows };
  assert.deepEqual(dropRowErrors(error, { 0: ["1"] }), {
    ...error,
    message: "problem 1",
    rows: rows.slice(1),
  });
  assert.equal(dropRowErrors(error, { 0: ["1"], 1: ["1"] }), undefined);
});
