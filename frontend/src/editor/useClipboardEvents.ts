import { type RefObject, useLayoutEffect } from "react";
import { useViewportActions } from "../canvas/viewport";
import { useWorkbenchStore } from "../state/store";
import { copySelection, pasteVariables } from "./clipboard";

/** Copy, cut and paste variables from the keyboard. Text fields and selected text keep their own behaviour. */
export function useClipboardEvents(root: RefObject<HTMLElement | null>): void {
  const store = useWorkbenchStore();
  const viewport = useViewportActions();

  useLayoutEffect(() => {
    function isForCanvas(): boolean {
      const { dialog, model } = store.getState();
      if (dialog || model.learning || root.current?.querySelector(":is(input, textarea):focus")) return false;
      return store.isStandalone || (root.current?.matches(":focus-within") ?? false);
    }

    // Safari fires no copy event without selected text, so this handles the keys.
    function onKeyDown(event: KeyboardEvent) {
      const key = event.key?.toLowerCase();
      if (!(event.ctrlKey || event.metaKey) || event.shiftKey || event.altKey) return;
      if ((key !== "c" && key !== "x") || !store.getState().selection.length || !isForCanvas()) return;
      if (getSelection()?.toString() && !root.current?.querySelector(".react-flow:focus-within")) return;
      event.preventDefault();
      if (event.repeat) return;
      copySelection(store, key === "x");
      if (key === "x") root.current?.focus(); // the focused node is about to be deleted
    }

    function onPaste(event: ClipboardEvent) {
      if (!isForCanvas()) return;
      event.preventDefault();
      pasteVariables(store, viewport.getCenterPosition(), event.clipboardData?.getData("text/plain") ?? "");
    }

    // A paste event outside a text field can target the body, so both listeners are on the document.
    const controller = new AbortController();
    document.addEventListener("keydown", onKeyDown, { capture: true, signal: controller.signal });
    document.addEventListener("paste", onPaste, { signal: controller.signal });
    return () => controller.abort();
  }, [store, viewport, root]);
}
