import { Star, Trash2 } from "lucide-react";
import { useEffect, useState } from "react";
import { FindingChips } from "../bar/FindingChips";
import { RequiresDiscrete } from "../continuous/RequiresDiscrete";
import { formatCount, getStateLabel } from "../format";
import { applyEdits, dispatchEdits } from "../state/document";
import { getFindingState, getFindingValue, parseFindings, setFindings } from "../state/findings";
import { useSelector, useWorkbenchStore } from "../state/store";
import { useQueryConditions, useRequest } from "../state/useRequest";
import { Button, IconButton } from "../ui/Button";
import { RequestResult } from "../ui/RequestResult";
import { Section } from "../ui/Section";
import { TextField } from "../ui/TextField";
import { VariableLink } from "../ui/VariableLink";

export function EvidencePanel() {
  const hasFindings = useSelector((state) => state.findings.size > 0);
  return (
    <>
      <Section title="Findings" hint={hasFindings ? undefined : "None yet. Click a state on the canvas."}>
        {hasFindings && <FindingChips />}
      </Section>
      <SavedCases />
      <RequiresDiscrete feature="Most probable explanation">
        <MostProbableExplanation />
      </RequiresDiscrete>
    </>
  );
}

function SavedCases() {
  const store = useWorkbenchStore();
  const cases = useSelector((state) => state.model.cases);
  const findings = [...useSelector((state) => state.findings)];

  async function addCase(name: string) {
    const entries = findings.map(([variable, finding]) => {
      const value = getFindingState(finding) ?? getFindingValue(finding);
      if (finding.kind !== "observe" || typeof value === "object" || value === undefined)
        throw new Error(
          "A case holds observed states and numbers only. Retract the other findings, or pin them in Compare.",
        );
      return [variable, value] as const;
    });
    const evidence = Object.fromEntries(entries);
    await applyEdits(store, { op: "add_case", name, evidence });
  }

  return (
    <Section title="Cases" hint="Named sets of findings, saved with the model.">
      {cases.map(({ name, evidence }) => (
        <div key={name} className="row tight">
          <button
            type="button"
            className="case"
            onClick={() =>
              setFindings(store, parseFindings({ evidence, do: {} }, store.getState().variables))
            }
          >
            <span className="name">{name}</span>
            <span className="hint">{formatCount(Object.keys(evidence).length, "finding")}</span>
          </button>
          <IconButton
            icon={Trash2}
            label={`Delete the case ${name}`}
            onClick={() => dispatchEdits(store, { op: "remove_case", name })}
          />
        </div>
      ))}
      {findings.length > 0 && (
        <TextField
          label="Name of the new case"
          isLabelHidden
          requiresEnter
          placeholder="Name these findings, then Enter"
          value=""
          onCommit={addCase}
        />
      )}
    </Section>
  );
}

function MostProbableExplanation() {
  const store = useWorkbenchStore();
  const [isShown, setShown] = useState(false);
  const findings = useSelector((state) => state.findings);
  const variables = useSelector((state) => state.variables);
  const conditions = useQueryConditions();
  const request = useRequest("mpe", isShown ? conditions : null);
  const assignment = request.isStale ? undefined : request.data?.assignment;

  useEffect(() => {
    if (!assignment) return;
    store.setState({ explanation: new Map(Object.entries(assignment)) });
    return () => store.setState({ explanation: null });
  }, [store, assignment]);

  return (
    <Section
      title="Most probable explanation"
      hint="The likeliest state of all the variables together, starred on the canvas."
    >
      <Button icon={Star} aria-pressed={isShown} onClick={() => setShown(!isShown)}>
        Show the explanation
      </Button>
      <RequestResult request={request}>
        {(explanation) => (
          <>
            <p>Its probability given the findings is {explanation.probability_text}.</p>
            <dl className="pairs">
              {[...variables.keys()]
                .filter(
                  (name) =>
                    getFindingState(findings.get(name)) === undefined &&
                    Object.hasOwn(explanation.assignment, name),
                )
                .map((name) => (
                  <div key={name}>
                    <dt>
                      <VariableLink name={name} />
                    </dt>
                    <dd>{getStateLabel(variables.get(name), explanation.assignment[name] ?? "")}</dd>
                  </div>
                ))}
            </dl>
          </>
        )}
      </RequestResult>
    </Section>
  );
}
