// The public interface. It is shipped unchanged as webpack-lora.d.ts, so it holds declarations only.

export interface Progress {
  /** In a download, the bytes of weights and tokenizer received so far. In a transcription, seconds of audio. */
  readonly loaded: number;
  readonly total: number;
}

export interface DownloadOptions {
  onProgress?: ((progress: Progress) => void) | undefined;
  signal?: AbortSignal | undefined;
}

/** How far activations may be rounded for speed. A matmul's sums and the residual stream are always float32. */
export type Precision = "float32" | "float16" | "int8";

export interface LoadOptions extends DownloadOptions {
  /** WebGPU's entry point, where it is not `navigator.gpu`. Under Node: `create([])` from the `webgpu` package. */
  gpu?: object | undefined;
  /**
   * The bytes of GPU memory to stay within. Weights that do not fit are read again from the browser's storage on each
   * pass, with the same result. Default: 1 to 5 GiB, by the device. It is lowered if the GPU runs out.
   */
  gpuMemory?: number | undefined;
  /** The narrowest that the device may use, where it is faster so. "float32" rounds nothing. Default: the site's, else "float16". */
  precision?: Precision | undefined;
  /**
   * Downloads all of a picture model now. Otherwise a prompt's new words fetch pieces of its embedding, from which the
   * host can guess at them, and the first edit or training fetches its picture encoder. Both need the network.
   */
  whole?: boolean | undefined;
}

export interface DeviceInfo {
  readonly name: string;
  /** Whether the "GPU" is a program on the CPU, which is far slower. */
  readonly software: boolean;
  /** Whether some activations are float16, because the device is faster so. */
  readonly float16: boolean;
  /** The narrowest that is in use. */
  readonly precision: Precision;
}

/** One number, or one for each rank block. */
export type Strength = number | readonly number[];

export interface AdapterInfo {
  readonly name: string;
  /** 0 while the adapter is off. */
  readonly strength: Strength;
  /** How many rank blocks can be weighted apart. Most adapters have one. */
  readonly blocks: number;
  /** Present on one that came from `addAdapter` or `train`. */
  readonly own?: true;
}

export interface AddOptions {
  /** Replaces an added adapter of this name. Default: the file's or the folder's, made unique. */
  name?: string | undefined;
  /** Whether the browser keeps it, so that a later `load` lists it. Default true. */
  keep?: boolean | undefined;
  /** Counts the layers that have been converted. */
  onProgress?: ((progress: Progress) => void) | undefined;
  signal?: AbortSignal | undefined;
}

export interface AddedAdapter {
  readonly name: string;
  readonly triggerWords: readonly string[];
  /** What its user should be told, such as that it records no alpha. */
  readonly notes: readonly string[];
}

export interface GenerateOptions {
  prompt: string;
  /** Gives the noise of `torch.Generator("cpu").manual_seed(seed)`. Default 0. */
  seed?: number | undefined;
  /** Default: the steps of the first active adapter that has any, else the site's. */
  steps?: number | undefined;
  /** For klein: images to edit or draw on. Each is put on white, shrunk to a megapixel and cropped to whole tokens. */
  images?: readonly (Blob | ImageData)[] | undefined;
  /** Default: the first reference image's, else the site's. */
  width?: number | undefined;
  height?: number | undefined;
  /** Classifier-free guidance. It is off at 1 for klein, whose distilled model ignores it, and at 0 for Z-Image. */
  guidance?: number | undefined;
  /** What guidance steers away from. It counts only where guidance is on. Default: the empty prompt. */
  negativePrompt?: string | undefined;
  /** Is given a small, rough guess at the finished picture as each step ends. */
  onPreview?: ((preview: ImageData, step: number) => void) | undefined;
  /** Counts each download from zero: the embedding's pieces for a new prompt, or the encoder for the first `images`. */
  onProgress?: ((progress: Progress) => void) | undefined;
  /** Called as each step ends, counting from 1. */
  onStep?: ((step: number, steps: number) => void) | undefined;
  /** Is given what the user should be told, such as that the end of the prompt was cut off. */
  onWarning?: ((message: string) => void) | undefined;
  signal?: AbortSignal | undefined;
}

export interface Message {
  role: string;
  content: string;
}

