// The page and the row filter of a table in the drawer.

import { ChevronLeft, ChevronRight } from "lucide-react";
import { useState } from "react";
import type { Variable } from "../api/types";
import { getVariableLabel, listStateOptions } from "../format";
import { useSelector } from "../state/store";
import { IconButton } from "../ui/Button";
import { Select } from "../ui/Select";

const MAX_PAGE_CELL_COUNT = 1500;
const MAX_PAGE_ROW_COUNT = 100;
const FILTER_ROW_THRESHOLD = 12;

/** The state that a row must have, by variable. */
type RowFilter = Record<string, string>;
export type Pagination = ReturnType<typeof usePagination>;

/** Return the page and the filter. They reset when the rows of `variable` change, or `resetKey` does. */
export function usePagination(variable: Variable, resetKey?: unknown) {
  const variables = useSelector((state) => state.variables);
  const parentStates = variable.parents.map((parent) => [parent, variables.get(parent)?.states]);
  const key = JSON.stringify([variable.kind, parentStates, resetKey]);
  const firstPage = { key, start: 0, where: {} as RowFilter };
  const [page, setPage] = useState(firstPage);
  const { start, where } = page.key === key ? page : firstPage;
  return {
    start,
    where,
    pageSize: Math.min(MAX_PAGE_ROW_COUNT, Math.ceil(MAX_PAGE_CELL_COUNT / (variable.columns.length || 1))),
    setStart: (rowIndex: number) => setPage({ key, where, start: rowIndex }),
    setFilter: (filter: RowFilter) => setPage({ key, where: filter, start: 0 }),
  };
}

interface Props {
  pagination: Pagination;
  /** The number of rows that match the filter. */
  rowCount: number;
}

export function PageButtons({ pagination: { start, pageSize, setStart }, rowCount }: Props) {
  if (rowCount <= pageSize) return null;
  return (
    <>
      <span className="hint">
        Rows {(start + 1).toLocaleString("en")}–{Math.min(start + pageSize, rowCount).toLocaleString("en")} of{" "}
        {rowCount.toLocaleString("en")}
      </span>
      <IconButton
        icon={ChevronLeft}
        label="Earlier rows"
        data-repeatable
        disabled={!start}
        onClick={() => setStart(Math.max(0, start - pageSize))}
      />
      <IconButton
        icon={ChevronRight}
        label="Later rows"
        data-repeatable
        disabled={start + pageSize >= rowCount}
        onClick={() => setStart(start + pageSize)}
      />
    </>
  );
}

/** The header of the column of the variable `name`. In a long table it is a select that filters the rows. */
export function ParentFilter({ name, pagination: { where, setFilter }, rowCount }: Props & { name: string }) {
  const variable = useSelector((state) => state.variables.get(name));
  const filters = new Map(Object.entries(where));
  if (!variable) return name;
  if (!variable.states.length || (rowCount <= FILTER_ROW_THRESHOLD && !filters.size))
    return getVariableLabel(variable);

  function setState(state: string) {
    if (state) filters.set(name, state);
    else filters.delete(name);
    setFilter(Object.fromEntries(filters));
  }

  return (
    <Select
      label={getVariableLabel(variable)}
      value={filters.get(name) ?? ""}
      options={[["", "all"], ...listStateOptions(variable)]}
      onChange={setState}
    />
  );
}
