import type { Model } from "../../api.ts";

const TEXT =
  "The lighthouse stood at the end of a long spit of shingle, and its keeper had not left it for eleven years. " +
  "Each evening he climbed the ninety steps, trimmed the lamp, wound the clockwork and wrote down the weather. ";
const SIZES = { software: { repeats: 1, tokens: 16 }, hardware: { repeats: 6, tokens: 128 } };

/** Cuts the prompt to half the context and ignores stop tokens, so that there are tokens to time. It is not public. */
export interface Measuring {
  onPrompt(tokens: number): void;
}

export async function measureReply(model: Model, warm: () => void): Promise<Record<string, number>> {
  const { repeats, tokens } = SIZES[model.device.software ? "software" : "hardware"];
  async function reply(maxNewTokens: number) {
    const [began, seconds] = [performance.now(), [] as number[]];
    let promptTokens = 0;
    const measuring: Measuring = {
      onPrompt(count) {
        promptTokens = count;
      },
    };
    const onToken = () => seconds.push((performance.now() - began) / 1000);
    for await (const _ of model.stream({ prompt: TEXT.repeat(repeats), maxNewTokens, onToken, ...{ measuring } }));
    const [first = 0, last = 0] = [seconds[0], seconds.at(-1)];
    return { first, promptTokens, decoded: seconds.length - 1, decoding: last - first };
  }
  // The second token is the first to use the kernels for decoding.
  const cold = await reply(2);
  warm();
  const { first, promptTokens, decoded, decoding } = await reply(tokens + 1);
  return {
    seconds_to_first_token: cold.first,
    prompt_tokens: promptTokens,
    prompt_tokens_a_second: promptTokens / first,
    tokens: decoded,
    tokens_a_second: decoded / decoding,
  };
}
