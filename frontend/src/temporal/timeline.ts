// The number of steps, the current step, and the state that follows from them.

import { callCancellable } from "../api/transport";
import type { MethodResult, QueryConditions, Variable } from "../api/types";
import type { Marginals, WorkbenchState, WorkbenchStore } from "../state/store";
import { formatStepName, occursOnce, parseStepName, splitSuffix } from "./names";
import type { Timeline } from "./types";

export const INITIAL_TIMELINE: Timeline = { stepCount: 10, step: 0, isSmoothed: false };

const TIMELINE_STORAGE_KEY = "sepset-timeline";

type TimelineState = Pick<WorkbenchState, "timeline" | "findings">;

/** List the steps that have a finding, with repetitions. */
export function listFindingSteps({ findings }: Pick<WorkbenchState, "findings">): number[] {
  return [...findings.keys()].flatMap((name) => parseStepName(name)?.step ?? []);
}

/** Return the chosen number of steps, extended if necessary so that no finding is ignored. */
export function getStepCount(state: TimelineState): number {
  return listFindingSteps(state).reduce((count, step) => Math.max(count, step + 1), state.timeline.stepCount);
}

export function getCurrentStep(state: TimelineState): number {
  return Math.min(state.timeline.step, getStepCount(state) - 1);
}

export function updateTimeline(store: WorkbenchStore, changes: Partial<Timeline>): void {
  store.setState({ timeline: { ...store.getState().timeline, ...changes } });
}

/** Return the key of the finding on `variable` at `step`. */
export function getFindingName(
  { model }: Pick<WorkbenchState, "model">,
  variable: string,
  step: number,
): string {
  return model.temporal && !occursOnce(model.temporal, variable) ? formatStepName(variable, step) : variable;
}

/** Return `variable` at the current step. In a static network, that is `variable` itself. */
export function getStepVariable(state: WorkbenchState, variable: Variable): Variable {
  if (!state.model.temporal) return variable;
  return state.variables.get(getFindingName(state, variable.name, getCurrentStep(state))) ?? variable;
}

/** Query the marginals at every step, and return them in the form of a static network's. */
export async function queryBeliefs(
  store: WorkbenchStore,
  conditions: Partial<QueryConditions>,
  signal: AbortSignal,
): Promise<MethodResult<"query">> {
  const state = store.getState();
  const query = {
    evidence: conditions.evidence,
    do: conditions.do,
    steps: getStepCount(state),
    smooth: state.timeline.isSmoothed,
  };
  return {
    ...(await callCancellable(store.transport, "beliefs", query, signal)),
    densities: {},
    stderr: null,
  };
}

/** Retain the timeline across a reload of the page, as the findings are. */
function persistTimeline(store: WorkbenchStore): void {
  updateTimeline(store, JSON.parse(sessionStorage.getItem(TIMELINE_STORAGE_KEY) ?? "{}"));
  store.subscribe(({ timeline }, previous) => {
    if (timeline !== previous.timeline)
      sessionStorage.setItem(TIMELINE_STORAGE_KEY, JSON.stringify(timeline));
  });
}

/** Keep the selection and the marginals consistent with the timeline. */
export function synchronizeTimeline(store: WorkbenchStore): void {
  if (store.isStandalone) persistTimeline(store);
  store.subscribe((state, previous) => {
    if (!state.model.temporal) return;
    if (state.selection !== previous.selection || state.revealRequest !== previous.revealRequest)
      redirectSelection(store);
    const { prior, posterior } = store.getState();
    const [newPrior, newPosterior] = [prior, posterior].map((marginals) =>
      addSingleMarginals(store.getState(), marginals),
    );
    if (newPrior !== prior || newPosterior !== posterior)
      store.setState({ prior: newPrior, posterior: newPosterior });
  });
}

/** Replace names such as `Rain[3]` with their cards' names, and go to the step that they name. */
function redirectSelection(store: WorkbenchStore): void {
  const { model, selection, revealRequest, timeline } = store.getState();
  const getCardName = (name: string) => splitSuffix(name, model.variables)[0];
  const names = revealRequest ? [revealRequest.name, ...selection] : selection;
  const aliasName = names.find((name) => getCardName(name) !== name);
  if (aliasName === undefined) return;
  store.setState({
    selection: [...new Set(selection.map(getCardName))],
    revealRequest: revealRequest && { ...revealRequest, name: getCardName(revealRequest.name) },
    timeline: { ...timeline, step: parseStepName(aliasName)?.step ?? timeline.step },
  });
}

/**
 * Key the marginal of each static variable at the current step, and of each terminal one at the last step, by
 * the variable's name, like its finding. Return `marginals` itself if they are up to date.
 */
function addSingleMarginals(state: WorkbenchState, marginals: Marginals): Marginals {
  const { static: staticNames = [], terminal = [] } = state.model.temporal ?? {};
  if (!staticNames.length && !terminal.length) return marginals;
  const [step, lastStep] = [getCurrentStep(state), getStepCount(state) - 1];
  const updates = [...staticNames, ...terminal].flatMap((name) => {
    const marginal = marginals.get(formatStepName(name, terminal.includes(name) ? lastStep : step));
    return marginal && marginal !== marginals.get(name) ? [[name, marginal] as const] : [];
  });
  return updates.length ? new Map([...marginals, ...updates]) : marginals;
}
