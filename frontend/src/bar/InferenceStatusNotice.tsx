import { LoaderCircle } from "lucide-react";
import { formatPercent } from "../format";
import { useIsDynamic, useSelector, useWorkbenchStore } from "../state/store";
import { Button } from "../ui/Button";
import { Notice } from "../ui/Notice";

const FALLBACK_OPTIONS = [
  ["selected", "Compute only the selected variables"],
  ["sample", "Estimate by sampling"],
  [null, "Compute everything exactly"],
] as const;

/** Explains why the posterior is pending, missing or approximate, and offers the fallback modes. */
export function InferenceStatusNotice() {
  const store = useWorkbenchStore();
  const error = useSelector((state) => (state.isConnected ? state.inferenceError : null));
  const fallback = useSelector((state) => state.fallback);
  const stderr = useSelector((state) => state.stderr);
  const isSlow = useSelector((state) => state.isSlow);
  const isCompiling = useSelector((state) => state.model.compiling);
  const isDynamic = useIsDynamic();
  const fallbackButtons = !isDynamic && (
    <span className="row">
      {FALLBACK_OPTIONS.filter(([option]) => option !== fallback).map(([option, label]) => (
        <Button key={label} onClick={() => store.setState({ fallback: option })}>
          {label}
        </Button>
      ))}
    </span>
  );
  if (isSlow) {
    return (
      <div className="notice slow" role="status">
        <LoaderCircle size={15} className="spinner" />
        <div>
          <span>Computing…</span>
          {isCompiling ? "The server is compiling a kernel for this request." : fallbackButtons}
        </div>
      </div>
    );
  }
  if (!error && !fallback) return null;
  const fallbackNote =
    stderr === null
      ? "Only the selected variables are computed."
      : `These are estimates from sampling. The largest standard error is ${formatPercent(stderr)}.`;
  return (
    <Notice isError={error !== null}>
      {error?.message ?? fallbackNote}
      {(fallback || error?.type === "TooLarge") && fallbackButtons}
    </Notice>
  );
}
