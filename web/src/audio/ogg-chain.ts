// An Ogg file may hold several recordings end to end, as a saved radio stream does. Mediabunny reads only the first.

const CHUNK_BYTES = 2 ** 22;
/** A page begins with these letters and a version of 0. Its flags follow. */
const PAGE = /OggS\0(.)/gs;
const PAGE_BYTES = 6;
const BEGINS_STREAM = "\x02";

export async function chainedParts(file: Blob): Promise<Blob[]> {
  const starts = [0];
  let previous = BEGINS_STREAM;
  for (let offset = 0; offset < file.size; offset += CHUNK_BYTES) {
    const bytes = await file.slice(offset, offset + CHUNK_BYTES + PAGE_BYTES - 1).arrayBuffer();
    for (const { index, 1: flags = "" } of new TextDecoder("latin1").decode(bytes).matchAll(PAGE)) {
      // The streams of one recording, such as its picture and its sound, begin together.
      if (flags === BEGINS_STREAM && previous !== BEGINS_STREAM) starts.push(offset + index);
      previous = flags;
    }
  }
  return starts.map((start, i) => file.slice(start, starts[i + 1]));
}
