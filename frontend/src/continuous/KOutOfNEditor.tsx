import { useRef } from "react";
import type { Edit, Variable } from "../api/types";
import { getStateLabel, getVariableLabel } from "../format";
import { dispatchEdits, requestModelChange } from "../state/document";
import { closeTable } from "../state/selection";
import { useSelector, useWorkbenchStore } from "../state/store";
import { reportFailure } from "../state/toasts";
import { getRowStates } from "../state/variables";
import { OutdatedDraftBar } from "../table/DraftControls";
import { Drawer, useFocusRequest } from "../table/Drawer";
import { KindSelector } from "../table/KindSelector";
import { Select } from "../ui/Select";

export function KOutOfNEditor({ variable }: { variable: Variable }) {
  const store = useWorkbenchStore();
  const { name, parents, definition } = variable;
  const variables = useSelector((state) => state.variables);
  const hasDraft = useSelector((state) => state.drafts.has(name));
  const body = useRef<HTMLDivElement>(null);

  useFocusRequest(() => body.current?.querySelector("select")?.focus());

  function toggleState(parent: string, state: string) {
    // The states are read when the request is sent, so that quick clicks build on each other.
    const task = requestModelChange(store, (revision) => {
      const latest = store.getState().variables.get(name);
      const states = new Set(latest?.definition?.active_states?.[latest.parents.indexOf(parent)]);
      if (!states.delete(state)) states.add(state);
      const edit: Edit = { op: "set_k_out_of_n", variable: name, active_states: { [parent]: [...states] } };
      return store.transport.call("edit", { revision, edits: [edit] });
    });
    reportFailure(store, task);
  }

  const controls = (
    <>
      <KindSelector variable={variable} />
      <span className="spacer" />
    </>
  );
  return (
    <Drawer variable={variable} controls={controls}>
      {/* biome-ignore lint/a11y/noStaticElementInteractions: the event bubbles up from the controls */}
      <div
        ref={body}
        className="definition vote"
        onKeyDown={({ key }) => key === "Escape" && closeTable(store)}
      >
        <div className="row">
          It is <strong>{getStateLabel(variable, variable.states[1] ?? "")}</strong> if at least
          <Select
            label="k"
            isLabelHidden
            value={String(definition?.k)}
            options={Array.from({ length: parents.length + 1 }, (_, k) => String(k))}
            onChange={(k) => dispatchEdits(store, { op: "set_k_out_of_n", variable: name, k: Number(k) })}
          />
          of its {parents.length} parents are in a checked state.
        </div>
        {parents.map((parent, index) => {
          const parentVariable = variables.get(parent);
          return (
            <fieldset key={parent} className="checks" aria-label={parent}>
              <span className="name">{parentVariable && getVariableLabel(parentVariable)}</span>
              {getRowStates(variable, parentVariable).map((state) => (
                <label key={state}>
                  <input
                    type="checkbox"
                    checked={definition?.active_states?.[index]?.includes(state) ?? false}
                    onChange={() => toggleState(parent, state)}
                  />
                  {getStateLabel(parentVariable, state)}
                </label>
              ))}
            </fieldset>
          );
        })}
      </div>
      {hasDraft ? (
        <OutdatedDraftBar name={name} />
      ) : (
        <footer className="draft-bar">
          <p className="hint grow">
            {parents.length
              ? "1 makes an OR gate, and the number of parents an AND gate."
              : "Add parents first."}
          </p>
        </footer>
      )}
    </Drawer>
  );
}
