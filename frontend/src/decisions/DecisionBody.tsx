import { Check, Crown } from "lucide-react";
import { memo } from "react";
import type { Variable } from "../api/types";
import type { CardBodyProps } from "../canvas/cardBodies";
import { DiscreteBody, StateButton } from "../canvas/DiscreteBody";
import { formatPercent, getStateLabel } from "../format";
import { getFindingState } from "../state/findings";
import { useSelector } from "../state/store";
import { Meter } from "../ui/Meter";
import { StateName } from "../ui/StateName";
import { formatUtility } from "./strategy";

export function DecisionBody(props: CardBodyProps) {
  return <DiscreteBody {...props} Row={OptionRow} />;
}

/** An option with the expected utility of fixing it. Its bar is the probability that the strategy takes it. */
export const OptionRow = memo(function OptionRow({ variable, index }: { variable: Variable; index: number }) {
  const { name } = variable;
  const option = variable.states[index] ?? "";
  const probability = useSelector((state) => state.posterior.get(name)?.[index]);
  const comparison = useSelector((state) => state.strategy?.decisions.get(name));
  const fixedOption = useSelector((state) => getFindingState(state.findings.get(name)));
  const utility = comparison?.utilities[index] ?? null;
  const [isBest, isForbidden] = [comparison?.best.includes(option), comparison?.forbidden.includes(option)];
  const showsProbability = probability !== undefined && fixedOption === undefined && !isForbidden;
  const isCertain = utility !== null && (probability === 0 || probability === 1); // the bar suffices
  const label = getStateLabel(variable, option);
  const details =
    [
      utility !== null && `expected utility ${formatUtility(utility)}`,
      isBest && "the best",
      isForbidden && "forbidden",
      showsProbability && `taken with probability ${formatPercent(probability)}`,
    ]
      .filter(Boolean)
      .join(", ") || "no value";
  return (
    <StateButton
      variable={name}
      state={option}
      aria-pressed={fixedOption === option}
      aria-label={`${name} = ${option}: ${details}`}
      title={`${label}: ${details}`}
      data-best={isBest}
    >
      {fixedOption === option && <Check size={12} strokeWidth={3} />}
      {isBest && <Crown size={12} fill="currentColor" />}
      <StateName state={label} states={variable.state_labels} />
      {showsProbability && !isCertain && <span className="prior">{formatPercent(probability)}</span>}
      {isForbidden && <span className="prior">forbidden</span>}
      {utility !== null && <span className="value">EU {formatUtility(utility)}</span>}
      <Meter fraction={probability} />
    </StateButton>
  );
});
