import type { AdapterInfo, DeviceInfo } from "../api.ts";
import { workerFailure } from "../support/start-worker.ts";
import { type Answer, CALLBACKS, type Callback, type Request } from "./messages.ts";
import { startModelWorker } from "./start.ts";

export type Options = { readonly [name in Callback]?: ((...values: never[]) => void) | undefined } & {
  readonly signal?: AbortSignal | undefined;
};

interface Waiting {
  readonly options: Options;
  resolve(value: unknown): void;
  reject(reason: unknown): void;
}

const BUILT_IN: Record<string, ErrorConstructor> = { RangeError, TypeError };

/** A worker, and the calls that await its answers. */
export class Connection {
  /** As of the last answer. */
  adapters: readonly AdapterInfo[] = [];
  device: DeviceInfo | undefined;
  private readonly worker = startModelWorker();
  private readonly waiting = new Map<number, Waiting>();
  private calls = 0;
  private closed: { reason: unknown } | undefined;

  constructor() {
    this.worker.onmessage = ({ data }) => this.receive(data);
    this.worker.onerror = (event) => this.close(workerFailure(event));
  }

  /** Starts a call. `ask` gets its result, or its next piece, and `end` must follow. */
  private open(method: Request["method"], subject: unknown, options: Options, transfer: Transferable[] = []) {
    const id = this.calls++;
    const { signal } = options;
    const local: readonly string[] = ["signal", ...CALLBACKS];
    const plain = Object.fromEntries(Object.entries(options).filter(([key]) => !local.includes(key)));
    const callbacks = CALLBACKS.filter((name) => options[name]);
    const end = () => {
      signal?.removeEventListener("abort", abort);
      this.worker.postMessage({ id, method: "end" } satisfies Request);
    };
    const abort = () => {
      end();
      // Only the worker knows whether it was too late to keep the old adapters.
      if (!["setAdapters", "addAdapter", "train"].includes(method)) this.settle(id)?.reject(signal?.reason);
    };
    signal?.addEventListener("abort", abort);
    let asked = 0;
    const ask = <T>() =>
      new Promise<T>((resolve, reject) => {
        if (this.closed) throw this.closed.reason;
        signal?.throwIfAborted();
        const request: Request = asked++ ? { id, method } : { id, method, subject, options: plain, callbacks };
        this.worker.postMessage(request, transfer);
        this.waiting.set(id, { options, resolve, reject });
      });
    return { ask, end };
  }

  call<T>(method: Request["method"], subject: unknown, options: Options, transfer?: Transferable[]): Promise<T> {
    const { ask, end } = this.open(method, subject, options, transfer);
    return ask<T>().finally(end);
  }

  async *pieces<T>(method: Request["method"], subject: unknown, options: Options): AsyncGenerator<T, void, undefined> {
    const { ask, end } = this.open(method, subject, options);
    try {
      for (let piece = await ask<IteratorResult<T>>(); !piece.done; piece = await ask()) yield piece.value;
    } finally {
      end();
    }
  }

  close(reason: unknown): void {
    this.closed ??= { reason };
    this.worker.terminate();
    for (const id of [...this.waiting.keys()]) this.settle(id)?.reject(reason);
  }

  private settle(id: number): Waiting | undefined {
    const call = this.waiting.get(id);
    this.waiting.delete(id);
    return call;
  }

  private receive(answer: Answer): void {
    if ("callback" in answer) {
      try {
        this.waiting.get(answer.id)?.options[answer.callback]?.(...(answer.values as never[]));
      } catch (error) {
        this.settle(answer.id)?.reject(error);
      }
      return;
    }
    this.adapters = answer.adapters;
    this.device = answer.device;
    const call = this.settle(answer.id);
    if ("value" in answer) call?.resolve(answer.value);
    else if (call?.options.signal?.aborted) call.reject(call.options.signal.reason);
    else call?.reject(Object.assign(new (BUILT_IN[answer.error.name] ?? Error)(answer.error.message), answer.error));
  }
}
