import { type Chat, isLearnt, readChats, unusedFields } from "../../../datasets/chats.ts";
import { counted, excerpt, made, type Preview } from "../preview.ts";

const SHOWN = { chats: 3, messages: 6 };

function chatItem(chat: Chat): HTMLElement {
  if ("completion" in chat) return made("li", excerpt(chat.prompt, false), excerpt(chat.completion, true));
  const lines = chat.messages
    .slice(0, SHOWN.messages)
    .map(({ role, content }, i) => made("p", `${role}: `, excerpt(content, isLearnt(chat, i))));
  return made("li", ...lines);
}

export async function previewChats(files: readonly File[]): Promise<Preview> {
  const chats = await readChats(files);
  const forms = [...new Set(chats.map(({ form }) => form))].join("; ");
  const summary = `Read ${counted(chats.length, "example")}, as ${forms}. The model learns to write what is in bold.`;
  return {
    count: chats.length,
    files,
    summary: [summary, ...unusedFields(chats)].join(" "),
    items: chats.slice(0, SHOWN.chats).map(chatItem),
  };
}
