// The targets and the pinned scenarios of the Compare panel.

import type { QueryConditions } from "../api/types";
import {
  type Finding,
  type Findings,
  getFindingValue,
  parseFindings,
  serializeFindings,
} from "../state/findings";
import { type Renaming, renameFindings } from "../state/renaming";
import type { WorkbenchStore } from "../state/store";
import { sortByDegree, type Variables } from "../state/variables";

const PINS_STORAGE_KEY = "sepset-pins";

export interface Pin {
  name: string;
  findings: Findings;
}

export interface Comparison {
  /** Null until the user or the panel has chosen any. */
  targets: string[] | null;
  pins: Pin[];
}

/** Return `findings` with each state or number as an observation or an intervention, according to `kind`. */
export function convertFindings(findings: Findings, kind: "observe" | "do"): Findings {
  function convertFinding(finding: Finding): Finding {
    if ("state" in finding) return { kind, state: finding.state };
    const value = getFindingValue(finding);
    return typeof value === "number" ? ({ kind, value } as Finding) : finding;
  }
  return new Map([...findings].map(([name, finding]) => [name, convertFinding(finding)]));
}

/** Add a pin. Its name gets a number if it is empty or in use. */
export function addPin(pins: Pin[], requestedName: string, findings: Findings): Pin[] {
  const names = new Set(pins.map(({ name }) => name));
  let name = requestedName;
  for (let number = requestedName ? 2 : 1; !name || names.has(name); number++)
    name = `${requestedName || "Pin"} ${number}`;
  return [...pins, { name, findings }];
}

/** Follow a renaming. References to deleted variables stay, so that Undo makes them valid again. */
export function renameComparison({ targets, pins }: Comparison, renaming: Renaming): Comparison {
  return {
    targets: targets?.map(renaming.variable) ?? null,
    pins: pins.map((pin) => ({ ...pin, findings: renameFindings(pin.findings, renaming) })),
  };
}

/** Return the selected variables, else the faults, else the decisions, else the one with most arcs. */
export function getDefaultTargets(variables: Variables, selection: string[], findings: Findings): string[] {
  const candidates = [...variables.values()].filter(({ name }) => !findings.has(name));
  const groups = [
    candidates.filter(({ name }) => selection.includes(name)),
    candidates.filter(({ role }) => role === "fault"),
    candidates.filter(({ type }) => type === "decision"),
    sortByDegree(variables)
      .filter(({ name }) => !findings.has(name))
      .slice(0, 1),
  ];
  return (groups.find((group) => group.length) ?? []).slice(0, 3).map(({ name }) => name);
}

/** Restore the comparison when Undo or Redo returns to its network, and after a reload of a standalone page. */
export function synchronizeComparison(store: WorkbenchStore): void {
  if (store.isStandalone) persistComparison(store);
  const comparisonsByOpening = new Map<number, Comparison>();
  store.subscribe(({ model }, previous) => {
    if (model.opening === previous.model.opening) return;
    comparisonsByOpening.set(previous.model.opening, previous.comparison);
    const comparison = comparisonsByOpening.get(model.opening);
    if (comparison) store.setState({ comparison });
  });
}

function persistComparison(store: WorkbenchStore): void {
  const { model, variables } = store.getState();
  const stored: { opening: number; targets: string[] | null; pins: [string, QueryConditions][] } | null =
    JSON.parse(sessionStorage.getItem(PINS_STORAGE_KEY) ?? "null");
  if (stored?.opening === model.opening) {
    const pins = stored.pins.flatMap(([name, conditions]) => {
      const findings = parseFindings(conditions, variables);
      const isComplete = findings.size === Object.keys({ ...conditions.evidence, ...conditions.do }).length;
      return isComplete ? [{ name, findings }] : [];
    });
    const targets = stored.targets?.filter((name) => variables.has(name));
    store.setState({ comparison: { targets: targets?.length ? targets : null, pins } });
  }
  store.subscribe(({ comparison, model, variables }, previous) => {
    if (comparison === previous.comparison) return;
    const pins = comparison.pins.map(({ name, findings }) => [name, serializeFindings(findings, variables)]);
    sessionStorage.setItem(PINS_STORAGE_KEY, JSON.stringify({ ...comparison, opening: model.opening, pins }));
  });
}
