// Exposes the reading of examples to the Python tests.
import { readChats } from "../src/datasets/chats.ts";
import { mixedFolders, readPictures } from "../src/datasets/pictures.ts";
import { Tokenizer } from "../src/model/tokenizer.ts";
import { tokenise } from "../src/tasks/chat/loss-mask.ts";
import { readReference } from "../src/tasks/text-to-image/pictures.ts";
import { Batches } from "../src/train/batches.ts";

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

export async function tokensWithLossMask({ definition, settings, records, system }) {
  const tokenizer = new Tokenizer(definition, settings);
  return (await readChats(records)).map((chat) => tokenise(tokenizer, chat, system));
}

export function batches({ examples, steps, ...settings }) {
  const made = new Batches(examples, settings);
  return { heldOut: made.heldOut, steps: steps.map((step) => made.at(step)) };
}
