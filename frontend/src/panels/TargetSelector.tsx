import { useEffect } from "react";
import type { Variable } from "../api/types";
import { formatPercent, listStateOptions, listVariableOptions } from "../format";
import { isEstimated } from "../state/marginals";
import { useSelector, useWorkbenchStore, type WorkbenchState } from "../state/store";
import { Section } from "../ui/Section";
import { Select } from "../ui/Select";

function getMostProbableTarget(variable: Variable, { posterior }: WorkbenchState) {
  const probabilities = posterior.get(variable.name) ?? [1];
  return {
    variable: variable.name,
    state: variable.states[probabilities.indexOf(Math.max(...probabilities))] ?? "",
  };
}

/** Return a target among the unobserved variables: the selected one, else a fault, else the first. */
function getDefaultTarget(state: WorkbenchState) {
  const unobserved = [...state.variables.values()].filter(
    ({ name, type }) =>
      type === "discrete" && (state.findings.get(name)?.kind ?? "likelihood") === "likelihood",
  );
  const variable =
    unobserved.find(({ name }) => name === state.selection[0]) ??
    unobserved.find(({ role }) => role === "fault") ??
    unobserved[0];
  return variable ? getMostProbableTarget(variable, state) : null;
}

/** Selects the target variable and state of the Explain and Tune panels. */
export function TargetSelector() {
  const store = useWorkbenchStore();
  const variables = useSelector((state) => state.variables);
  const target = useSelector((state) => state.target);
  const states = variables.get(target?.variable ?? "")?.states ?? [];
  const probability = useSelector(
    ({ posterior }) => target && posterior.get(target.variable)?.[states.indexOf(target.state)],
  );
  const isEstimate = useSelector((state) => target !== null && isEstimated(state, target.variable));
  const defaultName = useSelector((state) => (state.target ? undefined : getDefaultTarget(state)?.variable));

  useEffect(() => {
    if (defaultName) store.setState({ target: getDefaultTarget(store.getState()) });
  }, [store, defaultName]);

  function selectVariable(name: string) {
    const variable = variables.get(name);
    if (variable) store.setState({ target: getMostProbableTarget(variable, store.getState()) });
  }

  if (!target)
    return <Section title="Target" hint="Every variable is observed. Retract a finding to choose one." />;
  return (
    <Section
      title="Target"
      action={
        <strong className="value">
          {isEstimate && "≈"}
          {formatPercent(probability)}
        </strong>
      }
    >
      <div className="options">
        <Select
          label="Variable"
          value={target.variable}
          options={listVariableOptions([...variables.values()].filter(({ type }) => type === "discrete"))}
          onChange={selectVariable}
        />
        <Select
          label="State"
          value={target.state}
          options={listStateOptions(variables.get(target.variable))}
          onChange={(state) => store.setState({ target: { ...target, state } })}
        />
      </div>
    </Section>
  );
}
