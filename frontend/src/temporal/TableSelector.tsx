import { useSelector, useWorkbenchStore } from "../state/store";
import { Button } from "../ui/Button";
import type { TemporalTable } from "./types";

/** Switches the table editor between the tables of one variable of a dynamic network. */
export function TableSelector({ alias }: { alias: string }) {
  const store = useWorkbenchStore();
  const allTables = useSelector(({ model }) => model.temporal?.tables) ?? [];
  const drafts = useSelector((state) => state.drafts);
  const variable = allTables.find((table) => table.alias === alias)?.variable;
  const tables = allTables.filter((table) => table.variable === variable).sort((a, b) => a.step - b.step);
  if (tables.length < 2) return null;
  return (
    <fieldset className="segments table-selector" aria-label="Steps that use the table">
      {tables.map((table) => (
        <Button
          key={table.alias}
          variant="quiet"
          aria-pressed={table.alias === alias}
          onClick={() => store.setState({ openTableName: table.alias, shouldFocusCell: true })}
        >
          {describeSteps(table, tables)}
          {drafts.has(table.alias) && table.alias !== alias && " (not applied)"}
        </Button>
      ))}
    </fieldset>
  );
}

/** Describe the steps that use `table`, which is one of a variable's `tables`, in the order of their steps. */
function describeSteps({ kind, step }: TemporalTable, tables: TemporalTable[]): string {
  if (kind === "override") return `Only step ${step}`;
  const next = tables.find((other) => other.kind !== "override" && other.step > step);
  if (!next) return `From step ${step}`;
  return next.step === step + 1 ? `Step ${step}` : `Steps ${step}–${next.step - 1}`;
}
