import type { Variable } from "../api/types";
import { useSelector } from "../state/store";
import { formatUtility } from "./strategy";

/** The expected value of a utility under the optimal strategy. */
export function UtilityBody({ variable }: { variable: Variable }) {
  const value = useSelector((state) => state.strategy?.utilities.get(variable.name));
  return (
    <div className="state utility-value">
      <span className="name">Expected value</span>
      <span className="value">{formatUtility(value)}</span>
    </div>
  );
}
