// The part of the API for equations, k-out-of-n gates and discretization.

import type { AtRevision, Empty, Model, QueryConditions } from "../api/types";

export const EQUATION_FIELDS = ["expression", "bins", "low", "high"] as const;

/** The fields of an equation as text. One that is null or absent is unchanged. */
export type EquationFields = Partial<Record<(typeof EQUATION_FIELDS)[number], string | null>>;

/** The parameters of a kind of node that has no grid. */
export interface Definition {
  /** The text of each of an equation's `EQUATION_FIELDS`. */
  fields?: string[];
  /** The labels by which a table refers to an equation's bins. */
  bin_labels?: string[];
  k?: number;
  /** For each parent of a k-out-of-n gate, the states in which it counts. */
  active_states?: string[][];
}

export interface FunctionSignature {
  name: string;
  parameters: string;
  /** Whether it is a distribution. */
  random: boolean;
}

export type ContinuousEdit =
  | ({ op: "set_equation"; variable: string } & EquationFields)
  | { op: "set_k_out_of_n"; variable: string; k?: number; active_states?: Record<string, string[]> };

export interface ContinuousMethods {
  functions: [Empty, { functions: FunctionSignature[] }];
  check_equation: [{ variable: string } & EquationFields, { parents: string[] }];
  discretize: [AtRevision & { evidence: QueryConditions["evidence"]; max_bins: number }, Model];
}
