// The JSON schema of docs/workbench-api.md. Records keyed by user-defined names are read into a Map, because
// a name may collide with a property of `Object.prototype`.

import type { ScenarioMethods } from "../compare/types";
import type { ContinuousEdit, ContinuousMethods, Definition } from "../continuous/types";
import type { DecisionEdit, DecisionMethods, Recall, StrategyResponse } from "../decisions/types";
import type { AttachedTable, LearningMethods } from "../learning/types";
import type { TemporalMethods, TemporalStructure } from "../temporal/types";

/** JSON cannot represent infinity or NaN, so the server sends them as strings. */
export type JsonNumber = number | "inf" | "-inf" | "nan";
export type Point = [x: number, y: number];
export type Arc = [parent: string, child: string];
export type VariableType = "discrete" | "continuous" | "decision" | "utility";
/** The form of a variable's distribution. */
export type VariableKind =
  | "table"
  | "noisy-or"
  | "noisy-and"
  | "noisy-max"
  | "deterministic"
  | "k-out-of-n"
  | "gaussian"
  | "logistic"
  | "equation"
  | "decision"
  | "utility";
/** An interval that includes its bounds. Null is an open end. */
export type Bounds = [low: number | null, high: number | null];
export type NumericValue = number | { range: Bounds };
export type Cell = string | null;
export type Rows = Record<number, Cell[]>;
export type BalanceMode = "exact" | "refuse" | "normalise" | "complete";

export interface Variable {
  name: string;
  type: VariableType;
  /** Empty for a continuous variable or a utility. */
  states: string[];
  /** For each state, the text to display. */
  state_labels: string[];
  /** For each state, its title, or "". */
  state_titles: string[];
  /** Whether a number or a range is valid evidence: the variable is continuous, or has bins. */
  numeric: boolean;
  /** Whether its card shows a density: it is continuous, or has too many bins to list. */
  plotted: boolean;
  definition: Definition | null;
  parents: string[];
  kind: VariableKind;
  columns: string[];
  digest: string;
  title: string;
  description: string;
  role: string | null;
  cost: number | null;
  faults: string[];
  size: Point;
}

export interface ModelStatus {
  /** Changes with every modification of the document. */
  revision: number;
  /** Like `revision`, but unchanged when nodes are only moved. */
  edition: number;
  /** Changes when a different network is opened. */
  opening: number;
  saved: boolean;
  compiling: boolean;
  /** The ID of the running `learn` job, if any. */
  learning: string | null;
  warning: string;
}

export interface StoredDraft {
  variable: string;
  digest: string;
  rows: Rows;
}

export interface RecoveryRecord {
  key: string;
  title: string;
  modified: number;
}

export interface Conversion {
  variable: string;
  kind: VariableKind;
  order?: string[];
}

export interface Model extends ModelStatus {
  title: string;
  name: string;
  description: string;
  /** Null unless the model is an influence diagram. */
  recall: Recall | null;
  file: string | null;
  /** The name of `file`, or else the name that Save As gave to the download. */
  save_name: string | null;
  /** Where Save As writes, or null if it downloads. */
  save_directory: string | null;
  save_formats: string[];
  reload_name: string | null;
  undo: string | null;
  redo: string | null;
  variables: Variable[];
  positions: Record<string, Point>;
  cases: { name: string; evidence: Record<string, string | number> }[];
  parameters: number;
  report: string | null;
  unsettled: Arc[];
  data: AttachedTable | null;
  /** Present only for a dynamic network. */
  temporal?: TemporalStructure;
  drafts: StoredDraft[];
  recovery_records: RecoveryRecord[];
  notes: string[];
  examples: string[];
  formats: string[];
  limits: { upload: number; rows_in_card: number };
}

/** The evidence and the interventions that a query is conditioned on. */
export interface QueryConditions {
  evidence: Record<string, string | NumericValue | { likelihood: number[] }>;
  do: Record<string, string | number>;
}

export type Edit =
  | ContinuousEdit
  | DecisionEdit
  | { op: "add_variable"; name: string; states: string[]; position: Point; kind?: VariableKind }
  | { op: "remove_variable"; variable: string }
  | { op: "remove_variables"; variables: string[] }
  | { op: "rename_variable"; variable: string; name: string }
  | ({ op: "describe_variable"; variable: string } & Partial<
      Pick<Variable, "title" | "description" | "role" | "cost" | "faults">
    >)
  | { op: "add_state" | "remove_state"; variable: string; state: string }
  | { op: "rename_state"; variable: string; state: string; name: string }
  | { op: "describe_variable"; variable: string; state_titles: Record<string, string> }
  | { op: "reverse_arc"; parent: string; child: string }
  | { op: "order_states"; variable: string; states: string[] }
  | { op: "add_arc" | "remove_arc"; parent: string; child: string; given?: string }
  | { op: "set_rows"; variable: string; rows: Rows; balance: BalanceMode; digest: string }
  | ({ op: "set_kind" } & Conversion)
  | { op: "set_parameter"; variable: string; state: string; given: Record<string, string>; value: number }
  | { op: "move"; positions: Record<string, Point> }
  | { op: "arrange" | "spread_positions" }
  | { op: "unroll"; steps: number }
  | { op: "describe_network"; name?: string; description?: string }
  | { op: "add_case"; name: string; evidence: Record<string, string | number> }
  | { op: "remove_case"; name: string };

export interface TablePage {
  variable: string;
  kind: VariableKind;
  order: string[];
  headings: string[];
  columns: string[];
  /** False for the parameters of a regression, which are any real numbers. */
  probabilities: boolean;
  sums_to_one: boolean;
  digest: string;
  matching: number;
  rows: { index: number; labels: string[]; values: number[] }[];
}

