import type { Variable } from "../api/types";
import { Section } from "../ui/Section";
import { Moments } from "./ContinuousBody";
import { DensityChart } from "./DensityChart";
import { ValueField } from "./ValueField";

/** The section of the Inspect panel for a variable that takes a number or a range as evidence. */
export function ValueSection({ variable }: { variable: Variable }) {
  return (
    <Section title="Value">
      {variable.plotted && (
        <div className="continuous large">
          <Moments name={variable.name} />
          <DensityChart name={variable.name} />
        </div>
      )}
      <ValueField variable={variable} />
      <p className="hint">
        Type 70, &gt; 180 or 60..80{variable.plotted && ", or click or drag on the plot"}.
      </p>
    </Section>
  );
}
