import type { Model } from "../api/types";
import { renameComparison } from "../compare/scenarios";
import { mergeDrafts, migrateDrafts } from "./drafts";
import { type Findings, filterValidFindings } from "./findings";
import { detectRenaming, type Renaming, renameFindings } from "./renaming";
import type { Marginals, WorkbenchState, WorkbenchStore } from "./store";
import { getInitialNetworkState } from "./store";
import { indexVariables, type Variables } from "./variables";

/**
 * Store a `model` from the server, and drop all references to variables, states and arcs that it no longer
 * has. `hostFindings`, if passed, replaces the current findings.
 */
export function applyModelUpdate(store: WorkbenchStore, model: Model, hostFindings?: Findings): void {
  const previous = store.getState();
  const positions = new Map(
    Object.entries(model.positions).map(([name, position]) => [
      name,
      reuseIfEqual(previous.positions.get(name), position),
    ]),
  );
  const drafts = mergeDrafts(previous, model);
  if (model.edition === previous.model.edition) {
    store.setState({
      model,
      positions,
      drafts,
      findings: filterValidFindings(hostFindings ?? previous.findings, previous.variables),
    });
    return;
  }
  const variables = indexVariables({
    ...model,
    variables: model.variables.map((variable) =>
      reuseIfEqual(previous.variables.get(variable.name), variable),
    ),
  });
  const renaming = detectRenaming(previous.model, model);
  const findings = hostFindings ?? renameFindings(previous.findings, renaming);
  const commonState = { model, positions, variables, findings: filterValidFindings(findings, variables) };
  store.setState({
    ...commonState,
    ...(model.opening === previous.model.opening
      ? migrateState({ ...previous, drafts }, variables, renaming)
      : getInitialNetworkState(model)),
  });
}

/** Return the UI state adapted to an edit of the same network. */
function migrateState(
  previous: WorkbenchState,
  variables: Variables,
  renaming: Renaming,
): Partial<WorkbenchState> {
  const { selectedArc: arc } = previous;
  const hasSameStates = (name: string) =>
    JSON.stringify(previous.variables.get(name)?.states) === JSON.stringify(variables.get(name)?.states);
  const filterMarginals = (marginals: Marginals) =>
    new Map([...marginals].filter(([name]) => hasSameStates(name)));
  const target = previous.target && {
    variable: renaming.variable(previous.target.variable),
    state: renaming.state(previous.target.variable, previous.target.state),
  };
  const openTableName = previous.openTableName && renaming.variable(previous.openTableName);
  return {
    prior: filterMarginals(previous.prior),
    posterior: filterMarginals(previous.posterior),
    drafts: migrateDrafts(previous.drafts, previous.variables, variables, renaming),
    selection: previous.selection.map(renaming.variable).filter((name) => variables.has(name)),
    comparison: renameComparison(previous.comparison, renaming),
    diagnosisTarget: renaming.variable(previous.diagnosisTarget),
    selectedArc: arc && variables.get(arc[1])?.parents.includes(arc[0]) ? arc : null,
    target: target && variables.get(target.variable)?.states.includes(target.state) ? target : null,
    openTableName: openTableName && variables.has(openTableName) ? openTableName : null,
  };
}

/** Return `previous` if it equals `latest`, so that React can skip re-rendering. */
function reuseIfEqual<T>(previous: T | undefined, latest: T): T {
  return previous !== undefined && JSON.stringify(previous) === JSON.stringify(latest) ? previous : latest;
}
