import type { Box } from "./geometry";

interface Vector {
  x: number;
  y: number;
}

interface ArcPaths {
  line: string;
  head: string;
  /** Formatted like the paths, so that all three can be compared as props of a memoised component. */
  midpoint: string;
}

const [LOOP_WIDTH, LOOP_HALF_HEIGHT] = [52, 16];
const BEND_OFFSETS = [0, ...[50, 110, 180, 260, 350, 450, 560, 700].flatMap((bend) => [bend, -bend])];
const CURVE_SAMPLE_COUNT = 32;
const OBSTACLE_MARGIN = 6;

/**
 * Return the SVG paths and the midpoint of an arrow from `source` to `target`: the quadratic Bézier curve with
 * the smallest bend that avoids the other `boxes`. If none does, it has the smallest bend from `minBend` up.
 */
export function computeArcPaths(
  source: Box,
  target: Box,
  strokeWidth: number,
  boxes: Box[],
  minBend = 0,
): ArcPaths {
  const length = Math.hypot(target.x - source.x, target.y - source.y) || 1;
  const createCurve = (bend: number) => {
    const control = {
      x: (source.x + target.x) / 2 - (bend * (target.y - source.y)) / length,
      y: (source.y + target.y) / 2 + (bend * (target.x - source.x)) / length,
    };
    return bend
      ? { start: getBoundaryPoint(source, control), control, end: getBoundaryPoint(target, control) }
      : getStraightCurve(source, target);
  };
  const obstacles = boxes.filter((box) => box !== source && box !== target);
  const bend =
    BEND_OFFSETS.find(
      (offset) => Math.abs(offset) >= minBend && avoidsObstacles(createCurve(offset), obstacles),
    ) ?? minBend;
  const { start, control, end } = createCurve(bend);
  const { base, head } = computeArrowhead(control, end, strokeWidth);
  return {
    line: `M${formatPoint(start)}${bend ? `Q${formatPoint(control)} ` : "L"}${base}`,
    head,
    midpoint: formatPoint({
      x: (start.x + 2 * control.x + end.x) / 4,
      y: (start.y + 2 * control.y + end.y) / 4,
    }),
  };
}

/** Return the SVG paths and the midpoint of an arrow from the right side of `box` back to it. */
export function computeLoopPaths({ x, y, width }: Box, strokeWidth: number): ArcPaths {
  const right = x + width / 2;
  const getPoint = (dx: number, dy: number) => ({ x: right + dx * LOOP_WIDTH, y: y + dy * LOOP_HALF_HEIGHT });
  const { base, head } = computeArrowhead(getPoint(1, 2), getPoint(0, 1), strokeWidth);
  const [start, ...controls] = [getPoint(0, -1), getPoint(1, -2), getPoint(1, 2)].map(formatPoint);
  return { line: `M${start}C${controls.join(" ")} ${base}`, head, midpoint: formatPoint(getPoint(0.8, 0)) };
}

/** Return the path of a head that points from `control` to `end`, and the point at which its line ends. */
function computeArrowhead(control: Vector, end: Vector, strokeWidth: number): { base: string; head: string } {
  const tangentLength = Math.hypot(end.x - control.x, end.y - control.y) || 1;
  const [dx, dy] = [(end.x - control.x) / tangentLength, (end.y - control.y) / tangentLength];
  const formatOffsetPoint = (distance: number, lateralOffset = 0) =>
    formatPoint({
      x: end.x - dx * distance - dy * lateralOffset,
      y: end.y - dy * distance + dx * lateralOffset,
    });
  const [headLength, headHalfWidth] = [10 + 1.3 * strokeWidth, 3.2 + 0.8 * strokeWidth];
  return {
    base: formatOffsetPoint(headLength - 1),
    head: `M${formatOffsetPoint(2)}L${formatOffsetPoint(headLength, headHalfWidth)}L${formatOffsetPoint(headLength, -headHalfWidth)}Z`,
  };
}

function getStraightCurve(source: Box, target: Box) {
  const [start, end] = [getBoundaryPoint(source, target), getBoundaryPoint(target, source)];
  return { start, control: { x: (start.x + end.x) / 2, y: (start.y + end.y) / 2 }, end };
}

/** Return the point where the ray from the center of `box` to `target` leaves the box. */
function getBoundaryPoint(box: Box, target: Vector): Vector {
  const [dx, dy] = [target.x - box.x, target.y - box.y];
  const fraction = Math.min(box.width / 2 / Math.abs(dx), box.height / 2 / Math.abs(dy), 1);
  return { x: box.x + dx * fraction, y: box.y + dy * fraction };
}

function avoidsObstacles(
  { start, control, end }: Record<"start" | "control" | "end", Vector>,
  obstacles: Box[],
): boolean {
  for (let step = 1; step < CURVE_SAMPLE_COUNT && obstacles.length; step++) {
    const t = step / CURVE_SAMPLE_COUNT;
    const getCoordinate = (axis: keyof Vector) =>
      (1 - t) ** 2 * start[axis] + 2 * t * (1 - t) * control[axis] + t ** 2 * end[axis];
    const [x, y] = [getCoordinate("x"), getCoordinate("y")];
    const containsPoint = (box: Box) =>
      Math.abs(x - box.x) < box.width / 2 + OBSTACLE_MARGIN &&
      Math.abs(y - box.y) < box.height / 2 + OBSTACLE_MARGIN;
    if (obstacles.some(containsPoint)) return false;
  }
  return true;
}

function formatPoint({ x, y }: Vector): string {
  return `${x.toFixed(1)} ${y.toFixed(1)}`;
}
