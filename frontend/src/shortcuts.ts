import { type RefObject, useLayoutEffect } from "react";
import { flushSync } from "react-dom";
import { useViewportActions } from "./canvas/viewport";
import { openContextMenuAtFocus } from "./editor/ContextMenu";
import { duplicateSelection } from "./editor/clipboard";
import { selectAll } from "./editor/commands";
import { useClipboardEvents } from "./editor/useClipboardEvents";
import { navigateHistory } from "./state/document";
import { openFilePicker, openSaveAsDialog, saveNetwork } from "./state/files";
import { setFindings } from "./state/findings";
import { openTable, removeSelection, selectVariables } from "./state/selection";
import { useWorkbenchStore } from "./state/store";

export const MODIFIER_KEY_LABEL = /Mac|iP/.test(navigator.platform) ? "⌘" : "Ctrl+";

export const SHORTCUTS = [
  ["Tab", "Move among variables, their states and the panels"],
  ["Enter", "Select a variable, or observe or retract a state"],
  ["Shift+Enter", "Add a variable to the selection (or Shift+click)"],
  ["Arrows", "Move the selected variables"],
  ["/", "Find a variable"],
  ["N", "Add a variable (or double-click the canvas)"],
  ["P", "Add a parent to the selected variable (or drag an arc)"],
  ["T", "Edit the selected variable's numbers (or double-click it)"],
  ["D", "Switch between Observe and Do"],
  ["R", "Retract every finding"],
  ["F, +, −", "Fit the view, zoom in, zoom out"],
  ["Delete", "Delete the selected variables or arc"],
  [`${MODIFIER_KEY_LABEL}A`, "Select all variables"],
  [`${MODIFIER_KEY_LABEL}C, X, V`, "Copy, cut or paste variables, also between tabs"],
  [`${MODIFIER_KEY_LABEL}D`, "Duplicate the selected variables"],
  ["Shift+F10", "Open the context menu (or right-click)"],
  [`${MODIFIER_KEY_LABEL}Z`, "Undo an edit or a finding; with Shift, redo"],
  [`${MODIFIER_KEY_LABEL}S`, "Save; with Shift, save as"],
  ["?", "Show this list"],
] as const;

export function useShortcuts(root: RefObject<HTMLElement | null>): void {
  const store = useWorkbenchStore();
  const viewport = useViewportActions();
  useClipboardEvents(root);

  useLayoutEffect(() => {
    const openSearch = () => store.setState({ dialog: { kind: "search" } });
    const openMenu = () => openContextMenuAtFocus(store, root.current);
    function deleteSelection() {
      removeSelection(store);
      // Move the focus off the deleted node, or the next key event would go to the notebook.
      root.current?.focus();
    }
    const globalActions: Record<string, () => void> = {
      "^s": () => saveNetwork(store),
      "^S": () => openSaveAsDialog(store),
      "^o": () => openFilePicker(store, false),
      "^k": openSearch,
    };
    const nonTypingActions: Record<string, () => void> = {
      "^z": () => navigateHistory(store, "undo"),
      "^Z": () => navigateHistory(store, "redo"),
      "^y": () => navigateHistory(store, "redo"),
      "^a": () => selectAll(store),
      "^d": () => duplicateSelection(store),
      ContextMenu: openMenu,
      "Shift+F10": openMenu,
      "/": openSearch,
      "?": () => store.setState({ dialog: { kind: "help" } }),
      n: viewport.addVariable,
      p() {
        if (store.getState().selection.length !== 1) return;
        flushSync(() => store.setState({ isSidebarOpen: true, tab: "Inspect" }));
        root.current?.querySelector<HTMLElement>("input[name=parent]")?.focus();
      },
      t() {
        const [name] = store.getState().selection;
        if (name) openTable(store, name);
      },
      d: () => store.setState({ mode: store.getState().mode === "do" ? "observe" : "do" }),
      r: () => setFindings(store, new Map()),
      f: viewport.fitView,
      "+": viewport.zoomIn,
      "=": viewport.zoomIn,
      "-": viewport.zoomOut,
      Escape: () => selectVariables(store, []),
      Delete: deleteSelection,
      Backspace: deleteSelection,
    };

    function onKeyDown(event: KeyboardEvent) {
      if (
        store.getState().dialog ||
        store.getState().model.learning ||
        event.altKey ||
        event.defaultPrevented
      )
        return;
      const target = event.target as HTMLElement;
      const keyName =
        event.key.length === 1 ? event.key[event.shiftKey ? "toUpperCase" : "toLowerCase"]() : event.key;
      const shiftPrefix = event.shiftKey && event.key === "F10" ? "Shift+" : "";
      const key = (event.ctrlKey || event.metaKey ? "^" : shiftPrefix) + keyName;
      const isTyping = target.matches("input, textarea, select");
      // An unedited cell has no native undo history, so Ctrl+Z goes to the workbench.
      const isUneditedCell = /^\^[zZy]$/.test(key) && target.matches("[data-untouched=true]");
      const action = globalActions[key] ?? (isTyping && !isUneditedCell ? undefined : nonTypingActions[key]);
      if (!action) return;
      event.preventDefault();
      if (isTyping && !isUneditedCell) target.blur(); // commits the field's text
      action();
    }

    const controller = new AbortController();
    const eventTarget = store.isStandalone ? document.body : root.current;
    eventTarget?.addEventListener("keydown", onKeyDown, { signal: controller.signal });
    return () => controller.abort();
  }, [store, viewport, root]);
}
