import { useState } from "react";
import { listVariableOptions } from "../format";
import { useResultLimit } from "../panels/useResultLimit";
import { useSelector } from "../state/store";
import { useQueryConditions, useRequest } from "../state/useRequest";
import { Meter } from "../ui/Meter";
import { RequestResult } from "../ui/RequestResult";
import { Section } from "../ui/Section";
import { Select } from "../ui/Select";
import { VariableLink, VariableLinkList } from "../ui/VariableLink";
import { formatUtility } from "./strategy";
import type { InformationValue } from "./types";

const TITLE = "Value of information";

/** Ranks the chance variables by the gain in expected utility from knowing each before a decision. */
export function InformationRanking() {
  const variables = useSelector((state) => state.variables);
  const findings = useSelector((state) => state.findings);
  const selectedName = useSelector((state) => state.selection[0]);
  const [chosenName, setChosenName] = useState(selectedName);
  const [top, renderShowMore] = useResultLimit(10);
  const conditions = useQueryConditions();
  const decisions = [...variables.values()].filter(
    ({ name, type }) => type === "decision" && !findings.has(name),
  );
  const decision = (decisions.find(({ name }) => name === chosenName) ?? decisions[0])?.name;
  const request = useRequest("information", decision === undefined ? null : { ...conditions, decision, top });
  if (decision === undefined)
    return <Section title={TITLE} hint="No decision is open. Add one, or click a fixed option again." />;
  return (
    <Section title={TITLE} hint="The gain in expected utility from knowing one more variable, less its cost.">
      <Select
        label="Before the decision"
        value={decision}
        options={listVariableOptions(decisions)}
        onChange={setChosenName}
      />
      <RequestResult request={request}>
        {({ tests, total, known, consequences }) => (
          <>
            {tests.map((test) => (
              <InformationRow key={test.variable} test={test} maxValue={tests[0]?.net_value ?? 0} />
            ))}
            {renderShowMore(total)}
            {!tests.some((test) => test.net_value > 0) && (
              <p className="hint">
                {total
                  ? "No single variable is worth more than its cost."
                  : "Nothing else can be observed first."}
              </p>
            )}
            <ExcludedVariables heading="Already known at this decision" names={known} />
            <ExcludedVariables heading="Consequences, which cannot be known before it" names={consequences} />
          </>
        )}
      </RequestResult>
    </Section>
  );
}

function InformationRow({ test, maxValue }: { test: InformationValue; maxValue: number }) {
  const hasSharedTitle = useSelector(({ variables, model }) => {
    const title = variables.get(test.variable)?.title;
    return model.variables.some((other) => title && other.title === title && other.name !== test.variable);
  });
  return (
    <div className="ranked">
      <span className="name">
        <VariableLink name={test.variable} />{" "}
        {hasSharedTitle && <span className="hint">{test.variable}</span>}
      </span>
      {test.cost > 0 && (
        <span className="prior">
          {formatUtility(test.value)} − {formatUtility(test.cost)} =
        </span>
      )}
      <span className="value">{formatUtility(test.net_value)}</span>
      <Meter fraction={maxValue > 0 ? test.net_value / maxValue : 0} />
    </div>
  );
}

function ExcludedVariables({ heading, names }: { heading: string; names: string[] }) {
  if (!names.length) return null;
  return (
    <>
      <h3>{heading}</h3>
      <VariableLinkList names={names} emptyText="" />
    </>
  );
}
