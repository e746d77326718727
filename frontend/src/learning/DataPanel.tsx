import { Download, Paperclip } from "lucide-react";
import { useState } from "react";
import { formatCount, listVariableOptions } from "../format";
import { requestModelChange } from "../state/document";
import { downloadFile, runAfterDrafts } from "../state/files";
import { useIsDiagram, useSelector, useWorkbenchStore } from "../state/store";
import { reportFailure, showToast } from "../state/toasts";
import { Button } from "../ui/Button";
import { JobControls, useJob } from "../ui/jobs";
import { Section } from "../ui/Section";
import { Select } from "../ui/Select";
import { VariableLinkList } from "../ui/VariableLink";
import { BootstrapSection } from "./BootstrapSection";
import { UnknownValueSelect } from "./OptionFields";
import { openAttachDialog, reopenLearnDialog, uploadTable } from "./tableFiles";
import type { AttachedTable, BoundVariable, UnknownPolicy } from "./types";
import { ValidationSection } from "./ValidationSection";

/** The attached table: refitting to it, validating on it, and scoring or imputing it or another table. */
export function DataPanel() {
  const store = useWorkbenchStore();
  const table = useSelector((state) => state.model.data);
  const variables = useSelector((state) => state.variables);
  const [selectedTarget, setTarget] = useState(() => store.getState().selection[0] ?? "");
  const allVariables = [...variables.values()];
  const isDiagram = useIsDiagram();
  const defaultTarget = allVariables.find(({ role }) => role === "fault") ?? allVariables[0];
  const target = (variables.get(selectedTarget) ?? defaultTarget)?.name ?? "";

  return (
    <>
      {table && <TableSection table={table} />}
      {!table && !isDiagram && (
        <Section
          title="Data"
          hint="Attach a table of cases to validate the network on it, or to refit to it."
        >
          <Button icon={Paperclip} onClick={() => openAttachDialog(store)}>
            Attach a table…
          </Button>
        </Section>
      )}
      {isDiagram ? (
        <Section title="Validation and scoring" hint="These need a network without decisions or utilities." />
      ) : (
        <>
          <Section title="Target">
            <Select
              label="Variable to predict"
              value={target}
              options={listVariableOptions(allVariables)}
              onChange={setTarget}
            />
          </Section>
          {table && <ValidationSection key={table.upload} table={table} target={target} />}
          {table && <BootstrapSection table={table} />}
          <ScoringSection table={table} target={target} />
        </>
      )}
    </>
  );
}

const STATUS_HEADINGS = {
  edited: "Edited by hand, so not refitted automatically",
  stale: "Not refitted since their parents changed",
  unfitted: "Not fitted to this table",
} as const;

function TableSection({ table }: { table: AttachedTable }) {
  const store = useWorkbenchStore();
  const variables = useSelector((state) => state.variables);
  const job = useJob();
  const listNames = (isIncluded: (variable: BoundVariable) => boolean) =>
    table.variables.filter(isIncluded).map(({ name }) => name);
  const boundNames = new Set(listNames(() => true));
  const fittedCount = listNames(({ status }) => status === "fitted").length;
  const groups = [
    ...Object.entries(STATUS_HEADINGS).map(
      ([key, heading]) => [heading, listNames(({ status }) => status === key)] as const,
    ),
    ["Without a column", [...variables.keys()].filter((name) => !boundNames.has(name))] as const,
  ];
  const fittable = listNames((variable) => variable.fittable);

  const refit = (names: string[]) =>
    job.run(async (call) => {
      await requestModelChange(store, (revision) => call("refit", { revision, variables: names }));
      showToast(store, `Refitted ${formatCount(names.length, "variable")} to ${table.name}.`);
    });

  function confirmRefit() {
    const fromTable = listNames(
      ({ fittable, status }) => fittable && (status === "fitted" || status === "stale"),
    );
    const overwritten = fittable.filter((name) => !fromTable.includes(name));
    const selected = overwritten.filter((name) => store.getState().selection.includes(name));
    if (!overwritten.length) return void refit(fittable);
    const choices = [
      ...(fromTable.length ? [{ label: "Refit only the others", action: () => refit(fromTable) }] : []),
      ...(selected.length && selected.length < fittable.length
        ? [{ label: "Refit only the selected", action: () => refit(selected) }]
        : []),
      { label: "Refit all", action: () => refit(fittable) },
    ];
    const subject =
      overwritten.length > 5 ? formatCount(overwritten.length, "variable") : overwritten.join(", ");
    const message = `The parameters of ${subject} do not come from ${table.name}. Refitting replaces them.`;
    store.setState({ dialog: { kind: "choice", title: "Replace these parameters?", message, choices } });
  }

  function detachTable() {
    const task = requestModelChange(store, (revision) => store.transport.call("detach", { revision }));
    reportFailure(store, task);
  }

  return (
    <Section title="Data">
      <p>
        <strong>{table.name}</strong> · {formatCount(table.rows, "row")}
      </p>
      {fittedCount > 0 && (
        <p className="hint">
          Fitted to it: {formatCount(fittedCount, "variable")}. Each is refitted when its parents change.
        </p>
      )}
      {groups.map(
        ([heading, names]) =>
          names.length > 0 && (
            <div key={heading} className="stack">
              <h3>{heading}</h3>
              <VariableLinkList names={names} emptyText="" />
            </div>
          ),
      )}
      <JobControls job={job}>
        <Button disabled={!fittable.length} onClick={confirmRefit}>
          Refit
        </Button>
        <Button onClick={() => reopenLearnDialog(store, table)}>
          {table.search ? "Learn again…" : "Learn…"}
        </Button>
        <Button onClick={() => openAttachDialog(store)}>Replace…</Button>
        <Button onClick={detachTable}>Detach</Button>
      </JobControls>
    </Section>
  );
}

function ScoringSection({ table, target }: { table: AttachedTable | null; target: string }) {
  const store = useWorkbenchStore();
  const [usesAttached, setUsesAttached] = useState(true);
  const [unknown, setUnknown] = useState<UnknownPolicy>("error");
  const job = useJob();
  const isAttached = table !== null && usesAttached;

  function downloadTable(method: "predict" | "impute") {
    const startJob = (upload?: string) =>
      runAfterDrafts(store, "Continue", () =>
        job.run(async (call) => {
          const file =
            method === "predict"
              ? call(method, { target, upload, unknown })
              : call(method, { upload, unknown });
          downloadFile(store, await file);
        }),
      );
    if (isAttached) startJob();
    else uploadTable(store, startJob);
  }

  const ellipsis = isAttached ? "" : "…";
  return (
    <Section
      title="Score or impute"
      hint="Downloads a CSV copy of a table, with the target's prediction and probabilities added to each row, or with its missing cells filled."
    >
      {table && (
        <Select
          label="Table"
          value={usesAttached ? "attached" : "other"}
          options={[
            ["attached", table.name],
            ["other", "Another file"],
          ]}
          onChange={(value) => setUsesAttached(value === "attached")}
        />
      )}
      {!isAttached && <UnknownValueSelect value={unknown} onChange={setUnknown} />}
      <JobControls job={job}>
        <Button icon={Download} onClick={() => downloadTable("predict")}>
          Score{ellipsis}
        </Button>
        <Button icon={Download} onClick={() => downloadTable("impute")}>
          Impute{ellipsis}
        </Button>
      </JobControls>
    </Section>
  );
}
