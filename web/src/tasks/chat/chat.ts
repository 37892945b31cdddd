import type { StreamOptions } from "../../api.ts";
import { type LanguageModel, type LayerCache, predict } from "../../families/llama.ts";
import { sliceRows, type Tensor } from "../../gpu/tensor.ts";
import type { Pass } from "../../model/context.ts";
import type { Tokenizer } from "../../model/tokenizer.ts";
import type { JobOptions, JobQueue } from "../../runtime/queue.ts";
import { text, wholeNumber } from "../../support/arguments.ts";
import type { ChatSettings } from "../../weights/site.ts";
import { sampler } from "./sampling.ts";

/** A long prompt goes through in pieces, which bounds its activations. */
const PREFILL_TOKENS = 256;

export class Chat {
  constructor(
    private readonly queue: JobQueue,
    private readonly model: LanguageModel,
    private readonly tokenizer: Tokenizer,
    private readonly settings: ChatSettings,
  ) {}

  async *stream(options: StreamOptions & JobOptions): AsyncGenerator<string, void, undefined> {
    const reply: number[] = [];
    let sent = 0;
    for await (const token of this.tokens(options)) {
      options.onToken?.(token);
      if (this.settings.stop_tokens.includes(token)) break;
      reply.push(token);
      // A character's bytes can span tokens, and its first ones decode to U+FFFD.
      const settled = this.tokenizer.decode(reply).replace(/\uFFFD+$/, "");
      if (settled.length > sent) yield settled.slice(sent);
      sent = Math.max(sent, settled.length);
    }
    const rest = this.tokenizer.decode(reply).slice(sent);
    if (rest) yield rest;
  }

  private promptTokens({ messages, prompt }: StreamOptions): number[] {
    if ((messages === undefined) === (prompt === undefined)) throw new TypeError("Give either messages or a prompt.");
    if (!messages) return this.tokenizer.encode(text("prompt", prompt), { specials: true });
    for (const message of messages) text("A message's content", message.content);
    const { system } = this.settings;
    const opening = system === null || messages[0]?.role === "system" ? [] : [{ role: "system", content: system }];
    return this.tokenizer.encode(this.tokenizer.render([...opening, ...messages]), { specials: false });
  }

  /** Each token is a job of its own, so a reader that stops reading holds nobody up. */
  private async *tokens(options: StreamOptions & JobOptions): AsyncGenerator<number, void, undefined> {
    const { gpu } = this.queue;
    const { config } = this.model;
    const choose = sampler(options);
    const wanted = wholeNumber("maxNewTokens", options.maxNewTokens ?? this.settings.max_new_tokens, { least: 1 });
    let pending = this.promptTokens(options);
    if (pending.length === 0) throw new RangeError("The prompt is empty.");
    if (pending.length >= config.context) {
      throw new RangeError(`The prompt has ${pending.length} tokens, and this model's limit is ${config.context}.`);
    }
    await options.probe?.record("tokens", Float32Array.from(pending), 1);

    const count = Math.min(wanted, config.context - pending.length);
    const history = () => gpu.persistent(pending.length + count, config.kv_heads * config.head_dim);
    const [cache, buffers] = gpu.owning(() =>
      Array.from({ length: config.layers }, () => ({ keys: history(), values: history() })),
    );
    try {
      for (let made = 0, position = 0; made < count; made++) {
        const token = await this.queue.run(options, async (pass) => {
          const logits = await this.advance(pass, pending, position, cache, options);
          return options.probe?.forced?.[made] ?? choose(gpu, logits);
        });
        position += pending.length;
        pending = [token];
        yield token;
      }
    } finally {
      gpu.destroyBuffers(buffers);
      gpu.releaseIdle();
    }
  }

  /** The logits that follow `tokens`. */
  private async advance(
    pass: Pass,
    tokens: readonly number[],
    position: number,
    cache: readonly LayerCache[],
    { probe }: JobOptions,
  ): Promise<Tensor> {
    for (let done = 0; ; done += PREFILL_TOKENS) {
      const piece = tokens.slice(done, done + PREFILL_TOKENS);
      const where = { cache, position: position + done, logitRows: probe ? piece.length : 1 };
      const logits = await pass.gpu.scopeAsync(() => predict(pass, this.model, piece, where));
      if (done + piece.length === tokens.length) return sliceRows(logits, logits.rows - 1, 1);
      pass.gpu.free(logits);
    }
  }
}
