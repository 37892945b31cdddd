// Exposes the reading of examples to the Python tests.
import { readChats } from "../src/datasets/chats.ts";
import { readPictures } from "../src/datasets/pictures.ts";
import { Tokenizer } from "../src/model/tokenizer.ts";
import { tokenise } from "../src/tasks/chat/loss-mask.ts";
import { Batches } from "../src/train/batches.ts";

const filesOf = (files) => Object.entries(files).map(([name, bytes]) => new File([Uint8Array.from(bytes)], name));

export const chatsIn = ({ files }) => readChats(filesOf(files));

export async function picturesIn({ files, caption }) {
  return (await readPictures(filesOf(files), caption ?? undefined)).map((each) => [each.image.name, each.caption]);
}

export async function tokensWithLossMask({ definition, settings, records, system }) {
  const tokenizer = new Tokenizer(definition, settings);
  return (await readChats(records)).map((chat) => tokenise(tokenizer, chat, system));
}

export function batches({ examples, steps, ...settings }) {
  const made = new Batches(examples, settings);
  return { heldOut: made.heldOut, steps: steps.map((step) => made.at(step)) };
}
