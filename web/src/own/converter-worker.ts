// Runs webpack_lora/packing/convert.py under Pyodide, once.
import type * as Pyodide from "pyodide";
import { importScript } from "../support/import-script.ts";
import { fetchChecked } from "../weights/network.ts";
import type { Files } from "./adapter.ts";
import type { ConversionMessage, ConversionRequest } from "./convert.ts";

/** What loose files are called in messages. It is their adapter's name too, where theirs is a standard one. */
const LOOSE_FILES = "my-adapter";

const report = (message: ConversionMessage) => postMessage(message);
const beside = (name: string) => new URL(name, import.meta.url);

async function start(): Promise<Pyodide.PyodideAPI> {
  const { loadPyodide } = await importScript<typeof Pyodide>(beside("pyodide.js"));
  const { default: createPyodideModule } = await importScript<{ default: never }>(beside("pyodide.asm.js"));
  const [pyodide, ...archives] = await Promise.all([
    loadPyodide({ indexURL: beside(".").href, createPyodideModule }),
    ...["numpy.zip", "packer.zip"].map((name) => fetchChecked(beside(name), {}, { cache: "default" })),
  ]);
  for (const archive of archives) pyodide.unpackArchive(archive.slice(), "zip", { extractDir: "/packages" });
  pyodide.runPython("import sys; sys.path.append('/packages')");
  return pyodide;
}

/** The files are read where they lie, a piece at a time, so their size costs no memory. */
function mount({ FS }: Pyodide.PyodideAPI, folder: string, files: Iterable<readonly [string, Blob]>): void {
  FS.mkdirTree(folder);
  FS.mount(FS.filesystems.WORKERFS, { blobs: [...files].map(([name, data]) => ({ name, data })) }, folder);
}

/** The path that a user would have given the command line, and the folder that the files need for it. */
function pathOf(files: Files): { path: string; within: string } {
  const [top, ...others] = new Set([...files.keys()].map((name) => name.split("/")[0] as string));
  const alone = top && !others.length && !/\.(json|md)$/i.test(top);
  return alone ? { path: `./${top}`, within: "" } : { path: LOOSE_FILES, within: `${LOOSE_FILES}/` };
}

async function convert({ files, base, baseName }: ConversionRequest): Promise<ConversionMessage> {
  const pyodide = await start();
  const { FS } = pyodide;
  const { path, within } = pathOf(files);
  mount(pyodide, "/base", base);
  mount(
    pyodide,
    `/${LOOSE_FILES}`,
    [...files].map(([name, data]) => [within + name, data]),
  );
  FS.chdir(`/${LOOSE_FILES}`);
  const progress = (_task: string, loaded: number, total: number) => report({ loaded, total });
  const outcome = JSON.parse(
    pyodide.pyimport("webpack_lora.packing.convert").convert(path, "/base", baseName, "/out", progress),
  );
  if ("error" in outcome) return outcome;
  const packed = new Map<string, Blob>();
  for (const name of FS.readdir("/out").filter((name: string) => !name.startsWith("."))) {
    packed.set(name, new Blob([FS.readFile(`/out/${name}`) as Uint8Array<ArrayBuffer>]));
    FS.unlink(`/out/${name}`);
  }
  return { files: packed, notes: outcome.notes };
}

addEventListener("message", ({ data }: MessageEvent<ConversionRequest>) => {
  convert(data).then(report, ({ message }: Error) => {
    // A Python error's last line names it.
    report({ error: `The converter failed: ${message.trim().split("\n").at(-1)}` });
  });
});
