import { useState } from "react";
import type { Parameter, ParameterSwing } from "../api/types";
import { findVariableLabel, formatPercent, formatSignificant, getStateLabel, parseNumber } from "../format";
import { dispatchEdits } from "../state/document";
import { revealVariable } from "../state/selection";
import { useSelector, useWorkbenchStore } from "../state/store";
import { useQueryConditions, useRequest } from "../state/useRequest";
import type { Variables } from "../state/variables";
import { Button } from "../ui/Button";
import { Message } from "../ui/Message";
import { Notice } from "../ui/Notice";
import { RequestResult } from "../ui/RequestResult";
import { Section } from "../ui/Section";
import { Select } from "../ui/Select";
import { TextField } from "../ui/TextField";
import { TargetSelector } from "./TargetSelector";
import { useResultLimit } from "./useResultLimit";

export function TunePanel() {
  return (
    <>
      <TargetSelector />
      <ParameterSuggestions />
      <TornadoChart />
    </>
  );
}

const BOUND_OPTIONS = [
  ["at_least", "at least"],
  ["at_most", "at most"],
] as const;

const formatParameterValue = (value: number) =>
  value > 0.9995 && value < 1 ? value.toFixed(8) : formatSignificant(value, 4);

function ParameterSuggestions() {
  const store = useWorkbenchStore();
  const conditions = useQueryConditions();
  const target = useSelector((state) => state.target);
  const variables = useSelector((state) => state.variables);
  const [bound, setBound] = useState<"at_least" | "at_most">("at_least");
  const [goalPercent, setGoalPercent] = useState<number | null>(null);
  const [top, renderShowMore] = useResultLimit(5);
  const request = useRequest(
    "suggest",
    target && goalPercent !== null ? { ...conditions, ...target, [bound]: goalPercent / 100, top } : null,
  );

  async function commitGoal(text: string) {
    const percent = parseNumber(text.replace("%", ""));
    if (text && !(percent >= 0 && percent <= 100)) throw new Error("Give a percentage from 0 to 100.");
    setGoalPercent(text ? percent : null);
  }

  return (
    <Section
      title="Suggested changes"
      hint="Say what the target should be, to see the single changes that get it there, smallest first."
    >
      <div className="options">
        <Select label="It should be" value={bound} options={BOUND_OPTIONS} onChange={setBound} />
        <TextField
          label="Percent"
          placeholder="90, then Enter"
          value={goalPercent === null ? "" : `${goalPercent}%`}
          onCommit={commitGoal}
        />
      </div>
      <RequestResult request={request}>
        {({ suggestions, total, note }) => (
          <>
            {suggestions.map((suggestion) => {
              const { variable, state, given, value, new_value } = suggestion;
              return (
                <div key={getParameterKey(suggestion)} className="item row tight">
                  <div className="grow">
                    <ParameterLink parameter={suggestion} />
                    <p className="hint">
                      {formatParameterValue(value)} → <strong>{formatParameterValue(new_value)}</strong> gives{" "}
                      {formatPercent(suggestion.probability)}
                    </p>
                  </div>
                  <Button
                    aria-label={`Apply ${formatParameter(suggestion, variables)}`}
                    onClick={() =>
                      dispatchEdits(store, { op: "set_parameter", variable, state, given, value: new_value })
                    }
                  >
                    Apply
                  </Button>
                </div>
              );
            })}
            {renderShowMore(total)}
            {note && (
              <Notice>
                <Message text={note} />
              </Notice>
            )}
          </>
        )}
      </RequestResult>
    </Section>
  );
}

const SPREAD_OPTIONS = ["0.01", "0.05", "0.1", "0.25", "1", "10%", "20%", "50%"].map(
  (spread) => [spread, `± ${spread}`] as const,
);

function TornadoChart() {
  const conditions = useQueryConditions();
  const target = useSelector((state) => state.target);
  const [spread, setSpread] = useState("0.1");
  const [top, renderShowMore] = useResultLimit(8);
  const relative = spread.endsWith("%"); // relative to the parameter's value
  const range = { spread: Number.parseFloat(spread) / (relative ? 100 : 1), relative };
  const request = useRequest("tornado", target && { ...conditions, ...target, ...range, top });
  return (
    <Section
      title="Sensitivity"
      hint="Where the target goes if one number is off: striped if it is lower, solid if it is higher."
      action={
        <Select
          label="How far each number may be off"
          isLabelHidden
          value={spread}
          options={SPREAD_OPTIONS}
          onChange={setSpread}
        />
      }
    >
      <RequestResult request={request}>
        {({ swings, probability, total, note }) => {
          const endpoints = [probability, ...swings.flatMap((swing) => [swing.at_low, swing.at_high])];
          const [left, width] = [
            Math.min(...endpoints),
            Math.max(...endpoints) - Math.min(...endpoints) || 1,
          ];
          const toAxisPercent = (value: number) => (100 * (value - left)) / width;
          return (
            <>
              {swings.map((swing) => (
                <TornadoBar
                  key={getParameterKey(swing)}
                  swing={swing}
                  baseline={probability}
                  toAxisPercent={toAxisPercent}
                />
              ))}
              {renderShowMore(total)}
              {note && <p className="hint">{note}</p>}
            </>
          );
        }}
      </RequestResult>
    </Section>
  );
}

function TornadoBar({
  swing,
  baseline,
  toAxisPercent,
}: {
  swing: ParameterSwing;
  baseline: number;
  toAxisPercent: (value: number) => number;
}) {
  const getSegmentStyle = (end: number) => ({
    left: `${toAxisPercent(Math.min(baseline, end))}%`,
    width: `${Math.abs(toAxisPercent(end) - toAxisPercent(baseline))}%`,
  });
  const [low, high] = [swing.low, swing.high].map((value) => formatSignificant(value, 3));
  return (
    <div className="swing">
      <ParameterLink parameter={swing} />
      <div
        className="row tight"
        title={`At ${low}: ${formatPercent(swing.at_low)}. At ${high}: ${formatPercent(swing.at_high)}.`}
      >
        <span className="value">{formatPercent(Math.min(swing.at_low, swing.at_high))}</span>
        <span className="track">
          <i className="lower" style={getSegmentStyle(swing.at_low)} />
          <i style={getSegmentStyle(swing.at_high)} />
          <b style={{ left: `${toAxisPercent(baseline)}%` }} />
        </span>
        <span className="value">{formatPercent(Math.max(swing.at_low, swing.at_high))}</span>
      </div>
    </div>
  );
}

function formatParameter({ variable, state, given, kind }: Parameter, variables: Variables): string {
  function formatAssignment([name, state]: [string, string]): string {
    return `${findVariableLabel(variables, name)} = ${getStateLabel(variables.get(name), state)}`;
  }
  const conditions = Object.entries(given).map(formatAssignment).join(", ");
  return `${kind === "entry" ? "P" : kind}(${formatAssignment([variable, state])}${conditions && " | "}${conditions})`;
}

const getParameterKey = ({ variable, state, given }: Parameter) => JSON.stringify([variable, state, given]);

/** A parameter's name, as a button that opens its table. */
function ParameterLink({ parameter }: { parameter: Parameter }) {
  const store = useWorkbenchStore();
  const variables = useSelector((state) => state.variables);
  function openParameterTable() {
    revealVariable(store, parameter.variable);
    store.setState({ openTableName: parameter.variable });
  }
  return (
    <button type="button" className="link" title="Open its table" onClick={openParameterTable}>
      {formatParameter(parameter, variables)}
    </button>
  );
}