export interface StreamOptions {
  /** A conversation, for the chat template. The site's system prompt goes first unless it begins with its own. */
  messages?: readonly Message[] | undefined;
  /** Text to continue as it is, in place of `messages`. */
  prompt?: string | undefined;
  maxNewTokens?: number | undefined;
  /** 0, the default, always takes the likeliest token. */
  temperature?: number | undefined;
  topK?: number | undefined;
  topP?: number | undefined;
  /** Above 1, makes the tokens of the prompt and the reply less likely, as in transformers. Default 1. */
  repetitionPenalty?: number | undefined;
  /** Makes sampling repeatable. */
  seed?: number | undefined;
  /** Called with each new token, the one that stops the reply included. */
  onToken?: ((id: number) => void) | undefined;
  signal?: AbortSignal | undefined;
}

/** A message of OpenAI's chat completions. Other keys, such as `name`, are passed to the chat template. */
export interface CompletionMessage {
  role: string;
  content?: string | readonly { type: "text"; text: string }[] | null | undefined;
  reasoning_content?: string | undefined;
  tool_calls?: readonly ToolCall[] | undefined;
  tool_call_id?: string | undefined;
}

export interface Tool {
  type: "function";
  function: {
    name: string;
    description?: string | undefined;
    /** A JSON schema. */
    parameters?: Readonly<Record<string, unknown>> | undefined;
    /** Holds every call's arguments to its tool's schema, as a `tool_choice` that demands a call does. */
    strict?: boolean | null | undefined;
  };
}

export interface ToolCall {
  id: string;
  type: "function";
  /** `arguments` is JSON text. */
  function: { name: string; arguments: string };
}

type Optional<T> = { [Key in keyof T]?: T[Key] | null | undefined };

/** OpenAI's request. A key that could change the reply and is not listed here is refused. */
export interface CompletionRequest
  extends Optional<{
    /** It is only repeated in the reply. `setAdapters` chooses the adapters. */
    model: string;
    stream: boolean;
    stream_options: { include_usage?: boolean };
    /** Default: the site's. */
    max_tokens: number;
    max_completion_tokens: number;
    stop: string | readonly string[];
    n: 1;
    seed: number;
    /** This and the next three default to the model's generation_config.json, and so to greedy where that does not sample. */
    temperature: number;
    top_p: number;
    top_k: number;
    repetition_penalty: number;
    frequency_penalty: number;
    presence_penalty: number;
    logit_bias: Readonly<Record<string, number>>;
    logprobs: boolean;
    top_logprobs: number;
    /** The content is valid against the schema, unless `finish_reason` is "length". */
    response_format:
      | { type: "text" | "json_object" }
      | {
          type: "json_schema";
          json_schema: { schema: object; name?: string; description?: string; strict?: boolean | null };
        };
    tools: readonly Tool[];
    tool_choice: "auto" | "none" | "required" | { type: "function"; function: { name: string } };
    parallel_tool_calls: boolean;
    /** Default: the chat template's, or false where the reply must be JSON or a call. */
    enable_thinking: boolean;
    /** Other variables for the chat template. */
    chat_template_kwargs: Readonly<Record<string, unknown>>;
    /** "auto" drops the oldest turns of a conversation that has outgrown the context. Otherwise that is an error. */
    truncation: "auto" | "disabled";
    /** This and the rest are for OpenAI's servers, and are ignored. */
    user: unknown;
    metadata: unknown;
    store: unknown;
    service_tier: unknown;
    safety_identifier: unknown;
    prompt_cache_key: unknown;
  }> {
  /** The site's system prompt goes first unless they begin with their own. */
  messages: readonly CompletionMessage[];
}

export interface RequestOptions {
  signal?: AbortSignal | undefined;
}

export type FinishReason = "stop" | "length" | "tool_calls";

export interface TokenLogprob {
  token: string;
  /** The model's own, before any penalty, grammar or temperature. */
  logprob: number;
  /** It is null for a special token. */
  bytes: number[] | null;
  top_logprobs: Omit<TokenLogprob, "top_logprobs">[];
}

export interface Usage {
  prompt_tokens: number;
  /** With the token that ends the reply. */
  completion_tokens: number;
  total_tokens: number;
  /** How many of the prompt's tokens were kept from the last turn, and so cost nothing. */
  prompt_tokens_details: { cached_tokens: number };
}

