import type { StreamOptions } from "../api.ts";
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
