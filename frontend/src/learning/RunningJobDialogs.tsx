import { useEffect, useState } from "react";
import { enqueueRefresh } from "../state/document";
import { useWorkbenchStore } from "../state/store";
import { reportFailure } from "../state/toasts";
import { Button } from "../ui/Button";
import { JobProgressBar, ProgressBar, useJobProgress } from "../ui/jobs";
import { Modal } from "../ui/Modal";

const SLOW_REFIT_THRESHOLD_MS = 1000;

/** The progress of a `learn` job that was started before a reload or in another tab. */
export function RunningJobDialog({ job }: { job: string }) {
  const store = useWorkbenchStore();
  const progress = useJobProgress(job);

  useEffect(() => {
    if (progress?.finished) void enqueueRefresh(store);
  }, [store, progress]);

  function cancelJob() {
    const task = store.transport.call("cancel", { job }).then(() => enqueueRefresh(store));
    reportFailure(store, task);
  }

  return (
    <Modal title="Learning a network" onClose={cancelJob}>
      <p>The learned network will replace the one that is open.</p>
      <footer>
        <ProgressBar progress={progress} />
        <Button onClick={cancelJob}>Cancel</Button>
      </footer>
    </Modal>
  );
}

/** The progress of an edit of a network with an attached table, once its refit has proved slow. */
export function SlowEditDialog({ job }: { job: string }) {
  const store = useWorkbenchStore();
  const [isSlow, setSlow] = useState(false);
  const cancelJob = () => reportFailure(store, store.transport.call("cancel", { job }));

  useEffect(() => {
    const timer = setTimeout(() => setSlow(true), SLOW_REFIT_THRESHOLD_MS);
    return () => clearTimeout(timer);
  }, []);

  if (!isSlow) return null;
  return (
    <Modal title="Refitting to the table" onClose={cancelJob}>
      <p>Cancelling abandons the edit. To edit without refitting, detach the table in the Data panel.</p>
      <footer>
        <JobProgressBar job={job} />
        <Button onClick={cancelJob}>Cancel</Button>
      </footer>
    </Modal>
  );
}
