import type { QueryConditions, Variable } from "../api/types";

/** One table of a variable, which the API addresses by its `alias`. `step` is the first step that uses it. */
export interface TemporalTable {
  variable: string;
  alias: string;
  kind: "regular" | "initial" | "override";
  step: number;
}

/** The lags of the arcs from `parent` to `child`. Lag 0 is an arc that exists only in some steps. */
export interface TemporalArc {
  parent: string;
  child: string;
  lags: number[];
}

export interface TemporalStructure {
  static: string[];
  terminal: string[];
  /** The lagged parents, such as `Rain[t-1]`, and the tables of particular steps, such as `Rain[t=0]`. */
  aliases: Variable[];
  tables: TemporalTable[];
  arcs: TemporalArc[];
  max_steps: number;
}

export type BeliefsQuery = Partial<QueryConditions> & { steps: number; smooth: boolean };

export interface TemporalMethods {
  beliefs: [
    BeliefsQuery,
    { edition: number; marginals: Record<string, number[]>; probability_text: string | null },
  ];
}

export interface Timeline {
  /** The number of steps that the user chose. Findings at later steps extend it: see `getStepCount`. */
  stepCount: number;
  step: number;
  isSmoothed: boolean;
}
