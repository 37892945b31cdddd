import type { StreamOptions } from "../api.ts";
import type { Probe } from "../model/probe.ts";
import { type Call, withProbe } from "./probing.ts";
import { loaded, post } from "./session.ts";

export async function reply(call: Call<StreamOptions>): Promise<{ text: string; tokens: number[] }> {
  const tokens: number[] = [];
  let text = "";
  await withProbe(call, async (options) => {
    for await (const piece of loaded().stream({ ...options, onToken: (id) => tokens.push(id) })) {
      text += piece;
      if (!options.probe) await post({ kind: "text" }, piece);
    }
  });
  return { text, tokens };
}

/** A prompt's tokens, or why it has none. The probe sees them before anything is computed, and stops the reply there. */
export async function promptTokens(options: StreamOptions): Promise<{ tokens: number[] } | { error: string }> {
  let tokens: number[] | undefined;
  const record: Probe["record"] = (_name, values) => {
    tokens = Array.from(values);
    throw new Error("That is all that is needed.");
  };
  const reply = loaded().stream({ ...options, ...{ probe: { record } } });
  const error = await reply.next().then(String, ({ message }: Error) => message);
  return tokens ? { tokens } : { error };
}

/** Its thinking and its content, as the page would part them. A site of the first release does not. */
export async function answer({ options }: Call<StreamOptions>): Promise<[string, string]> {
  const { messages, maxNewTokens: max_tokens } = options;
  const request = { max_tokens, temperature: 0, repetition_penalty: 1 };
  const completion = messages && (await loaded().chat?.completions.create({ ...request, messages }));
  if (!completion) return ["", (await reply({ options })).text];
  const { reasoning_content = "", content } = completion.choices[0].message;
  return [reasoning_content, content ?? ""];
}

export function shownReply(form: Element) {
  const text = form.querySelector<HTMLElement>(".text");
  return [form.querySelector(".thinking p")?.textContent ?? "", text?.dataset.source ?? text?.textContent];
}
