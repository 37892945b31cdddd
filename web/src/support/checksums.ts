/** What a manifest records about a file. */
export interface Expected {
  readonly bytes?: number | undefined;
  readonly sha256?: string | undefined;
}

export type Bytes = Uint8Array<ArrayBuffer>;

export async function sha256(bytes: Bytes): Promise<string> {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** How the bytes differ from what was expected, if they do. */
export async function mismatchOf(bytes: Bytes, expected: Expected): Promise<string | undefined> {
  if (expected.bytes !== undefined && bytes.length !== expected.bytes) {
    return `it has ${bytes.length} bytes, not ${expected.bytes}`;
  }
  if (!expected.sha256) return undefined;
  return (await sha256(bytes)) === expected.sha256 ? undefined : "it does not have the SHA-256 that is recorded for it";
}
