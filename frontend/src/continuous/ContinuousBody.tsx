import type { SyntheticEvent } from "react";
import type { CardBodyProps } from "../canvas/cardBodies";
import { formatSignificant } from "../format";
import { getFindingValue } from "../state/findings";
import { useSelector } from "../state/store";
import { DensityChart } from "./DensityChart";
import { formatMoments } from "./numericText";
import { ValueField } from "./ValueField";

const stopPropagation = (event: SyntheticEvent) => event.stopPropagation();

/** The moments, the density and the field for a finding. In the compact view, only the moments. */
export function ContinuousBody({ variable, isSummary }: CardBodyProps) {
  const isCompact = useSelector((state) => state.isCompact);
  if (isSummary || isCompact) return <Moments name={variable.name} />;
  return (
    <div className="continuous">
      <Moments name={variable.name} />
      <DensityChart name={variable.name} />
      {/* biome-ignore lint/a11y/noStaticElementInteractions lint/a11y/useKeyWithClickEvents: typing must not select the card */}
      <div className="nodrag" onClick={stopPropagation} onDoubleClick={stopPropagation}>
        <ValueField variable={variable} />
      </div>
    </div>
  );
}

/** The mean and the standard deviation. With findings, those of the prior come first. */
export function Moments({ name }: { name: string }) {
  const posterior = useSelector((state) => state.posteriorDensities.get(name));
  const prior = useSelector((state) => (state.findings.size ? state.priorDensities.get(name) : undefined));
  const value = useSelector((state) => getFindingValue(state.findings.get(name)));
  const [priorText, posteriorText] = [prior, posterior].map(
    (density) => density && (density.stderr === null ? "" : "≈") + formatMoments(density),
  );
  const stderr = posterior?.stderr
    ? `. The standard error of the mean is ${formatSignificant(posterior.stderr, 2)}`
    : "";
  return (
    <div className="state moments" title={`Mean ± standard deviation${stderr}`}>
      <span className="prior name">{priorText && `${priorText} →`}</span>
      <span className="value">{typeof value === "number" ? value : (posteriorText ?? "–")}</span>
    </div>
  );
}
