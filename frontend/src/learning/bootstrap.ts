// Bootstrap strengths. They are stored by column, so that they survive the renaming of variables.

import type { AttachedTable, BootstrapArc, BootstrapResult } from "./types";

export interface StoredBootstrap extends BootstrapResult {
  /** The table that was resampled. */
  upload: string;
  /** Whether the arcs show these strengths, rather than each parent's influence. */
  isShown: boolean;
}

/** Return `result` with its names mapped through `names`, and without those that it lacks. */
function renameVariables<T extends BootstrapResult>(result: T, names: ReadonlyMap<string, string>): T {
  const arcs = result.arcs.flatMap((arc) => {
    const [parent, child] = [names.get(arc.parent), names.get(arc.child)];
    return parent === undefined || child === undefined ? [] : [{ ...arc, parent, child }];
  });
  return { ...result, arcs, variables: result.variables.flatMap((name) => names.get(name) ?? []) };
}

export function storeByColumn(result: BootstrapResult, table: AttachedTable): StoredBootstrap {
  const columns = new Map(table.variables.map(({ name, column }) => [name, column]));
  return { ...renameVariables(result, columns), upload: table.upload, isShown: true };
}

/** Return `stored` under the current names of the variables, or null if another table is attached. */
export function readByVariable(
  stored: StoredBootstrap | null,
  table: AttachedTable | null,
): StoredBootstrap | null {
  if (!stored || stored.upload !== table?.upload) return null;
  return renameVariables(stored, new Map(table.variables.map(({ name, column }) => [column, name])));
}

/** Return a function that gives the support of any arc, or undefined if either end was not resampled. */
export function indexSupport({ arcs, variables }: BootstrapResult) {
  const resampled = new Set(variables);
  const byPair = new Map(arcs.map((arc) => [JSON.stringify([arc.parent, arc.child]), arc]));
  return (parent: string, child: string): BootstrapArc | undefined => {
    if (!resampled.has(parent) || !resampled.has(child)) return undefined;
    const reversed = byPair.get(JSON.stringify([child, parent]));
    if (reversed) return { parent, child, strength: reversed.strength, direction: 1 - reversed.direction };
    return byPair.get(JSON.stringify([parent, child])) ?? { parent, child, strength: 0, direction: 0.5 };
  };
}

/** Format a fraction of resamples as a percentage in which only 0 and 1 are shown as 0% and 100%. */
export function formatSupport(fraction: number): string {
  const percentage = Math.round(100 * fraction);
  if (percentage === 0 && fraction > 0) return "<1%";
  return percentage === 100 && fraction < 1 ? ">99%" : `${percentage}%`;
}
