import { ReactFlowProvider } from "@xyflow/react";
import { createRoot } from "react-dom/client";
import { App } from "./App";
import type { Transport } from "./api/transport";
import { synchronizeComparison } from "./compare/scenarios";
import { synchronizeWithHost } from "./state/document";
import { synchronizeDrafts } from "./state/draftRequests";
import { synchronizeImpossibleStates } from "./state/impossibleStates";
import { synchronizeMarginals } from "./state/marginals";
import { synchronizePreferences } from "./state/preferences";
import { createWorkbenchStore, StoreContext } from "./state/store";
import { synchronizeTimeline } from "./temporal/timeline";
import { suppressRepeatedInput } from "./ui/repeatedInput";

/** Render the workbench in `element`, a descendant of `styleRoot`. Return a function that unmounts it. */
export function mountWorkbench(
  element: HTMLElement,
  styleRoot: Document | ShadowRoot,
  transport: Transport,
): () => void {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(STYLES);
  styleRoot.adoptedStyleSheets = [...styleRoot.adoptedStyleSheets, sheet];

  const root = createRoot(element, {
    onUncaughtError(error) {
      reportError(error);
      setTimeout(() => showSplash("The page has failed. Your edits are kept: load it again."));
    },
  });
  const showSplash = (text: string) => root.render(<div className="sepset splash">{text}</div>);
  const controller = new AbortController();
  suppressRepeatedInput(styleRoot, controller.signal);
  showSplash("Opening…");
  transport.call("model", {}, controller.signal).then(
    (model) => {
      const store = createWorkbenchStore(transport, model, styleRoot === document);
      synchronizePreferences(store);
      synchronizeWithHost(store, controller.signal);
      synchronizeDrafts(store, controller.signal);
      synchronizeComparison(store);
      synchronizeImpossibleStates(store);
      synchronizeMarginals(store);
      synchronizeTimeline(store);
      root.render(
        <StoreContext value={store}>
          <ReactFlowProvider>
            <App />
          </ReactFlowProvider>
        </StoreContext>,
      );
    },
    (error: Error) => controller.signal.aborted || showSplash(error.message),
  );
  return () => {
    controller.abort();
    root.unmount();
  };
}
