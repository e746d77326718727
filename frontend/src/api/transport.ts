import type { Method, MethodArguments, MethodResult, QueryConditions, Upload } from "./types";

/** The connection to the host, which is an HTTP server or a notebook kernel. */
export interface Transport {
  call<M extends Method>(
    method: M,
    args: MethodArguments<M> & { job?: string },
    signal?: AbortSignal,
  ): Promise<MethodResult<M>>;
  upload(file: File): Promise<Upload>;
  /** Return the findings stored by the host, where they survive a reload and Python can read them. */
  loadFindings(): QueryConditions;
  storeFindings(conditions: QueryConditions): void;
  /** Call `listener` whenever the network or the findings may have changed externally. */
  watch(listener: () => void, signal: AbortSignal): void;
}

export interface RowError {
  index: number;
  sum: number | null;
  problem: string;
}

export interface ErrorDetails {
  type: string;
  message: string;
  reason?: string;
  findings?: string[];
  rows?: RowError[];
  /** The invalid field of an equation, and the offset of the cause in it. */
  field?: string;
  position?: number | null;
}

export class ApiError extends Error {
  constructor(readonly details: ErrorDetails) {
    super(details.message);
  }
}

export function getErrorDetails(error: unknown): ErrorDetails {
  if (error instanceof ApiError) return error.details;
  return { type: "Error", message: error instanceof Error ? error.message : String(error) };
}

/** Parse a response body. Throw `ApiError` if it reports an error. */
export function parseResponse<T>(json: string): T {
  const body = JSON.parse(json);
  if (body.error) throw new ApiError(body.error);
  return body;
}

export function createUniqueId(): string {
  return crypto.getRandomValues(new Uint32Array(2)).join("-");
}

/** Call `method`, and cancel its job on the server when `signal` is aborted. */
export async function callCancellable<M extends Method>(
  transport: Transport,
  method: M,
  args: MethodArguments<M>,
  signal: AbortSignal,
  job = createUniqueId(),
): Promise<MethodResult<M>> {
  const cancelJob = () => void transport.call("cancel", { job }).catch(() => {});
  signal.addEventListener("abort", cancelJob);
  try {
    const response = await transport.call(method, { ...args, job }, signal);
    signal.throwIfAborted();
    return response;
  } finally {
    signal.removeEventListener("abort", cancelJob);
  }
}
