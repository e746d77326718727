// Findings and marginals of a dynamic network are keyed as in the unrolled network, such as `Rain[3]`.

import type { Model, Variable } from "../api/types";
import type { TemporalStructure } from "./types";

export function formatStepName(variable: string, step: number): string {
  return `${variable}[${step}]`;
}

export function parseStepName(name: string): { variable: string; step: number } | null {
  const [, variable, step] = name.match(/^(.*)\[(0|[1-9]\d*)\]$/s) ?? [];
  return variable === undefined ? null : { variable, step: Number(step) };
}

/** Split a name such as `Rain[3]`, `Rain[t-1]` or `Rain[t=0]`. The suffix of one of `variables` is "". */
export function splitSuffix(
  name: string,
  variables: readonly Variable[],
): [variable: string, suffix: string] {
  const index = name.lastIndexOf("[");
  const isVariable = index < 0 || variables.some((variable) => variable.name === name);
  return isVariable ? [name, ""] : [name.slice(0, index), name.slice(index)];
}

/** List the names under which the tables of `variable` are edited. In a static network, that is its own. */
export function listTableNames({ temporal }: Model, variable: string): string[] {
  return (
    temporal?.tables.filter((table) => table.variable === variable).map(({ alias }) => alias) ?? [variable]
  );
}

/** Return whether `variable` is static or terminal, so that its finding has no step. */
export function occursOnce(temporal: TemporalStructure, variable: string): boolean {
  return temporal.static.includes(variable) || temporal.terminal.includes(variable);
}

/**
 * The variables of a dynamic network. Iteration yields one for each card. `get` and `has` also resolve the
 * aliases and names such as `Rain[3]`, so that findings, drafts and tables need no special case.
 */
export class TemporalVariables extends Map<string, Variable> {
  readonly #temporal: TemporalStructure;
  /** The aliases, and the copies that `get` has returned, which must keep their identity for React. */
  readonly #derived = new Map<string, Variable>();

  constructor(variables: readonly Variable[], temporal: TemporalStructure) {
    super(variables.map((variable) => [variable.name, variable]));
    this.#temporal = temporal;
    for (const alias of temporal.aliases) this.#derived.set(alias.name, alias);
  }

  override get(name: string): Variable | undefined {
    return super.get(name) ?? this.#derived.get(name) ?? this.#createStepCopy(name);
  }

  override has(name: string): boolean {
    return this.get(name) !== undefined;
  }

  #createStepCopy(name: string): Variable | undefined {
    const parsed = parseStepName(name);
    const source = parsed && super.get(parsed.variable);
    if (!source || parsed.step >= this.#temporal.max_steps || occursOnce(this.#temporal, source.name)) return;
    const copy = { ...source, name, title: source.title && formatStepName(source.title, parsed.step) };
    this.#derived.set(name, copy);
    return copy;
  }
}
