import type { ReactNode } from "react";
import type { Point } from "../api/types";
import { formatSignificant } from "../format";
import type { RiskCurves } from "./types";

const [PLOT_SIZE, LEFT_MARGIN, TOP_MARGIN, RIGHT_MARGIN, BOTTOM_MARGIN] = [128, 26, 5, 6, 30];
const VIEW_BOX = [
  -LEFT_MARGIN,
  -TOP_MARGIN,
  PLOT_SIZE + LEFT_MARGIN + RIGHT_MARGIN,
  PLOT_SIZE + TOP_MARGIN + BOTTOM_MARGIN,
].join(" ");

/** Convert a point of the unit square to the plot's coordinates. */
const toPlot = (x: number, y: number): Point => [x * PLOT_SIZE, (1 - y) * PLOT_SIZE];

interface FrameProps {
  title: string;
  xLabel: string;
  yLabel: string;
  range?: [string, string];
  children: ReactNode;
}

/** A square plot with the diagonal, whose axes have the same `range`. */
function PlotFrame({ title, xLabel, yLabel, range = ["0", "1"], children }: FrameProps) {
  const renderAxis = (label: string) => (
    <>
      <text>{range[0]}</text>
      <text x={PLOT_SIZE} textAnchor="end">
        {range[1]}
      </text>
      <text className="axis-label" x={PLOT_SIZE / 2} textAnchor="middle">
        {label}
      </text>
    </>
  );
  return (
    <figure className="plot">
      <figcaption>{title}</figcaption>
      <svg viewBox={VIEW_BOX} role="img" aria-label={`${title}: ${yLabel} against ${xLabel}`}>
        <rect width={PLOT_SIZE} height={PLOT_SIZE} />
        <path className="diagonal" d={`M${toPlot(0, 0)}L${toPlot(1, 1)}`} />
        <g className="x-axis" transform={`translate(0 ${PLOT_SIZE + 12})`}>
          {renderAxis(xLabel)}
        </g>
        <g className="y-axis" transform={`translate(-4 ${PLOT_SIZE}) rotate(-90)`}>
          {renderAxis(yLabel)}
        </g>
        {children}
      </svg>
    </figure>
  );
}

export function RiskPlots({ curves: { roc, calibration } }: { curves: RiskCurves }) {
  return (
    <div className="plots">
      <PlotFrame title="ROC curve" xLabel="False positive rate" yLabel="True positive rate">
        <path className="curve" d={`M${roc.map((point) => toPlot(...point)).join("L")}`} />
      </PlotFrame>
      <PlotFrame title="Calibration" xLabel="Predicted probability" yLabel="Observed rate">
        {calibration.map(({ predicted, observed, low, high }) => {
          const [cx, cy] = toPlot(predicted, observed);
          return (
            <g key={predicted}>
              <path className="interval" d={`M${toPlot(predicted, low)}L${toPlot(predicted, high)}`} />
              <circle cx={cx} cy={cy} r="2.5" />
            </g>
          );
        })}
      </PlotFrame>
    </div>
  );
}

/** Plots the actual values of a continuous target against the predicted ones. */
export function PredictionPlot({ points }: { points: Point[] }) {
  const [min, max] = [Math.min(...points.flat()), Math.max(...points.flat())];
  const normalize = (value: number) => (value - min) / (max - min || 1);
  const dots = points.map(([x, y]) => `M${toPlot(normalize(x), normalize(y))}h0`).join("");
  const range: [string, string] = [formatSignificant(min, 3), formatSignificant(max, 3)];
  return (
    <div className="plots">
      <PlotFrame title="Predictions" xLabel="Predicted" yLabel="Actual" range={range}>
        <path className="dots" d={dots} />
      </PlotFrame>
    </div>
  );
}