/** The marginal distribution of a continuous variable. */
export interface Density {
  mean: JsonNumber;
  std: JsonNumber;
  /** The standard error of `mean`, or null if the distribution is exact. */
  stderr: JsonNumber | null;
  /** Null if the variable is constant, or only its moments are known. */
  plot: DensityPlot | null;
}

/** A plot from `low` to `high`. The curve and the stems are each scaled to a maximum height of 1. */
export interface DensityPlot {
  low: number;
  high: number;
  /** The heights of equal intervals. */
  heights: number[];
  /** Each value of positive probability, as a fraction of the width, and its height. */
  stems: Point[];
  atom_label: string;
}

export type Download = { name: string; notes: string[] } & ({ text: string } | { base64: string });

export interface Upload {
  upload: string;
  is_table: boolean;
}

export interface JobProgress {
  task: string;
  done: number;
  total: number;
  cancelled: boolean;
  finished: boolean;
  error_message: string;
}

export interface Trail {
  variables: string[];
  arrows: ("->" | "<-")[];
  active: boolean;
  reasons: string[];
}

export type Empty = Record<string, never>;
export type AtRevision = { revision: number };
type RowFilter = { variable: string; where: Record<string, string> };

/** The argument and result types of each API method. */
export interface Methods
  extends ScenarioMethods,
    LearningMethods,
    ContinuousMethods,
    DecisionMethods,
    TemporalMethods,
    AnalysisMethods {
  model: [Empty, Model];
  status: [Empty, ModelStatus];
  progress: [{ job: string }, JobProgress];
  cancel: [{ job: string }, Empty];
  edit: [AtRevision & { edits: Edit[] }, Model];
  undo: [AtRevision, Model];
  redo: [AtRevision, Model];
  new: [AtRevision, Model];
  example: [AtRevision & { name: string }, Model];
  open: [AtRevision & { upload: string }, Model];
  reload: [AtRevision, Model];
  copy_variables: [{ variables: string[] }, { text: string }];
  paste_variables: [AtRevision & { text: string; position?: Point }, Model & { pasted: string[] }];
  save: [AtRevision & { accept: string[]; name?: string }, Model & { download?: Download }];
  export: [Partial<QueryConditions> & { format: string; posteriors: boolean; strengths: boolean }, Download];
  table: [RowFilter & { start: number; count: number }, TablePage];
  paste: [RowFilter & { text: string; row: number; column: number }, { rows: Rows; notes: string[] }];
  set_draft: [StoredDraft & { opening: number }, Empty];
  preview_kind: [Conversion, { change: string | null }];
  restore_record: [AtRevision & { key: string }, Model];
  delete_record: [{ key: string }, Model];
  query: [
    Partial<QueryConditions> & { variables?: string[]; seconds?: number; refine?: boolean },
    {
      edition: number;
      strategy?: StrategyResponse;
      marginals: Record<string, number[]>;
      densities: Record<string, Density>;
      stderr: JsonNumber | null;
      /** If `stderr` is not null, the variables whose marginals are exact nonetheless. */
      exact?: string[];
      probability_text: string | null;
    },
  ];
  mpe: [QueryConditions, { assignment: Record<string, string>; probability_text: string }];
  influences: [QueryConditions & { variable: string }, { blanket: string[]; connected: string[] }];
  trail: [
    QueryConditions & { x: string; y: string },
    { separated: boolean; trails: Trail[]; more_trails: boolean },
  ];
}

export type Method = keyof Methods;
export type MethodArguments<M extends Method> = Methods[M][0];
export type MethodResult<M extends Method> = Methods[M][1];

interface ListResponse {
  note: string;
  total: number;
}

export interface Parameter {
  variable: string;
  state: string;
  given: Record<string, string>;
  kind: "entry" | "strength" | "leak";
  value: number;
}

export interface ParameterSwing extends Parameter {
  low: number;
  high: number;
  at_low: number;
  at_high: number;
}

export interface FindingImpact {
  variable: string;
  finding: string;
  without: number;
  weight_of_evidence: JsonNumber;
  reasoning: "causal" | "evidential" | "intercausal" | "common cause" | "none";
}

type ResultLimit = { top: number };
type DiagnosisRequest = QueryConditions & ResultLimit & { targets?: string[] };
type TargetRequest = QueryConditions & ResultLimit & { variable: string; state: string };

export interface AnalysisMethods {
  faults: [
    DiagnosisRequest,
    ListResponse & { faults: { variable: string; state: string; probability: number }[]; targets: string[] },
  ];
  tests: [
    DiagnosisRequest & { per_cost: boolean },
    ListResponse & {
      tests: { variable: string; bits: number; bits_per_cost: JsonNumber | null }[];
      entropy: number;
    },
  ];
  impacts: [TargetRequest, ListResponse & { impacts: FindingImpact[]; probability: number }];
  conflict: [
    QueryConditions & ResultLimit,
    ListResponse & {
      bits: JsonNumber;
      suspect: string | null;
      findings: { finding: string; expected: string | null }[];
    },
  ];
  tornado: [
    TargetRequest & { spread: number; relative: boolean },
    ListResponse & { swings: ParameterSwing[]; probability: number },
  ];
  suggest: [
    TargetRequest & { at_least?: number; at_most?: number },
    ListResponse & { suggestions: (Parameter & { new_value: number; probability: number })[]; met: boolean },
  ];
  strengths: [Empty, { arcs: { parent: string; child: string; strength: number }[] }];
  check: [
    ResultLimit,
    ListResponse & {
      remarks: { kind: string; variable: string; message: string }[];
      counts: Record<string, number>;
    },
  ];
}
