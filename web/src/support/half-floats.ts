// Widens floats of 16 bits. A VAE has tens of millions, so these are plain loops.

export function fromBfloat16(halves: Uint16Array): Float32Array {
  const words = new Uint32Array(halves.length);
  for (let i = 0; i < halves.length; i++) words[i] = (halves[i] as number) << 16;
  return new Float32Array(words.buffer);
}

/** Node 20 has no Float16Array. The packer stores no infinity or NaN. */
export function fromFloat16(halves: Uint16Array): Float32Array {
  const words = new Uint32Array(halves.length);
  const values = new Float32Array(words.buffer);
  for (let i = 0; i < halves.length; i++) {
    const bits = halves[i] as number;
    words[i] = ((bits & 0x8000) << 16) | ((bits & 0x7fff) << 13);
    // The exponent's bias is 15, where float32's is 127.
    values[i] = (values[i] as number) * 2 ** 112;
  }
  return values;
}
