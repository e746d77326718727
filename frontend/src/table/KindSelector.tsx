import { type ComponentProps, type KeyboardEvent, useRef, useState } from "react";
import type { Conversion, TablePage, Variable, VariableKind, VariableType } from "../api/types";
import { KIND_LABELS, listStateOptions } from "../format";
import { applyLabels } from "../messages";
import { dispatchEdits, enqueueRequest } from "../state/document";
import { useIsDiagram, useIsDynamic, useWorkbenchStore, type WorkbenchStore } from "../state/store";
import { reportFailure } from "../state/toasts";
import { Select } from "../ui/Select";

const KINDS_BY_TYPE: Partial<Record<VariableType, VariableKind[]>> = {
  discrete: ["table", "noisy-or", "noisy-and", "noisy-max", "deterministic", "k-out-of-n", "logistic"],
  continuous: ["gaussian", "equation"],
  utility: ["utility", "equation"],
};
const BINARY_KINDS = ["noisy-or", "noisy-and", "k-out-of-n"];

/** Apply `conversion` immediately if no probability changes. Otherwise ask for confirmation. */
function convertVariable(store: WorkbenchStore, conversion: Conversion): void {
  const action = () => dispatchEdits(store, { op: "set_kind", ...conversion });
  const preview = enqueueRequest(store, async () => {
    const { change } = await store.transport.call("preview_kind", conversion);
    if (change === null) return action();
    const title = `Convert to ${KIND_LABELS[conversion.kind]}?`;
    store.setState({
      dialog: {
        kind: "choice",
        title,
        message: applyLabels(change, store.getState().variables),
        choices: [{ label: "Convert", action }],
      },
    });
  });
  reportFailure(store, preview);
}

export function KindSelector({ variable, page }: { variable: Variable; page?: TablePage }) {
  const store = useWorkbenchStore();
  const { name, states } = variable;
  const isDynamic = useIsDynamic();
  const { kind, order } = page ?? { kind: variable.kind, order: states };
  const isBinaryGate = (candidate: string) => candidate === "noisy-or" || candidate === "noisy-and";
  const isDiagram = useIsDiagram();
  const kindOptions = KINDS_BY_TYPE[variable.type]
    ?.filter((candidate) => states.length === 2 || !BINARY_KINDS.includes(candidate))
    .filter((candidate) => candidate !== "logistic" || !(isDynamic || isDiagram))
    .map((candidate) => [candidate, KIND_LABELS[candidate === "utility" ? "table" : candidate]] as const);
  if (!kindOptions) return null;
  const stateOptions = listStateOptions(variable);
  const setStateOrder = (newOrder: string[]) =>
    convertVariable(store, { variable: name, kind, order: newOrder });
  const getOtherStates = (state: string) => order.filter((other) => other !== state);
  return (
    <>
      <ConversionSelect
        label="Kind"
        value={kind}
        options={kindOptions}
        onChange={(newKind) => convertVariable(store, { variable: name, kind: newKind })}
      />
      {isBinaryGate(kind) && (
        <ConversionSelect
          label="Effect"
          value={order[1] ?? ""}
          options={stateOptions}
          onChange={(state) => setStateOrder([...getOtherStates(state), state])}
        />
      )}
      {kind === "noisy-max" && (
        <ConversionSelect
          label="Absent"
          value={order[0] ?? ""}
          options={stateOptions}
          onChange={(state) =>
            setStateOrder(state === order.at(-1) ? order.toReversed() : [state, ...getOtherStates(state)])
          }
        />
      )}
    </>
  );
}

type ConversionSelectProps<T extends string> = ComponentProps<typeof Select<T>>;

/** A select whose `onChange` edits the network. An option selected by keyboard is committed only on Enter. */
function ConversionSelect<T extends string>({ value, onChange, ...selectProps }: ConversionSelectProps<T>) {
  const [pendingValue, setPendingValue] = useState<T | null>(null);
  const isBrowsing = useRef(false);

  function commitValue(newValue: T) {
    setPendingValue(null);
    if (newValue !== value) onChange(newValue);
  }

  function onKeyDown(event: KeyboardEvent) {
    // Enter, Space and Alt+Down open the list, where selecting an option commits it.
    isBrowsing.current = !event.altKey && event.key !== "Enter" && event.key !== " ";
    if (event.key === "Escape") setPendingValue(null);
    if (event.key === "Enter" && pendingValue !== null) {
      event.preventDefault();
      commitValue(pendingValue);
    }
  }

  function stopBrowsing() {
    isBrowsing.current = false;
  }

  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: the events bubble up from the select
    <div
      className="row tight"
      onKeyDown={onKeyDown}
      onKeyUp={stopBrowsing}
      onPointerDown={stopBrowsing}
      onBlur={() => {
        stopBrowsing();
        setPendingValue(null);
      }}
    >
      <Select
        {...selectProps}
        value={pendingValue ?? value}
        onChange={(newValue) => (isBrowsing.current ? setPendingValue(newValue) : commitValue(newValue))}
      />
      {pendingValue !== null && pendingValue !== value && (
        <span className="hint">Press Enter to convert</span>
      )}
    </div>
  );
}
