import type { Message } from "../../../api.ts";
import { add, element, field } from "../../dom.ts";
import { showWork } from "../../status.ts";
import { followingEnd, oncePerFrame } from "../growing-text.ts";
import { watchPromptBox } from "../prompt-box.ts";
import { captionOf, type Job, type PageHooks, type View } from "../view.ts";
import { addAction, addCopy, Bubble, loadMarkdown } from "./bubble.ts";
import { writeContinuation, writeTurn } from "./replies.ts";

type Stack = Job["stacks"][number];
type Side = "adapted" | "base";

/** A question, with the answer of each side that has given one. */
interface Turn {
  readonly question: string;
  readonly answers: Partial<Record<Side, string>>;
  readonly element: HTMLElement;
  readonly row: HTMLElement;
}

const sideOf = (stack: Stack): Side => (Object.keys(stack).length ? "adapted" : "base");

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

export function chatView(hooks: PageHooks): View {
  const prompt = watchPromptBox(hooks);
  const [log, editing] = [element("#conversation"), element("#editing")];
  const isTemplated = "templated" in log.dataset;
  const stopTokens: number[] = JSON.parse(log.dataset.stopTokens ?? "[]");
  let turns: Turn[] = [];
  /** The turn whose place the next message takes, and what the box held before. */
  let redone: { readonly turn: Turn; readonly draft: string } | undefined;
  if (isTemplated) void loadMarkdown();

  /** With no turn, it goes back to adding to the chat. */
  function redo(turn?: Turn): void {
    const draft = redone?.draft ?? prompt.value;
    redone = turn && { turn, draft };
    prompt.value = turn?.question ?? draft;
    editing.hidden = !turn;
    for (const [i, each] of turns.entries())
      each.element.classList.toggle("replaced", !!turn && i >= turns.indexOf(turn));
  }

  function addTurn(question: string): Turn {
    const shown = add(log, "div", "turn");
    add(shown, "p", "user", question);
    const actions = add(shown, "div", "actions turn-actions");
    const turn: Turn = { question, answers: {}, element: shown, row: add(shown, "div", "answers") };
    addCopy(actions, () => question);
    addAction(actions, "Edit", () => {
      redo(turn);
      prompt.focus();
    }).classList.add("redo");
    addAction(actions, "Retry", () => {
      // The same seed would give the same reply.
      if (field("temperature")?.valueAsNumber) element("#shuffle").click();
      redo(turn);
      hooks.startIfSmall();
    }).classList.add("redo", "retry");
    return turn;
  }

  element("button", editing).addEventListener("click", () => {
    redo();
    prompt.focus();
  });
  element("#new-chat").addEventListener("click", () => {
    hooks.cancel();
    redo();
    turns = [];
    log.replaceChildren();
    prompt.focus();
  });

  async function answer(job: Job, stack: Stack, turn: Turn, earlier: readonly Turn[]): Promise<void> {
    const [model, side] = [await job.modelWith(stack), sideOf(stack)];
    if (isTemplated) await loadMarkdown();
    job.signal.throwIfAborted();
    const bubble = new Bubble(turn.row, captionOf(stack));
    const times: number[] = [];
    // The wait for the first token is the prompt's, and is not counted.
    const showSpeed = (tokens: number) =>
      bubble.showSpeed((1000 * (tokens - 1)) / (performance.now() - (times[0] ?? NaN)));
    const follow = followingEnd(log);
    function draw(): void {
      bubble.draw();
      follow();
    }
    const drawSoon = oncePerFrame(draw);
    function onPiece(): void {
      // Thinking alone is no answer, unless the reply ends there.
      if (bubble.content) turn.answers[side] = bubble.content;
      // Nearly every piece is one token, and the count is put right at the end.
      if (times.push(performance.now()) % 8 === 0) showSpeed(times.length);
      drawSoon();
    }
    showWork("Reading");
    log.scrollTop = log.scrollHeight;
    try {
      const messages = messagesOf(earlier, side, String(job.values.get("system") ?? ""), turn.question);
      const { tokens, cutOff } = await (isTemplated
        ? writeTurn(job, model, messages, bubble, onPiece)
        : writeContinuation(job, model, { prompt: turn.question, stopTokens }, bubble, onPiece));
      turn.answers[side] = bubble.content;
      if (times.length > 1) showSpeed(tokens);
      const full = tokens < Number(job.values.get("length"));
      if (cutOff) bubble.note(full ? "Cut off: the model's context is full." : "Cut off at the limit of tokens.");
    } finally {
      draw();
      if (turn.answers[side] === undefined) bubble.element.remove();
    }
  }

  async function run(job: Job): Promise<string> {
    const [conversation, question, again] = [turns, String(job.values.get("prompt")), redone];
    const began = performance.now();
    prompt.value = "";
    redo();
    const replaced = again ? conversation.splice(conversation.indexOf(again.turn)) : [];
    for (const each of replaced) each.element.remove();
    const turn = addTurn(question);
    log.scrollTop = log.scrollHeight;
    // A screen reader then reads each reply once it is whole, and not again at every word.
    log.ariaBusy = "true";
    try {
      for (const stack of job.stacks) {
        // Given an adapter's earlier replies, the base would imitate them, so it first answers those turns itself.
        for (const [i, past] of conversation.entries()) {
          const missing = sideOf(stack) === "base" && past.answers.base === undefined && isTemplated;
          if (missing) await answer(job, stack, past, conversation.slice(0, i));
        }
        await answer(job, stack, turn, conversation);
      }
    } finally {
      log.ariaBusy = null;
      if (Object.keys(turn.answers).length) conversation.push(turn);
      else turn.element.remove();
      // What was to be replaced comes back, and so does the question, unless their chat has been left.
      if (conversation === turns && !conversation.includes(turn)) {
        conversation.push(...replaced);
        log.append(...replaced.map((each) => each.element));
        if (again) redo(again.turn);
        prompt.value = [question, again ? "" : prompt.value].filter(Boolean).join("\n\n");
      }
    }
    return `in ${((performance.now() - began) / 1000).toFixed(1)} s`;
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
