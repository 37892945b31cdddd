import type { AdapterInfo, DownloadOptions, Strength } from "../api.ts";
import { type Adapter, AdapterStack, readAdapter } from "../models/adapters.ts";
import type { Layer } from "../models/weights.ts";
import { countBytes, type Transfer } from "../weights/download.ts";
import { Folder } from "../weights/folder.ts";
import { EntryReader } from "../weights/reader.ts";
import type { AdapterRecord } from "../weights/site.ts";
import type { Engine } from "./engine.ts";
import { finite } from "./options.ts";

/** A site's adapters: which are downloaded, and which are on. */
export class AdapterSet {
  private readonly downloaded = new Map<string, Adapter>();
  private readonly stack: AdapterStack;
  /** Of the adapters that are on. */
  private strengths = new Map<string, Strength>();

  constructor(
    private readonly engine: Engine,
    private readonly site: URL,
    private readonly records: readonly AdapterRecord[],
    private readonly layers: ReadonlyMap<string, Layer>,
  ) {
    this.stack = new AdapterStack(engine.gpu, layers);
  }

  get info(): AdapterInfo[] {
    return this.records.map(({ name, blocks }) => ({ name, strength: this.strengths.get(name) ?? 0, blocks }));
  }

  /** The steps of the first active adapter that was made for a number of them. */
  get steps(): number | undefined {
    return this.records.find(({ name, steps }) => steps && this.strengths.get(name))?.steps ?? undefined;
  }

  async set(wanted: Readonly<Record<string, Strength>>, options: DownloadOptions, transfer?: Transfer): Promise<void> {
    const checked = Object.entries(wanted).map(([name, strength]) => [name, this.checked(name, strength)] as const);
    const strengths = new Map(checked.filter(([, strength]) => [strength].flat().some(Boolean)));
    const active = this.records.filter(({ name }) => strengths.get(name));

    await this.engine.run(options, async ({ gpu }) => {
      const missing = active.filter(({ name }) => !this.downloaded.has(name));
      const counted =
        transfer ??
        countBytes(
          missing.map((record) => record.shard_bytes),
          options,
        );
      for (const record of missing) {
        const folder = await Folder.open(this.site, record, "lora-i8", options.signal);
        this.downloaded.set(record.name, await readAdapter(new EntryReader(folder, counted), this.layers));
      }
      this.stack.set(
        active.map(({ name }) => ({
          adapter: this.downloaded.get(name) as Adapter,
          strength: strengths.get(name) ?? 0,
        })),
      );
      this.strengths = strengths;
      await gpu.finish();
    });
  }

  private checked(name: string, strength: Strength): Strength {
    const record = this.records.find((record) => record.name === name);
    if (!record) {
      const known = this.records.map((record) => record.name).join(", ");
      throw new Error(`This site has no adapter named ${JSON.stringify(name)}. It has: ${known}.`);
    }
    if (!Array.isArray(strength)) return finite(`The strength of ${name}`, strength);
    if (strength.length !== record.blocks) {
      throw new RangeError(
        `${name} takes one strength or a list of ${record.blocks}, not a list of ${strength.length}.`,
      );
    }
    return Array.from(strength, (each) => finite(`Each strength of ${name}`, each));
  }
}
