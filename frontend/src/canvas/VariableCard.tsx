import { Handle, type NodeProps, Position, useViewportStore } from "@xyflow/react";
import { Eye, Hand, Lock, Scale, TriangleAlert } from "lucide-react";
import { memo, use, useState } from "react";
import type { Variable, VariableKind } from "../api/types";
import { getVariableLabel, KIND_LABELS } from "../format";
import { useSelector } from "../state/store";
import { listTableNames } from "../temporal/names";
import { TemporalBody } from "../temporal/TemporalBody";
import { getStepVariable } from "../temporal/timeline";
import { CARD_BODIES } from "./cardBodies";
import type { CardNode } from "./useNodes";
import { useHasStateRows, ZoomLevelContext } from "./zoomLevel";

const FINDING_BADGES = {
  observe: [Eye, "observed"],
  do: [Hand, "forced"],
  likelihood: [Scale, "has a likelihood"],
  fixed: [Lock, "fixed"],
  clash: [TriangleAlert, "clashes"],
} as const;
const KIND_BADGES: Partial<Record<VariableKind, string>> = {
  "noisy-or": "or",
  "noisy-and": "and",
  "noisy-max": "max",
  deterministic: "=",
  "k-out-of-n": "k/n",
  logistic: "logit",
  equation: "=",
};
const LONG_LABEL_LENGTH = 22;
const HIGHLIGHT_TAGS = { blanket: "blanket", trail: "trail", independent: null };

/** Above this variable count, a card outside the viewport has no body, so that a query updates fewer rows. */
const BODY_CULLING_THRESHOLD = 24;

export function VariableCard(props: NodeProps<CardNode>) {
  const { data, positionAbsoluteX: left, positionAbsoluteY: top, width = 0, height = 0 } = props;
  const canCull = useSelector((state) => state.variables.size > BODY_CULLING_THRESHOLD);
  const isCulled = useViewportStore(
    ({ transform: [x, y, zoom], width: right, height: bottom }) =>
      canCull &&
      (x + zoom * left > right ||
        x + zoom * (left + width) < 0 ||
        y + zoom * top > bottom ||
        y + zoom * (top + height) < 0),
  );
  return <Card variable={data.variable} isCulled={isCulled} />;
}

const Card = memo(function Card({ variable, isCulled }: { variable: Variable; isCulled: boolean }) {
  const [hasFocus, setHasFocus] = useState(false); // keeps the body, and any text being typed in it
  const { name } = variable;
  const Body = useSelector((state) => state.model.temporal !== undefined)
    ? TemporalBody
    : CARD_BODIES[variable.plotted ? "continuous" : variable.type];
  const findingName = useSelector((state) => getStepVariable(state, variable).name);
  const zoomLevel = use(ZoomLevelContext);
  const isFar = zoomLevel !== "near";
  const hasStateRows = useHasStateRows(zoomLevel);
  const highlight = useSelector((state) => state.highlights.get(name));
  const finding = useSelector((state) =>
    state.inferenceError?.findings?.includes(findingName) ? "clash" : state.findings.get(findingName)?.kind,
  );
  const [Badge, badgeLabel] = finding
    ? FINDING_BADGES[variable.type === "decision" && finding !== "clash" ? "fixed" : finding]
    : [];
  const hasDraft = useSelector(
    (state) =>
      state.drafts.size > 0 &&
      listTableNames(state.model, name).some(
        (table) => state.drafts.has(table) && state.openTableName !== table,
      ),
  );
  const tag =
    finding === "clash"
      ? "clashes"
      : hasDraft
        ? variable.kind === "equation"
          ? "not applied"
          : "rows not applied"
        : highlight && HIGHLIGHT_TAGS[highlight];
  if (zoomLevel === "remote") {
    return (
      <div
        className="card remote"
        title={getVariableLabel(variable)}
        data-finding={finding}
        data-mark={highlight}
      />
    );
  }
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: the events bubble up from the body
    <div
      className={`card ${zoomLevel}${hasStateRows ? "" : " summary"}`}
      data-type={variable.type}
      data-finding={finding}
      data-mark={highlight}
      onFocus={() => setHasFocus(true)}
      onBlur={() => setHasFocus(false)}
    >
      {tag && !isFar && <span className="tag">{tag}</span>}
      <div className="card-head" title={[getVariableLabel(variable), variable.description].join("\n").trim()}>
        <span className={getVariableLabel(variable).length > LONG_LABEL_LENGTH ? "name long" : "name"}>
          {getVariableLabel(variable)}
        </span>
        {KIND_BADGES[variable.kind] && !isFar && (
          <span className="kind" title={variable.definition?.fields?.[0] ?? KIND_LABELS[variable.kind]}>
            {KIND_BADGES[variable.kind]}
          </span>
        )}
        {Badge && <Badge size={14} aria-label={badgeLabel} />}
      </div>
      {(!isCulled || hasFocus) && <Body variable={variable} isSummary={!hasStateRows} />}
      {hasStateRows && (
        <Handle type="source" position={Position.Bottom} title="Drag to another variable to add an arc" />
      )}
    </div>
  );
});
