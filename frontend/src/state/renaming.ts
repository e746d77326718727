// Detects renamed variables and states, whether by an edit, an undo or another tab, so that findings, drafts
// and the selection can be updated.

import type { Model } from "../api/types";
import { splitSuffix } from "../temporal/names";
import type { Finding, Findings } from "./findings";

export interface Renaming {
  variable(name: string): string;
  state(variable: string, state: string): string;
}

const IDENTITY_RENAMING: Renaming = { variable: (name) => name, state: (_, state) => state };

export function detectRenaming(before: Model, after: Model): Renaming {
  const editLabel = after.redo === before.undo && after.redo?.startsWith("rename") ? after.redo : after.undo;
  if (before.opening !== after.opening || !editLabel?.startsWith("rename")) return IDENTITY_RENAMING;
  const [oldNames, newNames] = [before, after].map(({ variables }) => variables.map(({ name }) => name));
  const getStates = (model: Model, variable: string) =>
    model.variables.find(({ name }) => name === variable)?.states;
  const mapVariable = createNameMapper(oldNames, newNames);
  const splitName = (name: string) =>
    before.temporal ? splitSuffix(name, before.variables) : ([name, ""] as const);
  return {
    variable(name) {
      const [variable, suffix] = splitName(name);
      return mapVariable(variable) + suffix;
    },
    state(name, state) {
      const [variable] = splitName(name);
      return createNameMapper(getStates(before, variable), getStates(after, variable))(state);
    },
  };
}

/** Map `oldNames` to `newNames` if they differ at exactly one index. Otherwise return the identity. */
function createNameMapper(oldNames: string[] = [], newNames: string[] = []): (name: string) => string {
  const [changedName, ...otherChanges] = oldNames.filter((name, index) => name !== newNames[index]);
  const isRenamed = oldNames.length === newNames.length && !otherChanges.length;
  return (name) => (isRenamed && name === changedName ? (newNames[oldNames.indexOf(name)] ?? name) : name);
}

export function renameFindings(findings: Findings, renaming: Renaming): Findings {
  if (renaming === IDENTITY_RENAMING) return findings;
  function renameFinding(name: string, finding: Finding): Finding {
    if ("value" in finding) return finding;
    if ("state" in finding) return { ...finding, state: renaming.state(name, finding.state) };
    const weights = [...finding.weights].map(
      ([state, weight]) => [renaming.state(name, state), weight] as const,
    );
    return { ...finding, weights: new Map(weights) };
  }
  return new Map(
    [...findings].map(([name, finding]) => [renaming.variable(name), renameFinding(name, finding)]),
  );
}
