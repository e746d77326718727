import { X } from "lucide-react";
import { useState } from "react";
import type { Arc } from "../api/types";
import { Button, IconButton } from "../ui/Button";
import { Notice } from "../ui/Notice";
import { Select } from "../ui/Select";
import { addArcs } from "./form";
import type { FormFieldsProps } from "./OptionFields";
import type { ChoiceProblem } from "./types";

const KIND_LABELS = { required: "Required", forbidden: "Forbidden" } as const;
type ConstraintKind = keyof typeof KIND_LABELS;

interface Props extends FormFieldsProps {
  variables: string[];
  problems: ChoiceProblem[];
}

/** Edits the required and the forbidden arcs. */
export function ArcConstraints({ variables, problems, form: { search }, onChange }: Props) {
  const [selected, setSelected] = useState<Arc>(["", ""]);
  const parent = variables.includes(selected[0]) ? selected[0] : variables[0];
  const children = variables.filter((name) => name !== parent);
  const child = children.includes(selected[1]) ? selected[1] : children[0];
  const constraints = (["required", "forbidden"] as const).flatMap((kind) =>
    (search[kind] ?? []).map((arc, index) => {
      const problem = problems.find(({ field, key }) => field === kind && key === index);
      return { kind, index, problem, label: `${KIND_LABELS[kind]}: ${arc.join(" → ")}` };
    }),
  );
  const add = (kind: ConstraintKind, ...arcs: Arc[]) => onChange({ search: addArcs(search, kind, arcs) });
  const remove = (kind: ConstraintKind, index: number) =>
    onChange({ search: { ...search, [kind]: search[kind]?.toSpliced(index, 1) } });

  return (
    <>
      {parent !== undefined && child !== undefined && (
        <div className="arc-constraint">
          <Select
            label="Arc from"
            value={parent}
            options={variables}
            onChange={(name) => setSelected([name, child])}
          />
          <Select
            label="Arc to"
            value={child}
            options={children}
            onChange={(name) => setSelected([parent, name])}
          />
          <Button onClick={() => add("required", [parent, child])}>Require</Button>
          <Button onClick={() => add("forbidden", [parent, child])}>Forbid</Button>
          <Button onClick={() => add("forbidden", [parent, child], [child, parent])}>Forbid both ways</Button>
        </div>
      )}
      {constraints.length > 0 && (
        <ul className="chips" aria-label="Arc constraints">
          {constraints.map(({ kind, index, problem, label }) => (
            <li key={label} className={problem ? "invalid" : kind}>
              {label}
              <IconButton icon={X} label={`Remove ${label}`} onClick={() => remove(kind, index)} />
            </li>
          ))}
        </ul>
      )}
      {constraints.map(
        ({ problem, label }) =>
          problem && (
            <Notice key={label} isError>
              {label}. {problem.message.replaceAll(" -> ", " → ")}
            </Notice>
          ),
      )}
    </>
  );
}
