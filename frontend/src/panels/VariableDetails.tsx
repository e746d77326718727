import { ArrowDown, ArrowRightLeft, ArrowUp, Pencil, Plus, Scale, Table2, Trash2, X } from "lucide-react";
import { memo, type SubmitEvent, useEffect, useId, useState } from "react";
import type { Variable, VariableKind } from "../api/types";
import { StateRow } from "../canvas/DiscreteBody";
import { ValueSection } from "../continuous/ValueSection";
import { OptionRow } from "../decisions/DecisionBody";
import { ConvertTypeButton } from "../decisions/DiagramDetails";
import { reverseArc } from "../editor/commands";
import { getStateLabel, getVariableLabel, KIND_LABELS, parseNumber } from "../format";
import { applyEdits, dispatchEdits } from "../state/document";
import { setFinding } from "../state/findings";
import { openTable, removeArc, removeSelection, revealVariable, selectVariables } from "../state/selection";
import { type NodeHighlight, useIsDynamic, useSelector, useWorkbenchStore } from "../state/store";
import { reportFailure } from "../state/toasts";
import { useQueryConditions, useRequest } from "../state/useRequest";
import { isChance, isGate } from "../state/variables";
import { BeliefsSection } from "../temporal/BeliefsSection";
import { getStepVariable } from "../temporal/timeline";
import { Button, IconButton } from "../ui/Button";
import { Notice } from "../ui/Notice";
import { RequestResult } from "../ui/RequestResult";
import { Section } from "../ui/Section";
import { Select } from "../ui/Select";
import { StateName } from "../ui/StateName";
import { TextField } from "../ui/TextField";
import { useSubmit } from "../ui/useSubmit";
import { VariableLink, VariableLinkList } from "../ui/VariableLink";

const ROLE_OPTIONS = [["", "None"], "fault", "observation", "auxiliary"] as const;
const DEFINITION_NOUNS: Partial<Record<VariableKind, string>> = {
  gaussian: "parameters",
  logistic: "parameters",
  equation: "equation",
  "k-out-of-n": "k-out-of-n gate",
};

export function VariableDetails({ variable }: { variable: Variable }) {
  const store = useWorkbenchStore();
  const { name, type } = variable;
  const isDynamic = useIsDynamic();
  const updateMetadata = (
    changes: Partial<Pick<Variable, "title" | "description" | "role" | "cost" | "faults">>,
  ) => applyEdits(store, { op: "describe_variable", variable: name, ...changes });

  async function setCost(text: string) {
    if (text && !Number.isFinite(parseNumber(text)))
      throw new Error("A cost is a number, zero or more, with no thousands separator.");
    await updateMetadata({ cost: text ? parseNumber(text) : null });
  }

  function toggleFault(state: string) {
    const otherFaults = variable.faults.filter((other) => other !== state);
    reportFailure(
      store,
      updateMetadata({ faults: variable.faults.includes(state) ? otherFaults : [...otherFaults, state] }),
    );
  }

  return (
    <>
      <Section title="Variable">
        <div className="options">
          <TextField
            label="Name"
            value={name}
            onCommit={(text) => applyEdits(store, { op: "rename_variable", variable: name, name: text })}
          />
          <TextField
            label="Title on the canvas"
            placeholder="The name"
            value={variable.title}
            onCommit={(title) => updateMetadata({ title })}
          />
        </div>
        <Button icon={Table2} onClick={() => openTable(store, name)}>
          {type === "decision"
            ? "Show the policy"
            : `Edit the ${isGate(variable) ? `${KIND_LABELS[variable.kind]} gate` : (DEFINITION_NOUNS[variable.kind] ?? "table")}`}
        </Button>
      </Section>
      {variable.numeric && !isDynamic && <ValueSection variable={variable} />}
      {isDynamic && <BeliefsSection variable={variable} />}
      {variable.states.length > 0 && <StatesSection variable={variable} />}
      <ParentsAndChildren variable={variable} />
      {!isDynamic && isChance(variable) && <InfluenceSection variable={variable} />}
      <Section title="Details">
        <TextField
          label="Description"
          isMultiline
          value={variable.description}
          onCommit={(description) => updateMetadata({ description })}
        />
        {isChance(variable) && (
          <div className="options">
            <Select<string>
              label="Role in diagnosis"
              value={variable.role ?? ""}
              options={ROLE_OPTIONS}
              onChange={(role) => reportFailure(store, updateMetadata({ role: role || null }))}
            />
            <TextField label="Cost to observe" value={String(variable.cost ?? "")} onCommit={setCost} />
          </div>
        )}
        {(variable.role === "fault" || variable.faults.length > 0) && (
          <fieldset className="checks">
            <legend>States that are faults</legend>
            {variable.states.map((state) => (
              <label key={state}>
                <input
                  type="checkbox"
                  checked={variable.faults.includes(state)}
                  onChange={() => toggleFault(state)}
                />
                {getStateLabel(variable, state)}
              </label>
            ))}
          </fieldset>
        )}
        <ConvertTypeButton variable={variable} />
        <Button icon={Trash2} variant="danger" onClick={() => removeSelection(store)}>
          Delete the variable
        </Button>
      </Section>
    </>
  );
}

