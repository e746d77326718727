// The JSON schema of the methods for learning and for the attached table, in docs/workbench-api.md.

import type { Arc, AtRevision, Download, JsonNumber, Model, Point } from "../api/types";

export interface ReadOptions {
  separator?: string;
  encoding?: string;
  decimal?: string;
  header?: boolean;
  skip?: number;
  skip_footer?: number;
  sheet?: string;
}

export interface ColumnChoices {
  ignore?: string[];
  bins?: Record<string, number | false>;
  continuous?: string[];
  missing?: string[];
  column_missing?: Record<string, string[]>;
}

export interface Constraints {
  max_parents?: number;
  required?: Arc[];
  forbidden?: Arc[];
  tiers?: string[][];
}

export interface SearchOptions extends Constraints {
  method?: string;
  score?: string;
  seconds?: number;
}

export interface TableRequest {
  upload: string;
  reading: ReadOptions;
  choices: ColumnChoices;
}

/** Everything that the learning dialog edits. */
export interface LearningForm extends TableRequest {
  name: string;
  search: SearchOptions;
}

export interface ColumnSummary {
  name: string;
  use: string;
  states: number;
  missing: number;
  remark: string;
  labels: string[];
  first: string[];
}

export interface ChoiceProblem {
  field: "column" | "tiers" | "required" | "forbidden";
  /** A column's name, or an arc's index. */
  key: string | number | null;
  message: string;
}

export interface BoundVariable {
  name: string;
  column: string;
  status: "fitted" | "stale" | "edited" | "unfitted";
  fittable: boolean;
}

export interface AttachedTable extends TableRequest {
  name: string;
  rows: number;
  /** Null if the network's graph was not learned from this table. */
  search: SearchOptions | null;
  variables: BoundVariable[];
}

export type Training = "structure" | "parameters" | "none";

export interface RiskCurves {
  state: string;
  roc: Point[];
  calibration: { cases: number; predicted: number; observed: number; low: number; high: number }[];
}

type Metric = "accuracy" | "baseline" | "auc" | "calibration_slope" | "brier" | "rmse" | "baseline_rmse";

export interface Evaluation extends Record<Metric, number | null> {
  cases: number;
  folds: number;
  impossible: number;
  log_loss: JsonNumber | null;
  curves: RiskCurves[];
  points: Point[];
  notes: string[];
}

export interface BootstrapArc {
  parent: string;
  child: string;
  strength: number;
  direction: number;
}

export interface BootstrapResult {
  resamples: number;
  variables: string[];
  arcs: BootstrapArc[];
}

export type UnknownPolicy = "error" | "missing";
type UnknownValues = { unknown: UnknownPolicy };

export interface LearningMethods {
  columns: [
    TableRequest & Constraints,
    { rows: number; notes: string[]; columns: ColumnSummary[]; problems: ChoiceProblem[] },
  ];
  learn: [AtRevision & TableRequest & SearchOptions, Model];
  attach: [AtRevision & TableRequest & UnknownValues, Model];
  detach: [AtRevision, Model];
  refit: [AtRevision & { variables: string[] }, Model];
  evaluate: [{ target: string; training: Training; folds: number }, Evaluation];
  bootstrap: [{ resamples: number }, BootstrapResult & { notes: string[] }];
  predict: [{ target: string; upload?: string } & UnknownValues, Download];
  impute: [{ upload?: string } & UnknownValues, Download];
}
