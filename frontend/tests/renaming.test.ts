import assert from "node:assert/strict";
import { test } from "node:test";
import type { Findings } from "../src/state/findings";
import { detectRenaming, renameFindings } from "../src/state/renaming";
import { createVariable, editModel, GRASS, MODEL, RAIN } from "./fixtures";

const RENAMED = editModel(MODEL, "rename variable", [RAIN, { ...GRASS, name: "Lawn" }]);

test("detects a renamed variable", () => {
  assert.deepEqual(["Rain", "Grass"].map(detectRenaming(MODEL, RENAMED).variable), ["Rain", "Lawn"]);
});

test("detects that a rename was undone", () => {
  const undone = { ...MODEL, undo: "move", redo: "rename variable" };
  assert.equal(detectRenaming(RENAMED, undone).variable("Lawn"), "Grass");
});

test("detects no rename after another kind of edit, or in another network", () => {
  for (const model of [
    { ...RENAMED, undo: "add variable" },
    { ...RENAMED, opening: 2 },
  ])
    assert.equal(detectRenaming(MODEL, model).variable("Grass"), "Grass");
});

test("a renamed state is renamed in the findings of its variable only", () => {
  const before = { ...MODEL, variables: [RAIN, createVariable("Snow", ["no", "yes"])] };
  const after = editModel(
    before,
    "rename state",
    before.variables.with(0, createVariable("Rain", ["no", "heavy"])),
  );
  const createFindings = (state: string): Findings =>
    new Map([
      [
        "Rain",
        {
          kind: "likelihood",
          weights: new Map([
            ["no", 1],
            [state, 4],
          ]),
        },
      ],
      ["Snow", { kind: "do", state: "yes" }],
    ]);
  assert.deepEqual(
    renameFindings(createFindings("yes"), detectRenaming(before, after)),
    createFindings("heavy"),
  );
});
