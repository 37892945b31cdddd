import type { Model } from "../../api.ts";
import { SAMPLE_RATE } from "../../audio/recording.ts";

const [SECONDS, TOKENS] = [30, 32];

/** Ignores stop tokens, so that there are tokens to time. It is not public. */
export interface Measuring {
  onToken(token: number): void;
}

/** What is heard makes no difference to the time. */
const swellingTone = () =>
  Float32Array.from({ length: SECONDS * SAMPLE_RATE }, (_, i) => 0.3 * Math.sin(i / 5) * Math.sin(i / 1500) ** 2);

export async function measureTranscript(model: Model, warm: () => void): Promise<Record<string, number>> {
  const audio = swellingTone();
  async function transcript(maxNewTokens: number) {
    const [began, seconds] = [performance.now(), [] as number[]];
    const measuring: Measuring = { onToken: () => seconds.push((performance.now() - began) / 1000) };
    await model.transcribe({ audio, maxNewTokens, ...{ measuring, oneWindow: true } });
    const [first = 0, last = 0] = [seconds[0], seconds.at(-1)];
    return { first, decoded: seconds.length - 1, decoding: last - first };
  }
  // The second token is the first to use the kernels for decoding.
  const cold = await transcript(2);
  warm();
  const { first, decoded, decoding } = await transcript(TOKENS + 1);
  return {
    seconds_to_first_token: cold.first,
    seconds_to_encode: first,
    tokens: decoded,
    tokens_a_second: decoded / decoding,
  };
}