interface CompletionHead {
  id: string;
  created: number;
  model: string;
  /** How many of the oldest messages `truncation` left out, where it left out any. A stream's first chunk has it. */
  dropped_messages?: number;
}

interface Choice {
  index: number;
  logprobs: { content: TokenLogprob[]; refusal: null } | null;
}

export interface Completion extends CompletionHead {
  object: "chat.completion";
  choices: [
    Choice & {
      message: {
        role: "assistant";
        content: string | null;
        refusal: null;
        reasoning_content?: string;
        tool_calls?: ToolCall[];
      };
      finish_reason: FinishReason;
    },
  ];
  usage: Usage;
}

export interface CompletionChunk extends CompletionHead {
  object: "chat.completion.chunk";
  /** It is empty in the last chunk that `stream_options.include_usage` adds. */
  choices: (Choice & {
    delta: {
      role?: "assistant";
      content?: string;
      reasoning_content?: string;
      tool_calls?: (ToolCall & { index: number })[];
    };
    finish_reason: FinishReason | null;
  })[];
  usage?: Usage;
}

export interface Completions {
  create(
    request: CompletionRequest & { stream: true },
    options?: RequestOptions,
  ): Promise<AsyncIterable<CompletionChunk>>;
  create(
    request: CompletionRequest & { stream?: false | null | undefined },
    options?: RequestOptions,
  ): Promise<Completion>;
  create(request: CompletionRequest, options?: RequestOptions): Promise<Completion | AsyncIterable<CompletionChunk>>;
}

export interface TranscribeOptions {
  /** A WAV, MP3, FLAC, Ogg, M4A or WebM file of any length, or mono samples at 16 kHz. */
  audio: Blob | Float32Array;
  /** A code such as "fr", an English name, or "auto" to detect it. Default: the site's, else "auto". */
  language?: string | undefined;
  /** Whether to write English, whatever is spoken. Default: the site's, else false. */
  translate?: boolean | undefined;
  /** Whether the model times each phrase. Otherwise a segment is a whole window. Default: the site's, else false. */
  timestamps?: boolean | undefined;
  /** For each window of 30 seconds. */
  maxNewTokens?: number | undefined;
  /** Is given the transcript in pieces, each of whole characters. They add up to its text. */
  onText?: ((text: string) => void) | undefined;
  onProgress?: ((progress: Progress) => void) | undefined;
  /** Is told of each stretch in which words may be missing, because the model wrote to its limit. */
  onWarning?: ((message: string) => void) | undefined;
  signal?: AbortSignal | undefined;
}

export interface Segment {
  /** In seconds. */
  readonly start: number;
  readonly end: number;
  readonly text: string;
}

export interface Transcript {
  readonly text: string;
  /** All that the model wrote, timestamps included, without its prompts or the tokens that end each window. */
  readonly tokenIds: readonly number[];
  /** The code of the language that was spoken. It is null for silence, and for a model that has only one. */
  readonly language: string | null;
  readonly segments: readonly Segment[];
}

/** A record as TRL reads it. */
export type ChatExample =
  | { messages: readonly Message[] }
  | { prompt: string; completion: string }
  | { prompt: readonly Message[]; completion: readonly Message[] }
  | { instruction: string; input?: string; output: string }
  | { text: string };

export interface PictureExample {
  image: Blob | ImageData;
  caption: string;
}

export interface StepReport {
  /** The mean over the batch, before the step. */
  readonly loss: number;
  /** After the step, on those steps on which it is measured. */
  readonly heldOutLoss?: number;
  readonly seconds: number;
}

