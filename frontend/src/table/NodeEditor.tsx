import type { ComponentType } from "react";
import type { Variable, VariableKind } from "../api/types";
import { EquationEditor } from "../continuous/EquationEditor";
import { KOutOfNEditor } from "../continuous/KOutOfNEditor";
import { DecisionEditor } from "../decisions/DecisionEditor";
import { useSelector } from "../state/store";
import { TableEditor } from "./TableEditor";

/** The kinds that have an editor of their own, which renders a `Drawer`. The others are edited as a grid. */
const EDITORS: Partial<Record<VariableKind, ComponentType<{ variable: Variable }>>> = {
  decision: DecisionEditor,
  equation: EquationEditor,
  "k-out-of-n": KOutOfNEditor,
};

export function NodeEditor({ name }: { name: string }) {
  const variable = useSelector((state) => state.variables.get(name));
  if (!variable) return null;
  const Editor = EDITORS[variable.kind] ?? TableEditor;
  return <Editor variable={variable} />;
}
