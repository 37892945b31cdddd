// Writes packer/webpack_lora/bundle. The argument is the project's root, where this runs in a copy of web/.
import { cp, mkdir, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { build } from "esbuild";
import { licencesOf, settings, web } from "./bundling.mjs";

const root = process.argv[2] ?? join(web, "..");
const bundle = join(root, "packer", "webpack_lora", "bundle");

await rm(bundle, { recursive: true, force: true });
await mkdir(bundle, { recursive: true });
const { metafile } = await build({
  ...settings,
  entryPoints: {
    "webpack-lora": "src/index.ts",
    "webpack-lora-client": "src/worker/client.ts",
    "webpack-lora-worker": "src/worker/worker.ts",
    "webpack-lora-audio": "src/audio/file.ts",
    "chat/grammar": "src/tasks/chat/grammar/matcher.ts",
    "webpack-lora-markdown": "src/page/views/chat/markdown.ts",
    "train/trainer": "src/runtime/trainer.ts",
    "train/panel": "src/page/train/panel.ts",
    "converter/worker": "src/own/converter-worker.ts",
    "webpack-lora-offline": "src/page/service-worker.ts",
    harness: "src/harness/main.ts",
    "bench/page": "src/page/bench.ts",
    "bench/main": "src/bench/main.ts",
  },
  outdir: bundle,
});
// A page has its own task's view alone.
const { imports } = JSON.parse(await readFile(join(web, "package.json"), "utf8"));
for (const template of Object.keys(imports["#view"])) {
  const entryPoints = { [`pages/${template}`]: "src/page/main.ts" };
  const page = await build({ ...settings, entryPoints, conditions: [template], outdir: bundle });
  Object.assign(metafile.inputs, page.metafile.inputs);
}
// It works as a classic script too, which needs no CORS header from its host.
await build({
  ...settings,
  entryPoints: { "webpack-lora-element": "src/page/element.ts" },
  outdir: bundle,
  format: "iife",
});
await cp(join(web, "src", "api.ts"), join(bundle, "webpack-lora.d.ts"));
await writeFile(join(bundle, "webpack-lora-client.d.ts"), 'export * from "./webpack-lora.js";\n');
// With no package.json beside it, only this extension tells Node that it is a module.
await rename(join(bundle, "bench", "main.js"), join(bundle, "bench", "main.mjs"));
await cp(join(web, "src", "bench", "node-driver.mjs"), join(bundle, "bench", "node-driver.mjs"));
await cp(join(root, "site", "demo"), join(bundle, "demo"), { recursive: true });
await cp(join(root, "site", "owl.jsonl"), join(bundle, "owl.jsonl"));
await cp(join(root, "templates"), join(bundle, "templates"), { recursive: true });

// Each under an extension that any static host knows.
const pyodide = join(web, "node_modules", "pyodide");
for (const name of ["pyodide.asm.mjs", "pyodide.asm.wasm", "pyodide-lock.json"]) {
  await cp(join(pyodide, name), join(bundle, "converter", name.replace(".mjs", ".js")));
}
await cp(join(pyodide, "pyodide.mjs"), join(bundle, "converter", "pyodide.js"));
for (const name of ["python_stdlib.zip", "numpy.zip"])
  await cp(join(web, "wheels", name), join(bundle, "converter", name));
const numpy = (await readdir(join(web, "wheels"))).find((name) => name.endsWith(".whl"));
const { version } = JSON.parse(await readFile(join(pyodide, "package.json"), "utf8"));
await writeFile(
  join(bundle, "converter", "LICENSES.txt"),
  `Pyodide ${version} is under the Mozilla Public License 2.0: https://mozilla.org/MPL/2.0/
Its source is at https://github.com/pyodide/pyodide/tree/${version}
It holds Python, under the PSF License: https://docs.python.org/3/license.html
python_stdlib.zip is its own, compiled to bytecode. Its other files are unchanged.
numpy.zip is ${numpy} as bytecode, without its tests and build tools, under the BSD licence and the others that it contains.
packer.zip holds webpack-lora, PyYAML, markdown-it-py and mdurl, each with its licence.
`,
);

await writeFile(join(bundle, "LICENSES.txt"), await licencesOf(metafile, root));
