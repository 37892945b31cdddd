// Writes the converter's standard library and NumPy, as bytecode, beside the wheel in web/wheels.
import { readdir, readFile, writeFile } from "node:fs/promises";
import { loadPyodide } from "pyodide";

const beside = (name) => new URL(name, import.meta.url);
const wheel = (await readdir(beside("wheels"))).find((name) => name.endsWith(".whl"));
const archives = { "python_stdlib.zip": "node_modules/pyodide/python_stdlib.zip", "numpy.zip": `wheels/${wheel}` };

// Only the Python that will run the bytecode can write it.
const pyodide = await loadPyodide({ env: { PYTHONHASHSEED: "0" } });
pyodide.runPython(await readFile(beside("precompile.py"), "utf8"));
for (const [name, source] of Object.entries(archives)) {
  pyodide.FS.writeFile("source.zip", await readFile(beside(source)));
  pyodide.globals.get("precompile")("source.zip", name);
  await writeFile(beside(`wheels/${name}`), pyodide.FS.readFile(name));
}
