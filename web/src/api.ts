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

/** How far activations may be rounded for speed. Sums and the residual stream are always float32. */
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
  /** Present on one that came from `addAdapter`. */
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
  /** Reference images to edit or draw on. Each is put on white, shrunk to a megapixel and cropped to whole tokens. */
  images?: readonly (Blob | ImageData)[] | undefined;
  /** Default: the first reference image's, else the site's. */
  width?: number | undefined;
  height?: number | undefined;
  /** Classifier-free guidance. A distilled model ignores it. */
  guidance?: number | undefined;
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
  /** An added adapter, as a zip that `webpack-lora build` accepts. */
  exportAdapter(name: string): Promise<Blob>;
  /** Paints a picture. Under Node, which has no ImageData, the result is a plain object with its fields. */
  generate(options: GenerateOptions): Promise<ImageData>;
  /** Yields a reply in pieces, each of whole characters. */
  stream(options: StreamOptions): AsyncGenerator<string, void, undefined>;
  /** Writes down what is said. */
  transcribe(options: TranscribeOptions): Promise<Transcript>;
  /** Releases the GPU. The model cannot be used afterwards. */
  dispose(): void;
}

/** Loads a site's model with its enabled adapters. Every file is resolved against `site`, the URL of its site.json. */
export declare function load(site: string | URL, options?: LoadOptions): Promise<Model>;
