import {
  Columns3,
  Database,
  Eye,
  Lightbulb,
  ListChecks,
  SlidersHorizontal,
  SquareMousePointer,
  Stethoscope,
} from "lucide-react";
import { Activity, type KeyboardEvent, memo, useId, useState } from "react";
import { ComparePanel } from "../compare/ComparePanel";
import { RequiresDiscrete } from "../continuous/RequiresDiscrete";
import { DataPanel } from "../learning/DataPanel";
import { useSelector, useWorkbenchStore } from "../state/store";
import { UnrollPanel } from "../temporal/Unroll";
import { ErrorBoundary } from "../ui/ErrorBoundary";
import { CheckPanel } from "./CheckPanel";
import { DiagnosePanel } from "./DiagnosePanel";
import { EvidencePanel } from "./EvidencePanel";
import { ExplainPanel } from "./ExplainPanel";
import { InspectPanel } from "./InspectPanel";
import { TunePanel } from "./TunePanel";

const TABS = {
  Inspect: [SquareMousePointer, InspectPanel],
  Evidence: [Eye, EvidencePanel],
  Diagnose: [Stethoscope, DiagnosePanel],
  Explain: [Lightbulb, ExplainPanel],
  Compare: [Columns3, ComparePanel],
  Tune: [SlidersHorizontal, TunePanel],
  Check: [ListChecks, CheckPanel],
  Data: [Database, DataPanel],
} as const;
export type SidebarTab = keyof typeof TABS;
const DISCRETE_TABS: SidebarTab[] = ["Diagnose", "Explain", "Tune", "Check"];
const TAB_NAMES = Object.keys(TABS) as SidebarTab[];

export function Sidebar() {
  const store = useWorkbenchStore();
  const id = useId();
  const tab = useSelector((state) => state.tab);
  const opening = useSelector((state) => state.model.opening);

  function onKeyDown(event: KeyboardEvent) {
    const offset = { ArrowRight: 1, ArrowLeft: TAB_NAMES.length - 1 }[event.key];
    if (offset === undefined) return;
    const nextIndex = (TAB_NAMES.indexOf(tab) + offset) % TAB_NAMES.length;
    store.setState({ tab: TAB_NAMES[nextIndex] });
    event.currentTarget.querySelectorAll("button")[nextIndex]?.focus();
  }

  return (
    <aside className="sidebar">
      <div role="tablist" aria-label="Panels" onKeyDown={onKeyDown}>
        {TAB_NAMES.map((name) => {
          const Icon = TABS[name][0];
          return (
            <button
              key={name}
              type="button"
              role="tab"
              aria-selected={name === tab}
              aria-controls={`${id}-${name}`}
              tabIndex={name === tab ? 0 : -1}
              onClick={() => store.setState({ tab: name })}
            >
              <Icon size={16} />
              {name}
            </button>
          );
        })}
      </div>
      {TAB_NAMES.map((name) => (
        <TabPanel key={`${name} ${opening}`} id={`${id}-${name}`} name={name} isActive={name === tab} />
      ))}
    </aside>
  );
}

/** Mounts a panel on first use. While it is hidden, it retains its state, and its effects are cleaned up. */
const TabPanel = memo(function TabPanel(props: { id: string; name: SidebarTab; isActive: boolean }) {
  const { id, name, isActive } = props;
  const [isMounted, setMounted] = useState(isActive);
  const resetKey = useSelector((state) => isActive && state.selection);
  const Panel = TABS[name][1];
  const content = DISCRETE_TABS.includes(name) ? (
    <RequiresDiscrete feature={name}>
      <Panel />
    </RequiresDiscrete>
  ) : (
    <Panel />
  );
  const needsUnrolling = useSelector(({ model }) => model.temporal !== undefined && name !== "Inspect");
  if (isActive && !isMounted) setMounted(true);
  return (
    <Activity mode={isActive ? "visible" : "hidden"}>
      <div id={id} role="tabpanel" aria-label={isActive ? name : undefined}>
        <ErrorBoundary label="This panel" resetKey={resetKey}>
          {isMounted && (needsUnrolling ? <UnrollPanel name={name} /> : content)}
        </ErrorBoundary>
      </div>
    </Activity>
  );
});
