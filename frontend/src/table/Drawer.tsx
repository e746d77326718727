import { X } from "lucide-react";
import { type ReactNode, useEffect, useEffectEvent } from "react";
import type { Variable } from "../api/types";
import { getVariableLabel } from "../format";
import { closeTable } from "../state/selection";
import { useSelector, useWorkbenchStore } from "../state/store";
import { IconButton } from "../ui/Button";

interface Props {
  variable: Variable;
  /** The controls in the header, between the heading and the close button. */
  controls: ReactNode;
  children: ReactNode;
}

/** The frame that every editor of a variable's distribution has. */
export function Drawer({ variable, controls, children }: Props) {
  const store = useWorkbenchStore();
  return (
    <section className="drawer" aria-label={`Numbers of ${variable.name}`}>
      <header>
        <h2>{getVariableLabel(variable)}</h2>
        {controls}
        <IconButton icon={X} label="Close the table" onClick={() => closeTable(store)} />
      </header>
      {children}
    </section>
  );
}

/** Call `focus` when `openTable` requests that the editor's first control take the focus. */
export function useFocusRequest(focus: () => void): void {
  const store = useWorkbenchStore();
  const shouldFocus = useSelector((state) => state.shouldFocusCell);
  const onRequest = useEffectEvent(focus);
  useEffect(() => {
    if (!shouldFocus) return;
    onRequest();
    store.setState({ shouldFocusCell: false });
  }, [store, shouldFocus]);
}
