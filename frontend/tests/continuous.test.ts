import assert from "node:assert/strict";
import { test } from "node:test";
import {
  filterCompletions,
  findWordBefore,
  listCompletions,
  splitAtToken,
} from "../src/continuous/completion";
import { updateEquationRows } from "../src/continuous/equationDraft";
import { formatMoments, formatNumericValue, parseNumericValue } from "../src/continuous/numericText";
import { computeAxis, toRange, toValue } from "../src/continuous/plotGeometry";
import { migrateDrafts } from "../src/state/drafts";
import { indexVariables } from "../src/state/variables";
import { createVariable } from "./fixtures";

test("numbers and ranges are read as people type them", () => {
  for (const text of ["-70.5", "−70,5", " = -7.05e1 ", "－７０．５"])
    assert.equal(parseNumericValue(text), -70.5);
  for (const text of ["60..80", "60 .. 80", "60-80", "60–80", "60 to 80", "[60, 80]", "60,0...80,0"])
    assert.deepEqual(parseNumericValue(text), { range: [60, 80] });
  for (const text of [">= -5", "≥-5", "-5.."])
    assert.deepEqual(parseNumericValue(text), { range: [-5, null] });
  assert.deepEqual(parseNumericValue("-5--2"), { range: [-5, -2] });
  assert.deepEqual(parseNumericValue("> 0"), { range: [Number.MIN_VALUE, null] });
  assert.equal(parseNumericValue("1e-3"), 0.001);
  assert.equal(parseNumericValue("5..5"), 5);
});

test("invalid text is rejected with its cause", () => {
  assert.throws(() => parseNumericValue("-1,000"), /thousands/);
  assert.throws(() => parseNumericValue("80..60"), /must rise/);
  assert.throws(() => parseNumericValue("1e999"), /too large/);
  for (const text of ["..", "tall", "0x10", "1 2", ">"])
    assert.throws(() => parseNumericValue(text), /Type a/);
});

test("a formatted finding is read back unchanged", () => {
  for (const text of ["70.5", "> 180", "< -0.1", "> 0", "< 0", "≥ 180", "≤ 0", "-1..2.5"])
    assert.equal(formatNumericValue(parseNumericValue(text)), text);
});

test("moments have the digits that the standard deviation resolves", () => {
  assert.equal(formatMoments({ mean: 170.2431, std: 6.3168 }), "170.2 ± 6.3");
  assert.equal(formatMoments({ mean: 1e-17, std: 1 }), "0 ± 1");
  assert.equal(formatMoments({ mean: 1000000.0123, std: 0.01 }), "1000000.012 ± 0.01");
  assert.equal(formatMoments({ mean: 4.412e9, std: 2.5e10 }), "4.41e9 ± 2.5e10");
  assert.equal(formatMoments({ mean: 7, std: 0 }), "7");
});

test("the axis covers the plots and the finding, and picked values are round", () => {
  const plot = { low: 0.1, high: 9.9, heights: [1], stems: [], atom_label: "" };
  assert.deepEqual(computeAxis([plot, null], { range: [12, null] }), [0.1, 12]);
  assert.equal(computeAxis([null], 3), null);
  assert.equal(toValue(0.503, [0.1, 9.9]), 5);
  assert.deepEqual(toRange(0.5, -0.1, [0.1, 9.9]), { range: [null, 5] });
});

test("completions exclude descendants, and include the states of named variables", () => {
  const target = createVariable("Y", [], { type: "continuous" });
  const others = [createVariable("Fire risk", ["it's low"]), createVariable("Z", ["z"], { parents: ["Y"] })];
  const functions = [{ name: "Floor", parameters: "x", random: false }];
  const completions = listCompletions(
    target,
    indexVariables({ variables: [target, ...others] }),
    "`Fire risk` =",
    functions,
  );
  const listTexts = (word: string) => filterCompletions(completions, word).map(({ text }) => text);
  assert.deepEqual(listTexts(""), ["`Fire risk`", "'it''s low'", "Floor("]);
  assert.deepEqual(listTexts("f"), ["`Fire risk`", "Floor("]);
  assert.deepEqual(
    ["2 * Fi", "X = 'i", "X = 'a'", "1e"].map((text) => findWordBefore(text, text.length)),
    ["Fi", "'i", "", ""],
  );
});

test("the position of an error counts code points", () => {
  assert.deepEqual(splitAtToken("`😀` + Powr * 2", 6), ["`😀` + ", "Powr", " * 2"]);
  assert.deepEqual(splitAtToken("1 +", 3), ["1 +", "", ""]);
});

test("an equation that is typed back to its saved text has no draft", () => {
  const saved = ["X", "", "", ""];
  const rows = updateEquationRows({}, saved, 0, "X +");
  assert.deepEqual(rows, { 0: ["X +", null, null, null] });
  assert.deepEqual(updateEquationRows(rows, saved, 0, "X"), {});
});

test("the draft of a Gaussian node follows a renamed continuous parent", () => {
  const createVariables = (parent: string) => {
    const fields = { type: "continuous", kind: "gaussian" } as const;
    const columns = ["intercept", `× ${parent}`, "std"];
    const child = createVariable("Y", [], { ...fields, parents: ["S", parent], columns });
    return indexVariables({
      variables: [createVariable("S", ["a", "b"]), createVariable(parent, [], fields), child],
    });
  };
  const [before, after] = [createVariables("X"), createVariables("W")];
  const rows = { 1: [null, "oops", null] };
  const renaming = {
    variable: (name: string) => (name === "X" ? "W" : name),
    state: (_: string, state: string) => state,
  };
  const drafts = migrateDrafts(
    new Map([["Y", { digest: before.get("Y")?.digest ?? "", rows }]]),
    before,
    after,
    renaming,
  );
  assert.deepEqual(drafts.get("Y"), { digest: after.get("Y")?.digest, rows });
});
