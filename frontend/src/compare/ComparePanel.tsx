import {
  ArrowLeftToLine,
  Copy,
  Download,
  Hand,
  MoveHorizontal,
  Pin as PinIcon,
  Plus,
  Trash2,
} from "lucide-react";
import { type SubmitEvent, useEffect, useState } from "react";
import type { Variable } from "../api/types";
import { findVariableLabel, listVariableOptions } from "../format";
import { formatSpreadsheet } from "../spreadsheet";
import { downloadFile } from "../state/files";
import {
  type Findings,
  filterValidFindings,
  formatFinding,
  parseFindings,
  serializeFindings,
  setFindings,
} from "../state/findings";
import { useSelector, useWorkbenchStore, type WorkbenchStore } from "../state/store";
import { reportFailure, showToast } from "../state/toasts";
import { useRequest } from "../state/useRequest";
import type { Variables } from "../state/variables";
import { Button, IconButton } from "../ui/Button";
import { Message } from "../ui/Message";
import { Notice } from "../ui/Notice";
import { Section } from "../ui/Section";
import { Select } from "../ui/Select";
import { ComparisonTable } from "./ComparisonTable";
import { buildExportRows, buildRowGroups, type ScenarioColumn } from "./comparisonRows";
import { addPin, type Comparison, convertFindings, getDefaultTargets } from "./scenarios";

const DEFAULT_CASE_COUNT = 2;
const FINDINGS_DELAY_MS = 60;
const MAX_SCENARIO_COUNT = 50;
const BYTE_ORDER_MARK = "\ufeff"; // without it, Excel does not read a CSV file as UTF-8
const OUTDATED_ERROR = { type: "Outdated", message: "A variable or a state of its findings has changed." };

function updateComparison(store: WorkbenchStore, changes: Partial<Comparison>): void {
  store.setState({ comparison: { ...store.getState().comparison, ...changes } });
}

/** Return the findings after a delay, so that a click repaints the canvas before the comparison starts. */
function useDelayedFindings(): Findings {
  const findings = useSelector((state) => state.findings);
  const [delayedFindings, setDelayedFindings] = useState(findings);
  useEffect(() => {
    const timer = setTimeout(() => setDelayedFindings(findings), FINDINGS_DELAY_MS);
    return () => clearTimeout(timer);
  }, [findings]);
  return delayedFindings;
}

/** The posteriors of some targets under the prior, the current findings, cases and pinned scenarios. */
export function ComparePanel() {
  const store = useWorkbenchStore();
  const variables = useSelector((state) => state.variables);
  const findings = useDelayedFindings();
  const cases = useSelector((state) => state.model.cases);
  const { targets, pins } = useSelector((state) => state.comparison);
  const [isContrasting, setContrasting] = useState(false);
  const [inclusions, setInclusions] = useState<ReadonlyMap<string, boolean>>(new Map());

  useEffect(() => {
    const { variables, selection, findings } = store.getState();
    if (!targets) updateComparison(store, { targets: getDefaultTargets(variables, selection, findings) });
  }, [store, targets]);

  const prior = { id: "prior", name: "Prior", findings: new Map() };
  const pinScenarios = pins.map((pin) => ({ ...pin, id: `pin ${pin.name}` }));
  const caseScenarios = cases.map(({ name, evidence }) => ({
    id: `case ${name}`,
    name,
    findings: parseFindings({ evidence, do: {} }, variables),
  }));
  const excludedByDefault = new Set(caseScenarios.slice(DEFAULT_CASE_COUNT).map(({ id }) => id));
  const isIncluded = ({ id }: ScenarioColumn) => inclusions.get(id) ?? !excludedByDefault.has(id);
  const storedScenarios = [prior, ...pinScenarios, ...caseScenarios];
  const includedScenarios = storedScenarios.filter(isIncluded);
  const currentScenarios = isContrasting
    ? [
        { id: "observed", name: "Observed", findings: convertFindings(findings, "observe") },
        { id: "forced", name: "Forced", findings: convertFindings(findings, "do") },
      ]
    : [{ id: "current", name: "Current", findings }];

  return (
    <>
      <ComparisonSection
        targets={(targets ?? []).flatMap((name) => variables.get(name) ?? [])}
        currentScenarios={findings.size ? currentScenarios : []}
        storedScenarios={includedScenarios.slice(0, MAX_SCENARIO_COUNT)}
        isContrasting={isContrasting}
        onToggleContrast={() => setContrasting(!isContrasting)}
      />
      <Section title="Scenarios" hint="Pins hold interventions too, and last as long as this tab.">
        <PinForm />
        {storedScenarios.map((scenario) => (
          <div key={scenario.id} className="row tight">
            <label className="scenario">
              <input
                type="checkbox"
                checked={isIncluded(scenario)}
                onChange={({ target }) => setInclusions(new Map(inclusions).set(scenario.id, target.checked))}
              />
              <span>{scenario.name}</span>
              {scenario.id.startsWith("case") && <span className="kind">case</span>}
              <span className="name hint" title={describeFindings(scenario.findings, variables)}>
                {describeFindings(scenario.findings, variables)}
              </span>
            </label>
            {scenario !== prior && (
              <IconButton
                icon={ArrowLeftToLine}
                label={`Put ${scenario.name} on the canvas`}
                onClick={() => setFindings(store, filterValidFindings(scenario.findings, variables))}
              />
            )}
            {scenario.id.startsWith("pin") && (
              <IconButton
                icon={Trash2}
                label={`Unpin ${scenario.name}`}
                onClick={() =>
                  updateComparison(store, { pins: pins.filter(({ name }) => name !== scenario.name) })
                }
              />
            )}
          </div>
        ))}
        {includedScenarios.length > MAX_SCENARIO_COUNT && (
          <Notice>Only the first {MAX_SCENARIO_COUNT} are compared.</Notice>
        )}
      </Section>
    </>
  );
}

