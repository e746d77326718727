import { type KeyboardEvent, useId, useMemo, useRef, useState } from "react";
import { flushSync } from "react-dom";
import type { Variable } from "../api/types";
import { useSelector } from "../state/store";
import { useRequest } from "../state/useRequest";
import { useFocusRequest } from "../table/Drawer";
import { filterCompletions, findWordBefore, listCompletions, splitAtToken } from "./completion";

interface Props {
  variable: Variable;
  value: string;
  isInvalid: boolean;
  isReadOnly: boolean;
  /** The offset of the error, in code points. */
  errorPosition: number | null;
  onChange: (value: string) => void;
}

/** A text area that marks the position of an error, beside a list of the names that it can insert. */
export function ExpressionInput({ variable, value, isInvalid, isReadOnly, errorPosition, onChange }: Props) {
  const id = useId();
  const input = useRef<HTMLTextAreaElement>(null);
  const [caret, setCaret] = useState(0);
  const variables = useSelector((state) => state.variables);
  const functions = useRequest("functions", {}).data?.functions;
  const completions = useMemo(
    () => listCompletions(variable, variables, value, functions ?? []),
    [variable, variables, value, functions],
  );
  const word = findWordBefore(value, caret);
  const matches = filterCompletions(completions, word);
  const isComplete = !word || matches.some(({ text }) => text === word);
  const listed = isComplete || !matches.length ? completions : matches;

  useFocusRequest(() => {
    input.current?.select();
    input.current?.focus();
  });

  function insertText(text: string) {
    const element = input.current;
    if (!element || !text || isReadOnly) return;
    const start = element.selectionStart - (listed === matches ? word.length : 0);
    const newValue = value.slice(0, start) + text + value.slice(element.selectionEnd);
    flushSync(() => {
      onChange(newValue);
      setCaret(start + text.length);
    });
    element.setSelectionRange(start + text.length, start + text.length);
    element.focus();
  }

  function onKeyDown(event: KeyboardEvent<HTMLTextAreaElement>) {
    if (event.nativeEvent.isComposing || event.shiftKey) return;
    if (event.key === "Enter") event.currentTarget.form?.requestSubmit();
    else if (event.key === "Tab" && listed === matches) insertText(matches[0]?.text ?? "");
    else return;
    event.preventDefault();
  }

  const [before, token, after] =
    errorPosition === null ? [value, null, ""] : splitAtToken(value, errorPosition);
  return (
    <div className="expression-row">
      <label htmlFor={id}>
        <span className="visually-hidden">Expression of </span>
        {variable.name} =
      </label>
      <div className="expression">
        {/* The copy of the text gives the text area its height, and carries the mark. */}
        <div aria-hidden="true">
          {before}
          {token !== null && <mark>{token || " "}</mark>}
          {`${after} `}
        </div>
        <textarea
          id={id}
          ref={input}
          value={value}
          spellCheck={false}
          autoCapitalize="off"
          aria-invalid={isInvalid}
          readOnly={isReadOnly}
          onChange={({ target }) => {
            onChange(target.value);
            setCaret(target.selectionStart);
          }}
          onSelect={({ currentTarget }) => setCaret(currentTarget.selectionStart)}
          onKeyDown={onKeyDown}
        />
      </div>
      <select
        key={listed === matches ? word : ""}
        size={6}
        aria-label="Names to insert"
        onClick={({ target }) => target instanceof HTMLOptionElement && insertText(target.value)}
        onKeyDown={(event) => {
          if (event.key !== "Enter") return;
          event.preventDefault();
          insertText(event.currentTarget.value);
        }}
      >
        {[...Map.groupBy(listed, ({ group }) => group)].map(([group, items]) => (
          <optgroup key={group} label={group}>
            {items.map(({ text, label }) => (
              <option key={text} value={text} title={label}>
                {label}
              </option>
            ))}
          </optgroup>
        ))}
      </select>
    </div>
  );
}
