import { ChartColumn } from "lucide-react";
import { type ReactNode, useState } from "react";
import { requestModelChange } from "../state/document";
import { serializeFindings } from "../state/findings";
import { useSelector, useWorkbenchStore } from "../state/store";
import { isHybrid } from "../state/variables";
import { Button } from "../ui/Button";
import { JobControls, useJob } from "../ui/jobs";
import { Section } from "../ui/Section";
import { Select } from "../ui/Select";

const BIN_COUNTS = ["16", "32", "64", "128", "256"];

/** Render `children` if the network is discrete. Otherwise offer to discretise it, for the sake of `feature`. */
export function RequiresDiscrete({ feature, children }: { feature: string; children: ReactNode }) {
  const needsDiscretization = useSelector((state) => isHybrid(state.variables));
  return needsDiscretization ? <DiscretizationOffer feature={feature} /> : children;
}

function DiscretizationOffer({ feature }: { feature: string }) {
  const store = useWorkbenchStore();
  const [binCount, setBinCount] = useState("64");
  const job = useJob();
  const discretizeNetwork = () =>
    job.run((call) =>
      requestModelChange(store, (revision) => {
        const { evidence } = serializeFindings(store.getState().findings, store.getState().variables);
        return call("discretize", { revision, evidence, max_bins: Number(binCount) });
      }),
    );

  return (
    <Section title={feature}>
      <p>
        This needs a discrete network. Discretising replaces each continuous variable with bins, refined for
        the current findings. Undo restores the original.
      </p>
      <Select
        label="Bins for each variable, at most"
        value={binCount}
        options={BIN_COUNTS}
        onChange={setBinCount}
      />
      <JobControls job={job}>
        <Button icon={ChartColumn} variant="primary" onClick={discretizeNetwork}>
          Discretise
        </Button>
      </JobControls>
    </Section>
  );
}
