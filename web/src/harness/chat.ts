import type { StreamOptions } from "../api.ts";
import type { Probe } from "../model/probe.ts";
import { type Call, loaded, post, probed } from "./session.ts";

export async function reply(call: Call<StreamOptions>): Promise<{ text: string; tokens: number[] }> {
  const tokens: number[] = [];
  let text = "";
  for await (const piece of loaded().stream({ ...probed(call), onToken: (id) => tokens.push(id) })) {
    text += piece;
    await post({ kind: "text" }, piece);
  }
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

export const shownReply = (form: Element) => form.querySelector(".text")?.textContent;
