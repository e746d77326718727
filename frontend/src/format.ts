import type { JsonNumber, Variable, VariableKind } from "./api/types";
import type { Variables } from "./state/variables";

export const KIND_LABELS: Record<VariableKind, string> = {
  table: "Table",
  "noisy-or": "Noisy-OR",
  "noisy-and": "Noisy-AND",
  "noisy-max": "Noisy-MAX",
  deterministic: "Deterministic",
  "k-out-of-n": "k-out-of-n",
  logistic: "Logistic",
  gaussian: "Gaussian",
  equation: "Equation",
  decision: "Decision",
  utility: "Utility",
};

/** Format as a percentage with one decimal and no "%". Only 0 and 1 are shown as 0.0 and 100.0. */
export function formatPercentValue(probability: number): string {
  const text = (100 * probability).toFixed(1);
  if (text === "0.0" && probability > 0) return "<0.1";
  return text === "100.0" && probability < 1 - 1e-12 ? ">99.9" : text;
}

export function formatPercent(probability: JsonNumber | null | undefined): string {
  return formatNumber(probability, (finite) => `${formatPercentValue(finite)}%`);
}

/** Format a number from a response. `formatFinite` is called only if `value` is present and finite. */
function formatNumber(value: JsonNumber | null | undefined, formatFinite: (value: number) => string): string {
  if (typeof value === "number" && Number.isFinite(value)) return formatFinite(value);
  return value === "inf" ? "∞" : value === "-inf" ? "−∞" : "–";
}

/** Format with `decimalCount` decimals, or with an exponent if a nonzero `value` would round to zero. */
export function formatFixed(value: JsonNumber | null | undefined, decimalCount: number): string {
  return formatNumber(value, (finite) => {
    const text = finite.toFixed(decimalCount);
    return finite && !Number(text) ? finite.toExponential(1) : text;
  });
}

export function formatSignificant(value: JsonNumber | null | undefined, digitCount: number): string {
  return formatNumber(value, (finite) => String(Number(finite.toPrecision(digitCount))));
}

/** Format with 6 significant digits, with 12 above 1,000, or with 14 if `value` would round to 1. */
export function formatCellValue(value: number): string {
  const rounded = Number(value.toPrecision(Math.abs(value) > 1000 ? 12 : 6));
  return String(rounded === 1 ? Number(value.toPrecision(14)) : rounded);
}

export function formatCount(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function getVariableLabel(variable: Variable): string {
  return variable.title || variable.name;
}

/** Return the label of the variable `name`, or `name` itself if there is no such variable. */
export function findVariableLabel(variables: Variables, name: string): string {
  return variables.get(name)?.title || name;
}

/** List the `[name, label]` pairs of `variables`, as the options of a `Select`. */
export function listVariableOptions(variables: Iterable<Variable>): [string, string][] {
  return Array.from(variables, (variable) => [variable.name, getVariableLabel(variable)]);
}

/** Return the text that represents `state`: its title if titles are displayed, and otherwise its name. */
export function getStateLabel(variable: Variable | undefined, state: string): string {
  return variable?.state_labels[variable.states.indexOf(state)] ?? state;
}

/** List the `[state, label]` pairs of a variable, as the options of a `Select`. */
export function listStateOptions(variable: Variable | undefined): [string, string][] {
  return variable?.states.map((state, index) => [state, variable.state_labels[index] ?? state]) ?? [];
}

/** Parse a number with a decimal point or comma. Return NaN if `text` is invalid or ambiguous ("1,000"). */
export function parseNumber(text: string): number {
  const isUnambiguous = text.trim() && !/^\s*[1-9]\d{0,2},\d{3}\s*$/.test(text);
  return isUnambiguous ? Number(text.replace(",", ".")) : Number.NaN;
}

/** Format with the locale's decimal separator, because a German spreadsheet reads 0.125 as 125. */
export function formatLocalNumber(value: number): string {
  return (0.5).toLocaleString().includes(",") ? String(value).replace(".", ",") : String(value);
}
