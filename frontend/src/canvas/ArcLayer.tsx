// Draws all arcs in one SVG. React Flow's edges use one SVG each, and connect handles instead of boxes.

import { useViewportStore, ViewportPortal } from "@xyflow/react";
import { memo, use, useMemo } from "react";
import { useShallow } from "zustand/shallow";
import { ArcLegend } from "../learning/ArcLegend";
import { formatSupport, indexSupport } from "../learning/bootstrap";
import { useBootstrap } from "../learning/useBootstrap";
import { selectArc } from "../state/selection";
import { useSelector, useWorkbenchStore } from "../state/store";
import { useRequest } from "../state/useRequest";
import { isHybrid } from "../state/variables";
import { computeArcPaths } from "./arcPaths";
import { type Box, getVariableBox, LARGE_NETWORK_THRESHOLD } from "./geometry";
import { ZoomLevelContext } from "./zoomLevel";

const [MIN_STROKE_WIDTH, HIGHLIGHT_STROKE_WIDTH, MAX_STROKE_WIDTH] = [1.25, 3.5, 7];
const STROKE_SCALES = { near: 1, far: 2, remote: 4 };
const MAX_DRAWN_ARC_COUNT = 6000; // above this, only the arcs of selected variables are drawn
const DENSE_ARC_COUNT = 150;
const CULLING_GRID_SIZE = 400;

const getArcKey = (parent: string, child: string) => JSON.stringify([parent, child]);

export const ArcLayer = memo(function ArcLayer() {
  const { bootstrap, getStrength } = useArcStrengths();
  const arcs = useArcs(getStrength);
  const isCulled =
    useSelector((state) => state.variables.size > LARGE_NETWORK_THRESHOLD) &&
    use(ZoomLevelContext) === "near";
  // The viewport bounds, rounded outwards to a grid so that most pan events cause no re-render.
  const [left, top, right, bottom] = useViewportStore(
    useShallow(({ transform: [x, y, zoom], width, height }): [number, number, number, number] => {
      const snapToGrid = (round: typeof Math.ceil, pixels: number) =>
        isCulled ? round(pixels / zoom / CULLING_GRID_SIZE) * CULLING_GRID_SIZE : 0;
      return [
        snapToGrid(Math.floor, -x),
        snapToGrid(Math.floor, -y),
        snapToGrid(Math.ceil, width - x),
        snapToGrid(Math.ceil, height - y),
      ];
    }),
  );
  const visibleBox = {
    x: (left + right) / 2,
    y: (top + bottom) / 2,
    width: right - left,
    height: bottom - top,
  };
  return (
    <>
      {getStrength && arcs.length > 0 && <ArcLegend bootstrap={bootstrap} />}
      <ViewportPortal>
        <svg className={arcs.length > DENSE_ARC_COUNT ? "arcs dense" : "arcs"} aria-hidden="true">
          {arcs
            .filter(({ source, target }) => !isCulled || intersectsBox(source, target, visibleBox))
            .map(({ element }) => element)}
        </svg>
      </ViewportPortal>
    </>
  );
});

/** Return whether the segment between the centers of `a` and `b` intersects the third box. */
function intersectsBox(a: Box, b: Box, { x, y, width, height }: Box): boolean {
  const [dx, dy] = [b.x - a.x, b.y - a.y];
  const [offsetX, offsetY] = [(a.x + b.x) / 2 - x, (a.y + b.y) / 2 - y];
  return (
    2 * Math.abs(offsetX) <= width + Math.abs(dx) &&
    2 * Math.abs(offsetY) <= height + Math.abs(dy) &&
    2 * Math.abs(offsetX * dy - offsetY * dx) <= width * Math.abs(dy) + height * Math.abs(dx)
  );
}

type StrengthLookup = (parent: string, child: string) => { strength: number; label?: string } | undefined;

/** Return the strengths that the arcs show: from the bootstrap, or else each parent's influence, or none. */
function useArcStrengths() {
  const showsStrengths = useSelector((state) => state.showsStrengths);
  const bootstrap = useBootstrap();
  const hasTables = useSelector((state) => showsStrengths && !isHybrid(state.variables));
  const { data } = useRequest("strengths", hasTables && !bootstrap?.isShown ? {} : null);
  const getStrength = useMemo((): StrengthLookup | null => {
    if (!showsStrengths || !(bootstrap || data)) return null;
    if (!bootstrap?.isShown) {
      const influences = new Map(data?.arcs.map((arc) => [getArcKey(arc.parent, arc.child), arc]));
      return (parent, child) => influences.get(getArcKey(parent, child));
    }
    const getSupport = indexSupport(bootstrap);
    return (parent, child) => {
      const support = getSupport(parent, child);
      return support && { strength: support.strength, label: formatSupport(support.strength) };
    };
  }, [showsStrengths, bootstrap, data]);
  return { bootstrap, getStrength };
}

