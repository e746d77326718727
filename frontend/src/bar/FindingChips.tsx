import { TriangleAlert, X } from "lucide-react";
import { type Ref, useLayoutEffect, useRef, useState } from "react";
import { findVariableLabel } from "../format";
import { formatFinding, setFinding } from "../state/findings";
import { useSelector, useWorkbenchStore } from "../state/store";
import { Button, IconButton } from "../ui/Button";
import { VariableLink } from "../ui/VariableLink";

/** The findings: conflicting ones first, then the latest. Those from `visibleCount` on are hidden. */
export function FindingChips({
  visibleCount = Infinity,
  ref,
}: {
  visibleCount?: number;
  ref?: Ref<HTMLUListElement>;
}) {
  const store = useWorkbenchStore();
  const findings = useSelector((state) => state.findings);
  const variables = useSelector((state) => state.variables);
  const conflictingNames = useSelector((state) => state.inferenceError?.findings);
  const isConflicting = (name: string) => conflictingNames?.includes(name) ?? false;
  const entries = [...findings]
    .reverse()
    .sort(([a], [b]) => Number(isConflicting(b)) - Number(isConflicting(a)));
  return (
    <ul ref={ref} className="chips" aria-label="Findings">
      {entries.map(([name, finding], index) => {
        const variable = variables.get(name);
        return (
          <li
            key={name}
            data-finding={isConflicting(name) ? "clash" : finding.kind}
            inert={index >= visibleCount}
          >
            {isConflicting(name) && <TriangleAlert size={13} aria-label="clashes" />}
            {finding.kind === "do" && <b>do</b>}
            <VariableLink name={name} />
            <span>{formatFinding(finding, variable)}</span>
            <IconButton
              icon={X}
              label={`Retract ${findVariableLabel(variables, name)}`}
              onClick={() => setFinding(store, name, null)}
            />
          </li>
        );
      })}
    </ul>
  );
}

/** The findings that fit on one line, and a button that counts the others and lists them all. */
export function FindingChipLine() {
  const listRef = useRef<HTMLUListElement>(null);
  const findings = useSelector((state) => state.findings);
  const error = useSelector((state) => state.inferenceError);
  const [visibleCount, setVisibleCount] = useState(Infinity);
  const [isExpanded, setExpanded] = useState(false);
  const hiddenCount = Math.max(0, findings.size - visibleCount);
  if (isExpanded && !hiddenCount) setExpanded(false);

  useLayoutEffect(() => {
    const list = listRef.current;
    if (!list) return;
    const chips = [...list.querySelectorAll("li")];
    const observer = new ResizeObserver(() => {
      const wrappedIndex = chips.findIndex((chip) => chip.offsetTop > (chips[0]?.offsetTop ?? 0));
      setVisibleCount(wrappedIndex < 0 ? Infinity : wrappedIndex);
    });
    for (const element of [list, ...chips]) observer.observe(element);
    return () => observer.disconnect();
  }, [findings, error]); // each of these can add, remove or reorder chips

  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: the event bubbles up from the buttons
    <div className="chip-line" onKeyDown={({ key }) => key === "Escape" && setExpanded(false)}>
      <FindingChips ref={listRef} visibleCount={visibleCount} />
      {hiddenCount > 0 && (
        <Button aria-expanded={isExpanded} onClick={() => setExpanded(!isExpanded)}>
          {hiddenCount} more
        </Button>
      )}
      {isExpanded && (
        <section className="all-findings" aria-label="All findings">
          <FindingChips />
        </section>
      )}
    </div>
  );
}
