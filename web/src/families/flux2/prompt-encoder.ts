import type { Tensor } from "../../gpu/tensor.ts";
import type { ForwardContext } from "../../model/context.ts";
import type { ModelParts } from "../family.ts";
import { type Decoder, type DecoderConfig, decoder, hiddenStates } from "../llama.ts";

export const TEXT_ENCODER = "text_encoder";

export interface PromptSettings {
  readonly prompt_length: number;
  readonly text_layers: readonly number[];
}

/** Encodes prompts, and caches the last picture's, so that a new seed does not need the text encoder. */
export class PromptEncoder {
  private readonly encoder: Decoder;
  private readonly cache = new Map<string, Tensor>();
  /** Those of earlier prompts, which the next ones take over. */
  private readonly spare: Tensor[] = [];
  /** How often the encoder's adapters had changed when the cache was filled. */
  private adapterChanges = 0;

  constructor(private readonly parts: ModelParts<DecoderConfig, PromptSettings>) {
    this.encoder = decoder(parts.weights, parts.config, TEXT_ENCODER);
  }

  /** The prompt's states, and for guidance the empty prompt's. They last until the next call. */
  async encode(context: ForwardContext, prompt: string, guided: boolean): Promise<[Tensor, Tensor?]> {
    const { weights } = this.parts;
    const own = [...weights.layers.values()].filter(({ component }) => component === TEXT_ENCODER);
    const changes = own.reduce((sum, layer) => sum + layer.changes, 0);
    for (const [text, states] of this.cache) {
      if (changes === this.adapterChanges && (text === prompt || text === "")) continue;
      this.spare.push(states);
      this.cache.delete(text);
    }
    this.adapterChanges = changes;
    // A probe has to see every block, and may have a length of its own.
    const statesOf = (text: string) => (context.probe ? this.run(context, text) : this.cached(context, text));
    return guided ? [await statesOf(prompt), await statesOf("")] : [await statesOf(prompt)];
  }

  /** How many of the prompt's last tokens do not fit. */
  overflow(prompt: string): number {
    return Math.max(0, this.tokensOf(prompt).length - this.parts.settings.prompt_length);
  }

  private tokensOf(text: string): number[] {
    const { tokenizer } = this.parts;
    const rendered = tokenizer.render([{ role: "user", content: text }], { enable_thinking: false });
    return tokenizer.encode(rendered, { specials: true });
  }

  private async cached(context: ForwardContext, text: string): Promise<Tensor> {
    const { gpu } = this.parts;
    if (!this.cache.has(text)) {
      const states = await this.run(context, text);
      const kept = context.ops.copy(states, this.spare.pop() ?? gpu.persistent(states.rows, states.cols));
      context.ops.free(states);
      // What a failed command left must not serve the next picture.
      await gpu.finish().catch((error) => {
        this.spare.push(kept);
        throw error;
      });
      this.cache.set(text, kept);
    }
    return this.cache.get(text) as Tensor;
  }

  private async run(context: ForwardContext, text: string): Promise<Tensor> {
    const { tokenizer, settings } = this.parts;
    const length = context.probe?.promptLength ?? settings.prompt_length;
    const real = this.tokensOf(text).slice(0, length);
    const tokens = [...real, ...new Array<number>(length - real.length).fill(tokenizer.padId)];
    await context.probe?.record("tokens", Float32Array.from(tokens), 1);
    return context.ops.scopeAsync(() =>
      hiddenStates(context, this.encoder, tokens, { real: real.length, taps: settings.text_layers }),
    );
  }
}
