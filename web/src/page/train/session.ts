// One run, from the press of Train to its result, through any pauses and lost devices.
import type { StepReport, TrainOptions } from "../../api.ts";
import { freeName } from "../../own/adapter.ts";
import type { Extras, Trained } from "../../runtime/trainer.ts";
import { showBytes } from "../../support/units.ts";
import type { Host, ShowWork } from "./host.ts";
import { optionsOf, type Request } from "./request.ts";

export interface Watchers {
  readonly showWork: ShowWork;
  onStep(): void;
  onWarning(message: string): void;
}

export class Session {
  reports: StepReport[];
  private controller: AbortController | undefined;
  private stopping = false;
  /** Where the browser stores nothing, the run must still outlast the model's worker. */
  private unkept: Extras["unkept"];

  constructor(
    private readonly host: Host,
    readonly request: Request,
    private readonly watchers: Watchers,
    reports: readonly StepReport[] = [],
  ) {
    this.reports = [...reports];
  }

  get steps(): number {
    return Number(this.request.fields.steps);
  }

  pause(): void {
    this.controller?.abort();
  }

  /** Makes `run` end with the adapter as it stands. */
  stop(): void {
    this.stopping = true;
    this.pause();
  }

  /** It gives nothing if it was paused. */
  async run(): Promise<Trained | undefined> {
    let lostAt = -1;
    try {
      for (;;) {
        const [controller, stopping] = [new AbortController(), this.stopping];
        this.controller = controller;
        try {
          return await this.attempt(controller.signal, stopping);
        } catch (error) {
          if (controller.signal.aborted && !this.stopping) return undefined;
          if (controller.signal.aborted) continue;
          if ((error as Error).name !== "GpuError") throw error;
          this.host.forgetModel();
          // A device that is lost again with no progress would be lost for ever.
          if (this.reports.length <= lostAt) throw error;
          lostAt = this.reports.length;
        }
      }
    } finally {
      this.controller = undefined;
      this.stopping = false;
    }
  }

  private async attempt(signal: AbortSignal, stopping: boolean): Promise<Trained> {
    const { host, request, watchers } = this;
    const options = optionsOf(request);
    // The model is handed only the adapters that are on. The trainer turns this one off again.
    const stack = stopping ? {} : { ...request.frozen, ...(options.from && { [options.from]: 1 }) };
    const model = await host.modelWith(stack, signal, watchers.showWork);
    watchers.showWork(stopping ? "Stopping" : "Preparing");
    const all: TrainOptions & Extras = {
      ...options,
      newName: freeName(request.fields.name ?? "", host.adapterNames()),
      paused: stopping ? "take" : this.reports.length ? "spare" : "discard",
      withFiles: true,
      unkept: this.unkept,
      onUnkept: (checkpoint) => {
        this.unkept = checkpoint;
      },
      signal,
      onWarning: watchers.onWarning,
      onProgress({ loaded, total }) {
        if (loaded === total) watchers.showWork("Preparing");
        else
          watchers.showWork("Loading more of the model", `${showBytes(loaded)} of ${showBytes(total)}`, loaded / total);
      },
      onStep: (step, _, report) => {
        this.reports.splice(step - 1, Infinity, report);
        watchers.onStep();
      },
    };
    return model.train(all);
  }
}
