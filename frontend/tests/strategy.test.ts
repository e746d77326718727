import assert from "node:assert/strict";
import { test } from "node:test";
import { formatUtility, parseStrategy } from "../src/decisions/strategy";

test("formatUtility keeps every integer digit, and uses an exponent for extreme values", () => {
  const values = [22.499999999999996, -40.487804, 1234567.8, -0, 1e-7, -2.5e15, null];
  const expected = ["22.5", "−40.488", "1,234,568", "0", "1e-7", "−2.5e+15", "–"];
  assert.deepEqual(values.map(formatUtility), expected);
});

test("parseStrategy reads names that collide with Object.prototype", () => {
  const utilities = JSON.parse('{"__proto__": 3}');
  const response = { expected_utility: 3, upper_bound: null, utilities, decisions: null, problems: [] };
  const strategy = parseStrategy(response);
  assert.equal(strategy?.utilities.get("__proto__"), 3);
  assert.equal(strategy?.decisions.get("constructor"), undefined);
  assert.equal(parseStrategy(undefined), null);
});
