import { Eye, Hand } from "lucide-react";
import { useHasStateRows, useZoomLevel } from "../canvas/zoomLevel";
import { ExpectedUtility, StrategyNotices } from "../decisions/StrategyStatus";
import { setFindings } from "../state/findings";
import { useSelector, useWorkbenchStore } from "../state/store";
import { Button } from "../ui/Button";
import { FindingChipLine } from "./FindingChips";
import { InferenceStatusNotice } from "./InferenceStatusNotice";

const CLICK_HINTS = {
  far: "Double-click a variable to zoom in on its states.",
  observe: "Click a state to observe it, and again to retract.",
  do: "Click a state to force it, which cuts the arcs into its variable.",
};

/** The bar above the canvas: the click mode, the findings and the inference status. */
export function FindingsBar() {
  const store = useWorkbenchStore();
  const mode = useSelector((state) => state.mode);
  const hasStateRows = useHasStateRows(useZoomLevel());
  const hasFindings = useSelector((state) => state.findings.size > 0);
  const posteriorCount = useSelector((state) => state.posteriorCount);
  const probability = useSelector((state) => state.evidenceProbability);
  return (
    <div className="findings">
      <div className="findings-bar">
        <fieldset className="segments" aria-label="What a click on a state does">
          <Button
            icon={Eye}
            variant="quiet"
            aria-pressed={mode === "observe"}
            onClick={() => store.setState({ mode: "observe" })}
          >
            Observe
          </Button>
          <Button
            icon={Hand}
            variant="quiet"
            aria-pressed={mode === "do"}
            onClick={() => store.setState({ mode: "do" })}
          >
            Do
          </Button>
        </fieldset>
        {hasFindings ? (
          <FindingChipLine />
        ) : (
          <p className="hint">{CLICK_HINTS[hasStateRows ? mode : "far"]}</p>
        )}
        <output data-answer={posteriorCount} aria-label="Probability of the evidence">
          {probability && `P(evidence) = ${probability}`.replace("= ≈", "≈ ")}
        </output>
        <ExpectedUtility />
        {hasFindings && (
          <Button variant="quiet" onClick={() => setFindings(store, new Map())}>
            Retract all
          </Button>
        )}
      </div>
      <div className="inference-status">
        <InferenceStatusNotice />
        <StrategyNotices />
      </div>
    </div>
  );
}
