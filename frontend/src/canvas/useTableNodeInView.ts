import { useReactFlow, useReactFlowStoreApi } from "@xyflow/react";
import { useEffect } from "react";
import { useWorkbenchStore } from "../state/store";
import { getVariableBox } from "./geometry";

const MARGIN_X_PX = 56; // clears the zoom buttons
const MARGIN_Y_PX = 12;

/** Return the least shift that puts an interval inside [0, `length`], or its start if it does not fit. */
function computeShift(center: number, size: number, length: number, margin: number): number {
  const endShift = Math.min(0, length - margin - (center + size / 2));
  return Math.max(endShift, margin - (center - size / 2));
}

/** While a table is open, pan its variable into view whenever the drawer or a panel resizes the canvas. */
export function useTableNodeInView(isFitted: boolean): void {
  const store = useWorkbenchStore();
  const flow = useReactFlow();
  const { viewportStore } = useReactFlowStoreApi();

  useEffect(() => {
    function panToTableNode() {
      const state = store.getState();
      const variable = state.variables.get(state.openTableName ?? "");
      if (!variable) return;
      const box = getVariableBox(variable, state);
      const { width, height, transform } = viewportStore.getState();
      const [x, y, zoom] = transform;
      const shiftX = computeShift(x + box.x * zoom, box.width * zoom, width, MARGIN_X_PX);
      const shiftY = computeShift(y + box.y * zoom, box.height * zoom, height, MARGIN_Y_PX);
      if (shiftX || shiftY) void flow.setViewport({ x: x + shiftX, y: y + shiftY, zoom });
    }
    if (!isFitted) return;
    panToTableNode();
    return viewportStore.subscribe(({ width, height }, previous) => {
      if (width !== previous.width || height !== previous.height) panToTableNode();
    });
  }, [store, flow, viewportStore, isFitted]);
}
