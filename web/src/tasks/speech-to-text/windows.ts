import { joinSamples, type Recording, SAMPLE_RATE } from "../../audio/recording.ts";
import { lastPause } from "./loudness.ts";

/** Cuts a recording into windows that end in pauses. They do not overlap, so no word can be written twice. */
export class Windows {
  private held: Float32Array = new Float32Array(0);
  private passed = 0;
  private ended = false;

  constructor(
    readonly recording: Recording,
    private readonly mostSamples: number,
  ) {}

  /** Where the current window begins, in seconds. */
  get start(): number {
    return this.passed / SAMPLE_RATE;
  }

  /** It is empty at the end of the recording. */
  async current(): Promise<Float32Array> {
    while (this.held.length <= this.mostSamples && !this.ended) {
      const piece = await this.recording.read();
      if (piece && !piece.every(Number.isFinite)) throw new RangeError("The audio holds NaN or infinity.");
      if (piece) this.held = joinSamples([this.held, piece]);
      else this.ended = true;
    }
    const { held, mostSamples } = this;
    return held.length <= mostSamples ? held : held.subarray(0, lastPause(held.subarray(0, mostSamples)));
  }

  advance(samples: number): void {
    this.held = this.held.subarray(samples);
    this.passed += samples;
  }
}
