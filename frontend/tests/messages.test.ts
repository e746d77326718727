import assert from "node:assert/strict";
import { test } from "node:test";
import { applyLabels } from "../src/messages";
import { createVariable } from "./fixtures";

const variables = new Map(
  [
    createVariable("A", ["s1", "s10"], { title: "Age", state_labels: ["Young", "$& old"] }),
    createVariable("state", ["s1", "off"], { title: "A", state_labels: ["On", "Off"] }),
    createVariable("x (2)", ["1.5", "1"], { title: "Dose" }),
  ].map((variable) => [variable.name, variable]),
);

test("applyLabels replaces names in each form that the library uses", () => {
  const cases: [string, string][] = [
    ["A=s10 and state=s1 cannot occur together.", "Age=$& old and A=On cannot occur together."],
    ["A in {s1, s10} and x (2)=1.5 clash.", "Age in {Young, $& old} and Dose=1.5 clash."],
    ["The row for state = off sums to 2.", "The row for A = Off sums to 2."],
    ["The target 'state' is already observed, as 'off'.", "The target 'A' is already observed, as 'Off'."],
    ["A -> state: the same for every state of A", "Age -> A: the same for every state of Age"],
    ["state is never 'off'", "A is never 'Off'"],
    ["collider at A: open, as its descendant state is", "collider at Age: open, as its descendant A is"],
  ];
  for (const [message, expected] of cases) assert.equal(applyLabels(message, variables), expected);
});

test("applyLabels retains ordinary words, and messages about names", () => {
  for (const message of ["A likelihood needs a weight for each state.", "There is already a variable 'A'."])
    assert.equal(applyLabels(message, variables), message);
});