/** The states of a variable, as probability bars, an editable list or a likelihood form. */
function StatesSection({ variable }: { variable: Variable }) {
  const [mode, setMode] = useState<"edit" | "weigh" | null>(null);
  const stepVariable = useSelector((state) => getStepVariable(state, variable));
  const isDecision = variable.type === "decision";
  const Row = isDecision ? OptionRow : StateRow;
  const getToggleProps = (buttonMode: typeof mode) => ({
    "aria-pressed": mode === buttonMode,
    onClick: () => setMode(mode === buttonMode ? null : buttonMode),
  });
  const actions = (
    <div className="row">
      {!isDecision && (
        <Button icon={Scale} variant="quiet" {...getToggleProps("weigh")}>
          Likelihood
        </Button>
      )}
      <Button
        icon={Pencil}
        variant="quiet"
        aria-label={isDecision ? "Edit the options" : "Edit the states"}
        {...getToggleProps("edit")}
      >
        Edit
      </Button>
    </div>
  );
  return (
    <Section
      title={isDecision ? "Options" : "States"}
      hint={stepVariable === variable ? undefined : "At the current step."}
      action={actions}
    >
      {mode === "edit" && <StateListEditor variable={variable} />}
      {mode === "weigh" && (
        <LikelihoodForm key={stepVariable.name} variable={stepVariable} onApplied={() => setMode(null)} />
      )}
      {mode === null && (
        <div className="states">
          {variable.states.map((state, index) => (
            <Row key={state} variable={stepVariable} index={index} />
          ))}
        </div>
      )}
    </Section>
  );
}

function StateListEditor({
  variable: { name: variable, states, type, state_titles: titles, state_labels: labels },
}: {
  variable: Variable;
}) {
  const noun = type === "decision" ? "option" : "state";
  const store = useWorkbenchStore();
  const moveState = (state: string, newIndex: number) =>
    dispatchEdits(store, {
      op: "order_states",
      variable,
      states: states.filter((other) => other !== state).toSpliced(newIndex, 0, state),
    });
  return (
    <>
      {states.map((state, index) => (
        // Keyed by index, so that a field keeps the focus while its state is renamed.
        <div key={index} className="row tight">
          <TextField
            label={`Name of the ${noun} ${state}`}
            isLabelHidden
            value={state}
            onCommit={(name) => applyEdits(store, { op: "rename_state", variable, state, name })}
          />
          <TextField
            label={`Title of the ${noun} ${state}`}
            isLabelHidden
            placeholder="Title"
            value={titles[index] ?? ""}
            onCommit={(title) =>
              applyEdits(store, { op: "describe_variable", variable, state_titles: { [state]: title } })
            }
          />
          <IconButton
            icon={ArrowUp}
            label={`Move ${state} up`}
            disabled={index === 0}
            onClick={() => moveState(state, index - 1)}
          />
          <IconButton
            icon={ArrowDown}
            label={`Move ${state} down`}
            disabled={index === states.length - 1}
            onClick={() => moveState(state, index + 1)}
          />
          <IconButton
            icon={Trash2}
            label={`Delete the ${noun} ${state}`}
            disabled={states.length === 1}
            onClick={() => dispatchEdits(store, { op: "remove_state", variable, state })}
          />
        </div>
      ))}
      {titles.some((title, index) => title && title !== labels[index]) && (
        <Notice>The names are shown, because the titles repeat or are all codes such as F12.</Notice>
      )}
      <TextField
        label={`New ${noun}`}
        isLabelHidden
        requiresEnter
        placeholder={`Type a new ${noun}, then Enter`}
        value=""
        onCommit={(state) => applyEdits(store, { op: "add_state", variable, state })}
      />
      <p className="hint">
        {type === "decision"
          ? "A new option copies the utilities of the last one"
          : "A new state starts at probability zero"}
        , with uniform rows in its children's tables.
      </p>
    </>
  );
}

function LikelihoodForm({
  variable: { name, states, state_labels: labels },
  onApplied,
}: {
  variable: Variable;
  onApplied: () => void;
}) {
  const store = useWorkbenchStore();
  const finding = useSelector((state) => state.findings.get(name));
  const [isInvalid, setInvalid] = useState(false);

  function onSubmit(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    const weights = new FormData(event.currentTarget)
      .getAll("weight")
      .map((text) => parseNumber(String(text)));
    const isValid =
      weights.every((weight) => Number.isFinite(weight) && weight >= 0) && weights.some(Boolean);
    setInvalid(!isValid);
    if (!isValid) return;
    setFinding(store, name, {
      kind: "likelihood",
      weights: new Map(states.map((state, index) => [state, weights[index] ?? 0])),
    });
    onApplied();
  }

  return (
    <form onSubmit={onSubmit}>
      <p className="hint">
        For an uncertain report: how likely is it under each state? Only the ratios matter.
      </p>
      {states.map((state, index) => (
        <label key={state} className="weight">
          <StateName state={labels[index] ?? state} states={labels} />
          <input
            name="weight"
            inputMode="decimal"
            defaultValue={finding?.kind === "likelihood" ? finding.weights.get(state) : 1}
          />
        </label>
      ))}
      {isInvalid && (
        <Notice isError>Give each state a number, zero or more, and not all of them zero.</Notice>
      )}
      <Button type="submit" variant="primary">
        Apply the likelihood
      </Button>
    </form>
  );
}

