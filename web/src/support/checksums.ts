/** What a manifest promises about a file. */
export interface Promised {
  readonly bytes?: number | undefined;
  readonly sha256?: string | undefined;
}

export type Bytes = Uint8Array<ArrayBuffer>;

export async function sha256(bytes: Bytes): Promise<string> {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** How the bytes break the promise, if they do. */
export async function flawOf(bytes: Bytes, promised: Promised): Promise<string | undefined> {
  if (promised.bytes !== undefined && bytes.length !== promised.bytes) {
    return `it has ${bytes.length} bytes, not ${promised.bytes}`;
  }
  if (!promised.sha256) return undefined;
  return (await sha256(bytes)) === promised.sha256 ? undefined : "it does not have the SHA-256 that is recorded for it";
}
