import assert from "node:assert/strict";
import { test } from "node:test";
import { formatCellValue, formatCount, formatFixed, formatPercent, parseNumber } from "../src/format";

test("formatPercent shows 0 and 100 only for exactly 0 and 1", () => {
  const actual = [0, 1e-9, 0.12345, 1 - 1e-9, 1].map(formatPercent);
  assert.deepEqual(actual, ["0.0%", "<0.1%", "12.3%", ">99.9%", "100.0%"]);
});

test("formatFixed shows missing and non-finite values as symbols", () => {
  const values = [null, undefined, "nan", "inf", "-inf"] as const;
  assert.deepEqual(
    values.map((value) => formatFixed(value, 2)),
    ["–", "–", "–", "∞", "−∞"],
  );
});

test("formatFixed uses an exponent if a nonzero value would round to zero", () => {
  assert.deepEqual(
    [0, 0.00012, 1.239].map((value) => formatFixed(value, 2)),
    ["0.00", "1.2e-4", "1.24"],
  );
});

test("formatCellValue does not round a probability up to 1", () => {
  assert.deepEqual([1 / 3, 0.1 + 0.2, 0.99999999].map(formatCellValue), ["0.333333", "0.3", "0.99999999"]);
});

test("formatCount pluralises the noun and groups digits", () => {
  assert.deepEqual(
    [0, 1, 1200].map((count) => formatCount(count, "arc")),
    ["0 arcs", "1 arc", "1,200 arcs"],
  );
});

test("parseNumber accepts a decimal comma, and rejects empty or ambiguous text", () => {
  assert.deepEqual(["0.25", "0,125", " 12,5 "].map(parseNumber), [0.25, 0.125, 12.5]);
  for (const text of ["", " ", "1,000", "many"]) assert.ok(Number.isNaN(parseNumber(text)), text);
});

test("formatCellValue keeps the digits of a large amount", () => {
  assert.equal(formatCellValue(-1234567.89), "-1234567.89");
});
