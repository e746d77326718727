import type { Variable } from "../api/types";
import { getFindingValue, setFinding } from "../state/findings";
import { useSelector, useWorkbenchStore } from "../state/store";
import { TextField } from "../ui/TextField";
import { formatNumericValue, parseNumericValue } from "./numericText";

/** The field for a number or a range as the finding on `variable`. Clearing it retracts the finding. */
export function ValueField({ variable: { name } }: { variable: Variable }) {
  const store = useWorkbenchStore();
  const mode = useSelector((state) => state.mode);
  const value = useSelector((state) => getFindingValue(state.findings.get(name)));

  async function commitText(text: string) {
    if (!text) return setFinding(store, name, null);
    const parsed = parseNumericValue(text);
    if (mode === "observe") setFinding(store, name, { kind: "observe", value: parsed });
    else if (typeof parsed === "number") setFinding(store, name, { kind: "do", value: parsed });
    else throw new Error("An intervention sets one number. For a range, choose Observe.");
  }

  return (
    <TextField
      label={`Value of ${name}`}
      isLabelHidden
      placeholder={mode === "do" ? "Force a number" : "Observe a number or a..b"}
      value={value === undefined ? "" : formatNumericValue(value)}
      onCommit={commitText}
    />
  );
}
