import { Panel } from "@xyflow/react";
import { formatCount } from "../format";
import { useWorkbenchStore } from "../state/store";
import type { StoredBootstrap } from "./bootstrap";

/** Says which strength the widths of the arcs show, and switches between the two. */
export function ArcLegend({ bootstrap }: { bootstrap: StoredBootstrap | null }) {
  const store = useWorkbenchStore();
  const toggleStrength = () =>
    store.setState(({ bootstrap: stored }) => ({
      bootstrap: stored && { ...stored, isShown: !stored.isShown },
    }));
  return (
    <Panel position="top-left" className="arc-legend" role="note" aria-label="Arc legend">
      <svg viewBox="0 0 28 8" width="28" height="8" aria-hidden="true">
        <path d="M0 3.4 28 0.5V7.5L0 4.6Z" />
      </svg>
      <span>
        <strong>{bootstrap?.isShown ? "Bootstrap strength" : "Influence"}</strong>:{" "}
        {bootstrap?.isShown
          ? `the share of ${formatCount(bootstrap.resamples, "resample")} that link the pair`
          : "how much the parent moves its child"}
      </span>
      {bootstrap && (
        <button type="button" className="link" onClick={toggleStrength}>
          {bootstrap.isShown ? "Show influence" : "Show bootstrap"}
        </button>
      )}
    </Panel>
  );
}
