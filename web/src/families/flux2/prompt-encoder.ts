import type { Gpu } from "../../gpu/gpu.ts";
import type { Tensor } from "../../gpu/tensor.ts";
import type { Pass } from "../../model/context.ts";
import type { Layers } from "../../model/layers.ts";
import type { Tokenizer } from "../../model/tokenizer.ts";
import { copy } from "../../ops/blend/blend.ts";
import type { Probe } from "../../runtime/queue.ts";
import type { ImageSettings } from "../../weights/site.ts";
import { type Decoder, encode } from "../llama.ts";

/** Encodes prompts, and keeps the last picture's, so that a new seed does not need the text encoder. */
export class Prompts {
  private readonly kept = new Map<string, Tensor>();
  private keptAt = 0;

  constructor(
    private readonly gpu: Gpu,
    private readonly encoder: Decoder,
    private readonly layers: Layers,
    private readonly tokenizer: Tokenizer,
    private readonly settings: ImageSettings,
  ) {}

  /** The prompt's states, and for guidance the empty prompt's. They last until the next call. */
  async encode(pass: Pass, prompt: string, guided: boolean, probe: Probe | undefined): Promise<[Tensor, Tensor?]> {
    const own = [...this.layers].filter(([name]) => name.startsWith("model."));
    const changes = own.reduce((sum, [, layer]) => sum + layer.changes, 0);
    for (const [text, { buffer }] of this.kept) {
      if (changes === this.keptAt && (text === prompt || text === "")) continue;
      this.gpu.destroyBuffers([buffer]);
      this.kept.delete(text);
    }
    this.keptAt = changes;
    // A probe has to see every block, and may have a length of its own.
    const statesOf = (text: string) => (probe ? this.run(pass, text, probe) : this.keep(pass, text));
    return guided ? [await statesOf(prompt), await statesOf("")] : [await statesOf(prompt)];
  }

  private async keep(pass: Pass, text: string): Promise<Tensor> {
    const { gpu, kept } = this;
    if (!kept.has(text)) {
      const states = await this.run(pass, text, undefined);
      const persistent = copy(gpu, states, gpu.persistent(states.rows, states.cols));
      gpu.free(states);
      // What a failed command left must not serve the next picture.
      await gpu.finish().catch((error) => {
        gpu.destroyBuffers([persistent.buffer]);
        throw error;
      });
      kept.set(text, persistent);
    }
    return kept.get(text) as Tensor;
  }

  private async run(pass: Pass, text: string, probe: Probe | undefined): Promise<Tensor> {
    const { tokenizer, settings } = this;
    const length = probe?.promptLength ?? settings.prompt_length;
    const rendered = tokenizer.render([{ role: "user", content: text }], { enable_thinking: false });
    const real = tokenizer.encode(rendered, { specials: true }).slice(0, length);
    const tokens = [...real, ...new Array<number>(length - real.length).fill(tokenizer.padId)];
    await probe?.record("tokens", Float32Array.from(tokens), 1);
    return this.gpu.scopeAsync(() =>
      encode(pass, this.encoder, tokens, { real: real.length, taps: settings.text_layers }),
    );
  }
}
