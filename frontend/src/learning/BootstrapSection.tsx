import { Plus } from "lucide-react";
import { useState } from "react";
import { dispatchEdits } from "../state/document";
import { useSelector, useWorkbenchStore } from "../state/store";
import { showToast } from "../state/toasts";
import { Button, IconButton } from "../ui/Button";
import { JobControls, useJob } from "../ui/jobs";
import { Meter } from "../ui/Meter";
import { Section } from "../ui/Section";
import { Select } from "../ui/Select";
import { VariableLink } from "../ui/VariableLink";
import { formatSupport, indexSupport, storeByColumn } from "./bootstrap";
import type { AttachedTable, BootstrapArc, BootstrapResult } from "./types";
import { useBootstrap } from "./useBootstrap";

const RESAMPLE_OPTIONS = ["20", "100", "500"];
const MAX_LISTED_ARC_COUNT = 8;
const MIN_SUGGESTED_STRENGTH = 0.5;

export function BootstrapSection({ table }: { table: AttachedTable }) {
  const store = useWorkbenchStore();
  const [resamples, setResamples] = useState("100");
  const bootstrap = useBootstrap();
  const job = useJob();
  const runBootstrap = () =>
    job.run(async (call) => {
      const { notes, ...result } = await call("bootstrap", { resamples: Number(resamples) });
      store.setState({ bootstrap: storeByColumn(result, table), showsStrengths: true });
      for (const note of notes) showToast(store, note);
    });

  return (
    <Section title="Arc stability" hint="Learns a graph from each resample of the rows, and counts each arc.">
      <JobControls job={job}>
        <Select label="Resamples" value={resamples} options={RESAMPLE_OPTIONS} onChange={setResamples} />
        <Button onClick={runBootstrap}>Bootstrap</Button>
      </JobControls>
      {bootstrap && <BootstrapSummary result={bootstrap} />}
    </Section>
  );
}

/** The bootstrap support of one arc, if it has been computed. */
export function ArcSupport({ parent, child }: { parent: string; child: string }) {
  const bootstrap = useBootstrap();
  const support = bootstrap && indexSupport(bootstrap)(parent, child);
  return support && <ArcList title="Bootstrap strength" arcs={[support]} />;
}

function BootstrapSummary({ result }: { result: BootstrapResult }) {
  const variables = useSelector((state) => state.variables);
  const getSupport = indexSupport(result);
  const hasArc = (parent: string, child: string) => variables.get(child)?.parents.includes(parent);
  const weakestArcs = [...variables.values()]
    .flatMap(({ name, parents }) => parents.flatMap((parent) => getSupport(parent, name) ?? []))
    .sort((first, second) => first.strength - second.strength);
  const absentArcs = result.arcs.filter(
    ({ parent, child, strength }) =>
      strength >= MIN_SUGGESTED_STRENGTH && !hasArc(parent, child) && !hasArc(child, parent),
  );
  return (
    <>
      <ArcList title="The least stable arcs" arcs={weakestArcs} />
      <ArcList title="Stable, but not on the canvas" arcs={absentArcs} canAdd />
    </>
  );
}

function ArcList({ title, arcs, canAdd }: { title: string; arcs: BootstrapArc[]; canAdd?: boolean }) {
  const store = useWorkbenchStore();
  if (!arcs.length) return null;
  return (
    <>
      <h3>{title}</h3>
      {arcs.slice(0, MAX_LISTED_ARC_COUNT).map(({ parent, child, strength, direction }) => (
        <div key={JSON.stringify([parent, child])} className="ranked">
          <span className="name">
            <VariableLink name={parent} /> → <VariableLink name={child} />
          </span>
          {strength > 0 && <span className="hint">{formatSupport(direction)} this way</span>}
          <span className="value">{formatSupport(strength)}</span>
          {canAdd && (
            <IconButton
              icon={Plus}
              label={`Add the arc from ${parent} to ${child}`}
              onClick={() => dispatchEdits(store, { op: "add_arc", parent, child })}
            />
          )}
          <Meter fraction={strength} />
        </div>
      ))}
    </>
  );
}
