import type { Variable } from "../api/types";
import { formatPercent, getStateLabel } from "../format";
import { getFindingState, toggleFinding } from "../state/findings";
import { IMPOSSIBLE_NOTE } from "../state/impossibleStates";
import { useSelector, useWorkbenchStore } from "../state/store";
import { Section } from "../ui/Section";
import { BeliefPlot, SERIES_COLOR_COUNT } from "./BeliefPlot";
import { formatStepName } from "./names";
import { getCurrentStep, getFindingName, getStepCount, updateTimeline } from "./timeline";

const PAGE_STEP_COUNT = 20;

/** The large plot of a variable's beliefs, and their numbers for the page of steps that has the current one. */
export function BeliefsSection({ variable }: { variable: Variable }) {
  const stepCount = useSelector(getStepCount);
  const currentStep = useSelector(getCurrentStep);
  const isSmoothed = useSelector(({ timeline }) => timeline.isSmoothed);
  const firstStep = currentStep - (currentStep % PAGE_STEP_COUNT);
  const steps = Array.from(
    { length: Math.min(PAGE_STEP_COUNT, stepCount - firstStep) },
    (_, row) => firstStep + row,
  );
  const hint = isSmoothed
    ? "Smoothed: given all the findings."
    : "Filtered: given the findings up to each step.";
  return (
    <Section title="Beliefs over time" hint={`${hint} Click a number to observe its state at that step.`}>
      <div className="belief-chart">
        <div className="y-axis" aria-hidden="true">
          <span>100%</span>
          <span>50%</span>
          <span>0%</span>
        </div>
        <BeliefPlot variable={variable} />
        <div className="x-axis" aria-hidden="true">
          <span>0</span>
          <span>step</span>
          <span>{stepCount - 1}</span>
        </div>
      </div>
      <div className="belief-table">
        <table>
          <thead>
            <tr>
              <th scope="col">Step</th>
              {variable.states.map((state, index) => (
                <th key={state} scope="col" data-series={index % SERIES_COLOR_COUNT}>
                  {getStateLabel(variable, state)}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {steps.map((step) => (
              <BeliefRow key={step} variable={variable} step={step} isCurrent={step === currentStep} />
            ))}
          </tbody>
        </table>
      </div>
      {stepCount > PAGE_STEP_COUNT && <p className="hint">Move along the timeline for the other steps.</p>}
    </Section>
  );
}

function BeliefRow({ variable, step, isCurrent }: { variable: Variable; step: number; isCurrent: boolean }) {
  const store = useWorkbenchStore();
  const stepName = formatStepName(variable.name, step);
  const findingName = useSelector((state) => getFindingName(state, variable.name, step));
  const finding = useSelector(({ findings }) => findings.get(findingName));
  const probabilities = useSelector(({ posterior }) => posterior.get(stepName));
  const impossibleStates = useSelector((state) =>
    finding || state.mode === "do" ? undefined : state.impossibleStates.get(stepName),
  );
  return (
    <tr aria-current={isCurrent && "step"} data-finding={finding?.kind}>
      <th scope="row">{step}</th>
      {variable.states.map((state, index) => (
        <td key={state}>
          <button
            type="button"
            data-impossible={impossibleStates?.includes(state)}
            title={impossibleStates?.includes(state) ? IMPOSSIBLE_NOTE : undefined}
            aria-pressed={getFindingState(finding) === state}
            aria-label={`${stepName} = ${state}: ${formatPercent(probabilities?.[index])}`}
            onClick={() => {
              toggleFinding(store, findingName, state);
              updateTimeline(store, { step });
            }}
          >
            {formatPercent(probabilities?.[index])}
          </button>
        </td>
      ))}
    </tr>
  );
}
