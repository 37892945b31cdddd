// Stands in for the page and the server of `verify`, so that it can run on a driver that Chromium will not use.
import { openAsBlob } from "node:fs";
import "./reuse-devices.js";

let [messages, answers, harness] = [[], {}];
globalThis.fetch = async (address, init) => {
  const url = new URL(address, location.href);
  if (init?.method !== "POST") return new Response(await openAsBlob(url));
  const [query, body] = [Object.fromEntries(url.searchParams), Buffer.from(await init.body.arrayBuffer())];
  messages.push([query, body.toString("base64")]);
  const [lastBlock] = query.kind === "outputs" ? JSON.parse(body.subarray(0, body.indexOf("\n"))).at(-1) : [];
  return new Response(Buffer.from(answers[lastBlock] ?? "", "base64"));
};

/** Takes the address of a copy of the harness, which lies beside its site. */
export async function visit(href) {
  harness?.close();
  globalThis.location = { href };
  harness = await import(href);
}

export async function call([name, argument]) {
  [messages, answers] = [[], argument?.probe?.answers ?? {}];
  return { value: (await harness[name](argument)) ?? null, messages };
}
