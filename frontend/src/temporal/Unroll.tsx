import { UnfoldHorizontal } from "lucide-react";
import { formatCount } from "../format";
import { applyEdits } from "../state/document";
import { runAfterUnsavedCheck } from "../state/files";
import { useSelector, useWorkbenchStore } from "../state/store";
import { showToast } from "../state/toasts";
import { Button } from "../ui/Button";
import { Notice } from "../ui/Notice";
import { Section } from "../ui/Section";
import { getStepCount } from "./timeline";

export function UnrollButton() {
  const store = useWorkbenchStore();
  const steps = useSelector(getStepCount);

  async function unrollNetwork() {
    await applyEdits(store, { op: "unroll", steps });
    showToast(store, `Unrolled ${formatCount(steps, "step")}. Undo returns to the dynamic network.`);
  }

  return (
    <Button
      icon={UnfoldHorizontal}
      title={`Make a static network of ${formatCount(steps, "step")}, on which every panel works`}
      onClick={() => runAfterUnsavedCheck(store, unrollNetwork)}
    >
      Unroll
    </Button>
  );
}

/** Replaces a panel that does not apply to a dynamic network. */
export function UnrollPanel({ name }: { name: string }) {
  return (
    <Section title={name}>
      <Notice>
        This panel needs a static network. Unroll makes one, with a variable for each step and with the same
        findings.
      </Notice>
      <UnrollButton />
    </Section>
  );
}
