import { Trash2 } from "lucide-react";
import { findVariableLabel, listStateOptions } from "../format";
import { describeLostParent, getRetainedState, removeSelection } from "../state/selection";
import { useSelector, useWorkbenchStore } from "../state/store";
import { Button } from "../ui/Button";
import { Section } from "../ui/Section";
import { Select } from "../ui/Select";

/** Deletes the selected arc, and chooses what becomes of its child's parameters. */
export function ArcRemovalSection({ parent, child }: { parent: string; child: string }) {
  const store = useWorkbenchStore();
  const variables = useSelector((state) => state.variables);
  const parentLabel = findVariableLabel(variables, parent);
  const isDecision = useSelector((state) => state.variables.get(child)?.type === "decision");
  const isRefitted = useSelector(({ model }) =>
    model.data?.variables.some(
      ({ name, status, fittable }) => name === child && fittable && status === "fitted",
    ),
  );
  const averagingOption = [
    "",
    isRefitted ? "is refitted to the table" : describeLostParent(variables.get(child), parentLabel),
  ] as const;
  const retainedState = useSelector((state) => getRetainedState(state, [parent, child]));
  return (
    <Section title="Remove">
      {!isDecision && (
        // biome-ignore lint/a11y/noStaticElementInteractions: the event bubbles up from the select
        <div onKeyDown={({ key }) => key === "Delete" && removeSelection(store)}>
          <Select<string>
            label={`Without the arc, ${findVariableLabel(variables, child)}`}
            value={retainedState ?? ""}
            options={[
              averagingOption,
              ...listStateOptions(variables.get(parent)).map(
                ([state, label]) => [state, `keeps its rows for ${parentLabel} = ${label}`] as const,
              ),
            ]}
            onChange={(state) => store.setState({ arcRemovalChoice: { parent, child, state } })}
          />
        </div>
      )}
      <Button icon={Trash2} variant="danger" onClick={() => removeSelection(store)}>
        Delete the arc
      </Button>
    </Section>
  );
}
