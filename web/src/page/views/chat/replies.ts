// Asks the model for a reply with the form's settings, and writes it into a bubble.
import type { CompletionMessage, Model } from "../../../api.ts";
import { field } from "../../dom.ts";
import { showWork } from "../../status.ts";
import { type Job, numberIn } from "../view.ts";
import type { Bubble } from "./bubble.ts";

export interface Written {
  readonly tokens: number;
  readonly cutOff: boolean;
}

/** `onPiece` follows each change to the bubble. */
export async function writeTurn(
  { values, signal }: Job,
  model: Model,
  messages: readonly CompletionMessage[],
  bubble: Bubble,
  onPiece: () => void,
): Promise<Written> {
  const names = ["seed", "temperature", "top_k", "top_p", "repetition_penalty"];
  const settings = Object.fromEntries(names.map((name) => [name, numberIn(values, name)]));
  const chunks = await model.chat.completions.create(
    {
      ...settings,
      messages,
      max_tokens: numberIn(values, "length"),
      enable_thinking: field("thinking") ? values.has("thinking") : undefined,
      truncation: "auto",
      stream: true,
      stream_options: { include_usage: true },
    },
    { signal },
  );
  let [tokens, cutOff] = [0, false];
  for await (const { choices, usage, dropped_messages: dropped } of chunks) {
    if (dropped) {
      const turns = dropped > 2 ? `${dropped / 2} turns` : "turn";
      bubble.note(`The chat has outgrown the model's context, so this reply does not see the first ${turns}.`);
    }
    const { delta, finish_reason } = choices[0] ?? {};
    if (delta?.content || delta?.reasoning_content) {
      showWork(delta.content ? "Writing" : "Thinking");
      bubble.write(delta);
      onPiece();
    }
    cutOff ||= finish_reason === "length";
    tokens = usage?.completion_tokens ?? 0;
  }
  return { tokens, cutOff };
}

/** For a model that has no chat template. */
export async function writeContinuation(
  { values, signal }: Job,
  model: Model,
  { prompt, stopTokens }: { prompt: string; stopTokens: readonly number[] },
  bubble: Bubble,
  onPiece: () => void,
): Promise<Written> {
  const tokens: number[] = [];
  const pieces = model.stream({
    prompt,
    seed: numberIn(values, "seed"),
    temperature: numberIn(values, "temperature"),
    topK: numberIn(values, "top_k"),
    topP: numberIn(values, "top_p"),
    repetitionPenalty: numberIn(values, "repetition_penalty"),
    maxNewTokens: numberIn(values, "length"),
    onToken: (token) => tokens.push(token),
    signal,
  });
  for await (const content of pieces) {
    showWork("Writing");
    bubble.write({ content });
    onPiece();
  }
  return { tokens: tokens.length, cutOff: !stopTokens.includes(tokens.at(-1) as number) };
}
