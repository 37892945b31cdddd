import type { TokenLogprob } from "../../../api.ts";
import type { Tokenizer } from "../../../model/tokenizer.ts";

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

function likeliest(logits: Float32Array, count: number): number[] {
  const leaders: number[] = [];
  const logitOf = (token: number | undefined) => logits[token as number] as number;
  for (let token = 0; count && token < logits.length; token++) {
    if (leaders.length === count && logitOf(token) <= logitOf(leaders.at(-1))) continue;
    leaders.push(token);
    leaders.sort((a, b) => logitOf(b) - logitOf(a)).splice(count);
  }
  return leaders;
}

/** Of the model's own logits, before any penalty, grammar or temperature. */
export function logprobsOf(tokenizer: Tokenizer, logits: Float32Array, chosen: number, count: number): TokenLogprob {
  const peak = logits.reduce((most, logit) => Math.max(most, logit));
  const whole = peak + Math.log(logits.reduce((sum, logit) => sum + Math.exp(logit - peak), 0));
  function described(token: number) {
    const bytes = tokenizer.bytesOf(token);
    const text = bytes ? decoder.decode(bytes) : tokenizer.nameOf(token);
    return { token: text, logprob: (logits[token] as number) - whole, bytes: bytes ? [...bytes] : null };
  }
  return { ...described(chosen), top_logprobs: likeliest(logits, count).map(described) };
}
