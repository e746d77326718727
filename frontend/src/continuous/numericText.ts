// Numbers and ranges as text. A range includes its bounds, so "> 5" starts at the float after 5.

import type { JsonNumber, NumericValue } from "../api/types";
import { formatSignificant, parseNumber } from "../format";

const NUMBER = String.raw`[+-]?(?:\d+(?:[.,]\d+)?|[.,]\d+)(?:e[+-]?\d+)?`;
const POINT_PATTERN = new RegExp(String.raw`^=?\s*(${NUMBER})\.?$`, "i");
const COMPARISON_PATTERN = new RegExp(String.raw`^([<>])(=?)\s*(${NUMBER})$`, "i");
const RANGE_PATTERNS = [
  String.raw`(${NUMBER})?\s*\.{2,3}\s*(${NUMBER})?`,
  String.raw`(${NUMBER})\s*(?:to|-|–)\s*(${NUMBER})`,
  String.raw`\[\s*(${NUMBER})\s*(?:;|,\s)\s*(${NUMBER})\s*\]`,
].map((pattern) => new RegExp(`^${pattern}$`, "i"));
const REPLACEMENTS: Record<string, string> = { "−": "-", "≤": "<=", "≥": ">=" };

/** Return the float next to `value`: above it if `direction` is 1, and below it if that is -1. */
function getAdjacentFloat(value: number, direction: 1 | -1): number {
  if (value === 0) return direction * Number.MIN_VALUE;
  const view = new DataView(new ArrayBuffer(8));
  view.setFloat64(0, value);
  view.setBigInt64(0, view.getBigInt64(0) + BigInt(direction * Math.sign(value)));
  return view.getFloat64(0);
}

function parseFiniteNumber(text: string): number {
  const magnitude = parseNumber(text.replace(/^[+-]/, ""));
  if (Number.isNaN(magnitude))
    throw new Error(`The comma in ${text} may be a thousands separator. Remove it, or use a point.`);
  if (!Number.isFinite(magnitude)) throw new Error(`${text} is too large.`);
  return text.startsWith("-") && magnitude ? -magnitude : magnitude;
}

/** Parse "70", "70,5", "> 180" or "60..80". Throw an error that names the cause if `input` is invalid. */
export function parseNumericValue(input: string): NumericValue {
  const text = input
    .normalize("NFKC")
    .replace(/[−≤≥]/g, (character) => REPLACEMENTS[character] ?? "")
    .trim();
  const [, point] = text.match(POINT_PATTERN) ?? [];
  if (point) return parseFiniteNumber(point);
  const [, operator, equals, threshold] = text.match(COMPARISON_PATTERN) ?? [];
  if (threshold) {
    const number = parseFiniteNumber(threshold);
    const bound = equals ? number : getAdjacentFloat(number, operator === ">" ? 1 : -1);
    return { range: operator === ">" ? [bound, null] : [null, bound] };
  }
  const [, lowText, highText] = RANGE_PATTERNS.map((pattern) => text.match(pattern)).find(Boolean) ?? [];
  if (!lowText && !highText) throw new Error("Type a number such as 70.5, or a range: > 180, or 60..80.");
  const [low, high] = [lowText, highText].map((bound) => (bound ? parseFiniteNumber(bound) : null));
  return createRange(low ?? null, high ?? null);
}

/** Return the range from `low` to `high`, or the number if they are equal. */
export function createRange(low: number | null, high: number | null): NumericValue {
  if (low !== null && high !== null && low > high)
    throw new Error(`A range must rise, but ${low} is above ${high}.`);
  return low !== null && low === high ? low : { range: [low, high] };
}

/** Format `value` so that `parseNumericValue` reads it back. */
export function formatNumericValue(value: NumericValue): string {
  if (typeof value === "number") return String(value);
  const [low, high] = value.range;
  if (low !== null && high !== null) return `${low}..${high}`;
  const bound = low ?? high;
  if (bound === null) return "any value";
  const excluded = getAdjacentFloat(bound, low === null ? 1 : -1);
  const isStrict = String(excluded).length + 2 < String(bound).length;
  return isStrict ? `${low === null ? "<" : ">"} ${excluded}` : `${low === null ? "≤" : "≥"} ${bound}`;
}

/** Format `value` to the second significant digit of `scale`, and to at least `minDigitCount` digits. */
export function formatAtScale(value: number, scale: number, minDigitCount = 1): string {
  const digitCount = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(scale)) + 2;
  if (value === 0 || digitCount < 1 - minDigitCount) return "0"; // a rounding error, or sampling noise
  const rounded = Number(value.toPrecision(Math.min(Math.max(digitCount, minDigitCount), 15)));
  const isExtreme = Math.abs(rounded) >= 1e7 || Math.abs(rounded) < 1e-3;
  return isExtreme ? rounded.toExponential().replace("e+", "e") : String(rounded);
}

export function formatMoments({ mean, std }: { mean: JsonNumber; std: JsonNumber }): string {
  if (typeof mean !== "number" || typeof std !== "number")
    return `${formatSignificant(mean, 3)} ± ${formatSignificant(std, 2)}`;
  if (!std) return formatSignificant(mean, 6);
  const meanText = formatAtScale(mean, std, Math.abs(mean) < 1 ? 2 : 3);
  return `${meanText} ± ${formatAtScale(std, std, std < 100 ? 2 : 3)}`;
}
