import { TrendingDown, TrendingUp } from "lucide-react";
import type { FindingImpact } from "../api/types";
import { formatFixed, formatPercent, getStateLabel } from "../format";
import { formatFinding } from "../state/findings";
import { useSelector } from "../state/store";
import { useQueryConditions, useRequest } from "../state/useRequest";
import { Meter } from "../ui/Meter";
import { RequestResult } from "../ui/RequestResult";
import { Section } from "../ui/Section";
import { VariableLink } from "../ui/VariableLink";
import { TargetSelector } from "./TargetSelector";
import { useResultLimit } from "./useResultLimit";

const REASONING_LABELS = {
  causal: "from cause to effect",
  evidential: "from effect to cause",
  intercausal: "by explaining away",
  "common cause": "through a common cause",
  none: "as no active trail leads to the target",
};

export function ExplainPanel() {
  const conditions = useQueryConditions();
  const target = useSelector((state) => state.target);
  const variables = useSelector((state) => state.variables);
  const findingCount = Object.keys(conditions.evidence).length;
  const [top, renderShowMore] = useResultLimit(12);
  const impactsRequest = useRequest(
    "impacts",
    target && findingCount ? { ...conditions, ...target, top } : null,
  );
  const conflictRequest = useRequest("conflict", findingCount > 1 ? { ...conditions, top: 1 } : null);
  return (
    <>
      <TargetSelector />
      <Section
        title="Impact of each finding"
        hint={
          findingCount
            ? "The target without the finding → with it."
            : "Observe a state, and this shows what it does to the target."
        }
      >
        <RequestResult request={impactsRequest}>
          {(result) => (
            <>
              {result.impacts.map((impact) => (
                <ImpactRow key={impact.variable} impact={impact} probability={result.probability} />
              ))}
              {renderShowMore(result.total)}
            </>
          )}
        </RequestResult>
      </Section>
      {findingCount > 1 && (
        <Section title="Do the findings fit together?">
          <RequestResult request={conflictRequest}>
            {({ bits, suspect, findings: [worstFit] }) => (
              <p>
                {bits === "inf" || Number(bits) > 0
                  ? "They are rarer together than apart"
                  : "They are no rarer together than apart"}
                : their conflict is {formatFixed(bits, 2)} bits.{" "}
                {suspect && (
                  <>
                    The worst fit is <FindingLabel name={suspect} />
                    {worstFit?.expected &&
                      worstFit.expected !== worstFit.finding &&
                      `, where the others point to ${getStateLabel(variables.get(suspect), worstFit.expected)}`}
                    .
                  </>
                )}
              </p>
            )}
          </RequestResult>
        </Section>
      )}
    </>
  );
}

/** The finding on `name`, as in the findings bar. The server would describe a range by listing its bins. */
function FindingLabel({ name }: { name: string }) {
  const finding = useSelector((state) => state.findings.get(name));
  const variable = useSelector((state) => state.variables.get(name));
  return (
    <>
      <VariableLink name={name} /> {finding && formatFinding(finding, variable)}
    </>
  );
}

function ImpactRow({ impact, probability }: { impact: FindingImpact; probability: number }) {
  const weight = impact.weight_of_evidence;
  const isSupporting = weight === "inf" || Number(weight) > 0;
  const Icon = isSupporting ? TrendingUp : TrendingDown;
  const isDecisive = weight === "inf" || weight === "-inf";
  const magnitudeText = isDecisive
    ? "Decisive"
    : `${formatFixed(typeof weight === "number" ? Math.abs(weight) : null, 2)} bits`;
  return (
    <div className="item">
      <div className="ranked">
        <span className="name">
          <FindingLabel name={impact.variable} />
        </span>
        <span className="prior">{formatPercent(impact.without)} →</span>
        <span className="value">{formatPercent(probability)}</span>
        <Meter fraction={probability} marker={impact.without} />
      </div>
      <p className="hint">
        {weight !== 0 && <Icon size={13} />}{" "}
        {weight === 0 ? "No effect" : `${magnitudeText} ${isSupporting ? "for" : "against"}`},{" "}
        {REASONING_LABELS[impact.reasoning]}
      </p>
    </div>
  );
}
