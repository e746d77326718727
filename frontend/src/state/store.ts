// The state of one workbench. A notebook can show several, so the store is provided through a context.

import { createContext, use } from "react";
import { createStore, type StoreApi, useStore } from "zustand";
import type { ErrorDetails, Transport } from "../api/transport";
import type { Arc, Density, JsonNumber, Model, Point } from "../api/types";
import type { Comparison } from "../compare/scenarios";
import type { Strategy } from "../decisions/strategy";
import type { StoredBootstrap } from "../learning/bootstrap";
import { labelMessages } from "../messages";
import type { SidebarTab } from "../panels/Sidebar";
import { INITIAL_TIMELINE } from "../temporal/timeline";
import type { Timeline } from "../temporal/types";
import { type Drafts, getStoredDrafts } from "./drafts";
import { type Findings, parseFindings } from "./findings";
import { createHistory, type History } from "./history";
import type { ImpossibleStates } from "./impossibleStates";
import { createRenderGate, type RenderGate } from "./renderGate";
import { indexVariables, type Variables } from "./variables";

export type Marginals = ReadonlyMap<string, number[]>;
export type NodeHighlight = "blanket" | "independent" | "trail";

export type DialogState =
  | { kind: "variable"; position: Point }
  | { kind: "learn" | "attach"; upload: string; name: string }
  | { kind: "choice"; title: string; message: string; choices: { label: string; action: () => void }[] }
  | { kind: "menu"; x: number; y: number }
  | { kind: "saveAs" }
  | { kind: "search" | "help" };

export interface Toast {
  message: string;
  isError: boolean;
}

export interface WorkbenchState {
  model: Model;
  variables: Variables;
  positions: ReadonlyMap<string, Point>;
  /** Node positions that the server has not confirmed yet. */
  pendingPositions: ReadonlyMap<string, Point>;
  drafts: Drafts;
  isConnected: boolean;

  findings: Findings;
  history: History;
  mode: "observe" | "do";
  prior: Marginals;
  posterior: Marginals;
  timeline: Timeline;
  /** The variables whose prior was sampled. */
  estimatedPriorNames: ReadonlySet<string>;
  priorDensities: ReadonlyMap<string, Density>;
  posteriorDensities: ReadonlyMap<string, Density>;
  impossibleStates: ImpossibleStates;
  evidenceProbability: string | null;
  /** The solution of an influence diagram under the findings. */
  strategy: Strategy | null;
  /** The number of posteriors received. It is exposed as `data-answer`, so scripts can wait for the next. */
  posteriorCount: number;
  /** The largest standard error, if the posterior was sampled. */
  stderr: JsonNumber | null;
  /** The variables whose posterior is exact although others were sampled. */
  exactNames: ReadonlySet<string>;
  /** The query mode to use when exact inference for all variables is infeasible. */
  fallback: "selected" | "sample" | null;
  inferenceError: ErrorDetails | null;
  /** Whether the posterior query has been pending for longer than `SLOW_QUERY_THRESHOLD_MS`. */
  isSlow: boolean;
  explanation: ReadonlyMap<string, string> | null;

  selection: string[];
  selectedArc: Arc | null;
  /** The parent state whose rows the child retains if this arc is removed. */
  arcRemovalChoice: { parent: string; child: string; state: string } | null;
  highlights: ReadonlyMap<string, NodeHighlight>;
  trail: string[];
  /** The variable to diagnose, or "" for the model's fault variables. */
  diagnosisTarget: string;
  /** The target of the Explain and Tune panels. */
  target: { variable: string; state: string } | null;
  comparison: Comparison;
  /** A pending request to scroll a variable into view. */
  revealRequest: { name: string; shouldFocus?: boolean } | null;

  tab: SidebarTab;
  openTableName: string | null;
  /** Whether to focus the table's first cell once it is rendered. */
  shouldFocusCell: boolean;
  dialog: DialogState | null;
  toasts: Toast[];
  isSidebarOpen: boolean;
  isCompact: boolean;
  showsStrengths: boolean;
  bootstrap: StoredBootstrap | null;
  /** The job of a pending edit that may refit nodes to the attached table. */
  editJob: string | null;
  theme: "system" | "light" | "dark";
}

export interface WorkbenchStore extends StoreApi<WorkbenchState> {
  transport: Transport;
  /** True for the standalone page, false for a notebook widget. */
  isStandalone: boolean;
  /** Settles when the most recently enqueued request has completed. */
  requestQueue: Promise<unknown>;
  renderGate: RenderGate<WorkbenchState>;
}

/** Return the state that is reset whenever a network is opened. The first table with a draft starts open. */
export function getInitialNetworkState(model: Model) {
  const drafts = getStoredDrafts(model);
  const tables = [...model.variables, ...(model.temporal?.aliases ?? [])];
  return {
    drafts,
    openTableName: tables.find(({ name }) => drafts.has(name))?.name ?? null,
    prior: new Map(),
    posterior: new Map(),
    estimatedPriorNames: new Set(),
    priorDensities: new Map(),
    posteriorDensities: new Map(),
    pendingPositions: new Map(),
    evidenceProbability: null,
    strategy: null,
    diagnosisTarget: "",
    inferenceError: null,
    fallback: null,
    selection: [],
    selectedArc: null,
    arcRemovalChoice: null,
    target: null,
    comparison: { targets: null, pins: [] },
    impossibleStates: new Map(),
    showsStrengths: model.report !== null,
    bootstrap: null,
  } satisfies Partial<WorkbenchState>;
}

export function createWorkbenchStore(
  transport: Transport,
  model: Model,
  isStandalone: boolean,
): WorkbenchStore {
  const variables = indexVariables(model);
  const findings = parseFindings(transport.loadFindings(), variables);
  const api = createStore<WorkbenchState>(() => ({
    model,
    variables,
    positions: new Map(Object.entries(model.positions)),
    ...getInitialNetworkState(model),
    isConnected: true,
    findings,
    history: createHistory(findings),
    mode: "observe",
    timeline: INITIAL_TIMELINE,
    posteriorCount: 0,
    stderr: null,
    exactNames: new Set(),
    isSlow: false,
    explanation: null,
    highlights: new Map(),
    trail: [],
    revealRequest: null,
    tab: "Inspect",
    shouldFocusCell: false,
    dialog: null,
    editJob: null,
    toasts: model.notes.map((message) => ({ message, isError: false })),
    isSidebarOpen: isStandalone && window.innerWidth > 800,
    isCompact: false,
    theme: "system",
  }));
  const labellingTransport = labelMessages(transport, () => api.getState().variables);
  return {
    ...api,
    transport: labellingTransport,
    isStandalone,
    requestQueue: Promise.resolve(),
    renderGate: createRenderGate(api),
  };
}

export const StoreContext = createContext<WorkbenchStore | null>(null);

export function useWorkbenchStore(): WorkbenchStore {
  const store = use(StoreContext);
  if (!store) throw new Error("This component must be inside a workbench.");
  return store;
}

export function useSelector<T>(selector: (state: WorkbenchState) => T): T {
  return useStore(useWorkbenchStore().renderGate, selector);
}

export function useIsDynamic(): boolean {
  return useSelector(({ model }) => model.temporal !== undefined);
}

export function useIsDiagram(): boolean {
  return useSelector(({ model }) => model.recall !== null);
}
