import { type MouseEvent, memo, type PointerEvent, useRef, useState } from "react";
import type { DensityPlot, NumericValue } from "../api/types";
import { getFindingValue, setFinding } from "../state/findings";
import { useSelector, useWorkbenchStore } from "../state/store";
import { formatAtScale, formatNumericValue } from "./numericText";
import { type Axis, buildPaths, computeAxis, toPercentage, toRange, toValue } from "./plotGeometry";

const CLICK_TOLERANCE = 0.02; // as a fraction of the plot's width

/** The prior behind the posterior. A click sets a number as the finding, and a drag sets a range. */
export function DensityChart({ name }: { name: string }) {
  const store = useWorkbenchStore();
  const posterior = useSelector((state) => state.posteriorDensities.get(name)?.plot);
  const prior = useSelector((state) => (state.findings.size ? state.priorDensities.get(name)?.plot : null));
  const value = useSelector((state) => getFindingValue(state.findings.get(name)));
  const isConstant = useSelector((state) => state.posteriorDensities.get(name)?.std === 0);
  const [preview, setPreview] = useState<NumericValue | null>(null);
  const gesture = useRef<{ start: number; isDrag: boolean; isActive: boolean }>(null);
  const visiblePosterior = typeof value === "number" ? null : posterior;
  const axis = computeAxis([prior, visiblePosterior], value);
  if (!axis) return <div className="density constant hint">{isConstant && "No variation"}</div>;

  function getFraction({ clientX, currentTarget }: MouseEvent): number {
    const { left, width } = currentTarget.getBoundingClientRect();
    return (clientX - left) / width;
  }

  function onPointerDown(event: PointerEvent) {
    if (event.button !== 0) return;
    event.currentTarget.setPointerCapture(event.pointerId);
    gesture.current = { start: getFraction(event), isDrag: false, isActive: true };
  }

  const getPickedValue = (event: PointerEvent): NumericValue => {
    const { start = 0, isDrag, isActive } = gesture.current ?? {};
    const isRange = isActive && isDrag && store.getState().mode === "observe";
    return isRange ? toRange(start, getFraction(event), axis) : toValue(getFraction(event), axis);
  };

  function onPointerMove(event: PointerEvent) {
    if (gesture.current?.isActive)
      gesture.current.isDrag ||= Math.abs(getFraction(event) - gesture.current.start) > CLICK_TOLERANCE;
    setPreview(getPickedValue(event));
  }

  function setValue(picked: NumericValue) {
    const isIntervention = store.getState().mode === "do" && typeof picked === "number";
    setFinding(
      store,
      name,
      isIntervention ? { kind: "do", value: picked } : { kind: "observe", value: picked },
    );
  }

  function onPointerUp(event: PointerEvent) {
    if (!gesture.current?.isActive) return;
    if (gesture.current.isDrag) setValue(getPickedValue(event));
    gesture.current.isActive = false;
    setPreview(null);
  }

  function cancelGesture() {
    if (gesture.current) gesture.current.isActive = false;
    setPreview(null);
  }

  const onClick = (event: MouseEvent) => {
    event.stopPropagation();
    if (gesture.current?.isDrag || event.detail > 1) return;
    const fraction = getFraction(event);
    const isOnMarker =
      typeof value === "number" && Math.abs(toPercentage(value, axis) / 100 - fraction) <= CLICK_TOLERANCE;
    if (isOnMarker) setFinding(store, name, null);
    else setValue(toValue(fraction, axis));
  };

  const [low, high] = axis;
  const [lowLabel, highLabel] = axis.map((end) => formatAtScale(end, (high - low) / 4));
  return (
    <div className="density">
      {/* biome-ignore lint/a11y/useKeyWithClickEvents: `ValueField` is the keyboard equivalent */}
      <svg
        className="nodrag nopan"
        role="img"
        aria-label={`Density of ${name}, from ${lowLabel} to ${highLabel}`}
        viewBox="0 0 100 100"
        preserveAspectRatio="none"
        onPointerDown={onPointerDown}
        onPointerMove={onPointerMove}
        onPointerUp={onPointerUp}
        onPointerLeave={cancelGesture}
        onPointerCancel={cancelGesture}
        onClick={onClick}
        onDoubleClick={(event) => event.stopPropagation()}
      >
        {prior && <Curve className="prior-curve" plot={prior} low={low} high={high} />}
        {visiblePosterior && (
          <Curve className="posterior-curve" plot={visiblePosterior} low={low} high={high} />
        )}
        {value !== undefined && <Marker className="marker" value={value} axis={axis} />}
        {preview !== null && <Marker className="marker preview" value={preview} axis={axis} />}
      </svg>
      <div className="axis">
        <span>{lowLabel}</span>
        <b>{preview === null ? visiblePosterior?.atom_label : formatNumericValue(preview)}</b>
        <span>{highLabel}</span>
      </div>
    </div>
  );
}

const Curve = memo(function Curve(props: {
  className: string;
  plot: DensityPlot;
  low: number;
  high: number;
}) {
  const { area, stems } = buildPaths(props.plot, [props.low, props.high]);
  return (
    <g className={props.className}>
      {area && <path d={area} />}
      {stems && <path className="stems" d={stems} />}
    </g>
  );
});

function Marker({ className, value, axis }: { className: string; value: NumericValue; axis: Axis }) {
  if (typeof value === "number")
    return <path className={className} d={`M${toPercentage(value, axis)},0V100`} />;
  const [low, high] = value.range;
  const [left, right] = [
    low === null ? 0 : toPercentage(low, axis),
    high === null ? 100 : toPercentage(high, axis),
  ];
  return <rect className={className} x={left} width={right - left} height={100} />;
}
