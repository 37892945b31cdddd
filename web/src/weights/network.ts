// Gets one file over a network that may drop, stall, refuse or lie.
import { type Bytes, type Expected, mismatchOf } from "../support/checksums.ts";

export interface Attempts {
  readonly signal?: AbortSignal | undefined;
  /** Is given how far the file has come, which can go back. */
  readonly onReached?: ((bytes: number) => void) | undefined;
  /** Gives up at once if the server cannot be reached. */
  readonly hasty?: boolean | undefined;
  readonly cache: RequestCache;
}

/** How many attempts in a row may bring nothing new. */
const PATIENCE = 5;
const STALL_SECONDS = 30;
const LONGEST_WAIT_SECONDS = 60;
const REMEDIES = {
  /** Worth waiting out. */
  passing: "Check the connection, and try again.",
  /** Worth one more try, past any cache on the way. */
  wrong: "Reload, or upload the site again.",
  final: "Reload, or upload the site again.",
};

export class DownloadError extends Error {
  constructor(
    message: string,
    readonly kind: keyof typeof REMEDIES,
    /** Only a server that answered has said anything of this. */
    readonly waitSeconds?: number,
  ) {
    super(message);
  }
}

class Incoming {
  length = 0;
  private buffer: Bytes;

  constructor(private readonly size: number | undefined) {
    this.buffer = new Uint8Array(size ?? 0);
  }

  get bytes(): Bytes {
    return this.buffer.subarray(0, this.length);
  }

  add(piece: Uint8Array): void {
    if (this.length + piece.length > this.buffer.length) {
      if (this.size !== undefined) throw new DownloadError(`it has more than its ${this.size} bytes`, "wrong");
      const larger = new Uint8Array(2 * (this.length + piece.length));
      larger.set(this.bytes);
      this.buffer = larger;
    }
    this.buffer.set(piece, this.length);
    this.length += piece.length;
  }
}

function refusal({ status, headers }: Response): DownloadError {
  const passing = status === 408 || status === 429 || status >= 500;
  const after = headers.get("Retry-After") ?? "";
  const seconds = /^\d+$/.test(after) ? Number(after) : (Date.parse(after) - Date.now()) / 1000 || 0;
  return new DownloadError(`the server answered ${status}`, passing ? "passing" : "final", seconds);
}

/** One request, for what `incoming` still lacks. */
async function receive(url: URL, incoming: Incoming, expected: Expected, options: Attempts): Promise<void> {
  const request = new AbortController();
  const cancel = () => request.abort();
  let timer: ReturnType<typeof setTimeout> | undefined;
  const expectMore = () => {
    clearTimeout(timer);
    timer = setTimeout(() => request.abort(new Error(`nothing came for ${STALL_SECONDS} s`)), 1000 * STALL_SECONDS);
  };
  const broken = (): never => {
    const foreign = globalThis.location && url.origin !== location.origin;
    const cors = foreign ? ", or its server does not let other sites read it (CORS)" : "";
    throw new DownloadError(request.signal.reason?.message ?? `the connection failed${cors}`, "passing");
  };
  options.signal?.addEventListener("abort", cancel);
  try {
    expectMore();
    // Without a hash, nothing would show that two parts were of different versions.
    const headers = incoming.length && expected.sha256 ? { Range: `bytes=${incoming.length}-` } : {};
    const response = await fetch(url, { signal: request.signal, cache: options.cache, headers }).catch(broken);
    // The file ends where the last answer did, which the check of its size will report.
    if (response.status === 416) return;
    if (!response.ok) throw refusal(response);
    if (response.status !== 206) incoming.length = 0;
    if (expected.sha256 && response.headers.get("Content-Type")?.startsWith("text/html")) {
      throw new DownloadError("a web page came in its place, such as a network's login page", "wrong");
    }
    const reader = response.body?.getReader();
    const read = () => reader?.read().catch(broken);
    for (let next = await read(); next?.value; next = await read()) {
      expectMore();
      incoming.add(next.value);
      options.onReached?.(incoming.length);
    }
  } finally {
    clearTimeout(timer);
    options.signal?.removeEventListener("abort", cancel);
    request.abort();
  }
}

function pause(seconds: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, 1000 * seconds);
    signal?.addEventListener("abort", end);
  });
}

export async function fetchChecked(url: URL, expected: Expected, options: Attempts): Promise<Bytes> {
  const { signal, hasty } = options;
  const incoming = new Incoming(expected.bytes);
  let [fruitless, furthest, wasWrong] = [0, 0, false];
  // The browser's own cache keeps a bad answer too, if the server's headers say so.
  for (let cache = options.cache; ; cache = cache === "no-store" ? cache : "reload") {
    signal?.throwIfAborted();
    try {
      await receive(url, incoming, expected, { ...options, cache });
      const mismatch = await mismatchOf(incoming.bytes, expected);
      if (mismatch) throw new DownloadError(mismatch, "wrong");
      return incoming.bytes;
    } catch (error) {
      signal?.throwIfAborted();
      if (!(error instanceof DownloadError)) throw error;
      const { kind, message, waitSeconds } = error;
      if (kind === "final" && cache === "default") continue;
      fruitless = incoming.length > furthest ? 1 : fruitless + 1;
      furthest = Math.max(furthest, incoming.length);
      const patience = hasty && waitSeconds === undefined ? 1 : PATIENCE;
      if (kind === "final" || (kind === "wrong" && wasWrong) || fruitless >= patience) {
        throw new DownloadError(`Could not download ${url.origin}${url.pathname}: ${message}. ${REMEDIES[kind]}`, kind);
      }
      if (kind === "wrong") [wasWrong, incoming.length, furthest] = [true, 0, 0];
      await pause(Math.min(Math.max(waitSeconds ?? 0, 2 ** (fruitless - 2)), LONGEST_WAIT_SECONDS), signal);
    }
  }
}
