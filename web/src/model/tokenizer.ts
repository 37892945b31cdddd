import type { Tokenizer as Codec } from "@huggingface/tokenizers";
import type { FetchOptions } from "../weights/download.ts";
import type { Folder } from "../weights/folder.ts";
import { TOKENIZER_FILES } from "../weights/manifest.ts";
import { renderTemplate } from "./chat-template.ts";
import { tokenBytes } from "./token-bytes.ts";
import { correctedCodec } from "./tokenizer-corrections.ts";

interface TokenizerConfig {
  readonly chat_template?: string;
  readonly pad_token?: string;
  readonly eos_token?: string;
  readonly additional_special_tokens?: readonly string[];
}

const [DEFINITION, SETTINGS] = TOKENIZER_FILES;

/** A model's tokenizer and chat template. */
export class Tokenizer {
  private readonly codec: Codec;
  private readonly added: ReadonlyMap<number, { readonly special: boolean }>;
  private readonly specials: ReadonlySet<number>;
  /** The base's own, on a site whose adapters add tokens. */
  private base: { readonly tokenizer: Tokenizer; applies(): boolean } | undefined;

  constructor(
    definition: object,
    readonly config: TokenizerConfig,
  ) {
    this.codec = correctedCodec(definition, config);
    this.added = this.codec.get_added_tokens_decoder();
    const listed = (config.additional_special_tokens ?? []).flatMap((token) => this.codec.token_to_id(token) ?? []);
    this.specials = new Set([...[...this.added].filter(([, { special }]) => special).map(([id]) => id), ...listed]);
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
  static async fetch(folder: Folder, transfer: FetchOptions, template?: string): Promise<Tokenizer> {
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
  render(messages: readonly object[], variables: Readonly<Record<string, unknown>> = {}): string {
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

  /** Special tokens are left out, unless they are part of one of `markers`. */
  decode(ids: readonly number[], markers: readonly string[] = []): string {
    const shown = ids.filter((id) => {
      const token = this.codec.id_to_token(id);
      // A model often has more outputs than its tokenizer has tokens.
      return token !== undefined && (!this.specials.has(id) || markers.some((marker) => marker.includes(token)));
    });
    return shown.length ? this.codec.decode(shown, { clean_up_tokenization_spaces: false }) : "";
  }

  /**
   * Returns a function like `decode`, for a list that only grows. It decodes just the new tokens, after a few that give
   * them context. Like any streaming, it assumes that a later token never changes a whole character before it.
   */
  growingDecoder(markers?: readonly string[]): (ids: readonly number[]) => string {
    let [settled, contextStart, settledCount] = ["", 0, 0];
    return (ids) => {
      const context = this.decode(ids.slice(contextStart, settledCount), markers);
      const added = this.decode(ids.slice(contextStart), markers).slice(context.length);
      const text = settled + added;
      // U+FFFD may be the first bytes of a character.
      if (added && !added.endsWith("\uFFFD")) [settled, contextStart, settledCount] = [text, settledCount, ids.length];
      return text;
    };
  }

  nameOf(id: number): string {
    return this.codec.id_to_token(id) ?? "";
  }

  /** In the middle of a text, where it may be a part of a character. A special token has none. */
  bytesOf(id: number): Uint8Array | undefined {
    const token = this.codec.id_to_token(id);
    if (token === undefined || this.specials.has(id)) return undefined;
    return tokenBytes(this.codec, token, this.added.has(id));
  }
}
