import { useWorkbenchStore } from "../state/store";
import { MenuItem } from "../ui/Menu";
import { listForms } from "./formStorage";
import { reopenLearnDialog } from "./tableFiles";

/** The menu item that reopens the learning dialog with its last table and settings, if there are any. */
export function LearnAgainItem() {
  const store = useWorkbenchStore();
  const [form] = listForms(store);
  return form && <MenuItem onClick={() => reopenLearnDialog(store, form)}>Learn again…</MenuItem>;
}
