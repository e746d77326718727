// Arranges the results of scenarios as a table, for display and for export.

import type { JsonNumber, Variable } from "../api/types";
import { getVariableLabel } from "../format";
import type { Findings } from "../state/findings";
import type { ScenarioResult } from "./types";

export interface ScenarioColumn {
  id: string;
  name: string;
  findings: Findings;
  /** Undefined until the first response. */
  result?: ScenarioResult;
}

export interface RowGroup {
  /** Undefined for the total expected utility. */
  variable?: Variable;
  label: string;
  isProbability: boolean;
  /** For each column, whether its values are approximate. */
  areEstimates: boolean[];
  rows: { label: string; values: (number | undefined)[] }[];
}

const toFinite = (value: JsonNumber | undefined) => (typeof value === "number" ? value : undefined);

export function buildRowGroups(targets: Variable[], columns: ScenarioColumn[]): RowGroup[] {
  const results = columns.map(({ result }) => result ?? {});
  const valuesByColumn = results.map(({ values }) => new Map(Object.entries(values ?? {})));
  const groups = targets.map((variable): RowGroup => {
    const isProbability = variable.states.length > 0;
    const numericLabels = variable.type === "utility" ? ["expected"] : ["mean", "std"];
    return {
      variable,
      label: getVariableLabel(variable),
      isProbability,
      areEstimates: results.map(
        ({ estimated, optimal }) => optimal === false || (estimated?.includes(variable.name) ?? false),
      ),
      rows: (isProbability ? variable.state_labels : numericLabels).map((label, index) => ({
        label,
        values: valuesByColumn.map((values) => toFinite(values.get(variable.name)?.[index])),
      })),
    };
  });
  const utilities = results.map((result) => toFinite(result.expected_utility));
  if (utilities.every((utility) => utility === undefined)) return groups;
  const areEstimates = results.map(({ optimal }) => optimal === false);
  const rows = [{ label: "expected", values: utilities }];
  return [{ label: "Total utility", isProbability: false, areEstimates, rows }, ...groups];
}

/** Return `value - baseline`, or undefined if either is missing. Rounding error counts as no difference. */
export function computeDifference(
  value: number | undefined,
  baseline: number | undefined,
): number | undefined {
  if (value === undefined || baseline === undefined) return undefined;
  return Math.abs(value - baseline) <= 1e-10 * Math.abs(baseline) ? 0 : value - baseline;
}

/** Return the `count` rows with the largest value in any column, largest first, or all rows if they fit. */
export function selectTopRows(rows: RowGroup["rows"], count: number): RowGroup["rows"] {
  const getMaximum = ({ values }: (typeof rows)[number]) => Math.max(...values.map((value) => value ?? 0));
  return rows.length <= count + 1
    ? rows
    : rows.toSorted((a, b) => getMaximum(b) - getMaximum(a)).slice(0, count);
}

export function getFailureLabel({ result }: ScenarioColumn): string | undefined {
  return result?.error && (result.error.type === "ImpossibleEvidence" ? "impossible" : "no result");
}

/** Return the cells to export: every value at full precision, then the differences from the baseline. */
export function buildExportRows(groups: RowGroup[], columns: ScenarioColumn[], baselineIndex: number) {
  const names = columns.map(({ name }, index) =>
    groups.some(({ areEstimates }) => areEstimates[index]) ? `${name} (estimate)` : name,
  );
  const omitBaseline = <T>(items: T[]) => items.toSpliced(baselineIndex, 1);
  return [
    [
      "Variable",
      "State",
      ...names,
      ...omitBaseline(names).map((name) => `${name} − ${names[baselineIndex]}`),
    ],
    ...groups.flatMap((group) =>
      group.rows.map(({ label, values }) => [
        group.label,
        label,
        ...columns.map((column, index) => values[index] ?? getFailureLabel(column) ?? ""),
        ...omitBaseline(values).map((value) => computeDifference(value, values[baselineIndex]) ?? ""),
      ]),
    ),
  ];
}
