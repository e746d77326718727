// The optimal strategy of an influence diagram, as the store holds it.

import type { JsonNumber } from "../api/types";
import type { OptionComparison, StrategyResponse } from "./types";

const UTILITY_DIGIT_COUNT = 5;

export interface Strategy {
  expectedUtility: number | null;
  /** Null unless the strategy is only a local optimum. */
  upperBound: JsonNumber | null;
  utilities: ReadonlyMap<string, number>;
  decisions: ReadonlyMap<string, OptionComparison>;
  problems: string[];
}

export function parseStrategy(response: StrategyResponse | undefined): Strategy | null {
  if (!response) return null;
  return {
    expectedUtility: response.expected_utility,
    upperBound: response.upper_bound,
    utilities: new Map(Object.entries(response.utilities)),
    decisions: new Map(Object.entries(response.decisions ?? {})),
    problems: response.problems,
  };
}

/** Format with 5 significant digits, or with every digit before the decimal point, up to 12. */
export function formatUtility(value: JsonNumber | null | undefined): string {
  if (typeof value !== "number") return value === "inf" ? "∞" : "–";
  const magnitude = Math.abs(value);
  const isExtreme = magnitude >= 1e12 || (magnitude > 0 && magnitude < 1e-4);
  const text = isExtreme
    ? Number(value.toPrecision(3)).toExponential()
    : value.toLocaleString("en", {
        maximumSignificantDigits: Math.max(UTILITY_DIGIT_COUNT, magnitude.toFixed().length),
        signDisplay: "negative",
      });
  return text.replace(/^-/, "−");
}
