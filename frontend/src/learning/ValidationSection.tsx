import { useState } from "react";
import {
  formatCount,
  formatFixed,
  formatPercent,
  formatSignificant,
  getStateLabel,
  getVariableLabel,
} from "../format";
import { useSelector } from "../state/store";
import { Button } from "../ui/Button";
import { JobControls, useJob } from "../ui/jobs";
import { Meter } from "../ui/Meter";
import { Notice } from "../ui/Notice";
import { Section } from "../ui/Section";
import { Select } from "../ui/Select";
import { PredictionPlot, RiskPlots } from "./plots";
import type { AttachedTable, Evaluation, Training } from "./types";

const TRAINING_OPTIONS = [
  ["structure", "Arcs and parameters"],
  ["parameters", "Parameters, on these arcs"],
  ["none", "Nothing: test as it is"],
] as const;
const FOLD_OPTIONS = ["2", "5", "10"];

/** Describe what was held out, and what was not. */
function describeTraining(training: Training, { search, variables }: AttachedTable): string {
  if (training === "structure")
    return "Each fold learns its own arcs and parameters, without its test rows. This tests the learning settings, and ignores your edits to arcs and tables.";
  if (training === "parameters") {
    const caveat = search
      ? "Those arcs were learned from all the rows, so this is optimistic."
      : "If those arcs were chosen from these rows, this is optimistic.";
    return `Each fold refits the arcs on the canvas, without its test rows. ${caveat}`;
  }
  return search || variables.some(({ status }) => status !== "unfitted")
    ? "Nothing is held out: the network was fitted to these rows, so this is optimistic."
    : "The network is tested as it is. The rows are held out only if they were not used to build it.";
}

interface Validation {
  evaluation: Evaluation;
  target: string;
  description: string;
  edition: number;
}

export function ValidationSection({ table, target }: { table: AttachedTable; target: string }) {
  const edition = useSelector((state) => state.model.edition);
  const [selectedTraining, setTraining] = useState<Training>();
  const [folds, setFolds] = useState("5");
  const [result, setResult] = useState<Validation>();
  const job = useJob();
  const isFitted = table.variables.some(({ status }) => status !== "unfitted");
  const training = selectedTraining ?? (table.search ? "structure" : isFitted ? "parameters" : "none");
  const description = describeTraining(training, table);
  const validate = () =>
    job.run(async (call) => {
      const evaluation = await call("evaluate", { target, training, folds: Number(folds) });
      setResult({ evaluation, target, description, edition });
    });
  const isCurrent = result?.target === target && result.description === description;

  return (
    <Section title="Validation">
      <div className="options training">
        <Select label="Each fold learns" value={training} options={TRAINING_OPTIONS} onChange={setTraining} />
        {training !== "none" && (
          <Select label="Folds" value={folds} options={FOLD_OPTIONS} onChange={setFolds} />
        )}
      </div>
      <p className="hint">{description}</p>
      <JobControls job={job}>
        <Button onClick={validate}>Validate</Button>
      </JobControls>
      {isCurrent && result.edition !== edition && <Notice>The network has changed since this result.</Notice>}
      {isCurrent && <EvaluationResult evaluation={result.evaluation} target={target} />}
    </Section>
  );
}

function EvaluationResult({ evaluation, target }: { evaluation: Evaluation; target: string }) {
  const variable = useSelector((state) => state.variables.get(target));
  const { accuracy, baseline, rmse, baseline_rmse: baselineRmse, curves, points } = evaluation;
  const [state, setState] = useState("");
  const stateCurves = curves.find((item) => item.state === state) ?? curves[0];
  const maxError = Math.max(rmse ?? 0, baselineRmse ?? 0);
  const metrics = [
    ["AUC", evaluation.auc],
    ["Log loss", evaluation.log_loss],
    ["Brier score", evaluation.brier],
    ["Calibration slope", evaluation.calibration_slope],
  ] as const;
  const folds = evaluation.folds ? `, in ${formatCount(evaluation.folds, "fold")}` : "";

  return (
    <div className="answer" role="status" aria-label="Validation result">
      {accuracy !== null && baseline !== null && (
        <>
          <MetricBar label="Accuracy" text={formatPercent(accuracy)} fraction={accuracy} />
          <MetricBar
            label="Always the commonest state"
            text={formatPercent(baseline)}
            fraction={baseline}
            isBaseline
          />
        </>
      )}
      {/* Two numeric states, such as 0 and 1, are classes. */}
      {rmse !== null && baselineRmse !== null && curves.length !== 1 && (
        <>
          <MetricBar label="Error (RMSE)" text={formatSignificant(rmse, 4)} fraction={rmse / maxError} />
          <MetricBar
            label="Always the mean"
            text={formatSignificant(baselineRmse, 4)}
            fraction={baselineRmse / maxError}
            isBaseline
          />
        </>
      )}
      <dl className="pairs">
        {metrics.map(
          ([label, value]) =>
            value !== null && (
              <div key={label}>
                <dt>{label}</dt>
                <dd className="value">{formatFixed(value, 3)}</dd>
              </div>
            ),
        )}
      </dl>
      {stateCurves && curves.length > 1 && (
        <Select
          label="Plots for the state"
          value={stateCurves.state}
          options={curves.map((item) => [item.state, getStateLabel(variable, item.state)] as const)}
          onChange={setState}
        />
      )}
      {stateCurves && <RiskPlots curves={stateCurves} />}
      {points.length > 0 && <PredictionPlot points={points} />}
      <p className="hint">
        {formatCount(evaluation.cases, "row")} with a known target{folds}.{" "}
        {stateCurves &&
          variable &&
          `The plots are for ${getVariableLabel(variable)} = ${getStateLabel(variable, stateCurves.state)}, with 95% intervals. `}
        {evaluation.impossible > 0 && `The network rules out ${formatCount(evaluation.impossible, "row")}. `}
        {evaluation.notes.join(" ")}
      </p>
    </div>
  );
}

function MetricBar(props: { label: string; text: string; fraction: number; isBaseline?: boolean }) {
  return (
    <div className={props.isBaseline ? "ranked baseline" : "ranked"}>
      <span className="name">{props.label}</span>
      <span className="value">{props.text}</span>
      <Meter fraction={props.fraction} />
    </div>
  );
}
