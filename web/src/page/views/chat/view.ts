import { add, element, field } from "../../dom.ts";
import { showWork } from "../../status.ts";
import { followingEnd, oncePerFrame } from "../growing-text.ts";
import { watchPromptBox } from "../prompt-box.ts";
import { captionOf, type Job, type PageHooks, type View } from "../view.ts";
import { addAction, addCopy, Bubble, loadMarkdown } from "./bubble.ts";
import { writeContinuation, writeTurn } from "./replies.ts";
import { type Chat, restoredChat, saveOnLeaving } from "./saved-chat.ts";
import { isAnswered, messagesOf, type Stack, sideOf, type Turn } from "./turns.ts";

const SAME_REPLY = "At temperature 0, the same settings give the same reply. Raise the temperature for another.";

export function createView(hooks: PageHooks): View {
  const prompt = watchPromptBox(hooks, { onExample });
  const [log, editing] = [element("#conversation"), element("#editing")];
  const isTemplated = "templated" in log.dataset;
  const stopTokens: number[] = JSON.parse(log.dataset.stopTokens ?? "[]");
  let turns: Turn[] = [];
  /** The turn that is being answered, and those that it replaces once it has an answer. */
  let pending: { readonly turn: Turn; readonly replaced: readonly Turn[] } | undefined;
  /** The turn whose place the next message takes, and what the box held before. */
  let redone: { readonly turn: Turn; readonly draft: string; readonly isRetry: boolean } | undefined;

  /** With no turn, it goes back to adding to the chat. */
  function redo(turn?: Turn, isRetry = false): void {
    const draft = redone?.draft ?? prompt.value;
    redone = turn && { turn, draft, isRetry };
    prompt.value = turn?.question ?? draft;
    editing.hidden = !turn;
    for (const [i, each] of turns.entries())
      each.element.classList.toggle("replaced", !!turn && i >= turns.indexOf(turn));
  }

  /** It is not sent in place of what the visitor has typed, nor of a turn that they are editing. */
  function onExample(text: string, isTyped: boolean): void {
    prompt.value = isTyped ? `${prompt.value}\n\n${text}` : text;
    if (!isTyped && !redone) hooks.startIfSmall();
  }

  function addTurn(question: string, seed: string): Turn {
    const shown = add(log, "div", "turn");
    add(shown, "p", "user", question);
    const actions = add(shown, "div", "actions turn-actions");
    const turn: Turn = { question, seed, answers: {}, element: shown, row: add(shown, "div", "answers") };
    addCopy(actions, () => question);
    addAction(actions, "Edit", () => {
      redo(turn);
      prompt.focus();
    }).classList.add("redo");
    addAction(actions, "Retry", () => {
      // The same seed would give the same reply.
      if (field("temperature")?.valueAsNumber) element("#shuffle").click();
      redo(turn, true);
      // This button is about to go.
      log.focus({ preventScroll: true });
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
    [turns, pending] = [[], undefined];
    log.replaceChildren();
    prompt.focus();
  });

  async function answer(job: Job, stack: Stack, turn: Turn, earlier: readonly Turn[]): Promise<void> {
    const [model, side] = [await job.modelWith(stack), sideOf(stack)];
    if (isTemplated) await loadMarkdown();
    job.signal.throwIfAborted();
    const bubble = new Bubble(turn.row, captionOf(stack));
    bubble.isWriting = true;
    const times: number[] = [];
    // The wait for the first token is the prompt's, and is not counted.
    const showSpeed = (tokens: number) =>
      bubble.showSpeed((1000 * (tokens - 1)) / (performance.now() - (times[0] ?? NaN)));
    // Beside a longer reply, or in an earlier turn, it begins above the log's end.
    log.scrollTop += bubble.element.getBoundingClientRect().top - log.getBoundingClientRect().top;
    const follow = followingEnd(log, bubble.footer);
    function draw(): void {
      bubble.draw();
      follow();
    }
    const drawSoon = oncePerFrame(draw);
    function onPiece(): void {
      // Thinking alone is no answer, unless the reply ends there.
      if (bubble.content) turn.answers[side] = bubble;
      // Nearly every piece is one token, and the count is put right at the end.
      if (times.push(performance.now()) % 8 === 0) showSpeed(times.length);
      drawSoon();
    }
    showWork("Reading");
    try {
      const messages = messagesOf(earlier, side, String(job.values.get("system") ?? ""), turn.question);
      const { tokens, cutOff } = await (isTemplated
        ? writeTurn(job, model, messages, bubble, onPiece)
        : writeContinuation(job, model, { prompt: turn.question, stopTokens }, bubble, onPiece));
      turn.answers[side] = bubble;
      if (times.length > 1) showSpeed(tokens);
      const full = tokens < Number(job.values.get("length"));
      if (cutOff) bubble.note(full ? "Cut off: the model's context is full." : "Cut off at the limit of tokens.");
    } catch (error) {
      bubble.note(job.signal.aborted ? "Cut off: it was cancelled." : "Cut off by an error.");
      throw error;
    } finally {
      bubble.isWriting = false;
      draw();
      if (turn.answers[side] === undefined) bubble.element.remove();
    }
  }

  function noteSameReply(turn: Turn, before: Turn): void {
    const side = turn.answers.adapted ? "adapted" : "base";
    if (turn.answers[side]?.content !== before.answers[side]?.content) return;
    turn.answers[side]?.note(SAME_REPLY);
    log.scrollTop = log.scrollHeight;
  }

  const withDraft = (question = ""): string => [question, prompt.value].filter(Boolean).join("\n\n");

  async function run(job: Job): Promise<string> {
    const [conversation, question, again] = [turns, String(job.values.get("prompt")), redone];
    const began = performance.now();
    prompt.value = "";
    redo();
    const replaced = again ? conversation.splice(conversation.indexOf(again.turn)) : [];
    for (const each of replaced) each.element.remove();
    const turn = addTurn(question, String(job.values.get("seed")));
    pending = { turn, replaced };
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
      if (again?.isRetry && !Number(job.values.get("temperature"))) noteSameReply(turn, again.turn);
    } finally {
      log.ariaBusy = null;
      pending = undefined;
      if (isAnswered(turn)) conversation.push(turn);
      else turn.element.remove();
      // What was to be replaced comes back, and so does the question, unless their chat has been left.
      if (conversation === turns && !conversation.includes(turn)) {
        conversation.push(...replaced);
        log.append(...replaced.map((each) => each.element));
        if (!again) prompt.value = withDraft(question);
        else if (!again.isRetry || question !== again.turn.question) {
          redo(again.turn);
          prompt.value = question;
        }
      }
    }
    return `in ${((performance.now() - began) / 1000).toFixed(1)} s`;
  }

  function chatNow(): Chat {
    if (pending && isAnswered(pending.turn)) return { turns: [...turns, pending.turn], draft: prompt.value };
    const [unsent, replaced] = [pending?.turn.question, pending?.replaced ?? []];
    // A question that is as it was stays in its turn.
    const texts = [unsent !== replaced[0]?.question && unsent, prompt.value !== redone?.turn.question && prompt.value];
    return { turns: [...turns, ...replaced], draft: [...texts, redone?.draft].filter(Boolean).join("\n\n") };
  }

  async function resume(): Promise<void> {
    const chat = restoredChat(addTurn);
    turns = chat.turns;
    // A link's message has by now been sent, or is in the draft. What was typed while the page loaded stays.
    const isLinked = prompt.value === new URLSearchParams(location.hash.slice(1)).get("prompt");
    prompt.value = isLinked && (turns.length || chat.draft) ? chat.draft : withDraft(chat.draft);
    saveOnLeaving(chatNow);
    if (isTemplated) await loadMarkdown();
    for (const turn of turns) for (const bubble of Object.values(turn.answers)) bubble.draw();
    log.scrollTop = log.scrollHeight;
  }

  return {
    verb: "Send",
    repeatable: false,
    run,
    hasInput: () => prompt.value !== "",
    resume,
    linkFields(): Record<string, string> {
      const first = turns[0] ?? pending?.turn;
      return first ? { prompt: first.question, seed: first.seed } : {};
    },
    localInputs: () => [],
  };
}
