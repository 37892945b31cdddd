import type { Tokenizer as Codec } from "@huggingface/tokenizers";
import type { Message } from "../api.ts";
import type { Transfer } from "../weights/download.ts";
import type { Folder } from "../weights/folder.ts";
import { TOKENIZER_FILES } from "../weights/manifest.ts";
import { renderTemplate } from "./chat-template.ts";
import { correctedCodec } from "./tokenizer-corrections.ts";

interface TokenizerConfig {
  readonly chat_template?: string;
  readonly pad_token?: string;
  readonly eos_token?: string;
}

const [DEFINITION, SETTINGS] = TOKENIZER_FILES;

/** A model's tokenizer and chat template. */
export class Tokenizer {
  private readonly codec: Codec;
  /** The base's own, on a site whose adapters add tokens. */
  private base: { readonly tokenizer: Tokenizer; applies(): boolean } | undefined;

  constructor(
    definition: object,
    readonly config: TokenizerConfig,
  ) {
    this.codec = correctedCodec(definition, config);
  }

  /** The one for the adapters that are on now. */
  get current(): Tokenizer {
    return this.base?.applies() ? this.base.tokenizer : this;
  }

  get switches(): boolean {
    return this.base !== undefined;
  }

  /** Has the base's tokenizer be the current one whenever it `applies`. */
  fallBackTo(tokenizer: Tokenizer, applies: () => boolean): void {
    this.base = { tokenizer, applies };
  }

  static sizes(folder: Folder): number[] {
    return TOKENIZER_FILES.map((name) => folder.asset(name).bytes);
  }

  /** `template` is for one that has no chat template of its own. */
  static async fetch(folder: Folder, transfer: Transfer, template?: string): Promise<Tokenizer> {
    const [definition, config] = await Promise.all([
      folder.json<object>(DEFINITION, transfer),
      folder.json<TokenizerConfig>(SETTINGS, transfer),
    ]);
    return new Tokenizer(definition, template ? { chat_template: template, ...config } : config);
  }

  get padId(): number {
    const id = this.codec.token_to_id(this.config.pad_token ?? "");
    if (id === undefined) throw new Error("The tokenizer has no pad token.");
    return id;
  }

  /** The conversation as text, up to where the reply begins. */
  render(messages: readonly Message[], variables: Readonly<Record<string, unknown>> = {}): string {
    const { chat_template: template } = this.config;
    if (!template) throw new Error("This model has no chat template. Give it a prompt to continue instead.");
    const tokens = Object.fromEntries(Object.entries(this.config).filter(([key]) => key.endsWith("_token")));
    const unused = { tools: null, documents: null };
    return renderTemplate(template, { ...tokens, ...unused, add_generation_prompt: true, ...variables, messages });
  }

  /** A template writes its own first token, so `specials` is for plain text. */
  encode(text: string, { specials }: { specials: boolean }): number[] {
    return this.codec.encode(text, { add_special_tokens: specials }).ids;
  }

  decode(ids: readonly number[]): string {
    // A model often has more outputs than its tokenizer has tokens.
    const known = ids.filter((id) => this.codec.id_to_token(id) !== undefined);
    if (known.length === 0) return "";
    return this.codec.decode(known, { skip_special_tokens: true, clean_up_tokenization_spaces: false });
  }
}
