import { Check, Star } from "lucide-react";
import { type ComponentProps, type ComponentType, memo, type SyntheticEvent, useRef } from "react";
import { useShallow } from "zustand/shallow";
import type { Variable } from "../api/types";
import { formatPercent, formatPercentValue } from "../format";
import { getFindingState, toggleFinding } from "../state/findings";
import { IMPOSSIBLE_NOTE, queryImpossibleStates } from "../state/impossibleStates";
import { isEstimated } from "../state/marginals";
import { useSelector, useWorkbenchStore, type WorkbenchState } from "../state/store";
import { SERIES_COLOR_COUNT } from "../temporal/BeliefPlot";
import { Meter } from "../ui/Meter";
import { StateName } from "../ui/StateName";
import type { CardBodyProps } from "./cardBodies";

type RowComponent = ComponentType<{ variable: Variable; index: number }>;

export function DiscreteBody({
  variable,
  isSummary,
  Row = StateRow,
}: CardBodyProps & { Row?: RowComponent }) {
  return isSummary ? <MostProbableState variable={variable} /> : <StateRows variable={variable} Row={Row} />;
}

function StateRows({ variable, Row }: { variable: Variable; Row: RowComponent }) {
  const store = useWorkbenchStore();
  const { name, states } = variable;
  const isCompact = useSelector((state) => state.isCompact);
  const pinnedState = useSelector(
    (state) => getFindingState(state.findings.get(name)) ?? state.explanation?.get(name),
  );
  const maxRowCount = useSelector((state) => state.model.limits.rows_in_card);
  const rowCount = isCompact ? 1 : states.length > maxRowCount ? maxRowCount - 1 : states.length;
  const probabilities = useSelector((state) =>
    rowCount < states.length ? state.posterior.get(name) : undefined,
  );
  const previousIndices = useRef<number[]>([]);
  let visibleIndices = [...states.keys()];
  if (rowCount < states.length) {
    const getPriority = (index: number) =>
      states[index] === pinnedState ? 2 : (probabilities?.[index] ?? 0);
    // A state that was just clicked must stay under the pointer, for the click that retracts it.
    const isPinnedVisible =
      previousIndices.current.length === rowCount &&
      previousIndices.current.some((index) => states[index] === pinnedState);
    const isValid = previousIndices.current.every((index) => index < states.length);
    visibleIndices =
      isPinnedVisible && isValid && pinnedState !== undefined
        ? previousIndices.current
        : visibleIndices.sort((a, b) => getPriority(b) - getPriority(a)).slice(0, rowCount);
  }
  previousIndices.current = visibleIndices;
  return (
    <>
      {visibleIndices.map((index) => (
        <Row key={index} variable={variable} index={index} />
      ))}
      {!isCompact && rowCount < states.length && (
        <button
          type="button"
          className="more"
          onClick={() => store.setState({ tab: "Inspect", isSidebarOpen: true, selection: [name] })}
        >
          {states.length - rowCount} more states…
        </button>
      )}
    </>
  );
}

/** The selector returns a formatted string, so a change below the display precision causes no re-render. */
function MostProbableState({ variable }: { variable: Variable }) {
  const summary = useSelector((state) => {
    const probabilities = state.posterior.get(variable.name);
    const maxProbability = probabilities && Math.max(...probabilities);
    return maxProbability === undefined
      ? ""
      : `${probabilities?.indexOf(maxProbability)} ${isEstimated(state, variable.name) ? "≈" : ""}${formatPercent(maxProbability)} ${maxProbability.toFixed(2)}`;
  });
  const [index, text, fraction] = summary.split(" ");
  return (
    <div className="state">
      <StateName
        state={(summary && variable.state_labels[Number(index)]) ?? ""}
        states={variable.state_labels}
      />
      <span className="value">{text}</span>
      <Meter fraction={Number(fraction ?? 0)} />
    </div>
  );
}

const stopPropagation = (event: SyntheticEvent) => event.stopPropagation();

/** A row of a card, on which a click toggles the finding `variable` = `state`. */
export function StateButton({
  variable,
  state,
  ...props
}: ComponentProps<"button"> & { variable: string; state: string }) {
  const store = useWorkbenchStore();
  const queryAlternatives = () => void queryImpossibleStates(store, variable);
  return (
    <button
      type="button"
      className="state nodrag"
      onClick={(event) => {
        event.stopPropagation();
        toggleFinding(store, variable, state);
      }}
      onPointerEnter={queryAlternatives}
      onFocus={({ target }) => target.matches(":focus-visible") && queryAlternatives()}
      onDoubleClick={stopPropagation}
      onKeyDown={(event) => ["Enter", " "].includes(event.key) && stopPropagation(event)}
      {...props}
    />
  );
}

/** Select what a `StateRow` shows, rounded so that a change below the display precision causes no render. */
function selectStateRow(state: WorkbenchState, name: string, stateName: string, index: number) {
  const probability = state.posterior.get(name)?.[index];
  const prior = state.findings.size ? state.prior.get(name)?.[index] : undefined;
  const hasFinding = getFindingState(state.findings.get(name)) === stateName;
  const priorMark = state.estimatedPriorNames.has(name) ? "≈" : "";
  return {
    text: (isEstimated(state, name) && !hasFinding ? "≈" : "") + formatPercent(probability),
    fraction: Math.round(1000 * (probability ?? 0)) / 1000,
    priorText: prior === undefined ? "" : priorMark + formatPercentValue(prior),
    priorFraction: prior,
    hasFinding,
    isExplanation: state.explanation?.get(name) === stateName,
    isImpossible: state.mode === "observe" && state.impossibleStates.get(name)?.includes(stateName),
  };
}

/** A state with its probability bar. With findings, the prior is also shown, as text and as a tick. */
export const StateRow = memo(function StateRow({ variable, index }: { variable: Variable; index: number }) {
  const { name } = variable;
  const [stateName = "", label = ""] = [variable.states[index], variable.state_labels[index]];
  const { text, fraction, priorText, priorFraction, hasFinding, isExplanation, isImpossible } = useSelector(
    useShallow((state: WorkbenchState) => selectStateRow(state, name, stateName, index)),
  );
  const details = `${text}${priorText && `, prior ${priorText}%`}${isImpossible ? `, ${IMPOSSIBLE_NOTE}` : ""}`;
  return (
    <StateButton
      variable={name}
      state={stateName}
      data-series={index % SERIES_COLOR_COUNT}
      data-impossible={isImpossible || undefined}
      aria-pressed={hasFinding}
      aria-label={`${name} = ${label}: ${details}${isExplanation ? ", in the likeliest explanation" : ""}`}
      title={`${label}: ${details}`}
    >
      {hasFinding ? (
        <Check size={12} strokeWidth={3} />
      ) : (
        isExplanation && <Star size={11} fill="currentColor" />
      )}
      <StateName state={label} states={variable.state_labels} />
      {priorText && <span className="prior">{`${priorText} →`}</span>}
      <span className="value">{text}</span>
      <Meter fraction={fraction} marker={priorFraction} />
    </StateButton>
  );
});
