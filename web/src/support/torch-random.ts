const WORDS = 624;

/** PyTorch's CPU generator, a Mersenne Twister, so that a seed means what it does in diffusers. */
export class TorchGenerator {
  private readonly state = new Uint32Array(WORDS);
  private index = WORDS;

  constructor(seed: number) {
    let word = seed % 2 ** 32;
    for (let i = 0; i < WORDS; i++) {
      this.state[i] = word;
      word = Math.imul(1812433253, word ^ (word >>> 30)) + i + 1;
    }
  }

  /** A float32 in [0, 1). */
  uniform(): number {
    return (this.word() & 0xffffff) * 2 ** -24;
  }

  /** `torch.randn(count)`: Box-Muller on runs of sixteen uniforms, and a fresh last run if they do not come out even. */
  normal(count: number): Float32Array {
    if (count < 16) return this.fewNormal(count);
    const values = Float32Array.from({ length: count }, () => this.uniform());
    for (let start = 0; start + 16 <= count; start += 16) boxMuller(values.subarray(start, start + 16));
    if (count % 16 !== 0) {
      const last = values.subarray(count - 16);
      last.set(last.map(() => this.uniform()));
      boxMuller(last);
    }
    return values;
  }

  /** Below sixteen values PyTorch works in doubles, a pair at a time. */
  private fewNormal(count: number): Float32Array {
    const double = () => ((this.word() & 0x1fffff) * 2 ** 32 + this.word()) * 2 ** -53;
    const values = new Float32Array(count + 1);
    for (let i = 0; i < count; i += 2) {
      const angle = 2 * Math.PI * double();
      const radius = Math.sqrt(-2 * Math.log1p(-double()));
      values.set([radius * Math.cos(angle), radius * Math.sin(angle)], i);
    }
    return values.subarray(0, count);
  }

  private word(): number {
    const at = (i: number) => this.state[i % WORDS] as number;
    if (this.index === WORDS) {
      for (let i = 0; i < WORDS; i++) {
        const joined = (at(i) & 0x80000000) | (at(i + 1) & 0x7fffffff);
        this.state[i] = at(i + 397) ^ (joined >>> 1) ^ (joined & 1 ? 0x9908b0df : 0);
      }
      this.index = 0;
    }
    let word = at(this.index++);
    word ^= word >>> 11;
    word ^= (word << 7) & 0x9d2c5680;
    word ^= (word << 15) & 0xefc60000;
    return (word ^ (word >>> 18)) >>> 0;
  }
}

function boxMuller(run: Float32Array): void {
  for (let i = 0; i < 8; i++) {
    const radius = Math.sqrt(-2 * Math.log(1 - (run[i] as number)));
    const angle = Math.fround(Math.fround(2 * Math.PI) * (run[i + 8] as number));
    run[i] = radius * Math.cos(angle);
    run[i + 8] = radius * Math.sin(angle);
  }
}
