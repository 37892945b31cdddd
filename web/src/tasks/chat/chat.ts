import type { ChatModel } from "../../families/language-model.ts";
import { LANGUAGE_MODELS } from "../../families/registry.ts";
import { PrefixCache } from "../prefix-cache.ts";
import type { Task } from "../task.ts";
import { complete } from "./completions/complete.ts";
import { measureReply } from "./measure.ts";
import type { ChatSettings } from "./pipeline.ts";
import { stream } from "./stream.ts";

export const chat: Task<ChatModel, ChatSettings> = {
  description: "This is a language model.",
  families: LANGUAGE_MODELS,
  measure: measureReply,
  open(given) {
    const pipeline = { ...given, cache: new PrefixCache(given.queue.gpu) };
    return {
      stream: (options) => stream(pipeline, options),
      "chat.completions.create": (request, options) => complete(pipeline, request, options),
    };
  },
};
