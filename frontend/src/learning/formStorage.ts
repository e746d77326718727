// The last form of the learning dialog. On a standalone page, it survives a reload.

import type { WorkbenchStore } from "../state/store";
import type { LearningForm } from "./types";

const FORM_STORAGE_KEY = "sepset-learning-form";
const widgetForms = new WeakMap<WorkbenchStore, LearningForm>();

export function storeForm(store: WorkbenchStore, form: LearningForm): void {
  if (store.isStandalone) sessionStorage.setItem(FORM_STORAGE_KEY, JSON.stringify(form));
  else widgetForms.set(store, form);
}

function loadForm(store: WorkbenchStore): LearningForm | undefined {
  const json = store.isStandalone ? sessionStorage.getItem(FORM_STORAGE_KEY) : null;
  return json ? JSON.parse(json) : widgetForms.get(store);
}

/** List the forms that can be resumed: the last one that was edited, then that of the attached table. */
export function listForms(store: WorkbenchStore): LearningForm[] {
  const { data } = store.getState().model;
  const attached = data && {
    upload: data.upload,
    name: data.name,
    reading: data.reading,
    choices: data.choices,
    search: data.search ?? {},
  };
  return [loadForm(store), attached].filter((form) => !!form);
}

/** Return the form for an upload. A new upload inherits the settings of a file with the same name. */
export function getInitialForm(store: WorkbenchStore, upload: string, name: string): LearningForm {
  const forms = listForms(store);
  const previous = forms.find((form) => form.upload === upload) ?? forms.find((form) => form.name === name);
  return { reading: {}, choices: {}, search: {}, ...previous, upload, name };
}
