// Alignment and distribution of boxes along one axis.

export type Axis = "x" | "y";
/** Align the low edges, the centers or the high edges, or make the gaps between neighbours equal. */
export type Arrangement = "start" | "center" | "end" | "distribute";

/** The extent of a box along the axis. */
export interface Span {
  center: number;
  length: number;
}

/** Return the new center of each of `spans`. The result stays within their common extent. */
export function arrangeSpans(spans: Span[], arrangement: Arrangement): number[] {
  const low = Math.min(...spans.map(({ center, length }) => center - length / 2));
  const high = Math.max(...spans.map(({ center, length }) => center + length / 2));
  if (arrangement === "start") return spans.map(({ length }) => low + length / 2);
  if (arrangement === "end") return spans.map(({ length }) => high - length / 2);
  if (arrangement === "center") return spans.map(() => (low + high) / 2);
  const gap = (high - low - spans.reduce((sum, { length }) => sum + length, 0)) / (spans.length - 1);
  const centers = new Map<Span, number>();
  let edge = low;
  for (const span of spans.toSorted((a, b) => a.center - b.center)) {
    centers.set(span, edge + span.length / 2);
    edge += span.length + gap;
  }
  return spans.map((span) => centers.get(span) ?? span.center);
}
