import { useEffect, useState } from "react";
import type { MethodResult } from "../api/types";
import { formatCount } from "../format";
import { requestModelChange } from "../state/document";
import { replaceNetwork } from "../state/files";
import { useWorkbenchStore } from "../state/store";
import { useRequest } from "../state/useRequest";
import { Button } from "../ui/Button";
import { type Job, JobProgressBar, useJob } from "../ui/jobs";
import { Modal } from "../ui/Modal";
import { Notice } from "../ui/Notice";
import { RequestResult } from "../ui/RequestResult";
import { ArcConstraints } from "./ArcConstraints";
import { ColumnReview, isVariable } from "./ColumnReview";
import { restrictForm } from "./form";
import { getInitialForm, storeForm } from "./formStorage";
import { ReadOptionFields, SearchOptionFields, UnknownValueSelect } from "./OptionFields";
import { replaceKeywordsWithLabels } from "./readOptionLabels";
import type { LearningForm, UnknownPolicy } from "./types";

interface Props {
  upload: string;
  name: string;
}

export function LearnDialog({ upload, name }: Props) {
  const store = useWorkbenchStore();
  const [editedForm, setForm] = useState(() => getInitialForm(store, upload, name));
  // The last description stays visible if a later request fails, so that the choice at fault can be changed.
  const [description, setDescription] = useState<MethodResult<"columns"> | null>(null);
  const columnNames = new Set(description?.columns.map((column) => column.name));
  const form = description ? restrictForm(editedForm, columnNames) : editedForm;
  const { reading, choices, search } = form;
  const { max_parents, required, forbidden, tiers } = search;
  const request = useRequest("columns", {
    upload,
    reading,
    choices,
    max_parents,
    required,
    forbidden,
    tiers,
  });
  const job = useDialogJob();

  if (request.data && request.data !== description) setDescription(request.data);
  useEffect(() => storeForm(store, editedForm), [store, editedForm]);

  const fieldProps = {
    form,
    onChange: (changes: Partial<LearningForm>) => setForm({ ...editedForm, ...changes }),
  };
  const problems = request.data?.problems ?? [];
  const learnNetwork = () =>
    job.run(async (call) => {
      await replaceNetwork(store, (revision) =>
        call("learn", { revision, upload, reading, choices, ...search }),
      );
      store.setState({ dialog: null });
    });

  return (
    <Modal title={`Learn from ${name}`} isWide>
      <fieldset className="stack learning-form" disabled={job.id !== null}>
        <ReadOptionFields {...fieldProps} />
        <RequestResult request={request} formatError={replaceKeywordsWithLabels}>
          {(data) => <TableSummary {...data} />}
        </RequestResult>
        {description && (
          <>
            <ColumnReview columns={description.columns} problems={problems} {...fieldProps} />
            <p className="hint">Tiers are in time order: no arc points to an earlier tier.</p>
            <ArcConstraints
              variables={description.columns.filter(isVariable).map((column) => column.name)}
              problems={problems}
              {...fieldProps}
            />
          </>
        )}
        <SearchOptionFields {...fieldProps} />
      </fieldset>
      <JobFooter
        job={job}
        label="Learn"
        isDisabled={!request.data || request.isStale || problems.length > 0}
        hint={problems.length ? `Correct ${formatCount(problems.length, "marked choice")} to continue.` : ""}
        onStart={learnNetwork}
        onReset={() => setForm({ upload, name, reading: {}, choices: {}, search: {} })}
      />
    </Modal>
  );
}

/** Attaches a table to the open network. */
export function AttachDialog({ upload, name }: Props) {
  const store = useWorkbenchStore();
  const [form, setForm] = useState(() => getInitialForm(store, upload, name));
  const [unknown, setUnknown] = useState<UnknownPolicy>("error");
  const { missing, column_missing } = form.choices;
  const tableRequest = { upload, reading: form.reading, choices: { missing, column_missing } };
  const request = useRequest("columns", tableRequest);
  const job = useDialogJob();
  const attachTable = () =>
    job.run(async (call) => {
      const choices = restrictForm(form, new Set(request.data?.columns.map((column) => column.name))).choices;
      await requestModelChange(store, (revision) =>
        call("attach", { revision, ...tableRequest, choices, unknown }),
      );
      store.setState({ dialog: null });
    });

  return (
    <Modal title={`Attach ${name}`} isWide>
      <fieldset className="stack learning-form" disabled={job.id !== null}>
        <ReadOptionFields form={form} onChange={(changes) => setForm({ ...form, ...changes })} />
        <RequestResult request={request} formatError={replaceKeywordsWithLabels}>
          {(data) => <TableSummary {...data} />}
        </RequestResult>
        <UnknownValueSelect value={unknown} onChange={setUnknown} />
        <p>Each variable gets the column with its name. No probability changes.</p>
      </fieldset>
      <JobFooter
        job={job}
        label="Attach"
        isDisabled={!request.data || request.isStale}
        onStart={attachTable}
      />
    </Modal>
  );
}

/** Return a job that is cancelled when the dialog closes. */
function useDialogJob(): Job {
  const job = useJob();
  useEffect(() => job.cancel, [job.cancel]);
  return job;
}

function TableSummary({ rows, columns, notes }: { rows: number; columns: unknown[]; notes: string[] }) {
  return (
    <p className="hint">
      {formatCount(rows, "row")} and {formatCount(columns.length, "column")}.{" "}
      {replaceKeywordsWithLabels(notes.join(" "))}
    </p>
  );
}

interface FooterProps {
  job: Job;
  label: string;
  isDisabled: boolean;
  hint?: string;
  onStart: () => void;
  onReset?: () => void;
}

function JobFooter({ job, label, isDisabled, hint, onStart, onReset }: FooterProps) {
  return (
    <>
      {job.errorMessage && <Notice isError>{replaceKeywordsWithLabels(job.errorMessage)}</Notice>}
      <footer>
        {job.id && <JobProgressBar job={job.id} />}
        {!job.id && onReset && (
          <Button variant="quiet" onClick={onReset}>
            Reset the settings
          </Button>
        )}
        {!job.id && <span className="hint footer-hint">{hint}</span>}
        {job.id ? (
          <Button onClick={job.cancel}>Cancel</Button>
        ) : (
          <Button variant="primary" disabled={isDisabled} onClick={onStart}>
            {label}
          </Button>
        )}
      </footer>
    </>
  );
}
