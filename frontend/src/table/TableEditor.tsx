import { Copy } from "lucide-react";
import type { Variable } from "../api/types";
import { formatLocalNumber } from "../format";
import { escapeCell } from "../spreadsheet";
import { submitAllDrafts } from "../state/draftRequests";
import { useWorkbenchStore } from "../state/store";
import { reportFailure, showToast } from "../state/toasts";
import { useRequest } from "../state/useRequest";
import { TableSelector } from "../temporal/TableSelector";
import { IconButton } from "../ui/Button";
import { Notice } from "../ui/Notice";
import { Drawer } from "./Drawer";
import { KindSelector } from "./KindSelector";
import { PageButtons, usePagination } from "./pagination";
import { TableGrid } from "./TableGrid";

export function TableEditor({ variable }: { variable: Variable }) {
  const store = useWorkbenchStore();
  const { name } = variable;
  const pagination = usePagination(variable);
  const { where, start, pageSize } = pagination;
  const { data: page, error } = useRequest("table", { variable: name, where, start, count: pageSize });

  async function copyRows() {
    await submitAllDrafts(store);
    const fullPage = await store.transport.call("table", {
      variable: name,
      where,
      start: 0,
      count: page?.matching ?? 0,
    });
    const draft = store.getState().drafts.get(name);
    const draftRows = draft?.digest === fullPage.digest ? draft.rows : {};
    const formatCell = (row: number, column: number, value: number) =>
      escapeCell(draftRows[row]?.[column] ?? formatLocalNumber(value));
    const lines = [
      [...fullPage.headings, ...fullPage.columns].map((label) => escapeCell(label)),
      ...fullPage.rows.map(({ index, labels, values }) => [
        ...labels.map((label) => escapeCell(label)),
        ...values.map((value, column) => formatCell(index, column, value)),
      ]),
    ];
    await navigator.clipboard.writeText(lines.map((line) => line.join("\t")).join("\n"));
    showToast(store, "Copied. Paste it into a spreadsheet, and back again when you are done.");
  }

  const controls = (
    <>
      <TableSelector alias={name} />
      {page && <KindSelector variable={variable} page={page} />}
      <span className="spacer" />
      <PageButtons pagination={pagination} rowCount={page?.matching ?? 0} />
      <IconButton icon={Copy} label="Copy the rows" onClick={() => reportFailure(store, copyRows())} />
    </>
  );
  return (
    <Drawer variable={variable} controls={controls}>
      {error && <Notice isError>{error.message}</Notice>}
      {page && <TableGrid page={page} pagination={pagination} />}
    </Drawer>
  );
}
