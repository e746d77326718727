// The names that can be inserted into an expression, and the word at the caret that they complete.

import type { Variable } from "../api/types";
import type { Variables } from "../state/variables";
import type { FunctionSignature } from "./types";

export interface Completion {
  group: "Variables" | "States" | "Distributions" | "Functions";
  text: string;
  label: string;
}

const IDENTIFIER = /^[\p{XID_Start}_]\p{XID_Continue}*$/u;
/** A quoted name or state, which may be unterminated; a number; or an identifier. */
const TOKEN = /`[^`]*`?|'[^']*'?|"[^"]*"?|[\d.]+(?:e[+-]?\d*)?|[\p{XID_Start}_]\p{XID_Continue}*/giu;

function quoteText(text: string, quote: string): string {
  return quote + text.replaceAll(quote, quote + quote) + quote;
}

function formatVariableName(name: string): string {
  return IDENTIFIER.test(name) ? name : quoteText(name, "`");
}

/** Replace the variable `name` in `expression`, which need not be valid. A function's name is unchanged. */
export function renameInExpression(expression: string, name: string, newName: string): string {
  const spellings = [formatVariableName(name), quoteText(name, "`")];
  return expression.replace(TOKEN, (token, offset: number) => {
    const isCall = /^\s*\(/.test(expression.slice(offset + token.length));
    return spellings.includes(token) && !isCall ? formatVariableName(newName) : token;
  });
}

function findDescendants(name: string, variables: Variables): Set<string> {
  const arcs = [...variables.values()].flatMap((child) =>
    child.parents.map((parent) => [parent, child.name]),
  );
  const arcsByParent = Map.groupBy(arcs, ([parent]) => parent);
  const descendants = new Set([name]);
  for (const ancestor of descendants)
    for (const [, child = ""] of arcsByParent.get(ancestor) ?? []) descendants.add(child);
  return descendants;
}

/** List the variables that `variable` can depend on, the states of those in `expression`, and `functions`. */
export function listCompletions(
  variable: Variable,
  variables: Variables,
  expression: string,
  functions: FunctionSignature[],
): Completion[] {
  const excluded = findDescendants(variable.name, variables);
  const isUtility = variable.type === "utility";
  const tokens = new Set(expression.match(TOKEN));
  const candidates = [...variables.values()]
    .filter(({ name, type }) => !excluded.has(name) && (isUtility || type !== "utility"))
    .map((candidate) => ({ ...candidate, text: formatVariableName(candidate.name) }));
  const states = new Set(candidates.filter(({ text }) => tokens.has(text)).flatMap(({ states }) => states));
  return [
    ...candidates.map(
      ({ text, title }): Completion => ({
        group: "Variables",
        text,
        label: title ? `${text} (${title})` : text,
      }),
    ),
    ...[...states].map((state): Completion => {
      const text = quoteText(state, "'");
      return { group: "States", text, label: text };
    }),
    ...functions
      .filter(({ random }) => !(random && isUtility))
      .map(
        ({ name, parameters, random }): Completion => ({
          group: random ? "Distributions" : "Functions",
          text: parameters ? `${name}(` : `${name}()`,
          label: `${name}(${parameters})`,
        }),
      ),
  ];
}

/** Return the incomplete name or state that ends at `caret`, or "" if there is none. */
export function findWordBefore(expression: string, caret: number): string {
  const token = [...expression.matchAll(TOKEN)].find(
    ({ 0: text, index }) => index + text.length === caret,
  )?.[0];
  return token === undefined || /^[\d.]|^([`'"]).*\1$/s.test(token) ? "" : token;
}

/** Return the completions that start with `word`, in any letter case. */
export function filterCompletions(completions: Completion[], word: string): Completion[] {
  const prefix = word.toLowerCase().replace(/^"/, "'");
  return completions.filter(({ text }) =>
    [text, text.replace(/^`/, "")].some((spelling) => spelling.toLowerCase().startsWith(prefix)),
  );
}

/** Split `expression` around the token at `position`, which counts code points as the server does. */
export function splitAtToken(expression: string, position: number): [string, string, string] {
  const before = [...expression].slice(0, position).join("");
  const remainder = expression.slice(before.length);
  const [match] = remainder.matchAll(TOKEN);
  const token = match?.index === 0 ? match[0] : ([...remainder][0] ?? "");
  return [before, token, remainder.slice(token.length)];
}
