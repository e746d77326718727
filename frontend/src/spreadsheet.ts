// Delimited text for spreadsheets, in which a label never runs as a formula.

import { formatLocalNumber } from "./format";

/**
 * Escape a text cell. A leading `formulaPrefix` prevents formula evaluation. The default, a space, is trimmed
 * when the cell is pasted back into a table.
 */
export function escapeCell(label: string, separator = "\t", formulaPrefix = " "): string {
  const text = /^\s*[=+\-@]/.test(label) ? formulaPrefix + label : label;
  return /["\t\n\r]/.test(text) || text.includes(separator) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Format `rows` as tab-separated text, or as CSV with the separator that suits the locale's decimal mark. */
export function formatSpreadsheet(rows: (string | number)[][], format: "tsv" | "csv"): string {
  const separator = format === "tsv" ? "\t" : formatLocalNumber(0.5).includes(",") ? ";" : ",";
  const formatCell = (cell: string | number) =>
    typeof cell === "number" ? formatLocalNumber(cell) : escapeCell(cell, separator, "'");
  return rows.map((row) => `${row.map(formatCell).join(separator)}\n`).join("");
}
