import { useState } from "react";
import type { Edit, Point } from "../api/types";
import { applyEdits } from "../state/document";
import { revealVariable } from "../state/selection";
import { useIsDiagram, useIsDynamic, useSelector, useWorkbenchStore } from "../state/store";
import { isHybrid } from "../state/variables";
import { Button } from "../ui/Button";
import { Modal } from "../ui/Modal";
import { Select } from "../ui/Select";
import { useSubmit } from "../ui/useSubmit";

const TYPE_OPTIONS = [
  ["discrete", "Chance variable"],
  ["gaussian", "Continuous, Gaussian"],
  ["equation", "Continuous, by an equation"],
  ["logistic", "Chance variable, logistic"],
  ["k-out-of-n", "k-out-of-n gate"],
  ["decision", "Decision"],
  ["utility", "Utility"],
] as const;
type NewType = (typeof TYPE_OPTIONS)[number][0];

const STATELESS_TYPES: NewType[] = ["gaussian", "equation", "utility"];
const HYBRID_TYPES: NewType[] = ["gaussian", "equation", "logistic"];
const DIAGRAM_TYPES: NewType[] = ["decision", "utility"];

function buildEdit(type: NewType, name: string, states: string[], position: Point): Edit {
  if (type === "utility") return { op: "add_utility", name, position };
  if (type === "decision") return { op: "add_decision", name, states, position };
  return { op: "add_variable", name, states, position, kind: type === "discrete" ? undefined : type };
}

export function NewVariableDialog({ position }: { position: Point }) {
  const store = useWorkbenchStore();
  const isDynamic = useIsDynamic();
  const isDiagram = useIsDiagram();
  const isHybridNetwork = useSelector(({ variables }) => !isDiagram && isHybrid(variables));
  const excludedTypes = isDiagram ? HYBRID_TYPES : isHybridNetwork ? DIAGRAM_TYPES : [];
  const typeOptions = TYPE_OPTIONS.filter(([option]) => !excludedTypes.includes(option));
  const [type, setType] = useState<NewType>("discrete");

  const [onSubmit, errorNotice] = useSubmit(async (form) => {
    const fields = new FormData(form);
    const name = String(fields.get("name")).trim();
    const statesText = String(fields.get("states") ?? "");
    const states = statesText.split(statesText.includes(";") ? ";" : /[,，、]/).map((state) => state.trim());
    await applyEdits(store, buildEdit(type, name, states.filter(Boolean), position));
    store.setState({ dialog: null, tab: "Inspect" });
    revealVariable(store, name, true);
  });

  return (
    <Modal title="Add a variable">
      <form onSubmit={onSubmit}>
        <label className="field">
          <span>Name</span>
          <input name="name" required autoComplete="off" />
        </label>
        {!STATELESS_TYPES.includes(type) && (
          <label className="field">
            <span>{type === "decision" ? "Options" : "States"}, separated by commas or semicolons</span>
            <input name="states" required autoComplete="off" defaultValue="no, yes" />
          </label>
        )}
        {isDynamic ? (
          <p className="hint">A dynamic network holds only chance variables with states.</p>
        ) : (
          <Select label="Type" value={type} options={typeOptions} onChange={setType} />
        )}
        {excludedTypes.length > 0 && (
          <p className="hint">
            Decisions and utilities cannot be combined with continuous or logistic variables.
          </p>
        )}
        {errorNotice}
        <footer>
          <Button type="submit" variant="primary">
            Add
          </Button>
        </footer>
      </form>
    </Modal>
  );
}
