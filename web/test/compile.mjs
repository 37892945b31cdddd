import { build } from "esbuild";

const [source, outdir] = process.argv.slice(2);
await build({ entryPoints: [source], outdir, bundle: true, format: "esm", loader: { ".wgsl": "text" } });
