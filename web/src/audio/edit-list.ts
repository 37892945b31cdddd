// An MP4 that was trimmed without encoding it again still holds what was cut. Its edit list names the stretches that
// are left (ISO/IEC 14496-12, 8.6.6). Mediabunny reads only where the first of them begins.

/** A stretch of a track that is played. Times are in seconds. */
export interface Edit {
  /** Where it begins among the track's timestamps, as Mediabunny gives them. */
  readonly from: number;
  readonly to: number;
  /** How much later than its timestamps it is played. */
  readonly delay: number;
}

export const WHOLE_TRACK: readonly Edit[] = [{ from: -Infinity, to: Infinity, delay: 0 }];
/** The media time of an entry that is a pause. */
const EMPTY = -1;
/** 1, in fixed point. */
const NORMAL_RATE = 0x10000;

/** The contents of each box of this type. A box holds its size, its type, and then its contents. */
async function* boxes(parent: Blob, type: string): AsyncGenerator<Blob, undefined> {
  for (let start = 0; start + 8 <= parent.size; ) {
    const header = new DataView(await parent.slice(start, start + 16).arrayBuffer());
    const isLarge = header.getUint32(0) === 1 && header.byteLength === 16;
    const size = isLarge ? Number(header.getBigUint64(8)) : header.getUint32(0) || parent.size - start;
    if (size < 8) return;
    if (new TextDecoder().decode(header.buffer.slice(4, 8)) === type)
      yield parent.slice(start + (isLarge ? 16 : 8), start + size);
    start += size;
  }
}

async function find(parent: Blob | undefined, ...path: string[]): Promise<Blob | undefined> {
  for (const type of path) parent = parent && (await boxes(parent, type).next()).value;
  return parent;
}

/** The number that follows a header's two dates. It is a movie's or a medium's ticks a second, or a track's ID. */
async function afterDates(header: Blob | undefined): Promise<number | undefined> {
  const fields = header && new DataView(await header.slice(0, 24).arrayBuffer());
  return fields?.getUint32(fields.getUint8(0) === 1 ? 20 : 12);
}

function entriesOf(list: DataView): { duration: number; mediaTime: number; rate: number }[] {
  const width = list.getUint8(0) === 1 ? 8 : 4;
  return Array.from({ length: list.getUint32(4) }, (_, index) => {
    const at = 8 + index * (2 * width + 4);
    return {
      duration: width === 8 ? Number(list.getBigUint64(at)) : list.getUint32(at),
      mediaTime: width === 8 ? Number(list.getBigInt64(at + 8)) : list.getInt32(at + 4),
      rate: list.getUint32(at + 2 * width),
    };
  });
}

async function editsIn(movie: Blob, track: Blob): Promise<readonly Edit[]> {
  const list = await find(track, "edts", "elst");
  const movieScale = await afterDates(await find(movie, "mvhd"));
  const mediaScale = await afterDates(await find(track, "mdia", "mdhd"));
  if (!list || !movieScale || !mediaScale) return WHOLE_TRACK;
  const entries = entriesOf(new DataView(await list.arrayBuffer()));
  const isFragmented = Boolean(await find(movie, "mvex"));
  const edits: Edit[] = [];
  let [played, offset] = [0, undefined as number | undefined];
  for (const [index, { duration, mediaTime, rate }] of entries.entries()) {
    if (mediaTime !== EMPTY) {
      if (rate !== NORMAL_RATE) return WHOLE_TRACK;
      offset ??= played - mediaTime / mediaScale;
      const from = mediaTime / mediaScale + offset;
      // A recorder that writes the list first does not yet know how long the last stretch will be.
      const isOpen = index === entries.length - 1 && (duration === 0 || isFragmented);
      edits.push({ from, to: isOpen ? Infinity : from + duration / movieScale, delay: played - from });
    }
    played += duration / movieScale;
  }
  return edits.length ? edits : WHOLE_TRACK;
}

/** In the order in which they are played. */
export async function editsOf(file: Blob, trackId: number): Promise<readonly Edit[]> {
  const movie = await find(file, "moov");
  if (!movie) return WHOLE_TRACK;
  for await (const track of boxes(movie, "trak")) {
    if ((await afterDates(await find(track, "tkhd"))) === trackId) return editsIn(movie, track);
  }
  return WHOLE_TRACK;
}
