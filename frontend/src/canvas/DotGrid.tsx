// React Flow's background is an SVG pattern. Without a GPU, rasterizing that costs more than all the cards.

import { useViewportStore } from "@xyflow/react";
import { memo, useMemo } from "react";

const [SPACING, DOT_SIZE] = [24, 0.8]; // at zoom 1, in pixels

/** The dots behind the cards, as one dashed line for each row. */
export const DotGrid = memo(function DotGrid() {
  const { transform, width, height } = useViewportStore();
  const [x, y, zoom] = transform;
  const [spacing, size] = [SPACING * zoom, DOT_SIZE * zoom];
  const rows = useMemo(
    () =>
      Array.from({ length: Math.ceil(height / spacing) + 2 }, (_, row) => (
        <line key={row} x1={-spacing} x2={width + spacing} y1={row * spacing} y2={row * spacing} />
      )),
    [width, height, spacing],
  );
  return (
    <svg className="react-flow__background react-flow__container" aria-hidden="true">
      <g
        transform={`translate(${x % spacing} ${y % spacing})`}
        strokeWidth={size}
        strokeDasharray={`${size} ${spacing - size}`}
      >
        {rows}
      </g>
    </svg>
  );
});