function describeFindings(findings: Findings, variables: Variables): string {
  const descriptions = [...findings].map(([name, finding]) => {
    const text = `${findVariableLabel(variables, name)} ${formatFinding(finding, variables.get(name))}`;
    return finding.kind === "do" ? `do(${text})` : text;
  });
  return descriptions.join(", ");
}

/** Request the results of `scenarios`. While they are stale, each scenario retains its own last result. */
function useScenarioResults(scenarios: ScenarioColumn[], targets: Variable[]) {
  const variables = useSelector((state) => state.variables);
  const sample = useSelector((state) => state.fallback === "sample");
  const valid = scenarios.filter(({ findings }) => filterValidFindings(findings, variables) === findings);
  const { data, error, isStale } = useRequest(
    "compare",
    valid.length
      ? {
          targets: targets.map(({ name }) => name),
          scenarios: valid.map(({ findings }) => serializeFindings(findings, variables)),
          sample,
        }
      : null,
  );
  const ids = JSON.stringify(valid.map(({ id }) => id));
  const [settledIds, setSettledIds] = useState(ids);
  if (!isStale && settledIds !== ids) setSettledIds(ids);
  const columns = scenarios.map((scenario) => ({
    ...scenario,
    result: valid.includes(scenario)
      ? data?.scenarios[JSON.parse(settledIds).indexOf(scenario.id)]
      : { error: OUTDATED_ERROR },
  }));
  return { columns, error: isStale ? null : error, isStale };
}

