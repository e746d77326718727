import type { Model, Variable } from "../api/types";
import { TemporalVariables } from "../temporal/names";

/** The network's variables by name, in the model's order. */
export type Variables = ReadonlyMap<string, Variable>;

export function indexVariables({ variables, temporal }: Pick<Model, "variables" | "temporal">): Variables {
  if (temporal) return new TemporalVariables(variables, temporal);
  return new Map(variables.map((variable) => [variable.name, variable]));
}

/** Return whether the network has a Gaussian, logistic or equation node. The analyses of tables need none. */
export function isHybrid(variables: Variables): boolean {
  return [...variables.values()].some(({ type, kind }) => type === "continuous" || kind === "logistic");
}

/** Return the labels of `parent` that select rows of `child`. A table or a gate reads an equation's bins. */
export function getRowStates(child: Variable, parent: Variable | undefined): string[] {
  const readsBins = child.type === "discrete" && child.kind !== "logistic";
  return (readsBins ? parent?.definition?.bin_labels : undefined) ?? parent?.states ?? [];
}

export function isChance({ type }: Variable): boolean {
  return type === "discrete" || type === "continuous";
}

/** Return whether `variable` is a noisy-OR, noisy-AND or noisy-MAX gate. */
export function isGate(variable: Pick<Variable, "kind"> | undefined): boolean {
  return variable?.kind.startsWith("noisy") ?? false;
}

/** List the variables, those with most arcs first. */
export function sortByDegree(variables: Variables): Variable[] {
  const childCounts = new Map<string, number>();
  for (const parent of [...variables.values()].flatMap(({ parents }) => parents)) {
    childCounts.set(parent, (childCounts.get(parent) ?? 0) + 1);
  }
  const getDegree = ({ name, parents }: Variable) => parents.length + (childCounts.get(name) ?? 0);
  return [...variables.values()].sort((a, b) => getDegree(b) - getDegree(a));
}
