import { build } from "esbuild";
import { settings } from "../bundling.mjs";

const [source, outdir] = process.argv.slice(2);
await build({
  ...settings,
  entryPoints: [source],
  outdir,
  absWorkingDir: process.cwd(),
  minify: false,
  target: "esnext",
});
