// The server's messages name variables and states. The page shows them with the labels of the canvas.

import { ApiError, type Transport } from "./api/transport";
import type { Variable } from "./api/types";
import { getStateLabel, getVariableLabel } from "./format";
import type { Variables } from "./state/variables";

/** Text that concerns names as such, or an equation, in which only names are valid. */
const NAMING_TEXT = /There is already|Did you mean|Choose from|\b(equation|expression)\b|`/;
// An unquoted name may be an ordinary word, such as "A" or "state", so it needs one of these contexts.
const NAME_PREFIX = /(-> |(chain|fork|collider) at |descendant |(state|probabilities) of |likelihood on )$/;
const NAME_SUFFIX = /^( ->| is never |: \d)/;
const NON_WORD_NAME = /[_\d]|\p{Ll}\p{Lu}/u;
const WORD_CHARACTER = String.raw`[\p{L}\p{N}_]`;

function matchAnyOf(texts: string[]): string {
  const patterns = [...new Set(texts)]
    .sort((a, b) => b.length - a.length)
    .map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return patterns.join("|") || "(?!)";
}

/** Replace the names of variables and states in `message` with their labels. */
export function applyLabels(message: string, variables: Variables): string {
  if (NAMING_TEXT.test(message)) return message;
  const mentioned = [...variables.values()].filter(({ name }) => message.includes(name));
  const names = matchAnyOf(mentioned.map(({ name }) => name));
  const states = matchAnyOf(
    mentioned.flatMap(({ states }) => states.filter((state) => message.includes(state))),
  );
  const pattern = new RegExp(
    `(?<!${WORD_CHARACTER})(?:(['"])(${names}|${states})\\1|(${names})(?:( ?= ?)(${states})|( in \\{)(.*?)(?=\\}))?|(?<=, where )(${states})(?= goes))(?!${WORD_CHARACTER})`,
    "gu",
  );
  const hasState = (state: string) => (variable: Variable) => variable.states.includes(state);

  /** Return the label of a state that has no variable beside it, unless the candidates disagree on it. */
  function findStateLabel(state: string): string {
    const labels = mentioned.filter(hasState(state)).map((variable) => getStateLabel(variable, state));
    return new Set(labels).size === 1 ? (labels[0] ?? state) : state;
  }

  return message.replace(
    pattern,
    (text, quote, quoted, name, equals, state, opening, members, bareState, offset) => {
      if (bareState) return findStateLabel(bareState);
      const variable = variables.get(quoted ?? name);
      if (quote) return quote + (variable ? getVariableLabel(variable) : findStateLabel(quoted)) + quote;
      if (!variable) return text;
      const label = getVariableLabel(variable);
      const labelState = (member: string) => getStateLabel(variable, member);
      if (equals) return label + equals + labelState(state);
      if (opening) return label + opening + members.split(", ").map(labelState).join(", ");
      const [before, after] = [message.slice(0, offset), message.slice(offset + text.length)];
      const isName =
        NON_WORD_NAME.test(name) || NAME_PREFIX.test(before) || NAME_SUFFIX.test(after) || after[0] === "=";
      return isName ? label : text;
    },
  );
}

/** The methods whose notes concern the variables that were on the canvas when they were called. */
const LABELLED_NOTE_METHODS = new Set(["save", "export", "discretize", "evaluate", "predict", "impute"]);

/** Wrap `transport` so that its errors and notes use labels. Errors about an upload name the file's own contents. */
export function labelMessages(transport: Transport, getVariables: () => Variables): Transport {
  return {
    ...transport,
    call: async (method, args, signal) => {
      const labelMessage = (message: string) => applyLabels(message, getVariables());
      const result = await transport.call(method, args, signal).catch((error) => {
        if (!(error instanceof ApiError) || "upload" in args || method === "paste") throw error;
        throw new ApiError({ ...error.details, message: labelMessage(error.message) });
      });
      if (!LABELLED_NOTE_METHODS.has(method)) return result;
      return { ...result, notes: (result as { notes: string[] }).notes.map(labelMessage) };
    },
  };
}
