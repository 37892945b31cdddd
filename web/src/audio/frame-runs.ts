// An MP3 or an AAC stream is a row of frames with no index, so files are joined by putting them end to end. Mediabunny
// stops with no error where the rate or the channels change, or after a long stretch that holds no frame.

/** Gives the size of the frame that begins here, and a number that differs wherever the decoder must start again. */
type HeaderReader = (bytes: DataView, at: number) => { size: number; format: number } | undefined;

const CHUNK_BYTES = 2 ** 22;
const HEADER_BYTES = 6;
const FIRST_BYTE = 0xff;
const LARGEST_FRAME_BYTES = 2 ** 13;
/** Other data, such as cover art, looks like one header now and then, but not like this many in a row. */
const FEWEST_FRAMES = 4;
/** Among those frames. */
const MOST_STRAY_BYTES = 64;
/** A frame draws on those before it, so the decoder starts again only after a break that is longer. */
const LONGEST_BREAK_BYTES = 2 ** 14;

/** In kbit/s, by their index in a header. */
const MPEG_1_BIT_RATES = [0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320];
const MPEG_2_BIT_RATES = [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160];
const MPEG_1_SAMPLE_RATES = [44100, 48000, 32000];
/** What those are divided by, for each number in a header's version field. */
const RATE_DIVISORS = [4, undefined, 2, 1];

export const mp3Header: HeaderReader = (bytes, at) => {
  const header = bytes.getUint32(at);
  const isLayer3 = header >>> 21 === 0x7ff && ((header >> 17) & 3) === 1;
  const [divisor, fullRate] = [RATE_DIVISORS[(header >> 19) & 3], MPEG_1_SAMPLE_RATES[(header >> 10) & 3]];
  const bitRate = (divisor === 1 ? MPEG_1_BIT_RATES : MPEG_2_BIT_RATES)[(header >> 12) & 15];
  if (!isLayer3 || !divisor || !fullRate || !bitRate) return undefined;
  const [rate, samples] = [fullRate / divisor, divisor === 1 ? 1152 : 576];
  const [padding, isMono] = [(header >> 9) & 1, ((header >> 6) & 3) === 3];
  return { size: Math.floor((samples * bitRate * 1000) / (8 * rate)) + padding, format: isMono ? rate : -rate };
};

export const adtsHeader: HeaderReader = (bytes, at) => {
  const size = (bytes.getUint32(at + 2) >> 5) & 0x1fff;
  if ((bytes.getUint16(at) & 0xfff6) !== 0xfff0 || size <= HEADER_BYTES) return undefined;
  // The profile, the rate and the channels.
  return { size, format: bytes.getUint16(at + 2) & 0xfdc0 };
};

function frameAt(bytes: DataView, at: number, readHeader: HeaderReader) {
  return at + HEADER_BYTES <= bytes.byteLength && bytes.getUint8(at) === FIRST_BYTE ? readHeader(bytes, at) : undefined;
}

function beginsRun(bytes: DataView, at: number, format: number, readHeader: HeaderReader): boolean {
  for (let [frames, strays] = [0, 0]; strays <= MOST_STRAY_BYTES; ) {
    const frame = frameAt(bytes, at, readHeader);
    if (frame?.format !== format) [at, strays] = [at + 1, strays + 1];
    else if (++frames === FEWEST_FRAMES) return true;
    else at += frame.size;
  }
  return false;
}

/** Each run of frames of one format, without whatever lies between them. Where there is none, the whole file. */
export async function frameRuns(file: Blob, readHeader: HeaderReader): Promise<Blob[]> {
  const runs: { format: number; stretches: { start: number; end: number }[] }[] = [];
  for (let offset = 0; offset + HEADER_BYTES <= file.size; ) {
    const chunk = file.slice(offset, offset + CHUNK_BYTES + FEWEST_FRAMES * LARGEST_FRAME_BYTES);
    const bytes = new DataView(await chunk.arrayBuffer());
    let at = 0;
    while (at < Math.min(CHUNK_BYTES, bytes.byteLength)) {
      const frame = frameAt(bytes, at, readHeader);
      const stretch = frame && runs.at(-1)?.format === frame.format ? runs.at(-1)?.stretches.at(-1) : undefined;
      if (frame && stretch?.end === offset + at) {
        stretch.end += frame.size;
        at += frame.size;
      } else if (frame && beginsRun(bytes, at, frame.format, readHeader)) {
        if (!stretch || offset + at - stretch.end > LONGEST_BREAK_BYTES)
          runs.push({ format: frame.format, stretches: [] });
        runs.at(-1)?.stretches.push({ start: offset + at, end: offset + at });
      } else at++;
    }
    offset += at;
  }
  if (!runs.length) return [file];
  return runs.map(({ stretches }) => new Blob(stretches.map(({ start, end }) => file.slice(start, end))));
}
