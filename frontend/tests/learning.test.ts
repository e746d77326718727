import assert from "node:assert/strict";
import { test } from "node:test";
import { formatSupport, indexSupport, readByVariable, storeByColumn } from "../src/learning/bootstrap";
import {
  addArcs,
  formatMarkers,
  getColumnUsage,
  parseMarkers,
  restrictForm,
  setColumnUsage,
  setTier,
} from "../src/learning/form";
import type { AttachedTable, ColumnChoices, LearningForm } from "../src/learning/types";

const TABLE_REQUEST = { upload: "key", name: "cases.csv", reading: {}, choices: {} };

function createTable(columns: Record<string, string>): AttachedTable {
  const variables = Object.entries(columns).map(
    ([name, column]) => ({ name, column, status: "fitted", fittable: true }) as const,
  );
  return { ...TABLE_REQUEST, rows: 10, search: null, variables };
}

test("a column has one usage at a time, whatever its name", () => {
  let choices: ColumnChoices = { bins: { Age: 3 } };
  for (const usage of ["4", "continuous", "states", "ignore", ""]) {
    choices = setColumnUsage(choices, "__proto__", usage);
    assert.equal(getColumnUsage(choices, "__proto__"), usage);
  }
  assert.deepEqual(choices, { ignore: [], continuous: [], bins: { Age: 3 } });
});

test("markers survive formatting and parsing", () => {
  for (const markers of [undefined, [], ["-99", "refused"], ["-9,9"]]) {
    assert.deepEqual(parseMarkers(formatMarkers(markers)), markers);
  }
});

test("a column is in one tier, and empty last tiers are dropped", () => {
  const tiers = setTier([["Sex"]], "Age", 3);
  assert.deepEqual(tiers, [["Sex"], [], ["Age"]]);
  assert.deepEqual(setTier(tiers, "Age", 1), [["Sex", "Age"]]);
  assert.deepEqual(setTier(tiers, "Age", 0), [["Sex"]]);
});

test("requiring an arc stops forbidding it", () => {
  const search = addArcs(
    {
      forbidden: [
        ["A", "B"],
        ["B", "A"],
      ],
    },
    "required",
    [["A", "B"]],
  );
  assert.deepEqual(search, { required: [["A", "B"]], forbidden: [["B", "A"]] });
});

test("a restricted form omits absent columns and an inapplicable score", () => {
  const form: LearningForm = {
    ...TABLE_REQUEST,
    choices: { continuous: ["A"], bins: { B: 2, C: 3 } },
    search: { score: "k2", required: [["A", "C"]], tiers: [["A"], ["B", "C"]] },
  };
  const { choices, search } = restrictForm(form, new Set(["A", "B"]));
  assert.deepEqual(choices.bins, { B: 2 });
  assert.deepEqual([search.score, search.required, search.tiers], [undefined, [], [["A"], ["B"]]]);
});

test("bootstrap strengths follow a renamed variable, and not another table", () => {
  const arcs = [{ parent: "A", child: "B", strength: 0.9, direction: 0.75 }];
  const result = { resamples: 20, variables: ["A", "B", "C"], arcs };
  const stored = storeByColumn(result, createTable({ A: "a", B: "b", C: "c" }));
  const table = createTable({ Renamed: "a", B: "b", C: "c" });
  const renamed = readByVariable(stored, table);
  assert.ok(renamed);
  const getSupport = indexSupport(renamed);
  assert.deepEqual(getSupport("B", "Renamed"), {
    parent: "B",
    child: "Renamed",
    strength: 0.9,
    direction: 0.25,
  });
  assert.equal(getSupport("B", "C")?.strength, 0);
  assert.equal(getSupport("B", "Added"), undefined);
  assert.equal(readByVariable(stored, { ...table, upload: "other" }), null);
});

test("only unanimous support is shown as 0% or 100%", () => {
  assert.deepEqual([0, 0.002, 0.5, 0.998, 1].map(formatSupport), ["0%", "<1%", "50%", ">99%", "100%"]);
});
