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

function beginsRun(bytes: DataView, at: number, format: number, readHeader: HeaderReader): boolean {
  for (let frames = 0; frames < FEWEST_FRAMES; frames++) {
    const frame = at + HEADER_BYTES <= bytes.byteLength ? readHeader(bytes, at) : undefined;
    if (frame?.format !== format) return false;
    at += frame.size;
  }
  return true;
}

/** Each unbroken run of frames of one format. Where there is none, the whole file. */
export async function frameRuns(file: Blob, readHeader: HeaderReader): Promise<Blob[]> {
  const runs: { start: number; end: number; format: number }[] = [];
  for (let offset = 0; offset + HEADER_BYTES <= file.size; ) {
    const chunk = file.slice(offset, offset + CHUNK_BYTES + FEWEST_FRAMES * LARGEST_FRAME_BYTES);
    const bytes = new DataView(await chunk.arrayBuffer());
    let at = 0;
    while (at < CHUNK_BYTES && at + HEADER_BYTES <= bytes.byteLength) {
      const frame = bytes.getUint8(at) === FIRST_BYTE && readHeader(bytes, at);
      const run = runs.at(-1);
      const start = offset + at;
      if (frame && run?.end === start && run.format === frame.format) {
        run.end += frame.size;
        at += frame.size;
      } else if (frame && beginsRun(bytes, at, frame.format, readHeader))
        runs.push({ start, end: start, format: frame.format });
      else at++;
    }
    offset += at;
  }
  return runs.length ? runs.map(({ start, end }) => file.slice(start, end)) : [file];
}