export interface TrainOptions {
  /** Records, or files: JSON Lines, JSON or CSV for chat, and pictures with .txt captions or a metadata.jsonl. */
  examples: Blob | readonly Blob[] | readonly ChatExample[] | readonly PictureExample[];
  /** Replaces an added adapter of this name. Default: "trained", made unique. */
  name?: string | undefined;
  /** An adapter to go on from, which brings its layers, ranks and alpha. It is turned off. */
  from?: string | undefined;
  /** Default 8. */
  rank?: number | undefined;
  /** Default: the rank. */
  alpha?: number | undefined;
  /** Names of linear layers or their ends, as in PEFT, or "all-linear". Default: the queries and values, or a picture's attention. */
  targets?: readonly string[] | "all-linear" | undefined;
  /** Give this or `epochs`. Default: 3 epochs for chat, and 500 steps for pictures. */
  steps?: number | undefined;
  epochs?: number | undefined;
  /** Default: 8 for chat, and 1 for pictures. Memory does not depend on it. */
  batchSize?: number | undefined;
  /** Default: 0.001 for chat, and 0.0001 for pictures. */
  learningRate?: number | undefined;
  /** Default "cosine". */
  schedule?: "cosine" | "linear" | "constant" | undefined;
  /** The steps over which the learning rate rises from 0. Default 0. */
  warmup?: number | undefined;
  /** Default true. */
  shuffle?: boolean | undefined;
  /** For the starting factors, the order of the examples and any noise. Default 0. */
  seed?: number | undefined;
  /** How many examples to set aside and only measure. Default 0. */
  heldOut?: number | undefined;
  /** For chat: longer examples are cut to this many tokens. Default: 1024, or the model's context. */
  maxLength?: number | undefined;
  /** For pictures: the side of the square that each is scaled and cropped to. Default: the site's, up to 512. */
  resolution?: number | undefined;
  /** For picture files that have no caption of their own. */
  caption?: string | undefined;
  /** Ends the run early, once it has taken this many steps. With 0, it takes an aborted run as it stands. */
  stopAfter?: number | undefined;
  /** Whether the browser keeps the checkpoints and the result. Default true. */
  keep?: boolean | undefined;
  /** Called as each step ends, counting from 1. A run that resumes first reports the steps that it had taken. */
  onStep?: ((step: number, steps: number, report: StepReport) => void) | undefined;
  /** Is given what the user should be told, such as how many examples were cut. */
  onWarning?: ((message: string) => void) | undefined;
  /** Pauses. A later call with the same examples, settings and active adapters goes on from there. */
  signal?: AbortSignal | undefined;
}

export interface TrainedAdapter {
  readonly name: string;
  /** One for each step. */
  readonly losses: readonly number[];
  readonly heldOutLosses: readonly { readonly step: number; readonly loss: number }[];
  /** How many numbers were trained. */
  readonly parameters: number;
  /** How many examples were cut to `maxLength`. */
  readonly truncated: number;
  /** Why it ended early, with advice, if its loss stopped being finite. The adapter is then the last good step's. */
  readonly problem: string | null;
}

export interface Model {
  readonly pipeline: "text-to-image" | "chat" | "speech-to-text";
  readonly device: DeviceInfo;
  readonly adapters: readonly AdapterInfo[];
  /** Replaces the set of active adapters, downloading any that are new. If it fails, the old set stays. */
  setAdapters(strengths: Readonly<Record<string, Strength>>, options?: DownloadOptions): Promise<void>;
  /** Converts a trainer's files in the browser, and turns the adapter on beside the others. Nothing is uploaded. */
  addAdapter(files: File | Iterable<File>, options?: AddOptions): Promise<AddedAdapter>;
  /** Removes an added adapter, from the browser's storage too. */
  removeAdapter(name: string): Promise<void>;
  /** An added adapter, as a zip that `webpack-lora build` accepts. A trained one is a PEFT folder. */
  exportAdapter(name: string): Promise<Blob>;
  /** Paints a picture. Under Node, which has no ImageData, the result is a plain object with its fields. */
  generate(options: GenerateOptions): Promise<ImageData>;
  /** Yields a reply in pieces, each of whole characters. */
  stream(options: StreamOptions): AsyncGenerator<string, void, undefined>;
  /** OpenAI's chat completions. */
  readonly chat: { readonly completions: Completions };
  /** Writes down what is said. */
  transcribe(options: TranscribeOptions): Promise<Transcript>;
  /** Trains an adapter over those that are on, and turns it on beside them. Nothing is uploaded. */
  train(options: TrainOptions): Promise<TrainedAdapter>;
  /** Releases the GPU. The model cannot be used afterwards. */
  dispose(): void;
}

/** Loads a site's model with its enabled adapters. Every file is resolved against `site`, the URL of its site.json. */
export declare function load(site: string | URL, options?: LoadOptions): Promise<Model>;
