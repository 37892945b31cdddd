// Answers one JSON line, [function, argument], at a time, with WebGPU from Dawn.
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { create, globals } from "webgpu";

Object.assign(globalThis, globals);
Object.defineProperty(globalThis, "navigator", { value: { gpu: create([]) }, configurable: true });
const functions = await import(pathToFileURL(process.argv[2]).href);
for await (const line of createInterface({ input: process.stdin })) {
  const [name, argument] = JSON.parse(line);
  let outcome;
  try {
    outcome = { value: await functions[name](argument) };
  } catch (error) {
    outcome = { error: error?.stack ?? String(error) };
  }
  console.log(JSON.stringify({ outcome }));
}
process.exit();
