import assert from "node:assert/strict";
import { test } from "node:test";
import { navigateHistory } from "../src/state/document";
import { toggleFinding } from "../src/state/findings";
import { applyPatch, createHistory, createStep, getStepLabel, recordStep } from "../src/state/history";
import { applyModelUpdate } from "../src/state/modelUpdate";
import { createObservations, createStore, editModel, MODEL, RAIN } from "./fixtures";

test("a step reverses additions, changes and retractions of findings", () => {
  const [before, after] = [
    createObservations({ A: "1", B: "1", C: "1" }),
    createObservations({ B: "2", C: "1", D: "1" }),
  ];
  const step = createStep(false, before, after);
  assert.deepEqual([...step.patch.keys()].sort(), ["A", "B", "D"]);
  assert.deepEqual(applyPatch(after, step), before);
});

test("findings are undone and redone, the latest first, without a request", async () => {
  const store = createStore(MODEL);
  toggleFinding(store, "Rain", "yes");
  toggleFinding(store, "Grass", "wet");
  navigateHistory(store, "undo");
  await store.requestQueue;
  assert.deepEqual(store.getState().findings, createObservations({ Rain: "yes" }));
  navigateHistory(store, "redo");
  await store.requestQueue;
  assert.deepEqual(store.getState().findings, createObservations({ Rain: "yes", Grass: "wet" }));
});

test("a new finding discards the findings that could be redone", async () => {
  const store = createStore(MODEL);
  toggleFinding(store, "Rain", "yes");
  navigateHistory(store, "undo");
  await store.requestQueue;
  assert.notEqual(getStepLabel(store.getState(), "redo"), null);
  toggleFinding(store, "Grass", "wet");
  await store.requestQueue;
  assert.equal(getStepLabel(store.getState(), "redo"), null);
});

test("undoing the removal of a variable restores its finding", async () => {
  const store = createStore(MODEL, async () => ({
    ...MODEL,
    revision: 3,
    edition: 3,
    redo: "remove variable",
  }));
  const findings = createObservations({ Grass: "wet" });
  store.setState({ findings });
  applyModelUpdate(store, editModel(MODEL, "remove variable", [RAIN]));
  assert.equal(store.getState().findings.size, 0);
  recordStep(store, createStep(true, findings, store.getState().findings));
  navigateHistory(store, "undo");
  await store.requestQueue;
  assert.deepEqual(store.getState().findings, findings);
});

test("after a reload, restored findings are undone before the server's edits", async () => {
  const store = createStore({ ...MODEL, undo: "move" });
  const findings = createObservations({ Rain: "yes" });
  store.setState({ findings, history: createHistory(findings) });
  navigateHistory(store, "undo");
  await store.requestQueue;
  assert.equal(store.getState().findings.size, 0);
  assert.equal(getStepLabel(store.getState(), "undo"), "move");
});
