import { formatCount } from "../format";
import { Notice } from "../ui/Notice";
import { Select } from "../ui/Select";
import { TextField } from "../ui/TextField";
import {
  formatMarkers,
  getColumnUsage,
  getTier,
  parseMarkers,
  setColumnUsage,
  setEntry,
  setTier,
} from "./form";
import type { FormFieldsProps } from "./OptionFields";
import { replaceKeywordsWithLabels } from "./readOptionLabels";
import type { ChoiceProblem, ColumnSummary } from "./types";

const MAX_LISTED_COLUMN_COUNT = 500;
const MIN_OFFERED_TIER_COUNT = 3;
const HEADINGS = ["Column", "First values", "Read as", "Missing", "Its markers", "Use", "Tier"];
const USAGE_OPTIONS = [
  ["", "Automatic"],
  ["ignore", "Leave out"],
  ["continuous", "Continuous"],
  ["states", "A state per value"],
  ...[2, 3, 4, 5, 6, 8, 10].map((count) => [String(count), `${count} bins`] as const),
] as const;

interface Props extends FormFieldsProps {
  columns: ColumnSummary[];
  problems: ChoiceProblem[];
}

export function ColumnReview({ columns, problems, form, onChange }: Props) {
  const tiersProblem = problems.find(({ field }) => field === "tiers");
  return (
    <>
      <div className="review">
        <table>
          <thead>
            <tr>
              {HEADINGS.map((heading) => (
                <th key={heading} scope="col">
                  {heading}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {columns.slice(0, MAX_LISTED_COLUMN_COUNT).map((column) => (
              <ColumnRow
                key={column.name}
                column={column}
                problem={problems.find(({ field, key }) => field === "column" && key === column.name)}
                form={form}
                onChange={onChange}
              />
            ))}
          </tbody>
        </table>
        {columns.length > MAX_LISTED_COLUMN_COUNT && (
          <p className="hint">and {formatCount(columns.length - MAX_LISTED_COLUMN_COUNT, "more column")}</p>
        )}
      </div>
      {tiersProblem && <Notice isError>{tiersProblem.message}</Notice>}
    </>
  );
}

export function isVariable({ use }: ColumnSummary): boolean {
  return use === "states" || use === "binned" || use === "continuous";
}

function describeReading({ use, states, labels }: ColumnSummary): string {
  if (use === "continuous") return "A continuous variable";
  if (!labels.length) return "";
  return `${formatCount(states, "state")}: ${labels.join(", ")}${states > labels.length ? ", …" : ""}`;
}

function ColumnRow(props: FormFieldsProps & { column: ColumnSummary; problem?: ChoiceProblem }) {
  const { column, problem, form, onChange } = props;
  const { name, first, missing, remark } = column;
  const { choices, search } = form;
  const tierCount = Math.max((search.tiers?.length ?? 0) + 1, MIN_OFFERED_TIER_COUNT);
  const tierOptions = Array.from({ length: tierCount }, (_, index) => String(index + 1));

  async function setMarkers(text: string) {
    onChange({
      choices: { ...choices, column_missing: setEntry(choices.column_missing, name, parseMarkers(text)) },
    });
  }

  return (
    <tr className={problem ? "invalid" : isVariable(column) ? undefined : "left-out"}>
      <th scope="row">{name}</th>
      <td className="name hint">{first.join(" · ")}</td>
      <td>
        {problem ? (
          <Notice isError>{replaceKeywordsWithLabels(problem.message)}</Notice>
        ) : (
          <>
            {describeReading(column)}
            <div className="hint">{replaceKeywordsWithLabels(remark)}</div>
          </>
        )}
      </td>
      <td>{missing ? missing.toLocaleString("en") : ""}</td>
      <td className="markers">
        <TextField
          label={`Missing markers of ${name}`}
          isLabelHidden
          value={formatMarkers(new Map(Object.entries(choices.column_missing ?? {})).get(name))}
          onCommit={setMarkers}
        />
      </td>
      <td className="usage">
        <Select<string>
          label={`Use of ${name}`}
          isLabelHidden
          value={getColumnUsage(choices, name)}
          options={USAGE_OPTIONS}
          onChange={(usage) => onChange({ choices: setColumnUsage(choices, name, usage) })}
        />
      </td>
      <td className="tier">
        <Select<string>
          label={`Tier of ${name}`}
          isLabelHidden
          value={String(getTier(search.tiers, name))}
          options={[["0", "Any"], ...tierOptions]}
          onChange={(tier) =>
            onChange({ search: { ...search, tiers: setTier(search.tiers, name, Number(tier)) } })
          }
        />
      </td>
    </tr>
  );
}
