// Sends each block's output to `verify`.
import type { Probe } from "../model/probe.ts";
import { post } from "./session.ts";

export interface Call<Options> {
  readonly options: Options;
  readonly probe?: Omit<Probe, "record" | "onLargeTiles">;
  /** The blocks after which the pass goes on from values that the command answers with. */
  readonly replaced?: readonly string[];
}

/** A request costs more than a small model's block does, so outputs are sent together. */
const BATCH_BYTES = 2 ** 22;

/** Runs `work` with the call's options, and with a probe if the call asks for one. */
export async function withProbe<Options, Result>(
  { options, probe, replaced = [] }: Call<Options>,
  work: (options: Options & { probe?: Probe }) => Promise<Result>,
): Promise<Result> {
  const batch: { name: string; cols: number; values: Float32Array }[] = [];
  let bytes = 0;

  /** The body is a line of JSON that lists the outputs, and then their values. */
  function send(): Promise<ArrayBuffer> {
    const outputs = batch.splice(0);
    bytes = 0;
    const index = JSON.stringify(outputs.map(({ name, cols, values }) => [name, cols, values.length]));
    return post({ kind: "outputs" }, new Blob([index, "\n", ...outputs.map(({ values }) => values as BlobPart)]));
  }

  const record: Probe["record"] = async (name, values, cols) => {
    batch.push({ name, cols, values });
    bytes += values.byteLength;
    if (bytes < BATCH_BYTES && !replaced.includes(name)) return undefined;
    const given = new Float32Array(await send());
    return given.length === values.length ? given : undefined;
  };
  const onLargeTiles = async () => void (await post({ kind: "large tiles" }));
  const result = await work({ ...options, ...(probe && { probe: { ...probe, record, onLargeTiles } }) });
  if (batch.length) await send();
  return result;
}
