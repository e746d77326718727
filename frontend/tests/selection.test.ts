import assert from "node:assert/strict";
import { test } from "node:test";
import { closeTable, openTable, removeSelection, selectVariables } from "../src/state/selection";
import { createStore, editModel, MODEL } from "./fixtures";

test("an open table follows a single selection, and stays for a multiple one", () => {
  const store = createStore(MODEL);
  selectVariables(store, ["Grass"]);
  assert.equal(store.getState().openTableName, null);
  openTable(store, "Grass");
  selectVariables(store, ["Rain"]);
  assert.equal(store.getState().openTableName, "Rain");
  selectVariables(store, ["Grass", "Rain"]);
  assert.equal(store.getState().openTableName, "Rain");
});

test("closing a table returns the focus to its variable", () => {
  const store = createStore(MODEL);
  openTable(store, "Grass");
  closeTable(store);
  assert.deepEqual(store.getState().revealRequest, { name: "Grass", shouldFocus: true });
});

test("the selected variables are removed by one request, even if the command is repeated", async (context) => {
  context.mock.timers.enable({ apis: ["setTimeout"] }); // a toast's timer would keep the process alive
  const requests: object[] = [];
  const store = createStore(MODEL, async (_, args) => {
    requests.push(args);
    return editModel(MODEL, "remove variable", []);
  });
  selectVariables(store, ["Rain", "Grass"]);
  removeSelection(store);
  removeSelection(store);
  await store.requestQueue;
  await new Promise(setImmediate);
  const edits = [{ op: "remove_variables", variables: ["Rain", "Grass"] }];
  assert.deepEqual(requests, [{ revision: 1, edits }]);
  assert.deepEqual(store.getState().selection, []);
});
