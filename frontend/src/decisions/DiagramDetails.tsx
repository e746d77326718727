// The parts of the Inspect panel that only an influence diagram has.

import { ArrowLeftRight } from "lucide-react";
import type { Variable } from "../api/types";
import { dispatchEdits } from "../state/document";
import { useIsDynamic, useSelector, useWorkbenchStore } from "../state/store";
import { Button } from "../ui/Button";
import { Section } from "../ui/Section";
import { Select } from "../ui/Select";

const RECALL_OPTIONS = [
  ["perfect", "Perfect: remembers earlier decisions"],
  ["limited", "Limited: knows only its parents"],
] as const;

export function DiagramDetails() {
  const store = useWorkbenchStore();
  const recall = useSelector((state) => state.model.recall);
  if (recall === null) return null;
  return (
    <Section title="Influence diagram">
      <Select
        label="Recall of a decision"
        value={recall}
        options={RECALL_OPTIONS}
        onChange={(newRecall) => dispatchEdits(store, { op: "set_recall", recall: newRecall })}
      />
      <ul className="tips">
        <li>A dashed arc says what is known when a decision is made.</li>
        <li>EU is the expected utility of fixing an option, which a click does. A crown marks the best.</li>
        <li>Bars show probabilities under the optimal strategy, which can react to what it observes.</li>
        <li>Every open decision knows the findings.</li>
        <li>Utilities add up, except that one with a child counts only through it.</li>
      </ul>
    </Section>
  );
}

/** Explains an arc into a decision or a utility, which has no strength. */
export function DiagramArcDetails({ isInformation }: { isInformation: boolean }) {
  return (
    <p className="hint">
      {isInformation
        ? "An information arc: the parent is known when the decision is made."
        : "The utility depends on the parent."}
    </p>
  );
}

/** Converts a decision to a chance variable, or a chance variable with states to a decision. */
export function ConvertTypeButton({ variable }: { variable: Variable }) {
  const store = useWorkbenchStore();
  const type = variable.type === "decision" ? "discrete" : "decision";
  const isDynamic = useIsDynamic();
  if (!variable.states.length || isDynamic) return null;
  return (
    <Button
      icon={ArrowLeftRight}
      onClick={() => dispatchEdits(store, { op: "set_type", variable: variable.name, type })}
    >
      Make it a {type === "decision" ? "decision" : "chance variable"}
    </Button>
  );
}
