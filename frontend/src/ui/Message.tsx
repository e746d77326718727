import { applyLabels } from "../messages";
import { useSelector } from "../state/store";

/** A note from the server, with the labels of the canvas in place of names. */
export function Message({ text }: { text: string }) {
  const variables = useSelector((state) => state.variables);
  return applyLabels(text, variables);
}
