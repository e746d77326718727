// The JSON schema of the API's methods and fields for influence diagrams.

import type { JsonNumber, Point, QueryConditions } from "../api/types";

export type Recall = "perfect" | "limited";

export interface OptionComparison {
  /** For each option, the maximum expected utility after fixing it. */
  utilities: (number | null)[];
  forbidden: string[];
  best: string[];
}

export interface StrategyResponse {
  /** Null while the diagram is incomplete. */
  expected_utility: number | null;
  /** Null unless the strategy is only a local optimum. */
  upper_bound: JsonNumber | null;
  utilities: Record<string, number>;
  /** Null if they take long to compute. The `options` method then gives them. */
  decisions: Record<string, OptionComparison> | null;
  problems: string[];
}

export interface PolicyRow {
  index: number;
  labels: string[];
  probability: number;
  choice: string;
  best: string[];
  /** Null for a forbidden option. */
  utilities: (number | null)[];
}

export interface PolicyPage {
  observations: string[];
  options: string[];
  exact: boolean;
  matching: number;
  impossible: number;
  rows: PolicyRow[];
}

export interface InformationValue {
  variable: string;
  value: number;
  cost: number;
  net_value: number;
}

export type DecisionEdit =
  | { op: "add_decision"; name: string; states: string[]; position: Point }
  | { op: "add_utility"; name: string; position: Point }
  | { op: "set_type"; variable: string; type: "discrete" | "decision" }
  | { op: "set_recall"; recall: Recall };

type DecisionRequest = QueryConditions & { decision: string };

export interface DecisionMethods {
  options: [QueryConditions, { decisions: Record<string, OptionComparison> }];
  policy: [DecisionRequest & { where: Record<string, string>; start: number; count: number }, PolicyPage];
  information: [
    DecisionRequest & { top: number },
    { tests: InformationValue[]; total: number; note: string; known: string[]; consequences: string[] },
  ];
}
