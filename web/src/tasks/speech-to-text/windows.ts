import { joinSamples, type Recording, SAMPLE_RATE } from "../../audio/recording.ts";
import { lastPause } from "./loudness.ts";

/** Cuts a recording into windows that end in pauses. They do not overlap, so no word can be written twice. */
export class Windows {
  private held: Float32Array = new Float32Array(0);
  private passed = 0;
  private ended = false;
  /** It is thrown once all the audio before it has been used. */
  private failure: unknown;

  constructor(
    readonly recording: Recording,
    private maxSamples: number,
  ) {}

  /** Where the current window begins, in seconds. */
  get start(): number {
    return this.passed / SAMPLE_RATE;
  }

  /** It is empty at the end of the recording. */
  async current(): Promise<Float32Array> {
    while (this.held.length <= this.maxSamples && !this.ended) {
      const piece = await this.recording.read().catch((error) => {
        this.failure = error;
      });
      if (piece && !piece.every(Number.isFinite)) throw new RangeError("The audio holds NaN or infinity.");
      if (piece) this.held = joinSamples([this.held, piece]);
      else this.ended = true;
    }
    const { held, maxSamples } = this;
    if (this.failure && held.length === 0) throw this.failure;
    return held.length <= maxSamples ? held : held.subarray(0, lastPause(held.subarray(0, maxSamples)));
  }

  /** For the current window and all later ones. */
  shortenTo(samples: number): void {
    this.maxSamples = samples;
  }

  advance(samples: number): void {
    this.held = this.held.subarray(samples);
    this.passed += samples;
  }
}
