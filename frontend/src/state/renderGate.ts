// A clicked finding and its posterior are rendered in one frame if the server answers quickly. A frame for
// the finding alone would delay the response, which the main thread cannot read while it renders.

import type { StoreApi } from "zustand";

export const MAX_RENDER_DELAY_MS = 50;

export interface RenderGate<State>
  extends Pick<StoreApi<State>, "getState" | "getInitialState" | "subscribe"> {
  /** Notify no subscriber until a field other than `fields` changes, or `MAX_RENDER_DELAY_MS` has passed. */
  deferChanges(fields: (keyof State)[]): void;
}

/** Return a view of `api` for components to subscribe to. Its state is always current. */
export function createRenderGate<State extends object>(api: StoreApi<State>): RenderGate<State> {
  const listeners = new Set<(state: State, previous: State) => void>();
  let notifiedState = api.getState();
  let deferredFields: (keyof State)[] = [];
  let timer: ReturnType<typeof setTimeout> | undefined;

  function notifyListeners(): void {
    clearTimeout(timer);
    const previous = notifiedState;
    [notifiedState, deferredFields, timer] = [api.getState(), [], undefined];
    for (const listener of listeners) listener(notifiedState, previous);
  }

  api.subscribe((state, previous) => {
    const fields = Object.keys(state) as (keyof State)[];
    if (fields.some((field) => state[field] !== previous[field] && !deferredFields.includes(field))) {
      notifyListeners();
    }
  });

  return {
    getState: api.getState,
    getInitialState: api.getInitialState,
    subscribe(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
    deferChanges(fields) {
      deferredFields = fields;
      timer ??= setTimeout(notifyListeners, MAX_RENDER_DELAY_MS);
    },
  };
}
