import { type ReactNode, useEffect, useState } from "react";
import type { RequestState } from "../state/useRequest";
import { ErrorBoundary } from "./ErrorBoundary";
import { Notice } from "./Notice";

// Not a `transition-delay`, during which the browser would produce frames and repaint the panel twice.
const DIMMING_DELAY_MS = 200;

interface Props<T> {
  request: RequestState<T>;
  /** Transforms the error message before it is displayed. */
  formatError?: (message: string) => string;
  children: (data: T) => ReactNode;
}

/** A request's result, error or loading state. A stale result is dimmed and ignores clicks. */
export function RequestResult<T>({ request, formatError = String, children }: Props<T>) {
  const { data, error, isStale } = request;
  const [isDimmed, setDimmed] = useState(false);

  useEffect(() => {
    if (!isStale) return;
    const timer = setTimeout(() => setDimmed(true), DIMMING_DELAY_MS);
    return () => {
      clearTimeout(timer);
      setDimmed(false);
    };
  }, [isStale]);

  if (error && !isStale) return <Notice isError>{formatError(error.message)}</Notice>;
  if (data === null) return isStale ? <p className="hint working">Working…</p> : null;
  return (
    <div
      className={isStale && isDimmed ? "answer dimmed" : "answer"}
      aria-busy={isStale}
      onClickCapture={(event) => isStale && event.stopPropagation()}
    >
      <ErrorBoundary label="This answer" resetKey={data}>
        <ResultContent data={data} render={children} />
      </ErrorBoundary>
    </div>
  );
}

/** Calls `render` below the error boundary, which cannot catch what its parent throws. */
function ResultContent<T>({ data, render }: { data: T; render: (data: T) => ReactNode }) {
  return render(data);
}
