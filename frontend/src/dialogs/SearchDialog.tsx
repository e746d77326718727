import { type KeyboardEvent, useId, useMemo, useState } from "react";
import type { Variable } from "../api/types";
import { getStateLabel, getVariableLabel } from "../format";
import { createVariableSearch, type SearchMatch } from "../search";
import { revealVariable } from "../state/selection";
import { useSelector, useWorkbenchStore } from "../state/store";
import { Modal } from "../ui/Modal";

const MAX_RESULT_COUNT = 10;
const MAX_STATE_COUNT = 6;

/** The states that matched, or else the description if that did, or else the first states. */
function MatchDetails({ match: { variable, states, isInDescription } }: { match: SearchMatch }) {
  const formatStates = (names: string[]) =>
    names
      .slice(0, MAX_STATE_COUNT)
      .map((state) => getStateLabel(variable, state))
      .join(", ");
  const text = isInDescription
    ? variable.description
    : formatStates(states.length ? states : variable.states);
  return (
    <span className="name hint" title={text}>
      {states.length ? <mark>{text}</mark> : text}
    </span>
  );
}

export function SearchDialog() {
  const store = useWorkbenchStore();
  const id = useId();
  const variables = useSelector((state) => state.variables);
  const [text, setText] = useState("");
  const [activeIndex, setActiveIndex] = useState(0);
  const searchVariables = useMemo(() => createVariableSearch(variables.values()), [variables]);
  const matches = searchVariables(text);
  const visibleMatches = matches.slice(0, MAX_RESULT_COUNT);

  function selectMatch(variable: Variable | undefined) {
    if (!variable) return;
    store.setState({ dialog: null });
    revealVariable(store, variable.name, true);
  }

  function onKeyDown(event: KeyboardEvent) {
    const offset = { ArrowDown: 1, ArrowUp: visibleMatches.length - 1 }[event.key];
    if (event.nativeEvent.isComposing || (offset === undefined && event.key !== "Enter")) return;
    event.preventDefault();
    if (offset === undefined) selectMatch(visibleMatches[activeIndex]?.variable);
    else setActiveIndex((activeIndex + offset) % (visibleMatches.length || 1));
  }

  return (
    <Modal title="Find a variable">
      <input
        role="combobox"
        aria-label="Name or state"
        aria-expanded
        aria-controls={id}
        aria-activedescendant={`${id}-${activeIndex}`}
        placeholder="Name or state"
        value={text}
        onChange={(event) => {
          setText(event.target.value);
          setActiveIndex(0);
        }}
        onKeyDown={onKeyDown}
      />
      <div id={id} role="listbox" aria-label="Variables" className="search-results">
        {visibleMatches.map((match, index) => (
          <button
            key={match.variable.name}
            id={`${id}-${index}`}
            type="button"
            role="option"
            tabIndex={-1}
            aria-selected={index === activeIndex}
            onClick={() => selectMatch(match.variable)}
          >
            <span className="name">{getVariableLabel(match.variable)}</span>
            <MatchDetails match={match} />
          </button>
        ))}
      </div>
      <p className="hint" role="status">
        {matches.length > visibleMatches.length
          ? `and ${matches.length - visibleMatches.length} more`
          : matches.length
            ? ""
            : "Nothing matches."}
      </p>
    </Modal>
  );
}
