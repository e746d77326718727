import type { ComponentProps } from "react";
import { setDraft } from "../state/drafts";
import { useWorkbenchStore } from "../state/store";
import { Button } from "../ui/Button";
import { Notice } from "../ui/Notice";

/** A button that leaves the focus in the field, whose blur would submit the draft before `onClick` runs. */
export function DraftButton(props: ComponentProps<typeof Button>) {
  return <Button onMouseDown={(event) => event.preventDefault()} {...props} />;
}

/** The footer of an editor whose variable has a draft that was typed for another kind of node. */
export function OutdatedDraftBar({ name }: { name: string }) {
  const store = useWorkbenchStore();
  return (
    <footer className="draft-bar">
      <Notice isError>
        The kind has changed since you typed here. Undo that change to get the typed text back.
      </Notice>
      <DraftButton variant="quiet" onClick={() => setDraft(store, name, null)}>
        Discard
      </DraftButton>
    </footer>
  );
}
