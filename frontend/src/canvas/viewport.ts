import { getViewportForBounds, useReactFlow, useReactFlowStoreApi, useViewportStore } from "@xyflow/react";
import { type RefObject, useEffect, useMemo, useState } from "react";
import { flushSync } from "react-dom";
import { applyEdits } from "../state/document";
import { useSelector, useWorkbenchStore } from "../state/store";
import { reportFailure } from "../state/toasts";
import { sortByDegree } from "../state/variables";
import { computeBounds, getVariableBox, toModelPosition } from "./geometry";
import { useTableNodeInView } from "./useTableNodeInView";
import { MAX_REMOTE_ZOOM } from "./zoomLevel";

export const MIN_ZOOM = 0.02;
const MIN_LEGIBLE_ZOOM = 0.6;
const INITIAL_ZOOM = 0.65;
const REVEAL_ZOOM = 0.9;
const MAX_PHONE_WIDTH_PX = 600;
const MAX_FIT_ZOOM = 1.2;
const FIT_PADDING = { x: "56px", y: "30px" } as const; // leaves space for the zoom buttons and a notice

/** Return the actions that read or change the viewport. */
export function useViewportActions() {
  const store = useWorkbenchStore();
  const flow = useReactFlow();
  const { viewportStore } = useReactFlowStoreApi();

  return useMemo(() => {
    function computeFittedViewport() {
      const state = store.getState();
      const boxes = [...state.variables.values()].map((variable) => getVariableBox(variable, state));
      if (!boxes.length) return { x: 0, y: 0, zoom: 1 };
      const viewport = viewportStore.getState();
      return getViewportForBounds(
        computeBounds(boxes),
        viewport.width,
        viewport.height,
        MIN_ZOOM,
        MAX_FIT_ZOOM,
        FIT_PADDING,
      );
    }

    const fitView = () => void flow.setViewport(computeFittedViewport());

    /** Fit the whole network or, if it would be illegible, center on the variable with the most arcs. */
    function showInitialView() {
      const state = store.getState();
      const [hub] = sortByDegree(state.variables);
      if (!hub || computeFittedViewport().zoom > MAX_REMOTE_ZOOM) return fitView();
      const { x, y } = getVariableBox(hub, state);
      void flow.setCenter(x, y, { zoom: INITIAL_ZOOM });
    }

    /** Scroll a variable into view. Fit the whole network if it stays legible. */
    function showVariable(name: string) {
      const variable = store.getState().variables.get(name);
      if (!variable) return;
      const box = getVariableBox(variable, store.getState());
      const { width, height, transform } = viewportStore.getState();
      const [left, top, zoom] = transform;
      const isInView =
        Math.abs(left + box.x * zoom - width / 2) + (box.width * zoom) / 2 < width / 2 &&
        Math.abs(top + box.y * zoom - height / 2) + (box.height * zoom) / 2 < height / 2;
      if (isInView && zoom > MIN_LEGIBLE_ZOOM) return;
      if (computeFittedViewport().zoom > MIN_LEGIBLE_ZOOM) fitView();
      else void flow.setCenter(box.x, box.y, { zoom: zoom > MIN_LEGIBLE_ZOOM ? zoom : REVEAL_ZOOM });
    }

    /** Return the model position at the view's horizontal center, and at `heightFraction` of its height. */
    function getCenterPosition(heightFraction = 0.5) {
      const { width, height, transform } = viewportStore.getState();
      const [left, top, zoom] = transform;
      const point = { x: (width / 2 - left) / zoom, y: (height * heightFraction - top) / zoom };
      return toModelPosition(point, store.getState().isCompact);
    }

    return {
      fitView,
      showInitialView,
      showVariable,
      getCenterPosition,
      addVariable: () => store.setState({ dialog: { kind: "variable", position: getCenterPosition(0.25) } }),
      arrangeNodes: () => reportFailure(store, applyEdits(store, { op: "arrange" }).then(fitView)),
      zoomIn: () => void flow.zoomIn(),
      zoomOut: () => void flow.zoomOut(),
    };
  }, [store, flow, viewportStore]);
}

const LAYOUT_DELAY_MS = 40; // lets a panel that opens at the same time resize the canvas first

/** Update the viewport on opening, reveal requests and resizing. Return whether the initial fit is done. */
export function useAutoViewport(root: RefObject<HTMLElement | null>, isReady: boolean): boolean {
  const store = useWorkbenchStore();
  const flow = useReactFlow();
  const viewport = useViewportActions();
  const { viewportStore } = useReactFlowStoreApi();
  const [fittedKey, setFittedKey] = useState("");
  const layoutKey = useSelector((state) => `${state.model.opening} ${state.isCompact}`);
  const isFitted = fittedKey === layoutKey;
  const revealRequest = useSelector((state) => state.revealRequest);
  const hasSize = useViewportStore((state) => state.width > 0);

  useEffect(() => {
    if (!isReady || !hasSize) return;
    const timer = setTimeout(() => {
      viewport.showInitialView();
      setFittedKey(layoutKey);
    }, LAYOUT_DELAY_MS);
    return () => clearTimeout(timer);
  }, [viewport, isReady, hasSize, layoutKey]);

  useEffect(() => {
    if (!revealRequest || !isFitted) return;
    const timer = setTimeout(() => {
      // Render synchronously, because a node outside the viewport is not in the DOM yet.
      flushSync(() => viewport.showVariable(revealRequest.name));
      const id = [...store.getState().variables.keys()].indexOf(revealRequest.name);
      const node = root.current?.querySelector<HTMLElement>(`[data-id="${id}"]`);
      if (revealRequest.shouldFocus) node?.focus({ preventScroll: true });
      store.setState({ revealRequest: null });
    }, LAYOUT_DELAY_MS);
    return () => clearTimeout(timer);
  }, [store, viewport, root, revealRequest, isFitted]);

  useEffect(() => {
    // Keep the viewport's center fixed when the side panel opens or closes. On a phone, it opens below.
    return viewportStore.subscribe(({ width, height, transform: [x, y, zoom] }, previous) => {
      const shiftX = (width - previous.width) / 2;
      const shiftY = width < MAX_PHONE_WIDTH_PX ? (height - previous.height) / 2 : 0;
      if (previous.width && (shiftX || shiftY)) void flow.setViewport({ x: x + shiftX, y: y + shiftY, zoom });
    });
  }, [flow, viewportStore]);

  useTableNodeInView(isFitted);
  return isFitted;
}
