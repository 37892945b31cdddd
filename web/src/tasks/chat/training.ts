// Training a language model: the cross-entropy of each token that it should learn to write.
import type { TrainOptions } from "../../api.ts";
import { type Chat, readChats, unusedFields } from "../../datasets/chats.ts";
import type { ChatModel } from "../../families/language-model.ts";
import { wholeNumber } from "../../support/arguments.ts";
import { nextTokenLoss } from "../../train/losses.ts";
import type { Objective, Training } from "../../train/objective.ts";
import type { Pipeline } from "../task.ts";
import { type Span, type Tokenised, tokenise } from "./loss-mask.ts";
import type { ChatSettings } from "./pipeline.ts";

type ChatPipeline = Pipeline<ChatModel, ChatSettings>;

/** TRL's. */
export const DEFAULT_MAX_LENGTH = 1024;

/** PEFT's, for each family. A model has either the first two or one fused layer. */
const DEFAULT_TARGETS = ["q_proj", "v_proj", "qkv_proj", "c_attn"];

const examplesCounted = (count: number) => `${count} ${count === 1 ? "example" : "examples"}`;

/** Nothing predicts the first token, and what follows the last learnt one changes nothing. */
function cutTo(length: number, { tokens, learnt }: Tokenised): Tokenised {
  const spans = learnt.map(([start, end]): Span => [Math.max(start, 1), Math.min(end, length)]);
  const kept = spans.filter(([start, end]) => start < end);
  return { tokens: tokens.slice(0, kept.at(-1)?.[1] ?? 0), learnt: kept };
}

async function objective(pipeline: ChatPipeline, chats: readonly Chat[], options: TrainOptions): Promise<Objective> {
  const { model, tokenizer, settings, queue } = pipeline;
  const defaultLength = Math.min(DEFAULT_MAX_LENGTH, model.contextLength);
  const length = wholeNumber("maxLength", options.maxLength ?? defaultLength, { least: 2, most: model.contextLength });
  const whole = chats.map((chat) => tokenise(tokenizer.current, chat, settings.system));
  const truncated = whole.filter(({ tokens }) => tokens.length > length).length;
  const examples = whole.map((example) => cutTo(length, example)).filter(({ learnt }) => learnt.length);
  if (!examples.length) throw new RangeError(`No example has anything to learn within its first ${length} tokens.`);

  const notes: string[] = [];
  if (truncated) notes.push(`Cut ${examplesCounted(truncated)} of ${chats.length} to ${length} tokens.`);
  if (examples.length < chats.length) {
    notes.push(
      `Left out ${examplesCounted(chats.length - examples.length)} with nothing to learn in ${length} tokens.`,
    );
  }
  notes.push(...unusedFields(chats));
  if (tokenizer.config.chat_template && chats.some((chat) => "prompt" in chat && chat.prompt)) {
    notes.push(
      "A prompt and its completion are joined as plain text, as in TRL. To train a chat, name them instruction and output.",
    );
  }
  return {
    lossWeights: examples.map(({ learnt }) => learnt.reduce((sum, [start, end]) => sum + end - start, 0)),
    // Not the tokens, since some templates write today's date.
    identity: [chats.map(({ place: _, ...chat }) => chat), length, settings.system],
    truncated,
    notes,
    async loss(pass, index, { scale }) {
      if (pipeline.weights.layers.get(model.head.name)?.tokenRows) {
        throw new Error(
          `An adapter that is on changes rows of ${model.head.name}. Turn it off to train, or merge it into the base.`,
        );
      }
      const { tokens, learnt } = examples[index] as Tokenised;
      const first = learnt[0]?.[0] ?? 1;
      const states = await model.finalStates(pass, tokens.slice(0, -1), tokens.length - first);
      const spans = learnt.map(([start, end]) => ({ first: start - first, count: end - start }));
      return nextTokenLoss(queue.gpu, pass, model.head, { states, labels: tokens.slice(first), spans, scale });
    },
  };
}

export const chatTraining: Training<ChatPipeline, readonly Chat[]> = {
  batchSize: 8,
  learningRate: 1e-3,
  length: { epochs: 3 },
  ownOptions: ["maxLength"],
  recordedSettings: [],
  peftTask: "CAUSAL_LM",
  read: ({ examples }) => readChats(examples),
  layers: ({ model }) => ({ component: "", usual: DEFAULT_TARGETS, heads: [model.head.name] }),
  objective,
};
