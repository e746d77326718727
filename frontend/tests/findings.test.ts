import assert from "node:assert/strict";
import { test } from "node:test";
import { filterValidFindings, parseFindings, serializeFindings, toggleFinding } from "../src/state/findings";
import { indexVariables } from "../src/state/variables";
import { createModel, createObservations, createStore, createVariable, MODEL } from "./fixtures";

const variables = indexVariables(MODEL);

test("toggleFinding sets, replaces and retracts a finding in the current mode", () => {
  const store = createStore(MODEL);
  toggleFinding(store, "Rain", "yes");
  assert.deepEqual(store.getState().findings, createObservations({ Rain: "yes" }));
  store.setState({ mode: "do" });
  toggleFinding(store, "Rain", "no");
  assert.deepEqual(store.getState().findings.get("Rain"), { kind: "do", state: "no" });
  toggleFinding(store, "Rain", "no");
  assert.equal(store.getState().findings.size, 0);
});

test("parseFindings and serializeFindings are inverses", () => {
  const conditions = { evidence: { Grass: { likelihood: [1, 3] } }, do: { Rain: "no" } };
  assert.deepEqual(serializeFindings(parseFindings(conditions, variables), variables), conditions);
});

test("a likelihood's weights follow their states when the states are reordered", () => {
  const findings = parseFindings({ evidence: { Rain: { likelihood: [1, 3] } }, do: {} }, variables);
  const reordered = indexVariables(createModel([createVariable("Rain", ["yes", "no"])]));
  assert.deepEqual(serializeFindings(findings, reordered).evidence, { Rain: { likelihood: [3, 1] } });
});

test("parseFindings drops unknown variables and states, and likelihoods of the wrong length", () => {
  const evidence = { Snow: "yes", Rain: "heavy", Grass: { likelihood: [1, 2, 3] } };
  assert.equal(parseFindings({ evidence, do: {} }, variables).size, 0);
});

test("filterValidFindings returns its argument if every finding is valid", () => {
  const findings = createObservations({ Rain: "yes" });
  assert.equal(filterValidFindings(findings, variables), findings);
});

test("a variable may be named like a property of Object.prototype", () => {
  const named = indexVariables(createModel([createVariable("__proto__", ["a", "b"])]));
  const json = '{"evidence":{"__proto__":"b"},"do":{}}';
  assert.equal(JSON.stringify(serializeFindings(parseFindings(JSON.parse(json), named), named)), json);
});
