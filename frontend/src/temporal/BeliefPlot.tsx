import { type MouseEvent, memo, useMemo } from "react";
import type { Variable } from "../api/types";
import { getVariableLabel } from "../format";
import { useSelector, useWorkbenchStore } from "../state/store";
import { formatStepName } from "./names";
import { getCurrentStep, getStepCount, updateTimeline } from "./timeline";

export const SERIES_COLOR_COUNT = 8;

/** A line for each state's probability over the steps. A click makes the nearest step the current one. */
export const BeliefPlot = memo(function BeliefPlot({ variable }: { variable: Variable }) {
  const store = useWorkbenchStore();
  const stepCount = useSelector(getStepCount);
  const currentStep = useSelector(getCurrentStep);
  const posterior = useSelector((state) => state.posterior);
  const findings = useSelector((state) => state.findings);
  const lastStep = Math.max(stepCount - 1, 1);

  // The coordinates are steps and percentages, which the view box stretches to the element's size.
  const marks = useMemo(() => {
    const names = Array.from({ length: stepCount }, (_, step) => formatStepName(variable.name, step));
    const lines = variable.states.map((state, index) => {
      const points = names.flatMap((name, step) => {
        const probability = posterior.get(name)?.[index];
        const y = probability === undefined ? null : (100 - 100 * probability).toFixed(1);
        return y === null ? [] : stepCount > 1 ? `${step},${y}` : `0,${y} 1,${y}`;
      });
      return <polyline key={state} data-series={index % SERIES_COLOR_COUNT} points={points.join(" ")} />;
    });
    const bands = names.flatMap((name, step) => {
      const finding = findings.get(name);
      return finding ? (
        <path key={name} className="band" data-finding={finding.kind} d={`M${step} 0V100`} />
      ) : (
        []
      );
    });
    return (
      <>
        {bands}
        {lines}
      </>
    );
  }, [variable, stepCount, posterior, findings]);

  function onClick(event: MouseEvent) {
    event.stopPropagation();
    const { left, width } = event.currentTarget.getBoundingClientRect();
    const step = Math.round(((event.clientX - left) / width) * (stepCount - 1));
    updateTimeline(store, { step: Math.max(0, Math.min(step, stepCount - 1)) });
  }

  return (
    // biome-ignore lint/a11y/useKeyWithClickEvents: the timeline's slider is the keyboard equivalent
    <svg
      className="belief-plot nodrag"
      role="img"
      aria-label={`${getVariableLabel(variable)} over ${stepCount} steps`}
      viewBox={`0 0 ${lastStep} 100`}
      preserveAspectRatio="none"
      onClick={onClick}
      onDoubleClick={(event) => event.stopPropagation()}
    >
      <path className="gridlines" d={`M0 0H${lastStep}M0 50H${lastStep}M0 100H${lastStep}`} />
      {marks}
      <path className="cursor" d={`M${currentStep} -4V104`} />
    </svg>
  );
});
