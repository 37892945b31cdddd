// Calls the functions of the module that its argument names, with WebGPU from Dawn. A line of input is one call.
import { openAsBlob } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const EXPERIMENTAL = process.argv.includes("--stable") ? "" : ",allow_unsafe_apis";
// Dawn otherwise hides float16 on NVIDIA's Vulkan driver, and subgroup matrices. It also rounds timestamps to 66 µs.
const TOGGLES = [
  `enable-dawn-features=vulkan_enable_f16_on_nvidia${EXPERIMENTAL}`,
  "disable-dawn-features=timestamp_quantization",
];

async function open() {
  // From the working folder, since Dawn is too large to ship.
  const dawn = createRequire(resolve("any.js")).resolve("webgpu");
  const { create, globals } = await import(pathToFileURL(dawn).href);
  Object.assign(globalThis, globals);
  Object.defineProperty(globalThis, "navigator", { value: { gpu: create(TOGGLES) }, configurable: true });
  // Node cannot fetch a file.
  const overHttp = fetch;
  globalThis.fetch = async (url, init) =>
    String(url).startsWith("file:") ? new Response(await openAsBlob(new URL(url))) : overHttp(url, init);
  return import(pathToFileURL(process.argv[2]).href);
}

let functions;
for await (const line of createInterface({ input: process.stdin })) {
  const [name, argument] = JSON.parse(line);
  let outcome;
  try {
    functions ??= await open();
    outcome = { value: await functions[name](argument) };
  } catch (error) {
    outcome = { error: String(error?.message ?? error), code: error?.code };
  }
  console.log(JSON.stringify({ outcome }));
}
process.exit();
