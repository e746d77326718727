import type { CardBodyProps } from "../canvas/cardBodies";
import { DiscreteBody } from "../canvas/DiscreteBody";
import { useSelector } from "../state/store";
import { BeliefPlot } from "./BeliefPlot";
import { getStepVariable } from "./timeline";

/** A plot of the beliefs over time, above the probability bars of the current step. */
export function TemporalBody({ variable, isSummary }: CardBodyProps) {
  const stepVariable = useSelector((state) => getStepVariable(state, variable));
  const hasPlot = useSelector((state) => !state.isCompact) && !isSummary;
  const extent = useSelector(({ model: { temporal } }) =>
    (["static", "terminal"] as const).find((kind) => temporal?.[kind].includes(variable.name)),
  );
  return (
    <>
      {extent && !isSummary && <span className="tag extent">{extent}</span>}
      {hasPlot && <BeliefPlot variable={variable} />}
      <DiscreteBody variable={stepVariable} isSummary={isSummary} />
    </>
  );
}
