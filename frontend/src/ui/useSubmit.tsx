import { type SubmitEvent, useState } from "react";
import { getErrorDetails } from "../api/transport";
import { Notice } from "./Notice";

/** Return the handler of a form that runs `action`, and a notice with the error of its last run, if any. */
export function useSubmit(action: (form: HTMLFormElement) => Promise<void>) {
  const [errorMessage, setErrorMessage] = useState("");

  function onSubmit(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    action(event.currentTarget).then(
      () => setErrorMessage(""),
      (error) => setErrorMessage(getErrorDetails(error).message),
    );
  }

  return [onSubmit, errorMessage && <Notice isError>{errorMessage}</Notice>] as const;
}
