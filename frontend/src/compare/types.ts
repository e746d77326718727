import type { ErrorDetails } from "../api/transport";
import type { JsonNumber, QueryConditions } from "../api/types";

export interface ScenarioResult {
  error?: ErrorDetails;
  /** For each target: its probabilities, its mean and standard deviation, or its expected utility. */
  values?: Record<string, JsonNumber[]>;
  estimated?: string[];
  expected_utility?: JsonNumber;
  /** False if the strategy of a diagram is only a local optimum. */
  optimal?: boolean;
}

export interface ScenarioMethods {
  compare: [
    { targets: string[]; scenarios: QueryConditions[]; sample: boolean },
    { edition: number; scenarios: ScenarioResult[] },
  ];
}
