import assert from "node:assert/strict";
import { test } from "node:test";
import { createVariableSearch } from "../src/search";
import { createVariable } from "./fixtures";

const searchVariables = createVariableSearch(
  [
    createVariable("Fault", ["Mixed_cellularity", "Cellular_nodular_sclerosis", "Nodular_sclerosis"]),
    createVariable("HRBloodPressure2", ["low", "high"], { description: "Measured at rest" }),
    createVariable("F12", ["s0", "s1"], { title: "Größe des Ödems", state_labels: ["Très petit", "Grand"] }),
    createVariable("Pressure", ["<5", ">=5"]),
    createVariable("?", ["yes", "no"]),
  ].map((variable) => ({ ...variable, description: variable.description ?? "" })),
);
const findNames = (query: string) => searchVariables(query).map(({ variable }) => variable.name);

test("search ignores case, separators, camel case and word order", () => {
  for (const query of ["nodular sclerosis", "SCLEROSIS, nodular", "nodularSclerosis", " nodular-scler "])
    assert.deepEqual(searchVariables(query)[0]?.states.toSorted(), [
      "Cellular_nodular_sclerosis",
      "Nodular_sclerosis",
    ]);
  for (const query of ["blood pressure", "pressure_2 hr", "hrblood"])
    assert.deepEqual(findNames(query), ["HRBloodPressure2"]);
});

test("search ignores accents in titles and state titles", () => {
  assert.deepEqual(findNames("odems grosse"), ["F12"]);
  assert.deepEqual(searchVariables("tres")[0]?.states, ["s0"]);
});

test("search ranks an exact match first", () => {
  assert.deepEqual(findNames("pressure"), ["Pressure", "HRBloodPressure2"]);
  assert.equal(searchVariables("sclerosis nodular")[0]?.states[0], "Nodular_sclerosis");
});

test("search matches a name together with a state, a description, and symbols", () => {
  assert.deepEqual(searchVariables("blood high")[0]?.states, ["high"]);
  assert.equal(searchVariables("at rest")[0]?.isInDescription, true);
  assert.deepEqual(searchVariables(">=5")[0]?.states, [">=5"]);
  assert.deepEqual(findNames("?"), ["?"]);
});

test("search lists everything for an empty query, and nothing for an absent word", () => {
  assert.equal(findNames(" ").length, 5);
  assert.deepEqual(findNames("nodular fever"), []);
});
