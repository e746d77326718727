import assert from "node:assert/strict";
import { test } from "node:test";
import {
  buildExportRows,
  buildRowGroups,
  computeDifference,
  type ScenarioColumn,
  selectTopRows,
} from "../src/compare/comparisonRows";
import { addPin, convertFindings, renameComparison } from "../src/compare/scenarios";
import { formatSpreadsheet } from "../src/spreadsheet";
import type { Finding } from "../src/state/findings";
import { findImpossibleStates } from "../src/state/impossibleStates";
import { createObservations, createVariable } from "./fixtures";

test("convertFindings forces states and numbers, but not ranges or likelihoods", () => {
  const findings = new Map<string, Finding>([
    ["A", { kind: "observe", state: "a" }],
    ["B", { kind: "observe", value: 0 }],
    ["C", { kind: "observe", value: { range: [0, null] } }],
    ["D", { kind: "likelihood", weights: new Map() }],
  ]);
  const forced = convertFindings(findings, "do");
  assert.deepEqual(
    [...forced.values()].map(({ kind }) => kind),
    ["do", "do", "observe", "likelihood"],
  );
  assert.deepEqual(convertFindings(forced, "observe"), findings);
});

test("addPin gives each pin a unique name", () => {
  const pins = ["", "", "Sick", "Sick"].reduce(
    (pins, name) => addPin(pins, name, new Map()),
    addPin([], "Pin 2", new Map()),
  );
  assert.deepEqual(
    pins.map(({ name }) => name),
    ["Pin 2", "Pin 1", "Pin 3", "Sick", "Sick 2"],
  );
});

test("renameComparison follows renamed variables and states", () => {
  const renaming = {
    variable: (name: string) => `${name}2`,
    state: (_: string, state: string) => `${state}2`,
  };
  const renamed = renameComparison(
    { targets: ["B"], pins: addPin([], "", createObservations({ A: "a" })) },
    renaming,
  );
  assert.deepEqual(renamed, {
    targets: ["B2"],
    pins: [{ name: "Pin 1", findings: createObservations({ A2: "a2" }) }],
  });
});

test("an export has differences, marks failures and estimates, and escapes formulas", () => {
  const createColumn = (name: string, result: ScenarioColumn["result"]) => ({
    id: name,
    name,
    findings: new Map(),
    result,
  });
  const columns = [
    createColumn("Prior", { values: { "=X": [0.5, 0.5] } }),
    createColumn("@a", { values: { "=X": [0.25, 0.75] }, estimated: ["=X"] }),
    createColumn("b", { error: { type: "ImpossibleEvidence", message: "" } }),
  ];
  const groups = buildRowGroups([createVariable("=X", ['say "no"', " +1"])], columns);
  assert.deepEqual(formatSpreadsheet(buildExportRows(groups, columns, 0), "csv").split("\n"), [
    "Variable,State,Prior,'@a (estimate),b,'@a (estimate) − Prior,b − Prior",
    `'=X,"say ""no""",0.5,0.25,impossible,-0.25,`,
    "'=X,' +1,0.5,0.75,impossible,0.25,",
    "",
  ]);
});

test("computeDifference ignores rounding error, but not a small probability", () => {
  assert.equal(computeDifference(0.1 + 0.2, 0.3), 0);
  assert.equal(computeDifference(1e-20, 0), 1e-20);
});

test("selectTopRows retains a state that is probable in any scenario", () => {
  const values = [
    [0.1, 0],
    [0.6, 0],
    [0.3, 0.1],
    [0, 0.9],
  ];
  const rows = values.map((row, index) => ({ label: `s${index}`, values: row }));
  assert.deepEqual(
    selectTopRows(rows, 2).map(({ label }) => label),
    ["s3", "s1"],
  );
});

test("findImpossibleStates omits a variable that has a finding", () => {
  const variables = new Map(["A", "B", "C"].map((name) => [name, createVariable(name, ["no", "yes"])]));
  const marginals = new Map(Object.entries({ A: [0, 1], B: [0, 1], C: [1e-300, 1] }));
  assert.deepEqual(
    findImpossibleStates(marginals, createObservations({ A: "yes" }), variables),
    new Map([["B", ["no"]]]),
  );
});
