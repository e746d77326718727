// Queries the prior and posterior marginals whenever the network or the findings change.

import { callCancellable, getErrorDetails } from "../api/transport";
import type { MethodArguments, MethodResult } from "../api/types";
import { loadDeferredOptions } from "../decisions/optionRequests";
import { parseStrategy } from "../decisions/strategy";
import { getStepCount, queryBeliefs } from "../temporal/timeline";
import { enqueueRefresh } from "./document";
import { getFindingValue, serializeFindings } from "./findings";
import type { WorkbenchState, WorkbenchStore } from "./store";

const SLOW_QUERY_THRESHOLD_MS = 300;
const REFINEMENT_DELAY_MS = 300; // so that a refinement does not compete with a quick series of clicks
const SAMPLING_TIME_LIMIT_SECONDS = 2;

type PendingQuery = Promise<MethodResult<"query">>;
type PendingRefinement = Promise<MethodResult<"query"> | null>;

export function synchronizeMarginals(store: WorkbenchStore): void {
  // Each query aborts its predecessor, so a late response cannot overwrite a newer one.
  let [priorController, posteriorController] = [new AbortController(), new AbortController()];
  let prior: PendingQuery | null = null;
  let refinedPrior: PendingRefinement = Promise.resolve(null);

  function updateMarginals(state: WorkbenchState, previous?: WorkbenchState): void {
    const { findings, variables, fallback, selection } = state;
    const isPriorStale =
      state.model.edition !== previous?.model.edition ||
      fallback !== previous.fallback ||
      (state.model.temporal && getStepCount(state) !== getStepCount(previous)) ||
      (state.isConnected && !previous.isConnected);
    if (isPriorStale) {
      priorController.abort();
      priorController = new AbortController();
      prior = fallback ? null : queryMarginals(store, {}, priorController.signal);
      void showPrior(store, prior, priorController.signal);
      refinedPrior = refineEstimate(store, prior, {}, priorController.signal);
      const { signal } = priorController;
      void refinedPrior.then((response) => response && showPrior(store, Promise.resolve(response), signal));
    }
    if (
      isPriorStale ||
      findings !== previous.findings ||
      state.timeline.isSmoothed !== previous.timeline.isSmoothed ||
      (fallback === "selected" && selection !== previous.selection)
    ) {
      posteriorController.abort();
      posteriorController = new AbortController();
      const { signal } = posteriorController;
      const query = {
        ...serializeFindings(findings, variables),
        variables: fallback === "selected" ? selection : undefined,
        seconds: fallback === "sample" ? SAMPLING_TIME_LIMIT_SECONDS : undefined,
      };
      const posterior = prior && !findings.size ? prior : queryMarginals(store, query, signal);
      const refined = posterior === prior ? refinedPrior : refineEstimate(store, posterior, query, signal);
      void showPosterior(store, posterior, signal).then(async () => {
        const response = await refined;
        if (response && !signal.aborted) store.setState(parsePosterior(response, store.getState()));
      });
    }
  }

  store.subscribe(updateMarginals);
  updateMarginals(store.getState());
}

/** Run `query`. Reject a response for another `edition`, whose states may not match this page's. */
async function queryMarginals(
  store: WorkbenchStore,
  query: MethodArguments<"query">,
  signal: AbortSignal,
): PendingQuery {
  const { edition, temporal } = store.getState().model;
  const response = await (temporal
    ? queryBeliefs(store, query, signal)
    : callCancellable(store.transport, "query", query, signal));
  if (response.edition === edition) return response;
  await enqueueRefresh(store); // the refresh starts a new query, which aborts this one
  throw new Error("The network was changed elsewhere.");
}

/** If `pending` is a quick estimate, repeat `query` with more samples. Otherwise, or if that fails, give null. */
async function refineEstimate(
  store: WorkbenchStore,
  pending: PendingQuery | null,
  query: MethodArguments<"query">,
  signal: AbortSignal,
): PendingRefinement {
  const response = await pending?.catch(() => null);
  if (!response || response.stderr === null || query.seconds) return null;
  await new Promise((resolve) => setTimeout(resolve, REFINEMENT_DELAY_MS));
  return signal.aborted ? null : queryMarginals(store, { ...query, refine: true }, signal).catch(() => null);
}

/** Return whether the posterior of the variable `name` was sampled. */
export function isEstimated({ stderr, exactNames }: WorkbenchState, name: string): boolean {
  return stderr !== null && !exactNames.has(name);
}

function parsePosterior(response: MethodResult<"query">, state: WorkbenchState) {
  // A variable with stems can take a number with positive probability.
  const isDensity = [...state.findings].some(
    ([name, finding]) =>
      finding.kind === "observe" &&
      typeof getFindingValue(finding) === "number" &&
      state.variables.get(name)?.type === "continuous" &&
      !state.priorDensities.get(name)?.plot?.stems.length,
  );
  const { probability_text: probability } = response;
  return {
    posterior: new Map(Object.entries(response.marginals)),
    posteriorDensities: new Map(Object.entries(response.densities)),
    evidenceProbability: probability && isDensity ? `${probability} (a density)` : probability,
    stderr: response.stderr,
    exactNames: new Set(response.exact),
  };
}

async function showPrior(
  store: WorkbenchStore,
  pending: PendingQuery | null,
  signal: AbortSignal,
): Promise<void> {
  // If the query fails, for example with `TooLarge`, the bars show no prior.
  const response = await pending?.catch(() => null);
  if (signal.aborted) return;
  const isSampled = response && response.stderr !== null;
  const names = isSampled ? Object.keys(response.marginals) : [];
  store.setState({
    prior: new Map(Object.entries(response?.marginals ?? {})),
    estimatedPriorNames: new Set(names.filter((name) => !response?.exact?.includes(name))),
    priorDensities: new Map(Object.entries(response?.densities ?? {})),
  });
}

async function showPosterior(
  store: WorkbenchStore,
  pending: PendingQuery,
  signal: AbortSignal,
): Promise<void> {
  const updateState = (changes: Partial<WorkbenchState>) => signal.aborted || store.setState(changes);
  const timer = setTimeout(
    () => updateState({ isSlow: true, evidenceProbability: null }),
    SLOW_QUERY_THRESHOLD_MS,
  );
  const emptyResult = {
    posterior: new Map(),
    posteriorDensities: new Map(),
    evidenceProbability: null,
    strategy: null,
    stderr: null,
    inferenceError: null,
    isSlow: false,
  };
  try {
    const response = await pending;
    const { strategy } = response;
    updateState({
      ...emptyResult,
      ...parsePosterior(response, store.getState()),
      strategy: parseStrategy(strategy),
      posteriorCount: store.getState().posteriorCount + 1,
    });
    if (strategy?.decisions === null) void loadDeferredOptions(store, signal);
  } catch (error) {
    updateState({ ...emptyResult, inferenceError: getErrorDetails(error) });
  } finally {
    clearTimeout(timer);
  }
}
