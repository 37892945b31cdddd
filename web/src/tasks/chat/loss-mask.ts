// Turns an example into tokens, and finds those that the loss is taken on.
import { type Chat, type Conversation, isLearnt } from "../../datasets/chats.ts";
import { badRecord } from "../../datasets/records.ts";
import type { Tokenizer } from "../../model/tokenizer.ts";
import type { TemplateMessage } from "./completions/request.ts";
import { templateMessages, withCallsKept } from "./training-messages.ts";

/** A private-use character, which no template trims or looks for. */
const MARK = "\u{10FFFD}";

/** From a token up to another. */
export type Span = readonly [number, number];

export interface Tokenised {
  readonly tokens: readonly number[];
  readonly learnt: readonly Span[];
}

function sharedLength<T>(a: ArrayLike<T>, b: ArrayLike<T>): number {
  let length = 0;
  while (length < a.length && length < b.length && a[length] === b[length]) length++;
  return length;
}

/** As in TRL, it has no chat template, and the completion begins where its tokens diverge from the prompt's. */
function plainText(tokenizer: Tokenizer, prompt: string, completion: string): Tokenised {
  const { eos_token: ending = "" } = tokenizer.config;
  const encode = (text: string) => tokenizer.encode(text, { specials: true });
  const tokens = encode(prompt + completion + (completion.endsWith(ending) ? "" : ending));
  return { tokens, learnt: [[prompt ? sharedLength(encode(prompt), tokens) : 0, tokens.length]] };
}

const assistantTurns = (messages: readonly TemplateMessage[]): number[] =>
  messages.flatMap(({ role }, index) => (role === "assistant" ? [index] : []));

/** A turn is learnt from where the model would begin to write it, to the end of what closes it. */
function conversation(tokenizer: Tokenizer, chat: Conversation, given: readonly TemplateMessage[]): Tokenised {
  const messages = withCallsKept(tokenizer, given, chat.variables);
  const render = (count: number, add_generation_prompt = false) =>
    tokenizer.render(messages.slice(0, count), { ...chat.variables, add_generation_prompt });
  const whole = render(messages.length);
  const tokens = tokenizer.encode(whole, { specials: false });
  const tokensBefore = (end: number) =>
    sharedLength(tokenizer.encode(whole.slice(0, end), { specials: false }), tokens);

  // A template may write a turn in another way once later ones follow it, as Qwen3's drops its thinking. So the turn
  // is found by rendering the whole conversation with marks in place of what it says.
  function spanOfEarlierTurn(index: number, renderedAsLast: string): Span {
    const marked = (count: number) => {
      const changed = messages.slice(0, count).with(index, { role: "assistant", content: MARK });
      return tokenizer.render(changed, { ...chat.variables, add_generation_prompt: false }).split(MARK);
    };
    const [[before = "", after = ""], [, closing = ""]] = [marked(messages.length), marked(index + 1)];
    const end = whole.length - after.length + sharedLength(closing, after);
    return [sharedLength(before, whole), whole.endsWith(after) ? end : sharedLength(renderedAsLast, whole)];
  }

  function spanOfTurn(index: number): Span {
    const renderedAsLast = render(index + 1);
    if (index === 0 || !whole.startsWith(renderedAsLast)) return spanOfEarlierTurn(index, renderedAsLast);
    const prompt = render(index, true);
    // The turn may also change those before it: Mistral's moves the system prompt, and LFM2.5's drops older thinking.
    const [marked] = whole.startsWith(prompt) ? [0] : spanOfEarlierTurn(index, renderedAsLast);
    return [Math.max(sharedLength(prompt, whole), marked), renderedAsLast.length];
  }

  // Other messages may have been added or joined, so the assistant's are matched by their order.
  const ownTurns = assistantTurns(chat.messages);
  const learnt = assistantTurns(messages).flatMap((index, turn): Span[] => {
    if (!isLearnt(chat, ownTurns[turn] as number)) return [];
    const [start, end] = spanOfTurn(index);
    return [[tokensBefore(start), tokensBefore(end)]];
  });
  return { tokens, learnt };
}

/** `system` is the site's own prompt, which a conversation is given here as it is in a chat. */
export function tokenise(tokenizer: Tokenizer, chat: Chat, system: string | null): Tokenised {
  if ("completion" in chat) return plainText(tokenizer, chat.prompt, chat.completion);
  if (!tokenizer.config.chat_template) {
    const said = chat.messages.map(({ content }) => content);
    if (chat.form === "instruction and output")
      return plainText(tokenizer, `${said.slice(0, -1).join("\n\n")}\n`, `${said.at(-1)}`);
    throw badRecord(chat.place, "this model has no chat template. Give it text, or a prompt and a completion as text");
  }
  const messages = templateMessages(tokenizer, chat, system);
  try {
    return conversation(tokenizer, chat, messages);
  } catch (error) {
    throw badRecord(chat.place, `the chat template refuses it: ${(error as Error).message.replace(/\.$/, "")}`);
  }
}
