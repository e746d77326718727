// Entry point of the notebook widget (anywidget). A shadow root isolates its styles from the notebook's.

import { createNotebookTransport, type WidgetModel } from "./api/notebook";
import { mountWorkbench } from "./mount";

const MODIFIER_KEYS = ["Shift", "Control", "Meta", "Alt"];

function render({ model, el }: { model: WidgetModel; el: HTMLElement }) {
  const host = el.appendChild(document.createElement("div"));
  const root = host.attachShadow({ mode: "open" });
  const element = root.appendChild(document.createElement("div"));
  const updateHeight = () => {
    element.style.cssText = `height: ${model.get("height")}px; border: 1px solid #8885`;
  };
  updateHeight();
  model.on("change:height", updateHeight);

  // Suppress the notebook's keyboard shortcuts: typing "dd" would otherwise delete the cell.
  host.dataset.lmSuppressShortcuts = "true";
  host.addEventListener("keydown", (event) => MODIFIER_KEYS.includes(event.key) || event.stopPropagation());

  host.dataset.jpSuppressContextMenu = "true"; // or JupyterLab's menu would replace the canvas's

  const unmount = mountWorkbench(element, root, createNotebookTransport(model));
  return () => {
    model.off("change:height", updateHeight);
    unmount();
  };
}

export default { render };
