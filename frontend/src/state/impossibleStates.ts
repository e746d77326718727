// The states whose observation would make the evidence impossible.

import { type Findings, serializeFindings } from "./findings";
import { isEstimated } from "./marginals";
import type { Marginals, WorkbenchStore } from "./store";
import type { Variables } from "./variables";

export const IMPOSSIBLE_NOTE = "impossible given the findings";

export type ImpossibleStates = ReadonlyMap<string, string[]>;

/** List the states of probability zero. A variable with a finding is omitted, since a click replaces that. */
export function findImpossibleStates(
  marginals: Marginals,
  findings: Findings,
  variables: Variables,
): ImpossibleStates {
  const impossibleStates = new Map<string, string[]>();
  for (const [name, probabilities] of marginals) {
    const variable = variables.get(name);
    if (variable?.type !== "discrete" || findings.has(name) || !probabilities.includes(0)) continue;
    impossibleStates.set(
      name,
      variable.states.filter((_, index) => probabilities[index] === 0),
    );
  }
  return impossibleStates;
}

export function synchronizeImpossibleStates(store: WorkbenchStore): void {
  store.subscribe((state, previous) => {
    const { posterior, findings, variables } = state;
    if (posterior === previous.posterior) return;
    // A sampler also gives zero to a state that is only improbable.
    const exactMarginals = new Map([...posterior].filter(([name]) => !isEstimated(state, name)));
    store.setState({ impossibleStates: findImpossibleStates(exactMarginals, findings, variables) });
  });
}

/** Add the impossible states of a variable that has a finding. They need a query without that finding. */
export async function queryImpossibleStates(store: WorkbenchStore, name: string): Promise<void> {
  const { findings, variables, posterior, impossibleStates, fallback, isSlow, model } = store.getState();
  if (!findings.has(name) || impossibleStates.has(name) || fallback || isSlow || model.temporal) return;
  const setStates = (states: string[]) =>
    store.setState({ impossibleStates: new Map(store.getState().impossibleStates).set(name, states) });
  setStates([]); // prevents a second request
  const otherFindings = new Map([...findings].filter(([other]) => other !== name));
  const query = { ...serializeFindings(otherFindings, variables), variables: [name] };
  const response = await store.transport.call("query", query).catch(() => null);
  const latest = store.getState();
  if (response?.stderr !== null || latest.findings !== findings || latest.posterior !== posterior) return;
  const marginals = new Map(Object.entries(response.marginals));
  setStates(findImpossibleStates(marginals, otherFindings, variables).get(name) ?? []);
}
