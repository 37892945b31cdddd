// Stands in for the page and the server of `verify`, so that it can run on a driver that Chromium will not use.
import { openAsBlob } from "node:fs";

let [messages, answers] = [[], {}];
globalThis.location = { href: import.meta.url };
globalThis.fetch = async (address, init) => {
  const url = new URL(address, import.meta.url);
  if (init?.method !== "POST") return new Response(await openAsBlob(url));
  const [query, body] = [Object.fromEntries(url.searchParams), Buffer.from(await init.body.arrayBuffer())];
  messages.push([query, body.toString("base64")]);
  const [lastBlock] = query.kind === "outputs" ? JSON.parse(body.subarray(0, body.indexOf("\n"))).at(-1) : [];
  return new Response(Buffer.from(answers[lastBlock] ?? "", "base64"));
};
const harness = await import("./harness.js");

export async function call([name, argument]) {
  [messages, answers] = [[], argument?.probe?.answers ?? {}];
  return { value: (await harness[name](argument)) ?? null, messages };
}