function useArcs(getStrength: StrengthLookup | null) {
  const state = useSelector(
    useShallow(({ variables, positions, pendingPositions, isCompact, selection, selectedArc, trail }) => {
      return { variables, positions, pendingPositions, isCompact, selection, selectedArc, trail };
    }),
  );
  const unsettledArcs = useSelector(({ model }) => model.unsettled);
  const intervenedNames = useSelector(
    useShallow(({ findings }) => [...findings.keys()].filter((name) => findings.get(name)?.kind === "do")),
  );
  const scale = STROKE_SCALES[use(ZoomLevelContext)];

  return useMemo(() => {
    const { variables, selection, selectedArc, trail } = state;
    const unsettled = new Set(unsettledArcs.map((arc) => getArcKey(...arc)));
    const highlighted = new Set(
      trail
        .slice(1)
        .flatMap((name, index) => [getArcKey(name, trail[index] ?? ""), getArcKey(trail[index] ?? "", name)]),
    );
    if (selectedArc) highlighted.add(getArcKey(...selectedArc));
    const boxes = new Map([...variables].map(([name, variable]) => [name, getVariableBox(variable, state)]));
    // Skip obstacle avoidance in large networks, where few arcs have an unobstructed route.
    const obstacles = boxes.size > LARGE_NETWORK_THRESHOLD ? [] : [...boxes.values()];
    const selectedNames = new Set(selection);
    const arcs = [...variables.values()].flatMap(({ name, parents }) =>
      parents.map((parent) => [parent, name] as const),
    );

    return arcs.flatMap(([parent, child]) => {
      const [source, target] = [boxes.get(parent), boxes.get(child)];
      const touchesSelection = selectedNames.has(parent) || selectedNames.has(child);
      if (!source || !target || (arcs.length > MAX_DRAWN_ARC_COUNT && !touchesSelection)) return [];
      const key = getArcKey(parent, child);
      const { strength = 0, label } = getStrength?.(parent, child) ?? {};
      const strengthWidth = MIN_STROKE_WIDTH + (MAX_STROKE_WIDTH - MIN_STROKE_WIDTH) * strength;
      const strokeWidth = scale * Math.max(strengthWidth, highlighted.has(key) ? HIGHLIGHT_STROKE_WIDTH : 0);
      const classNames = [
        (highlighted.has(key) || (touchesSelection && selection.length === 1)) && "highlighted",
        unsettled.has(key) && "unsettled",
        variables.get(child)?.type === "decision" && "information",
        intervenedNames.includes(child) && "cut",
      ];
      const props = { parent, child, label, strokeWidth, className: classNames.filter(Boolean).join(" ") };
      const paths = computeArcPaths(source, target, strokeWidth, obstacles);
      return { source, target, element: <ArcShape key={key} {...props} {...paths} /> };
    });
  }, [state, unsettledArcs, intervenedNames, getStrength, scale]);
}

interface ArcProps {
  parent: string;
  child: string;
  className: string;
  strokeWidth: number;
  line: string;
  head: string;
  midpoint: string;
  label?: string;
}

const ArcShape = memo(function ArcShape(props: ArcProps) {
  const { parent, child, className, strokeWidth, line, head, midpoint, label } = props;
  const store = useWorkbenchStore();
  if (use(ZoomLevelContext) === "remote")
    return <path className={`arc remote ${className}`} d={line} strokeWidth={strokeWidth} />;
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: the side panel lists each variable's arcs as buttons
    <g
      className={`arc ${className}`}
      onClick={(event) => {
        event.stopPropagation();
        selectArc(store, [parent, child]);
      }}
    >
      <path className="hit-area" d={line} />
      <path className="line" d={line} strokeWidth={strokeWidth} />
      <path className="head" d={head} />
      {label && <text transform={`translate(${midpoint})`}>{label}</text>}
    </g>
  );
});
