import { TriangleAlert } from "lucide-react";
import { type ClipboardEvent, type FocusEvent, type KeyboardEvent, useRef, useState } from "react";
import type { BalanceMode, Rows, TablePage, VariableKind } from "../api/types";
import { formatCellValue, getStateLabel, getVariableLabel } from "../format";
import { enqueueRequest } from "../state/document";
import { submitDraft } from "../state/draftRequests";
import { dropRowErrors, setDraft } from "../state/drafts";
import { closeTable } from "../state/selection";
import { useSelector, useWorkbenchStore } from "../state/store";
import { reportFailure, showToast } from "../state/toasts";
import { isGate } from "../state/variables";
import { Notice } from "../ui/Notice";
import { DraftButton } from "./DraftControls";
import { useFocusRequest } from "./Drawer";
import { type Pagination, ParentFilter } from "./pagination";

interface TableGridProps {
  page: TablePage;
  pagination: Pagination;
}

export function TableGrid({ page, pagination }: TableGridProps) {
  const store = useWorkbenchStore();
  const draftEditor = useDraftEditor(page);
  const { draft, draftRows, appliedRows, updateCells, submitRows } = draftEditor;
  const rowErrors = new Map(draft?.error?.rows?.map((row) => [row.index, row]));
  const variables = useSelector((state) => state.variables);
  const bodyRef = useRef<HTMLTableSectionElement>(null);

  useFocusRequest(() => bodyRef.current?.querySelector("input")?.focus());

  /** A gate's row is labelled with a cause and its state, and a table's with a state of each parent. */
  function getRowLabel(labels: string[], index: number): string {
    const parent = variables.get((isGate(page) ? labels[0] : page.headings[index]) ?? "");
    if (parent && isGate(page) && index === 0) return getVariableLabel(parent);
    return getStateLabel(parent, labels[index] ?? "");
  }

  function onPaste(event: ClipboardEvent, row: number, column: number) {
    const text = event.clipboardData.getData("text/plain");
    // A single number uses the browser's default paste.
    if (!/[\s;]|,.*,|\..*,/.test(text.trim())) return;
    event.preventDefault();
    if (draftEditor.isReadOnly) return;
    // Enqueue the paste, so that an immediately following save waits for it.
    const task = enqueueRequest(store, async () => {
      const request = { variable: page.variable, where: pagination.where, text, row, column };
      const { rows, notes } = await store.transport.call("paste", request);
      updateCells(rows);
      for (const note of notes) showToast(store, note);
      submitRows("refuse");
    });
    reportFailure(store, task);
  }

  // While the focus stays in the row, require a sum of exactly 1: rescaling would alter a partly typed row.
  function onBlur(event: FocusEvent) {
    if (!draft || draftEditor.isOutdated) return;
    submitRows(event.target.closest("tr")?.contains(event.relatedTarget) ? "exact" : "refuse");
  }

  function onKeyDown(event: KeyboardEvent<HTMLInputElement>, row: number) {
    const cells = [...(event.currentTarget.closest("tbody")?.querySelectorAll("input") ?? [])];
    const offset = { ArrowDown: page.columns.length, ArrowUp: -page.columns.length, Enter: 1 }[event.key];
    if (event.key === "Escape")
      void draftEditor.discardRow(row).then((wasDiscarded) => wasDiscarded || closeTable(store));
    if (offset === undefined || event.nativeEvent.isComposing) return;
    event.preventDefault();
    const nextCell = cells[cells.indexOf(event.currentTarget) + offset];
    if (nextCell) nextCell.focus();
    else submitRows("refuse");
  }

  return (
    <>
      <div className="grid">
        <table>
          <thead>
            <tr>
              {page.headings.map((heading) => (
                <th key={heading} scope="col" className="parent">
                  {isGate(page) ? (
                    heading
                  ) : (
                    <ParentFilter name={heading} pagination={pagination} rowCount={page.matching} />
                  )}
                </th>
              ))}
              {page.columns.map((state) => (
                <th key={state} scope="col" title={state}>
                  {getStateLabel(variables.get(page.variable), state)}
                </th>
              ))}
              <td />
            </tr>
          </thead>
          <tbody ref={bodyRef}>
            {page.rows.map(({ index, labels, values }) => (
              <tr key={index}>
                {page.headings.map((heading, headingIndex) => (
                  <th key={heading} scope="row" title={labels[headingIndex]}>
                    {getRowLabel(labels, headingIndex)}
                  </th>
                ))}
                {page.columns.map((state, column) => (
                  <td
                    key={state}
                    style={{
                      backgroundSize: `${page.probabilities ? 100 * (values[column] ?? 0) : 0}% 100%`,
                    }}
                  >
                    <input
                      aria-label={labels.length ? `${state} given ${labels.join(", ")}` : state}
                      aria-invalid={rowErrors.has(index)}
                      data-untouched={typeof draftRows[index]?.[column] !== "string"}
                      inputMode={page.probabilities ? "decimal" : "text"} // a decimal keypad may have no minus sign
                      readOnly={draftEditor.isReadOnly}
                      value={
                        draftRows[index]?.[column] ??
                        appliedRows[index]?.[column] ??
                        formatCellValue(values[column] ?? 0)
                      }
                      onChange={({ target }) =>
                        updateCells({
                          [index]: values.map((_, cellIndex) => (cellIndex === column ? target.value : null)),
                        })
                      }
                      onFocus={({ target }) => target.select()}
                      onBlur={onBlur}
                      onKeyDown={(event) => onKeyDown(event, index)}
                      onPaste={(event) => onPaste(event, index, column)}
                    />
                  </td>
                ))}
                <td className="sum" title={rowErrors.get(index)?.problem}>
                  {rowErrors.has(index) && <RowWarning page={page} sum={rowErrors.get(index)?.sum} />}
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <DraftBar page={page} draftEditor={draftEditor} />
    </>
  );
}

function RowWarning({ page, sum }: { page: TablePage; sum: number | null | undefined }) {
  const problem = page.probabilities ? "not a probability" : "invalid";
  return (
    <>
      <TriangleAlert size={13} />{" "}
      {page.sums_to_one && typeof sum === "number" ? `sums to ${formatCellValue(sum)}` : problem}
    </>
  );
}

function getEditingHint({ kind, order }: TablePage): string | undefined {
  const hints: Partial<Record<VariableKind, string>> = {
    table:
      "Type numbers such as 0.3, 30% or 1/3, or paste from a spreadsheet. They apply once every row sums to 1.",
    utility:
      "Type or paste any numbers. Costs are negative. A column with × is the weight of another utility.",
    gaussian: "The mean is the intercept plus each coefficient times its parent. std is that of the noise.",
    logistic: `The log-odds of a state against ${order[0]} are its intercept plus each coefficient times its parent.`,
    deterministic: "Each row has a 1 under its outcome. Any other numbers make this a table.",
    "noisy-or": `The chance that each cause alone makes it ${order[1]}. The leak stands for every other cause.`,
    "noisy-and": `The chance that each condition alone prevents ${order[1]}. The leak stands for every other obstacle.`,
    "noisy-max":
      "What each cause alone would produce; the most severe wins. The leak stands for every other cause.",
  };
  return hints[kind];
}

/** The footer of the grid: an editing hint, or the draft's error with the actions that resolve it. */
function DraftBar({ page, draftEditor }: { page: TablePage; draftEditor: DraftEditor }) {
  const { draft, isOutdated, submitRows, discardDraft } = draftEditor;
  const discardButton = (
    <DraftButton variant="quiet" onClick={discardDraft}>
      Discard
    </DraftButton>
  );
  if (!draft?.error && !isOutdated) {
    return (
      <footer className="draft-bar">
        <p className="hint grow">{getEditingHint(page)}</p>
        {draft && <DraftButton onClick={() => submitRows("refuse")}>Apply</DraftButton>}
        {draft && discardButton}
      </footer>
    );
  }
  const rows = draft?.error?.rows;
  const canBalance = !isOutdated && page.sums_to_one && rows?.every((row) => row.sum !== null);
  const hasUneditedCells = rows?.every((row) => draft?.rows[row.index]?.includes(null));
  return (
    <footer className="draft-bar">
      <Notice isError>
        {isOutdated
          ? "The table's rows or columns have changed since you typed in it. Undo that change to get the typed numbers back."
          : `Not applied yet. ${draft?.error?.message}`}
      </Notice>
      {canBalance && hasUneditedCells && (
        <DraftButton
          title="Keep what you typed, and scale the row's other numbers"
          onClick={() => submitRows("complete")}
        >
          Adjust the rest
        </DraftButton>
      )}
      {canBalance && (
        <DraftButton title="Scale each row to sum to 1" onClick={() => submitRows("normalise")}>
          Normalise
        </DraftButton>
      )}
      {!isOutdated && !rows && <DraftButton onClick={() => submitRows("refuse")}>Try again</DraftButton>}
      {discardButton}
    </footer>
  );
}

/** Return the draft of the table in `page`, with the actions that edit, submit and discard it. */
function useDraftEditor(page: TablePage) {
  const store = useWorkbenchStore();
  const { variable, digest } = page;
  const draft = useSelector((state) => state.drafts.get(variable));
  const currentDigest = useSelector((state) => state.variables.get(variable)?.digest);
  // Rows that were just applied, displayed until the refetched page replaces the outdated one.
  const [applied, setApplied] = useState<{ page: TablePage; rows: Rows }>();
  const getLatestDraft = () => store.getState().drafts.get(variable);

  function updateCells(rows: Rows) {
    const previous = getLatestDraft() ?? { digest, rows: {} };
    if (previous.digest !== digest) throw new Error("The table's rows or columns have changed. Paste again.");
    const merged = Object.entries(rows).map(([index, cells]) => [
      index,
      cells.map((cell, column) => cell ?? previous.rows[Number(index)]?.[column] ?? null),
    ]);
    const error = dropRowErrors(previous.error, rows);
    setDraft(store, variable, { digest, rows: { ...previous.rows, ...Object.fromEntries(merged) }, error });
  }

  function submitRows(balance: BalanceMode) {
    void submitDraft(store, variable, balance, (rows) => setApplied({ page, rows }));
  }

  /** Discard the draft of row `index`, after all queued requests. Resolve to false if it had none. */
  function discardRow(index: number): Promise<boolean> {
    return enqueueRequest(store, async () => {
      const previous = getLatestDraft();
      if (!previous?.rows[index] || previous.digest !== digest) return false;
      const { [index]: _, ...rows } = previous.rows;
      setDraft(store, variable, { digest, rows });
      submitRows("refuse"); // the remaining rows may now be valid
      return true;
    });
  }

  const isOutdated = draft !== undefined && draft.digest !== currentDigest;
  return {
    draft,
    isOutdated,
    isReadOnly: isOutdated || digest !== currentDigest,
    draftRows: draft?.digest === digest ? draft.rows : {},
    appliedRows: applied?.page === page ? applied.rows : {},
    updateCells,
    submitRows,
    discardRow,
    discardDraft: () => setDraft(store, variable, null),
  };
}

type DraftEditor = ReturnType<typeof useDraftEditor>;
