import { ViewportPortal } from "@xyflow/react";
import { useShallow } from "zustand/shallow";
import { computeArcPaths, computeLoopPaths } from "../canvas/arcPaths";
import { getVariableBox, LARGE_NETWORK_THRESHOLD } from "../canvas/geometry";
import { selectArc } from "../state/selection";
import { useSelector, useWorkbenchStore } from "../state/store";

const STROKE_WIDTH = 1.25;
const MIN_BEND = 110; // keeps an arc apart from a straight one between the same variables
const LABEL_HEIGHT = 18;
const LABEL_CHARACTER_WIDTH = 5.6;

/** The arcs between steps, labelled with their lags. A click selects the one with the shortest lag. */
export function TemporalArcLayer() {
  const store = useWorkbenchStore();
  const arcs = useSelector(({ model }) => model.temporal?.arcs);
  const state = useSelector(
    useShallow(({ variables, positions, pendingPositions, isCompact, selection, selectedArc }) => {
      return { variables, positions, pendingPositions, isCompact, selection, selectedArc };
    }),
  );
  if (!arcs) return null;
  const { variables, selection, selectedArc } = state;
  const boxes = new Map([...variables].map(([name, variable]) => [name, getVariableBox(variable, state)]));
  const obstacles = boxes.size > LARGE_NETWORK_THRESHOLD ? [] : [...boxes.values()];
  return (
    <ViewportPortal>
      <svg className="arcs" aria-hidden="true">
        {arcs.map(({ parent, child, lags }) => {
          const [source, target] = [boxes.get(parent), boxes.get(child)];
          if (!source || !target) return null;
          const { line, head, midpoint } =
            source === target
              ? computeLoopPaths(source, STROKE_WIDTH)
              : computeArcPaths(source, target, STROKE_WIDTH, obstacles, MIN_BEND);
          const parentNames = lags.map((lag) => (lag ? `${parent}[t-${lag}]` : parent));
          const label = lags.map((lag) => (lag ? `t−${lag}` : "initial")).join(", ");
          const width = LABEL_CHARACTER_WIDTH * label.length + 12;
          const isHighlighted =
            (selectedArc?.[1] === child && parentNames.includes(selectedArc[0])) ||
            (selection.length === 1 && (selection[0] === parent || selection[0] === child));
          return (
            // biome-ignore lint/a11y/noStaticElementInteractions: the side panel lists each variable's parents
            <g
              key={JSON.stringify([parent, child])}
              className={isHighlighted ? "arc temporal highlighted" : "arc temporal"}
              onClick={(event) => {
                event.stopPropagation();
                selectArc(store, [parentNames[0] ?? parent, child]);
              }}
            >
              <path className="hit-area" d={line} />
              <path className="line" d={line} strokeWidth={STROKE_WIDTH} />
              <path className="head" d={head} />
              <g transform={`translate(${midpoint})`}>
                <rect
                  x={-width / 2}
                  y={-LABEL_HEIGHT / 2}
                  width={width}
                  height={LABEL_HEIGHT}
                  rx={LABEL_HEIGHT / 2}
                />
                <text>{label}</text>
              </g>
            </g>
          );
        })}
      </svg>
    </ViewportPortal>
  );
}
