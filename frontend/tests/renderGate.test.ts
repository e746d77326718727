import assert from "node:assert/strict";
import { test } from "node:test";
import { createStore } from "zustand/vanilla";
import { createRenderGate, MAX_RENDER_DELAY_MS } from "../src/state/renderGate";

function createDeferredStore() {
  const api = createStore(() => ({ finding: 0, posterior: 0 }));
  const gate = createRenderGate(api);
  const notifications: object[] = [];
  gate.subscribe((state) => notifications.push(state));
  gate.deferChanges(["finding"]);
  api.setState({ finding: 1 });
  return { api, gate, notifications };
}

test("a deferred change is delivered with the next change to another field", () => {
  const { api, gate, notifications } = createDeferredStore();
  assert.deepEqual([notifications.length, gate.getState().finding], [0, 1]);
  api.setState({ posterior: 1 });
  api.setState({ finding: 2 });
  assert.deepEqual(notifications, [
    { finding: 1, posterior: 1 },
    { finding: 2, posterior: 1 },
  ]);
});

test("a deferred change is delivered after the maximum delay", ({ mock }) => {
  mock.timers.enable({ apis: ["setTimeout"] });
  const { notifications } = createDeferredStore();
  mock.timers.tick(MAX_RENDER_DELAY_MS);
  assert.deepEqual(notifications, [{ finding: 1, posterior: 0 }]);
});
