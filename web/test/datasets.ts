// Exposes the reading of examples, and the packing of a result, to the Python tests.
import { readChats } from "../src/datasets/chats.ts";
import { mixedFolders, readPictures } from "../src/datasets/pictures.ts";
import { Tokenizer } from "../src/model/tokenizer.ts";
import { tokenise } from "../src/tasks/chat/loss-mask.ts";
import { readReference, readSquare } from "../src/tasks/text-to-image/pictures.ts";
import { Batches } from "../src/train/batches.ts";
import { packTrained } from "../src/train/packed-files.ts";
import { readPeftFiles } from "../src/train/peft-files.ts";

const filesOf = (files) => Object.entries(files).map(([name, bytes]) => new File([Uint8Array.from(bytes)], name));

export const chatsIn = ({ files }) => readChats(filesOf(files));

export async function picturesIn({ files, caption }) {
  return (await readPictures(filesOf(files), caption ?? undefined)).map((each) => [each.image.name, each.caption]);
}

export const folderNotes = async ({ files }) => mixedFolders(await readPictures(filesOf(files), "any"));

export async function pixelsIn({ files }) {
  const { values } = await readReference(filesOf(files)[0], 0, 1);
  return Array.from(values, (value) => Math.round((value + 1) * 127.5));
}

export async function squareIn({ files, side }) {
  return [...(await readSquare(filesOf(files)[0], "It", side)).data];
}

export async function tokensWithLossMask({ definition, settings, records, system }) {
  const tokenizer = new Tokenizer(definition, settings);
  return (await readChats(records)).map((chat) => tokenise(tokenizer, chat, system));
}

export function batches({ examples, steps, ...settings }) {
  const made = new Batches(examples, settings);
  return { heldOut: made.heldOut, steps: steps.map((step) => made.at(step)) };
}

/** The hash of the shard that the trainer would make of a PEFT folder. */
export async function trainersShard({ config, weights }) {
  const bytes = Uint8Array.from(atob(weights), (letter) => letter.charCodeAt(0));
  const { files } = await packTrained(await readPeftFiles(new Blob([config]), new Blob([bytes])), new Map());
  return JSON.parse(await files.get("manifest.json").text()).files[0].sha256;
}
