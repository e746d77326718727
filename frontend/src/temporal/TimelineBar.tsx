import { ChevronLeft, ChevronRight } from "lucide-react";
import { useSelector, useWorkbenchStore } from "../state/store";
import { Button, IconButton } from "../ui/Button";
import { TextField } from "../ui/TextField";
import { getCurrentStep, getStepCount, listFindingSteps, updateTimeline } from "./timeline";
import { UnrollButton } from "./Unroll";

const INFERENCE_MODES = [
  [false, "Filter", "Each step's beliefs use the findings up to that step"],
  [true, "Smooth", "Each step's beliefs use all the findings, later ones too"],
] as const;

/** The bar under the canvas of a dynamic network: the current step, the step count and the kind of inference. */
export function TimelineBar() {
  const store = useWorkbenchStore();
  const maxStepCount = useSelector(({ model }) => model.temporal?.max_steps);
  const step = useSelector(getCurrentStep);
  const stepCount = useSelector(getStepCount);
  const isSmoothed = useSelector(({ timeline }) => timeline.isSmoothed);
  const findings = useSelector((state) => state.findings);
  if (maxStepCount === undefined) return null;
  const findingSteps = [...new Set(listFindingSteps({ findings }))];
  const setStep = (newStep: number) =>
    updateTimeline(store, { step: Math.max(0, Math.min(newStep, stepCount - 1)) });

  const setStepCount = async (text: string) => {
    const [count, lastFindingStep] = [/^\d+$/.test(text) ? Number(text) : 0, Math.max(-1, ...findingSteps)];
    if (count < 1 || count > maxStepCount)
      throw new Error(`The number of steps must be a whole number from 1 to ${maxStepCount}.`);
    if (count <= lastFindingStep)
      throw new Error(`There is a finding at step ${lastFindingStep}. Retract it first.`);
    updateTimeline(store, { stepCount: count });
  };

  return (
    <section className="timeline" aria-label="Timeline">
      <div className="stepper">
        <strong>Step {step}</strong>
        <IconButton
          icon={ChevronLeft}
          label="Previous step"
          data-repeatable
          onClick={() => setStep(step - 1)}
        />
        <div className="track">
          <input
            type="range"
            aria-label="Current step"
            max={stepCount - 1}
            value={step}
            onChange={(event) => setStep(event.target.valueAsNumber)}
          />
          <div className="markers">
            {findingSteps.map((findingStep) => (
              <i key={findingStep} style={{ left: `${(100 * findingStep) / Math.max(stepCount - 1, 1)}%` }} />
            ))}
          </div>
        </div>
        <IconButton icon={ChevronRight} label="Next step" data-repeatable onClick={() => setStep(step + 1)} />
      </div>
      <TextField label="Steps" value={String(stepCount)} onCommit={setStepCount} />
      <fieldset className="segments" aria-label="Inference over time">
        {INFERENCE_MODES.map(([value, label, description]) => (
          <Button
            key={label}
            variant="quiet"
            title={description}
            aria-pressed={isSmoothed === value}
            onClick={() => updateTimeline(store, { isSmoothed: value })}
          >
            {label}
          </Button>
        ))}
      </fieldset>
      <UnrollButton />
    </section>
  );
}
