import assert from "node:assert/strict";
import { test } from "node:test";
import { applyModelUpdate } from "../src/state/modelUpdate";
import { revealVariable } from "../src/state/selection";
import { indexVariables } from "../src/state/variables";
import { getCurrentStep, getStepCount, synchronizeTimeline, updateTimeline } from "../src/temporal/timeline";
import { createModel, createObservations, createStore, createVariable, editModel, RAIN } from "./fixtures";

const CITY = createVariable("City", ["dry", "wet"]);
const MODEL = createModel([RAIN, CITY], {
  temporal: {
    static: ["City"],
    terminal: [],
    aliases: [{ ...RAIN, name: "Rain[t-1]" }],
    tables: [],
    arcs: [],
    max_steps: 100,
  },
});

test("aliases and the steps of changing variables are resolved, but not iterated", () => {
  const variables = indexVariables(MODEL);
  const names = ["Rain[t-1]", "Rain[99]", "Rain[100]", "Rain[01]", "City[0]", "Snow[0]"];
  assert.deepEqual(
    names.filter((name) => variables.has(name)),
    ["Rain[t-1]", "Rain[99]"],
  );
  assert.equal(variables.get("Rain[3]"), variables.get("Rain[3]"));
  assert.deepEqual([...variables.keys()], ["Rain", "City"]);
});

test("a finding extends the timeline, and the current step stays within it", () => {
  const timeline = { stepCount: 3, step: 20, isSmoothed: false };
  const state = { timeline, findings: createObservations({ "Rain[7]": "yes", City: "wet" }) };
  assert.deepEqual([getStepCount(state), getCurrentStep(state)], [8, 7]);
  assert.equal(getCurrentStep({ timeline, findings: new Map() }), 2);
});

test("findings at every step follow a renamed variable and a renamed state", () => {
  const store = createStore(MODEL);
  store.setState({ findings: createObservations({ "Rain[0]": "no", "Rain[4]": "yes" }) });
  const renamed = editModel(MODEL, "rename variable", [{ ...RAIN, name: "Storm" }, CITY]);
  applyModelUpdate(store, renamed);
  applyModelUpdate(
    store,
    editModel(renamed, "rename state", [createVariable("Storm", ["no", "heavy"]), CITY]),
  );
  assert.deepEqual(store.getState().findings, createObservations({ "Storm[0]": "no", "Storm[4]": "heavy" }));
});

test("revealing a variable at a step selects its card and goes to that step", () => {
  const store = createStore(MODEL);
  synchronizeTimeline(store);
  revealVariable(store, "Rain[4]");
  const { selection, revealRequest, timeline } = store.getState();
  assert.deepEqual([selection, revealRequest?.name, timeline.step], [["Rain"], "Rain", 4]);
});

test("a static variable's marginal is that of the current step", () => {
  const store = createStore(MODEL);
  synchronizeTimeline(store);
  store.setState({
    posterior: new Map([
      ["City[0]", [0.5, 0.5]],
      ["City[1]", [0.1, 0.9]],
    ]),
  });
  assert.deepEqual(store.getState().posterior.get("City"), [0.5, 0.5]);
  updateTimeline(store, { step: 1 });
  assert.deepEqual(store.getState().posterior.get("City"), [0.1, 0.9]);
});
