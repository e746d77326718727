// Matches typed words to variables, ignoring case, separators, camel case, accents and word order.

import type { Variable } from "./api/types";

export interface SearchMatch {
  variable: Variable;
  /** The states that matched, best first. Empty if the name, the title or only the description did. */
  states: string[];
  isInDescription: boolean;
  /** Lower is better. */
  rank: number;
}

/** Letters that Unicode does not decompose into a base letter and an accent. */
const LETTER_REPLACEMENTS: Record<string, string> = {
  ß: "ss",
  æ: "ae",
  œ: "oe",
  ø: "o",
  ł: "l",
  đ: "d",
  ı: "i",
};
const LETTER_PATTERN = new RegExp(`[${Object.keys(LETTER_REPLACEMENTS).join("")}]`, "g");
const WORD_BOUNDARY =
  /(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})|(?<=\p{L})(?=\p{N})|(?<=\p{N})(?=\p{L})/gu;
const SEPARATORS = /[\s_\-–—.,:;/\\()[\]'’"]+/;

enum Quality {
  Exact,
  Prefix,
  WordPrefixes,
  Substrings,
  None,
}

function splitWords(text: string, isCamelCase: boolean): string[] {
  const unaccented = text.normalize("NFKD").replace(/\p{M}/gu, "");
  return (isCamelCase ? unaccented.replace(WORD_BOUNDARY, " ") : unaccented)
    .toLowerCase()
    .replace(LETTER_PATTERN, (letter) => LETTER_REPLACEMENTS[letter] ?? letter)
    .split(SEPARATORS)
    .filter(Boolean);
}

function rateMatch(terms: string[], words: string[]): Quality {
  const [query, text] = [terms.join(""), words.join("")];
  if (!terms.every((term) => text.includes(term))) return Quality.None;
  if (query === text || terms.toSorted().join() === words.toSorted().join()) return Quality.Exact;
  if (text.startsWith(query)) return Quality.Prefix;
  const arePrefixes = terms.every((term) => words.some((word) => word.startsWith(term)));
  return arePrefixes ? Quality.WordPrefixes : Quality.Substrings;
}

/** Index `variables` once, and return a function that lists the matches of a query, best first. */
export function createVariableSearch(variables: Iterable<Variable>): (query: string) => SearchMatch[] {
  const indexTexts = (...texts: string[]) =>
    [...new Set(texts)].filter(Boolean).map((text) => splitWords(text, true));
  const entries = [...variables].map((variable) => ({
    variable,
    names: indexTexts(variable.name, variable.title),
    states: variable.states.map((state, index) => indexTexts(state, variable.state_labels[index] ?? "")),
    description: splitWords(variable.description, false),
  }));

  return (query) => {
    const terms = splitWords(query, false);
    const rateBest = (texts: string[][]) => Math.min(...texts.map((words) => rateMatch(terms, words)));

    function matchEntry({ variable, names, states, description }: (typeof entries)[number]): SearchMatch[] {
      const match = { variable, states: [], isInDescription: false };
      if (!terms.length) {
        const hasText = [variable.name, variable.title].some((text) => text.includes(query.trim()));
        return hasText ? [{ ...match, rank: 0 }] : [];
      }
      // At equal quality, a name ranks before a state.
      const nameQuality = rateBest(names);
      let qualities = states.map(rateBest);
      if (nameQuality !== Quality.None && qualities.every((quality) => quality >= nameQuality))
        return [{ ...match, rank: 2 * nameQuality }];
      if (qualities.every((quality) => quality === Quality.None)) {
        // The terms may be spread over the name and a state, as in "smoker yes".
        const rateJointly = (texts: string[][]) => rateMatch(terms, [...names, ...texts].flat());
        qualities = states.map((texts) => Math.max(rateJointly(texts), Quality.Substrings));
      }
      const ratedStates = variable.states
        .map((state, index) => ({ state, quality: qualities[index] ?? Quality.None }))
        .filter(({ quality }) => quality !== Quality.None)
        .sort((a, b) => a.quality - b.quality);
      if (ratedStates[0])
        return [
          { ...match, states: ratedStates.map(({ state }) => state), rank: 2 * ratedStates[0].quality + 1 },
        ];
      const isInDescription = rateMatch(terms, [...names.flat(), ...description]) !== Quality.None;
      return isInDescription ? [{ ...match, isInDescription, rank: 2 * Quality.None }] : [];
    }

    return entries.flatMap(matchEntry).sort((a, b) => a.rank - b.rank);
  };
}
