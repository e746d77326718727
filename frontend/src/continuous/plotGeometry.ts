// The mapping of densities to an SVG view box of 100 by 100, and of pointer positions to values.

import type { DensityPlot, NumericValue } from "../api/types";
import { createRange, formatAtScale } from "./numericText";

export type Axis = readonly [low: number, high: number];

const AXIS_MARGIN = 0.03;
const PICK_RESOLUTION = 1 / 20; // a picked value is rounded to the second digit of this part of the axis

/** Return the axis that covers `plots` and the finite bounds of `value`, or null if they span no interval. */
export function computeAxis(plots: (DensityPlot | null | undefined)[], value?: NumericValue): Axis | null {
  const points = [
    ...plots.flatMap((plot) => (plot ? [plot.low, plot.high] : [])),
    ...(typeof value === "object" ? value.range : [value]).filter((bound) => typeof bound === "number"),
  ];
  const [low, high] = [Math.min(...points), Math.max(...points)];
  return low < high && Number.isFinite(high - low) ? [low, high] : null;
}

export function toPercentage(value: number, [low, high]: Axis): number {
  return 100 * (AXIS_MARGIN + ((1 - 2 * AXIS_MARGIN) * (value - low)) / (high - low));
}

/** Return the rounded value at `fraction` of the plot's width. */
export function toValue(fraction: number, [low, high]: Axis): number {
  const position = Math.min(Math.max((fraction - AXIS_MARGIN) / (1 - 2 * AXIS_MARGIN), 0), 1);
  const step = 10 ** Math.floor(Math.log10((high - low) * PICK_RESOLUTION));
  return Number(formatAtScale(Math.round((low + position * (high - low)) / step) * step, 10 * step));
}

/** Return the range between two fractions of the plot's width. An end outside the plot is open. */
export function toRange(start: number, end: number, axis: Axis): NumericValue {
  const [left, right] = [Math.min(start, end), Math.max(start, end)];
  return createRange(left < 0 ? null : toValue(left, axis), right > 1 ? null : toValue(right, axis));
}

/** Return the path data of the area under the curve, and of the stems. */
export function buildPaths({ low, high, heights, stems }: DensityPlot, axis: Axis) {
  const toX = (fraction: number) => Math.round(100 * toPercentage(low + fraction * (high - low), axis)) / 100;
  const toY = (height: number) => Math.round(1000 - 960 * height) / 10;
  const points = heights.map((height, index) => `${toX((index + 0.5) / heights.length)},${toY(height)}`);
  const [firstY, lastY] = [toY(heights[0] ?? 0), toY(heights.at(-1) ?? 0)];
  return {
    area: heights.length ? `M${toX(0)},100V${firstY}L${points.join(" ")} ${toX(1)},${lastY}V100` : "",
    stems: stems.map(([fraction, height]) => `M${toX(fraction)},100V${toY(height)}`).join(""),
  };
}
