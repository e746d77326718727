import {
  AlignCenterHorizontal,
  AlignCenterVertical,
  AlignEndHorizontal,
  AlignEndVertical,
  AlignHorizontalSpaceBetween,
  AlignStartHorizontal,
  AlignStartVertical,
  AlignVerticalSpaceBetween,
} from "lucide-react";
import type { Arc, Point } from "../api/types";
import { useViewportActions } from "../canvas/viewport";
import { MODIFIER_KEY_LABEL } from "../shortcuts";
import { openTable, removeSelection } from "../state/selection";
import { useIsDynamic, useSelector, useWorkbenchStore } from "../state/store";
import { MenuHeading, MenuItem } from "../ui/Menu";
import { copySelection, duplicateSelection, pasteVariables } from "./clipboard";
import { arrangeSelection, reverseArc, selectAll } from "./commands";

const ARRANGEMENTS = [
  ["Align left", AlignStartVertical, "x", "start"],
  ["Align centres in a column", AlignCenterVertical, "x", "center"],
  ["Align right", AlignEndVertical, "x", "end"],
  ["Align top", AlignStartHorizontal, "y", "start"],
  ["Align centres in a row", AlignCenterHorizontal, "y", "center"],
  ["Align bottom", AlignEndHorizontal, "y", "end"],
  ["Distribute horizontally", AlignHorizontalSpaceBetween, "x", "distribute"],
  ["Distribute vertically", AlignVerticalSpaceBetween, "y", "distribute"],
] as const;

/** The commands for the selected arc or variables, or else for the canvas. New nodes go to `position`. */
export function EditMenuItems({ position }: { position?: Point }) {
  const store = useWorkbenchStore();
  const viewport = useViewportActions();
  const selection = useSelector((state) => state.selection);
  const selectedArc = useSelector((state) => state.selectedArc);
  const isEmpty = useSelector((state) => state.variables.size === 0);
  const getPosition = () => position ?? viewport.getCenterPosition();
  if (selectedArc) return <ArcItems arc={selectedArc} />;
  const commonItems = (
    <>
      <MenuItem shortcut={`${MODIFIER_KEY_LABEL}V`} onClick={() => pasteVariables(store, getPosition())}>
        Paste
      </MenuItem>
      <MenuItem shortcut={`${MODIFIER_KEY_LABEL}A`} isDisabled={isEmpty} onClick={() => selectAll(store)}>
        Select all
      </MenuItem>
    </>
  );
  const [firstName] = selection;
  if (firstName === undefined) {
    const addVariable = () => store.setState({ dialog: { kind: "variable", position: getPosition() } });
    return (
      <>
        <MenuItem shortcut="N" onClick={addVariable}>
          Add a variable…
        </MenuItem>
        {commonItems}
        <hr />
        <MenuItem isDisabled={isEmpty} onClick={viewport.arrangeNodes}>
          Arrange
        </MenuItem>
        <MenuItem shortcut="F" isDisabled={isEmpty} onClick={viewport.fitView}>
          Fit the view
        </MenuItem>
      </>
    );
  }
  return (
    <>
      {selection.length === 1 && (
        <>
          <MenuItem onClick={() => store.setState({ tab: "Inspect", isSidebarOpen: true })}>Inspect</MenuItem>
          <MenuItem shortcut="T" onClick={() => openTable(store, firstName)}>
            Edit the definition
          </MenuItem>
          <hr />
        </>
      )}
      <MenuItem shortcut={`${MODIFIER_KEY_LABEL}X`} onClick={() => copySelection(store, true)}>
        Cut
      </MenuItem>
      <MenuItem shortcut={`${MODIFIER_KEY_LABEL}C`} onClick={() => copySelection(store)}>
        Copy
      </MenuItem>
      <MenuItem shortcut={`${MODIFIER_KEY_LABEL}D`} onClick={() => duplicateSelection(store)}>
        Duplicate
      </MenuItem>
      {commonItems}
      <MenuItem shortcut="Delete" onClick={() => removeSelection(store)}>
        Delete
      </MenuItem>
      {selection.length > 1 && <MenuHeading>Align and distribute</MenuHeading>}
      {selection.length > 1 &&
        ARRANGEMENTS.map(([label, icon, axis, arrangement]) => (
          <MenuItem
            key={label}
            icon={icon}
            isDisabled={arrangement === "distribute" && selection.length < 3}
            onClick={() => arrangeSelection(store, axis, arrangement)}
          >
            {label}
          </MenuItem>
        ))}
    </>
  );
}

function ArcItems({ arc }: { arc: Arc }) {
  const store = useWorkbenchStore();
  const isDynamic = useIsDynamic();
  return (
    <>
      <MenuItem isDisabled={isDynamic} onClick={() => reverseArc(store, arc)}>
        Reverse the arc{isDynamic && " (unroll first)"}
      </MenuItem>
      <MenuItem shortcut="Delete" onClick={() => removeSelection(store)}>
        Delete the arc
      </MenuItem>
    </>
  );
}
