// Long requests that show their progress and can be cancelled.

import { type ReactNode, useEffect, useRef, useState } from "react";
import { callCancellable, createUniqueId, getErrorDetails } from "../api/transport";
import type { JobProgress, Method, MethodArguments, MethodResult } from "../api/types";
import { useWorkbenchStore } from "../state/store";
import { Button } from "./Button";
import { Notice } from "./Notice";

const PROGRESS_POLL_INTERVAL_MS = 250;

export type JobCall = <M extends Method>(method: M, args: MethodArguments<M>) => Promise<MethodResult<M>>;

export interface Job {
  /** The job's ID while it runs. */
  id: string | null;
  errorMessage: string;
  /** Run `task`, whose requests through `call` belong to the job. Opening another network cancels it. */
  run: (task: (call: JobCall) => Promise<void>) => Promise<void>;
  cancel: () => void;
}

export function useJob(): Job {
  const store = useWorkbenchStore();
  const [id, setId] = useState<string | null>(null);
  const [errorMessage, setErrorMessage] = useState("");
  const controllerRef = useRef<AbortController | null>(null);
  const [cancel] = useState(() => () => controllerRef.current?.abort());

  async function run(task: (call: JobCall) => Promise<void>) {
    if (controllerRef.current) return;
    const [jobId, controller] = [createUniqueId(), new AbortController()];
    controllerRef.current = controller;
    setErrorMessage("");
    setId(jobId);
    const unsubscribe = store.subscribe(({ model }, previous) => {
      if (model.opening !== previous.model.opening) controller.abort();
    });
    try {
      await task((method, args) => {
        controller.signal.throwIfAborted();
        return callCancellable(store.transport, method, args, controller.signal, jobId);
      });
    } catch (error) {
      if (!controller.signal.aborted) setErrorMessage(getErrorDetails(error).message);
    } finally {
      unsubscribe();
      controllerRef.current = null;
      setId(null);
    }
  }

  return { id, errorMessage, run, cancel };
}

type PolledProgress = JobProgress & { compiling: boolean };

/** Poll the progress of `job`. Return null until the first response. */
export function useJobProgress(job: string): PolledProgress | null {
  const { transport } = useWorkbenchStore();
  const [latest, setLatest] = useState<{ job: string; progress: PolledProgress }>();

  useEffect(() => {
    async function pollProgress() {
      const [progress, { compiling }] = await Promise.all([
        transport.call("progress", { job }),
        transport.call("status", {}),
      ]);
      setLatest({ job, progress: { ...progress, compiling } });
    }
    const timer = setInterval(() => pollProgress().catch(() => {}), PROGRESS_POLL_INTERVAL_MS);
    return () => clearInterval(timer);
  }, [transport, job]);

  return latest?.job === job ? latest.progress : null;
}

export function ProgressBar({ progress }: { progress: PolledProgress | null }) {
  return (
    <label className="field progress">
      <span>
        {progress?.task || "Starting"}…{progress?.compiling && " Compiling, which happens once on a machine."}
      </span>
      <progress value={progress?.total ? progress.done / progress.total : undefined} />
    </label>
  );
}

export function JobProgressBar({ job }: { job: string }) {
  return <ProgressBar progress={useJobProgress(job)} />;
}

/** The buttons that start `job`, its progress and a Cancel button while it runs, and its error. */
export function JobControls({ job, children }: { job: Job; children: ReactNode }) {
  return (
    <>
      {/* The buttons stay enabled, so that they keep the focus. `run` ignores a second call. */}
      <div className="job-controls" aria-busy={job.id !== null}>
        {children}
      </div>
      {job.id && (
        <div className="job-controls">
          <JobProgressBar job={job.id} />
          <Button onClick={job.cancel}>Cancel</Button>
        </div>
      )}
      {job.errorMessage && <Notice isError>{job.errorMessage}</Notice>}
    </>
  );
}
