// Builders of models and stores for the unit tests.

import type { Transport } from "../src/api/transport";
import type { Model, Variable } from "../src/api/types";
import type { Findings } from "../src/state/findings";
import { createWorkbenchStore, type WorkbenchStore } from "../src/state/store";

/** Create a discrete variable. As on the server, its digest depends on its columns and its parents. */
export function createVariable(name: string, states: string[], fields: Partial<Variable> = {}): Variable {
  const digest = JSON.stringify([states, fields.parents]);
  const defaults: Partial<Variable> = {
    type: "discrete",
    kind: "table",
    parents: [],
    title: "",
    size: [200, 86],
  };
  return { ...defaults, name, states, state_labels: states, columns: states, digest, ...fields } as Variable;
}

/** Create a model with the fields that the state modules read. */
export function createModel(variables: Variable[], fields: Partial<Model> = {}): Model {
  const status = { revision: 1, edition: 1, opening: 1, undo: null, redo: null, report: null };
  const defaults: Partial<Model> = { ...status, positions: {}, drafts: [], notes: [] };
  return { ...defaults, variables, ...fields } as Model;
}

/** Return `model` after an edit named `action`, which leaves these `variables`. */
export function editModel(model: Model, action: string, variables: Variable[]): Model {
  return {
    ...model,
    variables,
    revision: model.revision + 1,
    edition: model.edition + 1,
    undo: action,
    redo: null,
  };
}

/** Create a store whose requests go to `call`. By default, any request fails. */
export function createStore(
  model: Model,
  call?: (method: string, args: object) => Promise<unknown>,
): WorkbenchStore {
  const transport = {
    call: call ?? ((method: string) => Promise.reject(new Error(`Unexpected request: ${method}`))),
    loadFindings: () => ({ evidence: {}, do: {} }),
  };
  return createWorkbenchStore(transport as Transport, model, false);
}

export function createObservations(states: Record<string, string>): Findings {
  return new Map(Object.entries(states).map(([name, state]) => [name, { kind: "observe", state }]));
}

export const RAIN = createVariable("Rain", ["no", "yes"]);
export const GRASS = createVariable("Grass", ["dry", "wet"], { parents: ["Rain"] });
export const MODEL = createModel([RAIN, GRASS]);
