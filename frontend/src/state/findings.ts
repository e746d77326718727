// Findings: observations, likelihoods and interventions. Each variable has at most one.

import type { NumericValue, QueryConditions, Variable } from "../api/types";
import { formatNumericValue } from "../continuous/numericText";
import { getStateLabel } from "../format";
import { createStep, recordStep } from "./history";
import type { WorkbenchStore } from "./store";
import type { Variables } from "./variables";

export type Finding =
  | { kind: "observe" | "do"; state: string }
  | { kind: "observe"; value: NumericValue }
  | { kind: "do"; value: number }
  | { kind: "likelihood"; weights: ReadonlyMap<string, number> };
export type Findings = ReadonlyMap<string, Finding>;

export function getFindingState(finding: Finding | undefined): string | undefined {
  return finding && "state" in finding ? finding.state : undefined;
}

/** Return the number or the range of a finding on a numeric variable. */
export function getFindingValue(finding: Finding | undefined): NumericValue | undefined {
  return finding && "value" in finding ? finding.value : undefined;
}

/** Format a finding to follow its variable's name, as in "= high" or "≥ 180". */
export function formatFinding(finding: Finding, variable?: Variable): string {
  if (finding.kind === "likelihood") return "∼ likelihood";
  if ("state" in finding) return `= ${getStateLabel(variable, finding.state)}`;
  const text = formatNumericValue(finding.value);
  return typeof finding.value === "number" ? `= ${text}` : text.includes("..") ? `in ${text}` : text;
}

/** Set the findings as an undoable step, which enters the history after any in-flight edit. */
export function setFindings(store: WorkbenchStore, findings: Findings): void {
  const step = createStep(false, store.getState().findings, findings);
  if (!step.patch.size) return;
  store.setState({ findings });
  store.requestQueue = store.requestQueue.then(() => recordStep(store, step));
}

export function setFinding(store: WorkbenchStore, name: string, finding: Finding | null): void {
  const findings = new Map(store.getState().findings);
  if (finding) findings.set(name, finding);
  else findings.delete(name);
  setFindings(store, findings);
}

/** Observe or intervene on `state`, depending on `mode`. Retract the finding if it is already set. */
export function toggleFinding(store: WorkbenchStore, name: string, state: string): void {
  const { findings, mode } = store.getState();
  store.renderGate.deferChanges(["findings", "history"]);
  setFinding(store, name, getFindingState(findings.get(name)) === state ? null : { kind: mode, state });
}

export function serializeFindings(findings: Findings, variables: Variables): QueryConditions {
  const evidence: [string, QueryConditions["evidence"][string]][] = [];
  const interventions: [string, string | number][] = [];
  for (const [name, finding] of findings) {
    if (finding.kind === "likelihood") {
      const states = variables.get(name)?.states ?? [];
      evidence.push([name, { likelihood: states.map((state) => finding.weights.get(state) ?? 0) }]);
    } else if (finding.kind === "do") {
      interventions.push([name, "state" in finding ? finding.state : finding.value]);
    } else {
      evidence.push([name, "state" in finding ? finding.state : finding.value]);
    }
  }
  return { evidence: Object.fromEntries(evidence), do: Object.fromEntries(interventions) };
}

export function parseFindings(conditions: QueryConditions, variables: Variables): Findings {
  const findings = new Map<string, Finding>();
  for (const [name, value] of Object.entries(conditions.evidence)) {
    const states = variables.get(name)?.states ?? [];
    if (typeof value === "string") {
      findings.set(name, { kind: "observe", state: value });
    } else if (typeof value === "number" || "range" in value) {
      findings.set(name, { kind: "observe", value });
    } else if (value.likelihood.length === states.length) {
      const weights = new Map(states.map((state, index) => [state, value.likelihood[index] ?? 0]));
      findings.set(name, { kind: "likelihood", weights });
    }
  }
  for (const [name, value] of Object.entries(conditions.do))
    findings.set(name, typeof value === "string" ? { kind: "do", state: value } : { kind: "do", value });
  return filterValidFindings(findings, variables);
}

/** Drop findings whose variable or states no longer exist. Return `findings` itself if all are valid. */
export function filterValidFindings(findings: Findings, variables: Variables): Findings {
  const validEntries = [...findings].filter(([name, finding]) => {
    const states = variables.get(name)?.states;
    if ("value" in finding) return variables.get(name)?.numeric;
    if ("state" in finding) return states?.includes(finding.state);
    return states?.length === finding.weights.size && states.every((state) => finding.weights.has(state));
  });
  return validEntries.length === findings.size ? findings : new Map(validEntries);
}
