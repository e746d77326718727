import assert from "node:assert/strict";
import { test } from "node:test";
import { applyModelUpdate } from "../src/state/modelUpdate";
import {
  createModel,
  createObservations,
  createStore,
  createVariable,
  editModel,
  GRASS,
  MODEL,
  RAIN,
} from "./fixtures";

function createStoreWithReferences() {
  const store = createStore(MODEL);
  store.setState({
    findings: createObservations({ Grass: "wet" }),
    selection: ["Rain", "Grass"],
    selectedArc: ["Rain", "Grass"],
    openTableName: "Grass",
    target: { variable: "Grass", state: "wet" },
    posterior: new Map([
      ["Rain", [0.2, 0.8]],
      ["Grass", [0, 1]],
    ]),
  });
  return store;
}

test("references to a renamed variable follow it", () => {
  const store = createStoreWithReferences();
  applyModelUpdate(store, editModel(MODEL, "rename variable", [RAIN, { ...GRASS, name: "Lawn" }]));
  const { findings, selection, openTableName, target } = store.getState();
  assert.deepEqual(findings, createObservations({ Lawn: "wet" }));
  assert.deepEqual([selection, openTableName, target?.variable], [["Rain", "Lawn"], "Lawn", "Lawn"]);
});

test("references to a removed variable are dropped", () => {
  const store = createStoreWithReferences();
  applyModelUpdate(store, editModel(MODEL, "remove variable", [RAIN]));
  const { findings, selection, selectedArc, openTableName, target } = store.getState();
  assert.deepEqual(
    [findings.size, selection, selectedArc, openTableName, target],
    [0, ["Rain"], null, null, null],
  );
});

test("a marginal is dropped if its variable's states change", () => {
  const store = createStoreWithReferences();
  applyModelUpdate(store, editModel(MODEL, "order states", [createVariable("Rain", ["yes", "no"]), GRASS]));
  assert.deepEqual([...store.getState().posterior.keys()], ["Grass"]);
});

test("an unchanged variable keeps its identity, so that its card is not rendered again", () => {
  const store = createStore(MODEL);
  applyModelUpdate(
    store,
    structuredClone(editModel(MODEL, "describe variable", [RAIN, { ...GRASS, title: "Lawn" }])),
  );
  assert.equal(store.getState().variables.get("Rain"), RAIN);
  assert.equal(store.getState().variables.get("Grass")?.title, "Lawn");
});

test("opening another network resets the selection and the marginals", () => {
  const store = createStoreWithReferences();
  applyModelUpdate(store, { ...editModel(MODEL, "open file", MODEL.variables), opening: 2 });
  const { selection, openTableName, posterior } = store.getState();
  assert.deepEqual([selection, openTableName, posterior.size], [[], null, 0]);
});

test("the draft of an equation follows a renamed variable", () => {
  const cost = createVariable("Cost", [], { type: "continuous", kind: "equation" });
  const model = createModel([createVariable("Max", ["no", "yes"]), cost]);
  const store = createStore(model);
  const rows = { 0: ["Max (Max, `Max`, Maximum, 'Max') +", "1; 2", null, null] };
  store.setState({ drafts: new Map([["Cost", { digest: cost.digest, rows }]]) });
  applyModelUpdate(store, editModel(model, "rename variable", [createVariable("a b", ["no", "yes"]), cost]));
  assert.deepEqual(store.getState().drafts.get("Cost")?.rows, {
    0: ["Max (`a b`, `a b`, Maximum, 'Max') +", "1; 2", null, null],
  });
});
