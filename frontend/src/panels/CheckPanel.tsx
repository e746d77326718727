import { useRequest } from "../state/useRequest";
import { Message } from "../ui/Message";
import { Notice } from "../ui/Notice";
import { RequestResult } from "../ui/RequestResult";
import { Section } from "../ui/Section";
import { VariableLink } from "../ui/VariableLink";
import { useResultLimit } from "./useResultLimit";

export function CheckPanel() {
  const [top, renderShowMore] = useResultLimit(30);
  const request = useRequest("check", { top });
  return (
    <Section
      title="Model check"
      hint="Impossible cases and states, arcs with no effect, rows with no data, and zeros that can make a finding impossible."
    >
      <RequestResult request={request}>
        {({ remarks, total, note }) => (
          <>
            {remarks.map(({ kind, variable, message }) => (
              <div key={JSON.stringify([kind, variable, message])} className="item">
                <div className="row tight">
                  <span className="name">
                    <VariableLink name={variable} />
                  </span>
                  <span className="kind">{kind}</span>
                </div>
                <p className="hint">
                  <Message text={message} />
                </p>
              </div>
            ))}
            {total === 0 && <p>None were found.</p>}
            {renderShowMore(total)}
            {note && <Notice>{note}</Notice>}
          </>
        )}
      </RequestResult>
    </Section>
  );
}
