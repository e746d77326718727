// Pure updates of the learning dialog's form. Records keyed by column names are read into a Map.

import type { Arc } from "../api/types";
import type { ColumnChoices, LearningForm, SearchOptions } from "./types";

const DISCRETE_SCORES = ["bdeu", "k2"];

/** Return how `column` is used: "" for automatic, "ignore", "continuous", "states", or a bin count. */
export function getColumnUsage(choices: ColumnChoices, column: string): string {
  if (choices.ignore?.includes(column)) return "ignore";
  if (choices.continuous?.includes(column)) return "continuous";
  const bins = new Map(Object.entries(choices.bins ?? {})).get(column);
  return bins === false ? "states" : String(bins ?? "");
}

export function setColumnUsage(choices: ColumnChoices, column: string, usage: string): ColumnChoices {
  const updateList = (columns: string[] = [], isMember: boolean) =>
    columns.filter((other) => other !== column).concat(isMember ? [column] : []);
  return {
    ...choices,
    ignore: updateList(choices.ignore, usage === "ignore"),
    continuous: updateList(choices.continuous, usage === "continuous"),
    bins: setEntry(choices.bins, column, usage === "states" ? false : Number(usage) || undefined),
  };
}

/** Return a copy of `record` with `key` set to `value`, or deleted if that is undefined. */
export function setEntry<T>(record: Record<string, T> = {}, key: string, value?: T): Record<string, T> {
  const entries = Object.entries(record).filter(([other]) => other !== key);
  return Object.fromEntries(value === undefined ? entries : [...entries, [key, value]]);
}

/** Split `text` at semicolons if it has any, so that a marker can hold a comma, and else at commas. */
export function parseMarkers(text: string): string[] | undefined {
  const markers = text.split(text.includes(";") ? ";" : ",").map((marker) => marker.trim());
  return text.trim() ? markers.filter(Boolean) : undefined;
}

export function formatMarkers(markers?: string[]): string {
  if (markers && !markers.length) return ",";
  const hasComma = markers?.some((marker) => marker.includes(","));
  return hasComma ? `${markers?.join("; ")};` : (markers?.join(", ") ?? "");
}

/** Return the number of the tier of `column`, from 1, or 0 if it is in none. */
export function getTier(tiers: string[][] = [], column: string): number {
  return tiers.findIndex((tier) => tier.includes(column)) + 1;
}

export function setTier(tiers: string[][] = [], column: string, tierNumber: number): string[][] {
  const updated = Array.from({ length: Math.max(tiers.length, tierNumber) }, (_, index) =>
    (tiers[index] ?? []).filter((other) => other !== column).concat(index + 1 === tierNumber ? [column] : []),
  );
  return updated.slice(0, updated.findLastIndex((tier) => tier.length > 0) + 1);
}

/** Add `arcs` to the list `kind`, and remove them from the opposite list. */
export function addArcs(search: SearchOptions, kind: "required" | "forbidden", arcs: Arc[]): SearchOptions {
  const excludeArcs = (list: Arc[] = []) =>
    list.filter(([parent, child]) => !arcs.some((arc) => arc[0] === parent && arc[1] === child));
  const others = { required: excludeArcs(search.required), forbidden: excludeArcs(search.forbidden) };
  return { ...search, ...others, [kind]: [...others[kind], ...arcs] };
}

/**
 * Return `form` without the choices that do not apply to a table with `columns`. The dialog keeps them, in
 * case the columns return with other reading options.
 */
export function restrictForm(form: LearningForm, columns: ReadonlySet<string>): LearningForm {
  const { choices, search } = form;
  const filterNames = (names?: string[]) => names?.filter((name) => columns.has(name));
  const filterArcs = (arcs?: Arc[]) => arcs?.filter((arc) => arc.every((name) => columns.has(name)));
  const filterRecord = <T>(record?: Record<string, T>) =>
    record && Object.fromEntries(Object.entries(record).filter(([name]) => columns.has(name)));
  const continuous = filterNames(choices.continuous);
  return {
    ...form,
    choices: {
      ...choices,
      continuous,
      ignore: filterNames(choices.ignore),
      bins: filterRecord(choices.bins),
      column_missing: filterRecord(choices.column_missing),
    },
    search: {
      ...search,
      score: isScoreValid(search.score, search.method, Boolean(continuous?.length))
        ? search.score
        : undefined,
      required: filterArcs(search.required),
      forbidden: filterArcs(search.forbidden),
      tiers: search.tiers?.map((tier) => filterNames(tier) ?? []),
    },
  };
}

/** PC uses independence tests and accepts no score. Some scores need discrete variables. */
export function isScoreValid(score = "", method: string | undefined, hasContinuous: boolean): boolean {
  return method !== "pc" && !(hasContinuous && DISCRETE_SCORES.includes(score));
}
