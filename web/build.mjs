// Writes packer/webpack_lora/bundle. The argument is the project's root, where this runs in a copy of web/.
import { cp, mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const web = fileURLToPath(new URL(".", import.meta.url));
const root = process.argv[2] ?? join(web, "..");
const bundle = join(root, "packer", "webpack_lora", "bundle");

await rm(bundle, { recursive: true, force: true });
await mkdir(bundle, { recursive: true });
const { metafile } = await build({
  absWorkingDir: web,
  entryPoints: {
    "webpack-lora": "src/index.ts",
    "webpack-lora-client": "src/worker/client.ts",
    "webpack-lora-worker": "src/worker/worker.ts",
    page: "src/page/main.ts",
    harness: "src/harness.ts",
  },
  outdir: bundle,
  bundle: true,
  format: "esm",
  target: "es2022",
  minify: true,
  metafile: true,
  loader: { ".wgsl": "text" },
  banner: { js: "/*! webpack-lora, Apache-2.0. LICENSES.txt has the licences of all that is bundled here. */" },
});
await cp(join(web, "src", "api.ts"), join(bundle, "webpack-lora.d.ts"));
await writeFile(join(bundle, "webpack-lora-client.d.ts"), 'export * from "./webpack-lora.js";\n');
await cp(join(root, "site", "demo"), join(bundle, "demo"), { recursive: true });
await cp(join(root, "templates"), join(bundle, "templates"), { recursive: true });

const packages = new Set(
  Object.keys(metafile.inputs).map((path) => /node_modules\/((@[^/]+\/)?[^/]+)/.exec(path)?.[1]),
);
const licences = [`webpack-lora\n\n${await readFile(join(root, "LICENSE"), "utf8")}`];
for (const name of [...packages].filter(Boolean).sort()) {
  licences.push(`${name}\n\n${await readFile(join(web, "node_modules", name, "LICENSE"), "utf8")}`);
}
await writeFile(join(bundle, "LICENSES.txt"), licences.join(`\n${"=".repeat(80)}\n\n`));
