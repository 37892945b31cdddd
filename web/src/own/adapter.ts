import { downloadZip } from "client-zip";
import { sha256 } from "../support/checksums.ts";
import { FORMATS, MANIFEST, type Manifest, manifestIn } from "../weights/manifest.ts";

/** The files of a folder, by their paths in it. */
export type Files = ReadonlyMap<string, Blob>;

/** A visitor's adapter, in the lora-i8 format. It is stored as it is, so its fields may only grow. */
export interface OwnAdapter {
  readonly name: string;
  readonly files: Files;
  readonly blocks: number;
  readonly triggerWords: readonly string[];
}

export const FOLDER_PREFIX = "web_weights_";
/** An adapter that was trained in the browser has its float32 factors among its assets, in this folder. */
export const PEFT_FOLDER = "peft/";
/** As deep as the packer looks for an adapter and its tokenizer. */
export const DEEPEST_FOLDER = 3;
const FINGERPRINT_DIGITS = 12;

/** The adapter in files that are ready to run. Those that need the converter give nothing. */
export async function packedAdapter(files: Files): Promise<OwnAdapter | undefined> {
  const manifest = await manifestIn(files).catch(() => undefined);
  if (manifest?.format !== FORMATS.adapter || !manifest.files) return undefined;
  // Only the converter can tell whether that tokenizer is the site's.
  if (manifest.assets?.some(({ name }) => name.startsWith("tokenizer/"))) return undefined;
  const listed = [MANIFEST, ...[...manifest.files, ...(manifest.assets ?? [])].map(({ name }) => name)];
  return {
    name: manifest.merged?.slice(FOLDER_PREFIX.length) || "adapter",
    files: new Map([...files].filter(([name]) => listed.includes(name))),
    blocks: Math.max(1, ...Object.values(manifest.blocks ?? {}).map((blocks) => blocks.length)),
    triggerWords: manifest.trigger_words ?? [],
  };
}

/** An update that includes one base's rounding is wrong on any other. */
export async function roundingNotes({ files }: OwnAdapter, base: Manifest): Promise<string[]> {
  const { base_quant: quant, base_calibration: inputs } = await manifestIn(files);
  const differs = quant !== (base.quant ?? "int8") || (inputs != null && inputs !== (base.calibration?.inputs ?? ""));
  const note =
    "It was packed against a base that is rounded differently from this site's. Add the trainer's files instead.";
  return quant && differs ? [note] : [];
}

/** Tells apart adapters that have had one name, by their shards. One whose files the browser has lost must still be removable. */
export async function fingerprint({ files }: OwnAdapter): Promise<string> {
  const manifest = await manifestIn(files).catch(() => undefined);
  const hashes = new TextEncoder().encode(`${manifest?.files.map((file) => file.sha256)}`);
  return (await sha256(hashes)).slice(0, FINGERPRINT_DIGITS);
}

export function freeName(wanted: string, taken: readonly string[]): string {
  let name = wanted;
  for (let number = 2; taken.includes(name); number++) name = `${wanted}-${number}`;
  return name;
}

export const peftFolderIn = (files: Files): Files =>
  new Map(
    [...files].flatMap(([path, file]) =>
      path.startsWith(PEFT_FOLDER) ? [[path.slice(PEFT_FOLDER.length), file]] : [],
    ),
  );

/** A zip that `webpack-lora build` takes as an adapter of this name. One that was trained here is a PEFT folder. */
export async function zipped({ name, files }: OwnAdapter): Promise<Blob> {
  const manifest = { ...(await manifestIn(files)), merged: FOLDER_PREFIX + name };
  const renamed = new Map(files).set(MANIFEST, new Blob([JSON.stringify(manifest)]));
  const peft = peftFolderIn(files);
  return downloadZip([...(peft.size ? peft : renamed)].map(([name, input]) => ({ name, input }))).blob();
}
