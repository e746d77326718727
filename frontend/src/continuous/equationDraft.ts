// The draft of an equation is stored like that of a table: as one row, with a cell for each field.

import type { Rows } from "../api/types";
import { EQUATION_FIELDS, type EquationFields } from "./types";

export function toEquationFields(rows: Rows): EquationFields {
  return Object.fromEntries(EQUATION_FIELDS.map((field, index) => [field, rows[0]?.[index] ?? null]));
}

/** Return `rows` with `text` in the field at `index`. If all fields equal `saved`, there are no rows. */
export function updateEquationRows(rows: Rows, saved: string[], index: number, text: string): Rows {
  const cells = saved.map((savedText, column) => {
    const cell = column === index ? text : (rows[0]?.[column] ?? null);
    return cell === savedText ? null : cell;
  });
  return cells.some((cell) => cell !== null) ? { 0: cells } : {};
}
