import type { Message } from "../../api.ts";
import { element, field } from "../dom.ts";
import { showWork } from "../status.ts";
import { watchPromptBox } from "./prompt-box.ts";
import { captionOf, type Job, numberIn, type PageHooks, type View } from "./view.ts";

type Stack = Job["stacks"][number];
type Side = "adapted" | "base";

/** A question, with the answer of each side that has given one. */
interface Turn {
  readonly question: string;
  readonly answers: Partial<Record<Side, string>>;
  readonly row: HTMLElement;
}

const sideOf = (stack: Stack): Side => (Object.keys(stack).length ? "adapted" : "base");

function add(parent: Element, tag: string, className: string, textContent = ""): HTMLElement {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent }));
}

export function chatView(hooks: PageHooks): View {
  const prompt = watchPromptBox(hooks);
  const log = element("#conversation");
  const stopTokens: number[] = JSON.parse(log.dataset.stopTokens ?? "[]");
  let turns: Turn[] = [];

  element("#new-chat").addEventListener("click", () => {
    hooks.cancel();
    turns = [];
    log.replaceChildren();
    prompt.focus();
  });

  /** Each side goes on from its own answers. The adapted side takes the base's for a turn that it was off for. */
  function messagesOf(earlier: readonly Turn[], side: Side, system: string, question: string): Message[] {
    const said = earlier.flatMap(({ question, answers }) => [
      { role: "user", content: question },
      { role: "assistant", content: answers[side] ?? answers.base ?? "" },
    ]);
    // An emptied box must still displace the site's own system prompt.
    const opening = system || field("system")?.defaultValue ? [{ role: "system", content: system }] : [];
    return [...opening, ...said, { role: "user", content: question }];
  }

  /** Returns how many tokens it wrote, and in how many seconds. */
  async function answer({ values, signal, modelWith }: Job, stack: Stack, turn: Turn, earlier: readonly Turn[]) {
    const [model, side] = [await modelWith(stack), sideOf(stack)];
    signal.throwIfAborted();
    const bubble = add(turn.row, "div", "assistant");
    add(bubble, "p", "caption", captionOf(stack));
    const text = add(bubble, "p", "text");
    const messages = messagesOf(earlier, side, String(values.get("system") ?? ""), turn.question);
    const tokens: number[] = [];
    const pieces = model.stream({
      ...("templated" in log.dataset ? { messages } : { prompt: turn.question }),
      seed: numberIn(values, "seed"),
      temperature: numberIn(values, "temperature"),
      topK: numberIn(values, "top_k"),
      topP: numberIn(values, "top_p"),
      repetitionPenalty: numberIn(values, "repetition_penalty"),
      maxNewTokens: numberIn(values, "length"),
      onToken: (token) => showWork("Writing", `token ${tokens.push(token)}`),
      signal,
    });
    showWork("Reading");
    const start = performance.now();
    try {
      for await (const piece of pieces) {
        const following = log.scrollHeight - log.scrollTop < log.clientHeight + 80;
        text.append(piece);
        turn.answers[side] = text.textContent;
        if (following) log.scrollTop = log.scrollHeight;
      }
      turn.answers[side] ??= "";
    } finally {
      if (turn.answers[side] === undefined) bubble.remove();
    }
    if (!stopTokens.includes(tokens.at(-1) as number)) {
      const full = tokens.length < Number(values.get("length"));
      add(bubble, "p", "caption", full ? "Cut off: the model's context is full." : "Cut off at the limit of tokens.");
      log.scrollTop = log.scrollHeight;
    }
    return { tokens: tokens.length, seconds: (performance.now() - start) / 1000 };
  }

  async function run(job: Job): Promise<string> {
    const [conversation, question] = [turns, String(job.values.get("prompt"))];
    const shown = add(log, "div", "turn");
    add(shown, "p", "user", question);
    const turn: Turn = { question, answers: {}, row: add(shown, "div", "answers") };
    const work: { tokens: number; seconds: number }[] = [];
    prompt.value = "";
    log.scrollTop = log.scrollHeight;
    try {
      for (const stack of job.stacks) {
        // Given an adapter's earlier replies, the base would imitate them, so it first answers those turns itself.
        for (const [i, past] of conversation.entries()) {
          const missing = sideOf(stack) === "base" && past.answers.base === undefined && "templated" in log.dataset;
          if (missing) work.push(await answer(job, stack, past, conversation.slice(0, i)));
        }
        work.push(await answer(job, stack, turn, conversation));
      }
    } finally {
      if (Object.keys(turn.answers).length) conversation.push(turn);
      else {
        shown.remove();
        // The question is given back to be tried again, unless its chat has been left.
        if (conversation === turns) prompt.value ||= question;
      }
    }
    const sum = (key: "tokens" | "seconds") => work.reduce((total, each) => total + each[key], 0);
    return `at ${(sum("tokens") / sum("seconds")).toFixed(1)} tokens a second`;
  }

  return {
    verb: "Send",
    repeatable: false,
    run,
    hasInput: () => prompt.value !== "",
    linkFields: () => ({ prompt: prompt.value || (turns[0]?.question ?? "") }),
    localInputs: () => [],
  };
}