function ParentsAndChildren({ variable }: { variable: Variable }) {
  const { name: child, parents, type } = variable;
  const store = useWorkbenchStore();
  const id = useId();
  const variables = [...useSelector((state) => state.variables).values()];
  const isDynamic = useIsDynamic();
  const candidates = variables.filter(({ name }) => name !== child && !parents.includes(name));

  const [onSubmit, errorNotice] = useSubmit(async (form) => {
    const parentText = String(new FormData(form).get("parent")).trim();
    const parent =
      variables.find(({ name }) => name === parentText) ??
      variables.find(({ title }) => title === parentText);
    await applyEdits(store, { op: "add_arc", parent: parent?.name ?? parentText, child });
    form.reset();
  });

  return (
    <Section title="Arcs">
      <h3>{type === "decision" ? "Parents, which are known when deciding" : "Parents"}</h3>
      {parents.length > 0 && (
        <ul className="chips">
          {parents.map((parent) => (
            <li key={parent}>
              <VariableLink name={parent} />
              {isChance(variable) && (
                <IconButton
                  icon={ArrowRightLeft}
                  label={`Reverse the arc from ${parent}`}
                  onClick={() => reverseArc(store, [parent, child])}
                />
              )}
              <IconButton
                icon={X}
                label={`Delete the arc from ${parent}`}
                onClick={() => reportFailure(store, removeArc(store, [parent, child]))}
              />
            </li>
          ))}
        </ul>
      )}
      <form className="row tight" onSubmit={onSubmit}>
        <input
          name="parent"
          list={id}
          required
          autoComplete="off"
          aria-label="New parent"
          placeholder="Add a parent"
          onKeyDown={({ key }) => key === "Escape" && revealVariable(store, child, true)}
        />
        <IconButton icon={Plus} label="Add the parent" type="submit" />
        <datalist id={id}>
          {candidates.map((candidate) => (
            <option key={candidate.name} value={candidate.name} label={getVariableLabel(candidate)} />
          ))}
        </datalist>
      </form>
      {errorNotice}
      {isDynamic && (
        <p className="hint">For a parent in an earlier step, type its lag too, as in {child}[t-1].</p>
      )}
      <h3>Children</h3>
      <VariableLinkList
        names={variables.filter((other) => other.parents.includes(child)).map(({ name }) => name)}
        emptyText="None."
      />
    </Section>
  );
}

function InfluenceSection({ variable: { name } }: { variable: Variable }) {
  const store = useWorkbenchStore();
  const variableCount = useSelector((state) => state.variables.size);
  const request = useRequest("influences", { variable: name, ...useQueryConditions() });
  const { data } = request;

  useEffect(() => {
    // For an isolated variable, every other node would be dimmed.
    if (!data?.blanket.length) return;
    const highlights = new Map<string, NodeHighlight>(
      [...store.getState().variables.keys()].map((other) => [other, "independent"]),
    );
    for (const other of [name, ...data.connected]) highlights.delete(other);
    for (const other of data.blanket) highlights.set(other, "blanket");
    store.setState({ highlights });
    return () => store.setState({ highlights: new Map() });
  }, [store, name, data]);

  return (
    <Section title="Influence">
      <RequestResult request={request}>
        {({ blanket, connected }) => (
          <>
            <h3>Markov blanket</h3>
            <VariableLinkList names={blanket} emptyText="Empty: it has no arcs." />
            <h3>Can influence it, given the findings</h3>
            <VariableLinkList names={connected} emptyText="Nothing." />
            {blanket.length > 0 && connected.length < variableCount - 1 && (
              <p className="hint">Variables with a dashed border cannot.</p>
            )}
          </>
        )}
      </RequestResult>
      {variableCount > 1 && <TrailSelector name={name} />}
    </Section>
  );
}

/** Memoized, because it has an option for each variable, and its parent renders for each finding. */
const TrailSelector = memo(function TrailSelector({ name }: { name: string }) {
  const store = useWorkbenchStore();
  const variables = useSelector((state) => state.variables);
  return (
    <Select
      label="Show the trail to"
      value=""
      options={[["", "Choose a variable"], ...[...variables.keys()].filter((other) => other !== name)]}
      onChange={(other) => selectVariables(store, [name, other])}
    />
  );
});
