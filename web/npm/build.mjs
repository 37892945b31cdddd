// Writes the npm package's dist/. `npm pack` runs it.
import { cp, rm, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { build } from "esbuild";
import { licencesOf, settings, web } from "../bundling.mjs";

const [here, outdir] = [join(web, "npm"), join(web, "npm", "dist")];

/** A site's scripts find each other by URL. An app's bundler has to see each import, so these two files are replaced. */
const visibleImports = {
  name: "visible-imports",
  setup: ({ onResolve }) =>
    onResolve({ filter: /\/(import-script|start)\.ts$/ }, ({ path }) => ({ path: join(here, basename(path)) })),
};

await rm(outdir, { recursive: true, force: true });
const { metafile } = await build({
  ...settings,
  entryPoints: { index: "src/index.ts", client: "src/worker/client.ts", worker: "src/worker/worker.ts" },
  plugins: [...settings.plugins, visibleImports],
  splitting: true,
  outdir,
});
await cp(join(web, "src", "api.ts"), join(outdir, "index.d.ts"));
await writeFile(join(outdir, "LICENSES.txt"), await licencesOf(metafile, join(web, "..")));
