// What the sites' bundle and the npm package have in common.
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const web = fileURLToPath(new URL(".", import.meta.url));

/** A minifier leaves text as it is, and visitors have no use for the kernels' comments or indentation. */
const kernelsWithoutComments = {
  name: "wgsl",
  setup: ({ onLoad }) =>
    onLoad({ filter: /\.wgsl$/ }, async ({ path }) => ({
      contents: (await readFile(path, "utf8")).replace(/^ *(\/\/.*\r?\n)?/gm, ""),
      loader: "text",
    })),
};

/** Its package says that it is a module, and holds a script that asks for Node's own modules where it finds Node. */
const xgrammarAsModule = {
  name: "xgrammar",
  setup: ({ onLoad }) =>
    onLoad({ filter: /web-xgrammar.lib.index\.js$/ }, async ({ path }) => ({
      contents: `const exports = {}, module = {}, process = undefined, require = undefined, location = { href: "" };
        ${(await readFile(path, "utf8")).replace("import('module')", "undefined")};
        export const { GrammarCompiler, GrammarMatcher, TokenizerInfo } = exports;`,
    })),
};

/** For esbuild. */
export const settings = {
  absWorkingDir: web,
  bundle: true,
  format: "esm",
  target: "es2022",
  minify: true,
  metafile: true,
  plugins: [kernelsWithoutComments, xgrammarAsModule],
  banner: { js: "/*! webpack-lora, Apache-2.0. LICENSES.txt has the licences of all that is bundled here. */" },
};

/** Ours, and that of each package that went into a build. */
export async function licencesOf({ inputs }, root) {
  const packages = new Set(Object.keys(inputs).map((path) => /node_modules\/((@[^/]+\/)?[^/]+)/.exec(path)?.[1]));
  const licences = [`webpack-lora\n\n${await readFile(join(root, "LICENSE"), "utf8")}`];
  for (const name of [...packages].filter(Boolean).sort()) {
    const folder = join(web, "node_modules", name);
    const file = (await readdir(folder)).find((file) => /^licen[cs]e/i.test(file));
    const { license, author } = JSON.parse(await readFile(join(folder, "package.json"), "utf8"));
    const text = file
      ? await readFile(join(folder, file), "utf8")
      : `It is under the ${license} licence${author?.name ? `, by ${author.name}` : ""}.\n`;
    licences.push(`${name}\n\n${text}`);
  }
  // Git may change a line's ending in a commit, and the file would then lose its hash.
  return licences.join(`\n${"=".repeat(80)}\n\n`).replaceAll("\r\n", "\n");
}