function ComparisonSection(props: {
  targets: Variable[];
  currentScenarios: ScenarioColumn[];
  storedScenarios: ScenarioColumn[];
  isContrasting: boolean;
  onToggleContrast: () => void;
}) {
  const { targets, isContrasting } = props;
  const store = useWorkbenchStore();
  const [baselineId, setBaselineId] = useState("");
  const [isWide, setWide] = useState(false);
  // These are separate requests, so that a click on the canvas does not recompute the stored scenarios.
  const stored = useScenarioResults(props.storedScenarios, targets);
  const current = useScenarioResults(props.currentScenarios, targets);
  const columns = stored.columns.toSpliced(stored.columns[0]?.id === "prior" ? 1 : 0, 0, ...current.columns);
  const baselineIndex = Math.max(
    0,
    columns.findIndex(({ id }) => id === baselineId),
  );
  const groups = buildRowGroups(targets, columns);
  const [error, isStale] = [stored.error ?? current.error, stored.isStale || current.isStale];
  const canExport = !error && !isStale && groups.length > 0 && columns.length > 0;
  const formatTable = (format: "tsv" | "csv") =>
    formatSpreadsheet(buildExportRows(groups, columns, baselineIndex), format);
  const setTargets = (names: string[]) => updateComparison(store, { targets: names });
  const targetNames = targets.map(({ name }) => name);
  const hasUnforcedFinding = current.columns.some(
    ({ id, findings }) => id === "forced" && [...findings.values()].some(({ kind }) => kind !== "do"),
  );

  async function copyTable() {
    await navigator.clipboard.writeText(formatTable("tsv"));
    showToast(store, "Copied the comparison.");
  }

  const downloadTable = () =>
    downloadFile(store, { name: "comparison.csv", text: BYTE_ORDER_MARK + formatTable("csv"), notes: [] });
  const actions = (
    <div className="row tight">
      <IconButton
        icon={Copy}
        label="Copy the comparison"
        disabled={!canExport}
        onClick={() => reportFailure(store, copyTable())}
      />
      <IconButton
        icon={Download}
        label="Download the comparison"
        disabled={!canExport}
        onClick={downloadTable}
      />
      <IconButton
        icon={MoveHorizontal}
        label="Widen the panel"
        aria-pressed={isWide}
        data-widens
        onClick={() => setWide(!isWide)}
      />
    </div>
  );
  return (
    <Section title="Comparison" action={actions}>
      <TargetForm targetNames={targetNames} onAdd={(name) => setTargets([...targetNames, name])} />
      <div className="row baseline">
        <Select
          label="Differences from"
          value={columns[baselineIndex]?.id ?? ""}
          options={columns.map(({ id, name }) => [id, name] as const)}
          onChange={setBaselineId}
        />
        <Button
          icon={Hand}
          aria-pressed={isContrasting}
          title="Compare the current findings as observations and as interventions"
          onClick={props.onToggleContrast}
        >
          Observed against forced
        </Button>
      </div>
      {error ? (
        <Notice isError>{error.message}</Notice>
      ) : (
        <div className="answer" aria-busy={isStale}>
          <ComparisonTable
            groups={groups}
            columns={columns}
            baselineIndex={baselineIndex}
            onRemoveTarget={(name) => setTargets(targetNames.filter((other) => other !== name))}
          />
          {columns.map(
            ({ id, name, result }) =>
              result?.error && (
                <Notice key={id} isError>
                  {name}: <Message text={result.error.message} />
                </Notice>
              ),
          )}
        </div>
      )}
      <p className="hint">
        {!current.columns.length && "Click a state on the canvas to add the current findings. "}
        {hasUnforcedFinding && "A likelihood or a range cannot be forced, so it is observed in both. "}
        {groups.some(({ isProbability }) => isProbability) &&
          "Differences of probabilities are in percentage points."}
      </p>
    </Section>
  );
}

/** Adds a target. The choice follows the selection on the canvas. */
function TargetForm({ targetNames, onAdd }: { targetNames: string[]; onAdd: (name: string) => void }) {
  const variables = useSelector((state) => state.variables);
  const selectedName = useSelector((state) => state.selection[0]);
  const [choice, setChoice] = useState({ name: "", selectedName });
  const options = listVariableOptions(variables.values()).filter(([name]) => !targetNames.includes(name));
  const preferredName = (choice.selectedName === selectedName && choice.name) || selectedName;
  const [name] = options.find(([option]) => option === preferredName) ?? options[0] ?? [];
  if (name === undefined) return null;
  return (
    <div className="row tight">
      <Select
        label="Target to add"
        isLabelHidden
        value={name}
        options={options}
        onChange={(name) => setChoice({ name, selectedName })}
      />
      <Button icon={Plus} onClick={() => onAdd(name)}>
        Add target
      </Button>
    </div>
  );
}

function PinForm() {
  const store = useWorkbenchStore();
  const hasFindings = useSelector((state) => state.findings.size > 0);
  const [name, setName] = useState("");

  function pinFindings(event: SubmitEvent) {
    event.preventDefault();
    const { comparison, findings } = store.getState();
    updateComparison(store, { pins: addPin(comparison.pins, name.trim(), findings) });
    setName("");
  }

  return (
    <form className="row tight" onSubmit={pinFindings}>
      <input
        aria-label="Name of the pin"
        placeholder="Name (optional)"
        value={name}
        onChange={({ target }) => setName(target.value)}
      />
      <Button type="submit" icon={PinIcon} disabled={!hasFindings}>
        Pin the findings
      </Button>
    </form>
  );
}
