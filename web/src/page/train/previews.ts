// Shows how each task's examples were read.
import { type Chat, readChats } from "../../datasets/chats.ts";
import { readPictures } from "../../datasets/pictures.ts";

export interface Preview {
  readonly count: number;
  readonly summary: string;
  readonly items: readonly HTMLElement[];
  /** One that would show what was learnt, where the page's own may not. */
  readonly prompt?: string | undefined;
}

const SHOWN = { chats: 3, messages: 6, characters: 240, pictures: 12 };

function made(tag: string, ...children: (Node | string)[]): HTMLElement {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

const counted = (count: number, noun: string) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function excerpt(text: string, learnt: boolean): Node | string {
  const short = text.length > SHOWN.characters ? `${text.slice(0, SHOWN.characters)}…` : text;
  return learnt ? made("mark", short) : short;
}

function chatItem(chat: Chat): HTMLElement {
  if ("completion" in chat) return made("li", excerpt(chat.prompt, false), excerpt(chat.completion, true));
  const lines = chat.messages
    .slice(0, SHOWN.messages)
    .map(({ role, content }, i) =>
      made("p", `${role}: `, excerpt(content, role === "assistant" && i >= chat.firstLearnt)),
    );
  return made("li", ...lines);
}

async function previewChats(files: readonly File[]): Promise<Preview> {
  const chats = await readChats(files);
  const forms = [...new Set(chats.map(({ form }) => form))].join("; ");
  const summary = `Read ${counted(chats.length, "example")}, as ${forms}. The model learns to write what is in bold.`;
  return { count: chats.length, summary, items: chats.slice(0, SHOWN.chats).map(chatItem) };
}

async function previewPictures(files: readonly File[], caption: string | undefined): Promise<Preview> {
  const pictures = await readPictures(files, caption);
  const items = pictures.slice(0, SHOWN.pictures).map(({ image, caption, place }) => {
    const picture = Object.assign(new Image(), { src: URL.createObjectURL(image as Blob), alt: place });
    picture.onload = picture.onerror = () => URL.revokeObjectURL(picture.src);
    return made("li", picture, excerpt(caption, false));
  });
  return {
    count: pictures.length,
    summary: `Read ${counted(pictures.length, "picture")}. Each is cropped square.`,
    items,
    prompt: pictures[0]?.caption,
  };
}

export const PREVIEWS = { chat: previewChats, "text-to-image": previewPictures };
