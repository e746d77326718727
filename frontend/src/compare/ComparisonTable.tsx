import { TriangleAlert, X } from "lucide-react";
import { useState } from "react";
import { formatCount, formatPercent, formatPercentValue, formatSignificant } from "../format";
import { IconButton } from "../ui/Button";
import { Meter } from "../ui/Meter";
import { VariableLink } from "../ui/VariableLink";
import {
  computeDifference,
  getFailureLabel,
  type RowGroup,
  type ScenarioColumn,
  selectTopRows,
} from "./comparisonRows";

const COLLAPSED_ROW_COUNT = 5;

interface Props {
  columns: ScenarioColumn[];
  baselineIndex: number;
  onRemoveTarget: (name: string) => void;
}

/** A column for each scenario, and a group of rows for each target. */
export function ComparisonTable({ groups, ...props }: Props & { groups: RowGroup[] }) {
  return (
    <div className="comparison">
      <table aria-label="Comparison">
        <thead>
          <tr>
            <td />
            {props.columns.map((column, index) => (
              <th key={column.id} scope="col" title={column.name}>
                <div className="name">{column.name}</div>
                {column.result?.error ? (
                  <div className="failure">
                    <TriangleAlert size={11} /> {getFailureLabel(column)}
                  </div>
                ) : (
                  <div className="hint">
                    {index === props.baselineIndex
                      ? "baseline"
                      : formatCount(column.findings.size, "finding")}
                  </div>
                )}
              </th>
            ))}
          </tr>
        </thead>
        {groups.map((group) => (
          <TargetRows key={group.variable?.name ?? ""} group={group} {...props} />
        ))}
      </table>
    </div>
  );
}

function TargetRows({ group, columns, baselineIndex, onRemoveTarget }: Props & { group: RowGroup }) {
  const [isExpanded, setExpanded] = useState(false);
  const { variable, label, isProbability, areEstimates } = group;
  const topRows = selectTopRows(group.rows, COLLAPSED_ROW_COUNT);
  return (
    <tbody>
      <tr>
        <th colSpan={columns.length + 1} scope="rowgroup">
          <div className="row tight">
            {variable ? <VariableLink name={variable.name} /> : label}
            {variable && (
              <IconButton
                icon={X}
                label={`Remove the target ${label}`}
                onClick={() => onRemoveTarget(variable.name)}
              />
            )}
          </div>
        </th>
      </tr>
      {(isExpanded ? group.rows : topRows).map(({ label, values }) => (
        <tr key={label}>
          <th scope="row" title={label}>
            {label.split(/(?<=_)(?!_)/).flatMap((word, index) => [index > 0 && <wbr key={index} />, word])}
          </th>
          {columns.map(({ id }, index) => (
            <ValueCell
              key={id}
              value={values[index]}
              baseline={index === baselineIndex ? undefined : values[baselineIndex]}
              isProbability={isProbability}
              isEstimate={areEstimates[index]}
              isBaselineEstimate={areEstimates[baselineIndex]}
            />
          ))}
        </tr>
      ))}
      {topRows.length < group.rows.length && (
        <tr>
          <td colSpan={columns.length + 1} className="expander">
            <button type="button" className="link" onClick={() => setExpanded(!isExpanded)}>
              {isExpanded ? "Show the most probable states" : `Show all ${group.rows.length} states`}
            </button>
          </td>
        </tr>
      )}
    </tbody>
  );
}

function ValueCell(props: {
  value: number | undefined;
  baseline: number | undefined;
  isProbability: boolean;
  isEstimate?: boolean;
  isBaselineEstimate?: boolean;
}) {
  const { value, baseline, isProbability, isEstimate, isBaselineEstimate } = props;
  if (value === undefined) return <td className="hint">–</td>;
  const difference = computeDifference(value, baseline);
  const formatDifference = (signed: number) =>
    (signed > 0 ? "+" : "−") +
    (isProbability ? formatPercentValue(Math.abs(signed)) : formatSignificant(Math.abs(signed), 3));
  return (
    <td>
      <div className="value">
        {isEstimate && "≈"}
        {isProbability ? formatPercent(value) : formatSignificant(value, 5).replace(/^-/, "−")}
      </div>
      {difference !== undefined && (
        <div className="difference">
          {(isEstimate || isBaselineEstimate) && "≈"}
          {difference ? formatDifference(difference) : "±0"}
        </div>
      )}
      {isProbability && <Meter fraction={value} marker={baseline} />}
    </td>
  );
}
