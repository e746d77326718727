import { useReactFlow } from "@xyflow/react";
import { useLayoutEffect, useRef } from "react";
import { toModelPosition } from "../canvas/geometry";
import { selectVariables } from "../state/selection";
import { useWorkbenchStore, type WorkbenchStore } from "../state/store";
import { MenuList } from "../ui/Menu";
import { EditMenuItems } from "./EditMenuItems";

const WINDOW_MARGIN = 8;

/** Open the menu at a point of the window. If `target` is in an unselected node, select that node first. */
export function openContextMenu(store: WorkbenchStore, target: Element, x: number, y: number): void {
  const { variables, selection } = store.getState();
  const id = target.closest<HTMLElement>(".react-flow__node")?.dataset.id;
  const name = id && [...variables.keys()][Number(id)];
  if (name && !selection.includes(name)) selectVariables(store, [name]);
  store.setState({ dialog: { kind: "menu", x, y } });
}

/** Open the menu from the keyboard: on the focused node, or else in the middle of the canvas. */
export function openContextMenuAtFocus(store: WorkbenchStore, root: Element | null): void {
  const anchor = root?.querySelector(".react-flow__node:focus-within") ?? root?.querySelector(".react-flow");
  if (!anchor) return;
  const { x, y, width, height } = anchor.getBoundingClientRect();
  openContextMenu(store, anchor, x + width / 2, y + height / 2);
}

/** A popover, so that the frame of a notebook widget does not clip it. */
export function ContextMenu({ x, y }: { x: number; y: number }) {
  const store = useWorkbenchStore();
  const flow = useReactFlow();
  const ref = useRef<HTMLDivElement>(null);

  useLayoutEffect(() => {
    const menu = ref.current;
    if (!menu) return;
    const root = menu.closest<HTMLElement>(".sepset");
    menu.showPopover();
    const clamp = (start: number, maxStart: number) =>
      `${Math.max(WINDOW_MARGIN, Math.min(start, maxStart - WINDOW_MARGIN))}px`;
    menu.style.left = clamp(x, window.innerWidth - menu.offsetWidth);
    menu.style.top = clamp(y, window.innerHeight - menu.offsetHeight);
    const previousFocus = root?.querySelector<HTMLElement>(":focus") ?? root;
    return () => {
      if (menu.matches(":focus-within")) previousFocus?.focus({ preventScroll: true });
    };
  }, [x, y]);

  // An item may already have opened a dialog.
  const closeMenu = () => store.getState().dialog?.kind === "menu" && store.setState({ dialog: null });
  return (
    <MenuList ref={ref} label="Context menu" popover="manual" onClose={closeMenu}>
      <EditMenuItems
        position={toModelPosition(flow.screenToFlowPosition({ x, y }), store.getState().isCompact)}
      />
    </MenuList>
  );
}
