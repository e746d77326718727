import { useIsDiagram, useSelector } from "../state/store";
import { Message } from "../ui/Message";
import { Notice } from "../ui/Notice";
import { formatUtility } from "./strategy";

/** The expected utility of the strategy, for the bar above the canvas. */
export function ExpectedUtility() {
  const isDiagram = useIsDiagram();
  const strategy = useSelector((state) => state.strategy);
  const hasDecisions = useSelector((state) => state.model.variables.some(({ type }) => type === "decision"));
  if (!isDiagram) return null;
  const isLocalOptimum = Boolean(strategy && strategy.upperBound !== null);
  return (
    <p className="expected-utility" role="status">
      <span className="optional">{hasDecisions ? "Maximum expected utility" : "Expected utility"}</span>
      <span className="abbreviation" aria-hidden>
        {hasDecisions ? "MEU" : "EU"}
      </span>{" "}
      <strong>
        {isLocalOptimum && "≥ "}
        {formatUtility(strategy?.expectedUtility)}
      </strong>
    </p>
  );
}

/** Says what the diagram still lacks, and whether its strategy is only a local optimum. */
export function StrategyNotices() {
  const strategy = useSelector((state) => state.strategy);
  if (!strategy) return null;
  return (
    <>
      {strategy.problems.map((problem) => (
        <Notice key={problem}>
          <Message text={problem} />
        </Notice>
      ))}
      {strategy.upperBound !== null && (
        <Notice>
          This strategy is a local optimum, since there are too many to search. None exceeds{" "}
          {formatUtility(strategy.upperBound)}.
        </Notice>
      )}
    </>
  );
}
