import { useState } from "react";
import { InformationRanking } from "../decisions/InformationRanking";
import {
  formatFixed,
  formatPercent,
  formatSignificant,
  getStateLabel,
  getVariableLabel,
  listVariableOptions,
} from "../format";
import { setFinding } from "../state/findings";
import { IMPOSSIBLE_NOTE } from "../state/impossibleStates";
import { useIsDiagram, useSelector, useWorkbenchStore } from "../state/store";
import { useQueryConditions, useRequest } from "../state/useRequest";
import { Button } from "../ui/Button";
import { Message } from "../ui/Message";
import { Meter } from "../ui/Meter";
import { RequestResult } from "../ui/RequestResult";
import { Section } from "../ui/Section";
import { Select } from "../ui/Select";
import { StateName } from "../ui/StateName";
import { VariableLink } from "../ui/VariableLink";
import { useResultLimit } from "./useResultLimit";

export function DiagnosePanel() {
  const isDiagram = useIsDiagram();
  const hasFaults = useSelector((state) =>
    state.model.variables.some(({ role, faults }) => role === "fault" || faults.length),
  );
  if (!isDiagram) return <Differential hasTestRanking />;
  return (
    <>
      <InformationRanking />
      {hasFaults && <Differential hasTestRanking={false} />}
    </>
  );
}

function Differential({ hasTestRanking }: { hasTestRanking: boolean }) {
  const store = useWorkbenchStore();
  const variables = useSelector((state) => state.variables);
  const diagnosisTarget = useSelector((state) =>
    state.variables.has(state.diagnosisTarget) ? state.diagnosisTarget : "",
  );
  const targets = diagnosisTarget ? [diagnosisTarget] : undefined;
  const [top, renderShowMore] = useResultLimit(6);
  const faultsRequest = useRequest("faults", { ...useQueryConditions(), targets, top });
  return (
    <>
      <Section title="Differential">
        <Select
          label="Diagnose"
          value={diagnosisTarget}
          options={[["", "The model's faults"], ...listVariableOptions(variables.values())]}
          onChange={(name) => store.setState({ diagnosisTarget: name })}
        />
        <RequestResult request={faultsRequest}>
          {(result) => (
            <>
              {result.faults.map(({ variable, state, probability }) => (
                <div key={JSON.stringify([variable, state])} className="ranked">
                  <span className="name" title={getStateLabel(variables.get(variable), state)}>
                    {result.targets.length > 1 && (
                      <>
                        <VariableLink name={variable} /> ={" "}
                      </>
                    )}
                    {getStateLabel(variables.get(variable), state)}
                  </span>
                  <span className="value">{formatPercent(probability)}</span>
                  <Meter fraction={probability} />
                </div>
              ))}
              {renderShowMore(result.total)}
              {result.note && (
                <p className="hint">
                  <Message text={result.note} />
                </p>
              )}
            </>
          )}
        </RequestResult>
      </Section>
      {hasTestRanking && !faultsRequest.error && (
        <TestRanking targets={targets} faultsNote={faultsRequest.data?.note ?? ""} />
      )}
    </>
  );
}

function TestRanking({ targets, faultsNote }: { targets?: string[]; faultsNote: string }) {
  const variables = useSelector((state) => state.variables);
  const [isPerCost, setPerCost] = useState(false);
  const [top, renderShowMore] = useResultLimit(5);
  const hasCosts = [...variables.values()].some(({ cost }) => cost !== null);
  const request = useRequest("tests", {
    ...useQueryConditions(),
    targets,
    per_cost: isPerCost && hasCosts,
    top,
  });
  const perCostToggle = (
    <Button variant="quiet" aria-pressed={isPerCost} onClick={() => setPerCost(!isPerCost)}>
      Per cost
    </Button>
  );
  return (
    <Section
      title="Best next tests"
      action={hasCosts && perCostToggle}
      hint="By what each is expected to tell. Click a result to observe it."
    >
      <RequestResult request={request}>
        {({ tests, entropy, total, note }) => (
          <>
            {tests.map(({ variable, bits, bits_per_cost }) => (
              <div key={variable} className="item">
                <div className="ranked">
                  <span className="name">
                    <VariableLink name={variable} />
                  </span>
                  <span className="value">
                    {formatFixed(bits, 4)} bits
                    {bits_per_cost !== null &&
                      (bits_per_cost === "inf"
                        ? ", free"
                        : `, ${formatSignificant(bits_per_cost, 3)} per cost`)}
                  </span>
                  <Meter fraction={entropy ? bits / entropy : 0} />
                </div>
                <TestResults name={variable} />
              </div>
            ))}
            {renderShowMore(total)}
            <p className="hint">
              {formatFixed(entropy, 3)} bits of uncertainty are left.{" "}
              <Message text={note.replace(faultsNote, "")} />
            </p>
          </>
        )}
      </RequestResult>
    </Section>
  );
}

/** The results of a test, as buttons that observe them. Those that the findings rule out are marked. */
function TestResults({ name }: { name: string }) {
  const store = useWorkbenchStore();
  const variable = useSelector((state) => state.variables.get(name));
  const impossibleStates = useSelector((state) => state.impossibleStates.get(name));
  return (
    <div className="row results">
      {variable?.states.map((state) => {
        const label = getStateLabel(variable, state);
        const isImpossible = impossibleStates?.includes(state);
        return (
          <Button
            key={state}
            aria-label={`Observe ${getVariableLabel(variable)} = ${label}${isImpossible ? `, ${IMPOSSIBLE_NOTE}` : ""}`}
            title={isImpossible ? `${label}: ${IMPOSSIBLE_NOTE}` : label}
            data-impossible={isImpossible}
            onClick={() => setFinding(store, name, { kind: "observe", state })}
          >
            <StateName state={label} states={variable.state_labels} />
          </Button>
        );
      })}
    </div>
  );
}
