import { sliceRows, type Tensor } from "../../gpu/tensor.ts";
import type { ForwardContext } from "../../model/context.ts";
import type { Layout } from "../../model/layers.ts";
import type { ModelParts } from "../family.ts";
import type { PromptSize } from "../image-model.ts";
import { type Decoder, type DecoderConfig, decoder, EMBEDDING, hiddenStates, STACKS } from "../llama.ts";

const TEXT_ENCODER = "text_encoder";

/** The layout of a pipeline that has this encoder. Its networks are used once a prompt, once a picture and once a step. */
export const pipelineLayout = (transformerStacks: Layout["stacks"] = []): Layout => ({
  components: [TEXT_ENCODER, "vae", "transformer"],
  embeddings: [EMBEDDING],
  tied: {},
  stacks: [...STACKS, ...transformerStacks],
});

export interface PromptSettings {
  readonly prompt_length: number;
  readonly text_layers: readonly number[];
}

/** How a pipeline puts a prompt to its encoder. */
interface PromptFormat {
  /** The chat template's `enable_thinking`. */
  readonly thinking: boolean;
  /** Whether the transformer is given the states of pads too, up to the prompt's length. */
  readonly padded: boolean;
}

/** Encodes prompts, and caches the last picture's, so that a new seed does not need the text encoder. */
export class PromptEncoder {
  private readonly encoder: Decoder;
  private readonly cache = new Map<string, Tensor>();
  /** Those of earlier prompts, which the next ones take over. Each buffer has room for the longest. */
  private readonly spare: Tensor[] = [];
  /** How often the encoder's adapters had changed when the cache was filled. */
  private adapterChanges = 0;

  constructor(
    private readonly parts: ModelParts<DecoderConfig, PromptSettings>,
    private readonly format: PromptFormat,
  ) {
    this.encoder = decoder(parts.weights, parts.config, TEXT_ENCODER);
  }

  /** The prompt's states, and for guidance the negative prompt's. They last until the next call. */
  async encode(context: ForwardContext, prompt: string, negative?: string): Promise<[Tensor, Tensor?]> {
    const { weights } = this.parts;
    const own = [...weights.layers.values()].filter(({ component }) => component === TEXT_ENCODER);
    const changes = own.reduce((sum, layer) => sum + layer.changes, 0);
    for (const [text, states] of this.cache) {
      if (changes === this.adapterChanges && (text === prompt || text === (negative ?? ""))) continue;
      this.spare.push(states);
      this.cache.delete(text);
    }
    this.adapterChanges = changes;
    // A probe has to see every block, and may have a length of its own.
    const statesOf = (text: string) => (context.probe ? this.run(context, text) : this.cached(context, text));
    return negative === undefined ? [await statesOf(prompt)] : [await statesOf(prompt), await statesOf(negative)];
  }

  measure(prompt: string): PromptSize {
    const [tokens, most] = [this.tokensOf(prompt).length, this.parts.settings.prompt_length];
    return { encoded: this.format.padded ? most : Math.min(tokens, most), overflow: Math.max(0, tokens - most) };
  }

  private tokensOf(text: string): number[] {
    const { tokenizer } = this.parts;
    const rendered = tokenizer.render([{ role: "user", content: text }], { enable_thinking: this.format.thinking });
    return tokenizer.encode(rendered, { specials: true });
  }

  private async cached(context: ForwardContext, text: string): Promise<Tensor> {
    const { gpu, settings } = this.parts;
    if (!this.cache.has(text)) {
      const states = await this.run(context, text);
      const room = this.spare.pop() ?? gpu.persistent(settings.prompt_length, states.cols);
      const kept = context.ops.copy(states, sliceRows(room, 0, states.rows));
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
    const tokens = this.format.padded
      ? [...real, ...new Array<number>(length - real.length).fill(tokenizer.padId)]
      : real;
    await context.probe?.record("tokens", Float32Array.from(tokens), 1);
    return context.ops.scopeAsync(() =>
      hiddenStates(context, this.encoder, tokens, { real: real.length, taps: settings.text_layers }),
    );
  }
}
