import type { FocusEvent, KeyboardEvent } from "react";
import type { Variable } from "../api/types";
import { submitDraft } from "../state/draftRequests";
import { setDraft } from "../state/drafts";
import { closeTable } from "../state/selection";
import { useSelector, useWorkbenchStore } from "../state/store";
import { useRequest } from "../state/useRequest";
import { DraftButton, OutdatedDraftBar } from "../table/DraftControls";
import { Drawer } from "../table/Drawer";
import { KindSelector } from "../table/KindSelector";
import { Notice } from "../ui/Notice";
import { ExpressionInput } from "./ExpressionInput";
import { toEquationFields, updateEquationRows } from "./equationDraft";
import { EQUATION_FIELDS } from "./types";

const REJECTION_HINT = "A draw of the whole network is rejected if the value is outside the bounds.";
const OPTIONAL_FIELDS = [
  { field: "bins", label: "Bin edges", hint: "With edges such as 0; 10; 50, a table can be a child." },
  { field: "low", label: "Lower bound", hint: REJECTION_HINT },
  { field: "high", label: "Upper bound", hint: REJECTION_HINT },
] as const;

export function EquationEditor({ variable }: { variable: Variable }) {
  const store = useWorkbenchStore();
  const { name, digest } = variable;
  const anyDraft = useSelector((state) => state.drafts.get(name));
  const draft = anyDraft?.digest === digest ? anyDraft : undefined;
  const isOutdated = anyDraft !== draft;
  const savedTexts = variable.definition?.fields ?? [];
  const texts = savedTexts.map((text, index) => draft?.rows[0]?.[index] ?? text);
  const check = useRequest(
    "check_equation",
    draft ? { variable: name, ...toEquationFields(draft.rows) } : null,
  );
  const error = check.error ?? (draft?.error?.type === "BadEquation" ? undefined : draft?.error);
  const parents = check.data?.parents ?? variable.parents;

  function setField(index: number, text: string) {
    setDraft(store, name, { digest, rows: updateEquationRows(draft?.rows ?? {}, savedTexts, index, text) });
  }

  function applyDraft() {
    if (draft) void submitDraft(store, name, "refuse");
  }

  function onBlur({ currentTarget, relatedTarget }: FocusEvent) {
    // Switching to another window, perhaps to look something up, applies nothing.
    if (document.hasFocus() && !currentTarget.contains(relatedTarget)) applyDraft();
  }

  function onKeyDown({ key, nativeEvent }: KeyboardEvent) {
    if (key !== "Escape" || nativeEvent.isComposing) return;
    if (draft) setDraft(store, name, null);
    else closeTable(store);
  }

  const controls = (
    <>
      <KindSelector variable={variable} />
      <span className="spacer" />
    </>
  );
  return (
    <Drawer variable={variable} controls={controls}>
      <form
        className="equation"
        onSubmit={(event) => {
          event.preventDefault();
          applyDraft();
        }}
        onBlur={onBlur}
        onKeyDown={onKeyDown}
      >
        <div className="definition">
          <ExpressionInput
            variable={variable}
            value={texts[0] ?? ""}
            isInvalid={error?.field === "expression"}
            isReadOnly={isOutdated}
            errorPosition={check.isStale ? null : (error?.position ?? null)}
            onChange={(text) => setField(0, text)}
          />
          {variable.type === "continuous" && (
            <div className="options">
              {OPTIONAL_FIELDS.map(({ field, label, hint }) => (
                <label key={field} className="field" title={hint}>
                  <span>{label}</span>
                  <input
                    value={texts[EQUATION_FIELDS.indexOf(field)]}
                    placeholder="None"
                    autoComplete="off"
                    aria-invalid={error?.field === field}
                    readOnly={isOutdated}
                    onChange={({ target }) => setField(EQUATION_FIELDS.indexOf(field), target.value)}
                  />
                </label>
              ))}
            </div>
          )}
        </div>
        {isOutdated ? (
          <OutdatedDraftBar name={name} />
        ) : (
          <footer className="draft-bar">
            {error ? (
              <Notice isError>Not applied yet. {error.message}</Notice>
            ) : (
              <p className="hint grow">
                {parents.length ? `Parents: ${parents.join(", ")}.` : "Name a variable to make it a parent."}{" "}
                Tab completes a name, and Enter applies.
              </p>
            )}
            {draft && <DraftButton type="submit">Apply</DraftButton>}
            {draft && (
              <DraftButton variant="quiet" onClick={() => setDraft(store, name, null)}>
                Discard
              </DraftButton>
            )}
          </footer>
        )}
      </form>
    </Drawer>
  );
}
