// The drawer of a decision: its optimal policy, and the options that each situation allows.

import { Crown } from "lucide-react";
import { type ReactNode, useRef, useState } from "react";
import type { TablePage, Variable } from "../api/types";
import { formatCount, formatPercent, getStateLabel } from "../format";
import { dispatchEdits } from "../state/document";
import { useSelector, useWorkbenchStore } from "../state/store";
import { useQueryConditions, useRequest } from "../state/useRequest";
import { Drawer, useFocusRequest } from "../table/Drawer";
import { PageButtons, type Pagination, ParentFilter, usePagination } from "../table/pagination";
import { Button } from "../ui/Button";
import { Notice } from "../ui/Notice";
import { formatUtility } from "./strategy";
import type { PolicyPage } from "./types";

const VIEWS = ["Policy", "Allowed options"] as const;

export function DecisionEditor({ variable }: { variable: Variable }) {
  const [view, setView] = useState<(typeof VIEWS)[number]>("Policy");
  const viewButtons = useRef<HTMLFieldSetElement>(null);
  const edition = useSelector((state) => state.model.edition);
  const conditions = useQueryConditions();
  const isPolicy = view === "Policy";
  // An edit or a finding can change which variables a policy depends on.
  const pagination = usePagination(variable, isPolicy && [edition, conditions]);
  const { where, start, pageSize: count } = pagination;
  const policy = useRequest(
    "policy",
    isPolicy ? { decision: variable.name, ...conditions, where, start, count } : null,
  );
  const table = useRequest("table", isPolicy ? null : { variable: variable.name, where, start, count });
  const { error, data } = isPolicy ? policy : table;

  useFocusRequest(() => viewButtons.current?.querySelector("button")?.focus());

  const controls = (
    <>
      <fieldset ref={viewButtons} className="segments" aria-label="View">
        {VIEWS.map((name) => (
          <Button key={name} variant="quiet" aria-pressed={name === view} onClick={() => setView(name)}>
            {name}
          </Button>
        ))}
      </fieldset>
      <span className="spacer" />
      <PageButtons pagination={pagination} rowCount={data?.matching ?? 0} />
    </>
  );
  return (
    <Drawer variable={variable} controls={controls}>
      {error && <Notice>{error.message}</Notice>}
      {policy.data && <PolicyTable variable={variable} page={policy.data} pagination={pagination} />}
      {table.data && <AllowedOptions variable={variable} page={table.data} pagination={pagination} />}
    </Drawer>
  );
}

interface ViewProps<Page> {
  variable: Variable;
  page: Page;
  pagination: Pagination;
}

function PolicyTable({ variable, page, pagination }: ViewProps<PolicyPage>) {
  const { observations, options, impossible, exact } = page;
  const notes = [
    exact ? "The best option in each situation." : "A locally optimal policy.",
    "Each number is the expected total utility, if the other decisions follow the strategy.",
    impossible > 0 && `${formatCount(impossible, "impossible situation")} left out.`,
  ];
  return (
    <SituationTable
      label="Policy"
      headings={observations}
      columns={["Choose", "Probability", ...options.map((option) => `EU ${getStateLabel(variable, option)}`)]}
      page={page}
      pagination={pagination}
      hint={notes.filter(Boolean).join(" ")}
      renderCells={({ choice, best, probability, utilities }) => (
        <>
          <td className="choice">
            {[...new Set([choice, ...best])].map((option) => getStateLabel(variable, option)).join(" or ")}
          </td>
          <td>{formatPercent(probability)}</td>
          {options.map((option, index) => (
            <td key={option} data-best={best.includes(option)}>
              {best.includes(option) && <Crown size={11} fill="currentColor" aria-hidden />}{" "}
              {utilities[index] === null ? "forbidden" : formatUtility(utilities[index])}
            </td>
          ))}
        </>
      )}
    />
  );
}

function AllowedOptions({ variable, page, pagination }: ViewProps<TablePage>) {
  const store = useWorkbenchStore();

  function setAllowed(row: number, option: string, isAllowed: boolean) {
    const rows = {
      [row]: page.columns.map((other) => (other === option ? String(Number(isAllowed)) : null)),
    };
    dispatchEdits(store, {
      op: "set_rows",
      variable: variable.name,
      rows,
      balance: "refuse",
      digest: page.digest,
    });
  }

  return (
    <SituationTable
      label="Allowed options"
      headings={page.headings}
      columns={page.columns.map((option) => getStateLabel(variable, option))}
      page={page}
      pagination={pagination}
      hint="Clear a box to forbid that option. Each row must allow at least one."
      renderCells={({ index, labels, values }) =>
        page.columns.map((option, column) => (
          <td key={option}>
            <input
              type="checkbox"
              aria-label={`Allow ${option}${labels.length ? ` given ${labels.join(", ")}` : ""}`}
              checked={Boolean(values[column])}
              disabled={Boolean(values[column]) && values.filter(Boolean).length === 1}
              onChange={({ target }) => setAllowed(index, option, target.checked)}
            />
          </td>
        ))
      }
    />
  );
}

interface SituationTableProps<Row> {
  label: string;
  /** The names of the variables whose states label a row. */
  headings: string[];
  columns: string[];
  page: { matching: number; rows: Row[] };
  pagination: Pagination;
  hint: string;
  renderCells: (row: Row) => ReactNode;
}

/** A table with a row for each combination of states. */
function SituationTable<Row extends { index: number; labels: string[] }>(props: SituationTableProps<Row>) {
  const { label, headings, columns, page, pagination, hint, renderCells } = props;
  const variables = useSelector((state) => state.variables);
  return (
    <>
      <div className="grid situations">
        <table aria-label={label}>
          <thead>
            <tr>
              {headings.map((heading) => (
                <th key={heading} scope="col" className="parent">
                  <ParentFilter name={heading} rowCount={page.matching} pagination={pagination} />
                </th>
              ))}
              {columns.map((column, index) => (
                <th key={index} scope="col" title={column}>
                  {column}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {page.rows.map((row) => (
              <tr key={row.index}>
                {headings.map((heading, index) => (
                  <th key={heading} scope="row">
                    {getStateLabel(variables.get(heading), row.labels[index] ?? "")}
                  </th>
                ))}
                {renderCells(row)}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <footer className="draft-bar">
        <p className="hint">{hint}</p>
      </footer>
    </>
  );
}
