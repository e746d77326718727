import assert from "node:assert/strict";
import { test } from "node:test";
import { arrangeSpans } from "../src/editor/alignment";

// They cover 90 to 110, 0 to 40, and 45 to 55.
const SPANS = [
  { center: 100, length: 20 },
  { center: 20, length: 40 },
  { center: 50, length: 10 },
];

test("arrangeSpans aligns edges and centers within the common extent", () => {
  assert.deepEqual(arrangeSpans(SPANS, "start"), [10, 20, 5]);
  assert.deepEqual(arrangeSpans(SPANS, "end"), [100, 90, 105]);
  assert.deepEqual(arrangeSpans(SPANS, "center"), [55, 55, 55]);
});

test("arrangeSpans makes the gaps equal, and keeps the order and the outermost spans", () => {
  assert.deepEqual(arrangeSpans(SPANS, "distribute"), [100, 20, 65]);
});
