import type { Message } from "../../api.ts";
import { element, field } from "../dom.ts";
import { showWork } from "../status.ts";
import { watchPromptBox } from "./prompt-box.ts";
import { captionOf, type Job, numberIn, type PageHooks, type View } from "./view.ts";

/** A question, with the adapted model's answer and, if they were compared, the base's. */
interface Turn {
  readonly question: string;
  readonly answers: string[];
}

function add(parent: Element, tag: string, className: string, textContent = ""): HTMLElement {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent }));
}

export function chatView(hooks: PageHooks): View {
  const prompt = watchPromptBox(hooks);
  const log = element("#conversation");
  let turns: Turn[] = [];

  element("#new-chat").addEventListener("click", () => {
    hooks.cancel();
    turns = [];
    log.replaceChildren();
    prompt.focus();
  });

  /** Each column goes on from its own answers. */
  function history(column: number, system: string): Message[] {
    const said = turns.flatMap(({ question, answers }) => [
      { role: "user", content: question },
      { role: "assistant", content: answers[column] ?? answers[0] ?? "" },
    ]);
    // An emptied box must still displace the site's own system prompt.
    return system || field("system")?.defaultValue ? [{ role: "system", content: system }, ...said] : said;
  }

  async function run({ values, stacks, signal, modelWith }: Job): Promise<string> {
    const turn: Turn = { question: String(values.get("prompt")), answers: [] };
    const conversation = turns;
    const shown = add(log, "div", "turn");
    add(shown, "p", "user", turn.question);
    const row = add(shown, "div", "answers");
    const settings = {
      seed: numberIn(values, "seed"),
      temperature: numberIn(values, "temperature"),
      maxNewTokens: numberIn(values, "length"),
    };
    let [tokens, seconds] = [0, 0];
    prompt.value = "";
    log.scrollTop = log.scrollHeight;
    try {
      for (const [column, stack] of stacks.entries()) {
        const model = await modelWith(stack);
        const bubble = add(row, "div", "assistant");
        add(bubble, "p", "caption", captionOf(stack));
        const answer = add(bubble, "p", "text");
        const messages = [
          ...history(column, String(values.get("system") ?? "")),
          { role: "user", content: turn.question },
        ];
        const input = "templated" in log.dataset ? { messages } : { prompt: turn.question };
        const onToken = () => showWork("Writing", `token ${++tokens}`);
        showWork("Reading");
        const start = performance.now();
        for await (const text of model.stream({ ...input, ...settings, onToken, signal })) {
          const following = log.scrollHeight - log.scrollTop < log.clientHeight + 80;
          answer.append(text);
          turn.answers[column] = answer.textContent;
          if (following) log.scrollTop = log.scrollHeight;
        }
        turn.answers[column] ??= "";
        seconds += (performance.now() - start) / 1000;
      }
    } finally {
      if (turn.answers.length) conversation.push(turn);
      else {
        shown.remove();
        prompt.value ||= turn.question;
      }
    }
    return `at ${(tokens / seconds).toFixed(1)} tokens a second`;
  }

  return {
    verb: "Send",
    repeatable: false,
    run,
    hasInput: () => prompt.value !== "",
    linkFields: () => ({ prompt: prompt.value || (turns[0]?.question ?? "") }),
  };
}
