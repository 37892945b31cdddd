// One workgroup chooses a token from a row of logits. Nothing is sorted: each cut is found by searching for its value.
struct Params { words: u32, logitsOffset: u32, outOffset: u32, temperature: f32, topK: f32, topP: f32, draw: f32 }
@group(0) @binding(1) var<storage> logits: array<u32>;
@group(0) @binding(2) var<storage, read_write> out: array<u32>;
{% if float16 %}
@group(0) @binding(3) var<storage> overflowed: array<u32>;
{% endif %}

const THREADS = {{ threads }}u;
const EXPONENT = 0x7f800000u;
const SIGN = 0x80000000u;

// Orders as the float does. Anything that is not finite comes above all else.
fn rank(bits: u32) -> u32 {
  return select(select(bits | SIGN, ~bits, bits >= SIGN), 0xffffffff, (bits & EXPONENT) == EXPONENT);
}

// Ranks, with their tokens inverted so that the first of equals is the greatest.
var<workgroup> leaders: array<vec2u, THREADS>;

fn greater(a: vec2u, b: vec2u) -> vec2u { return select(a, b, b.x > a.x || (b.x == a.x && b.y > a.y)); }

fn likeliest(thread: u32) -> u32 {
  var best = vec2u();
  for (var id = thread; id < p.words; id += THREADS) { best = greater(best, vec2u(rank(logits[p.logitsOffset + id]), ~id)); }
  leaders[thread] = best;
  for (var gap = THREADS / 2; gap > 0; gap >>= 1) {
    workgroupBarrier();
    if (thread < gap) { leaders[thread] = greater(leaders[thread], leaders[thread + gap]); }
  }
  workgroupBarrier();
  return ~leaders[0].y;
}

{% if not greedy %}
struct Measure {
  // Tokens of a lower rank have been cut.
  floor: u32,
  // Whether a token counts as one or as its probability, and whether a bound is on its id or on its rank.
  counting: bool, byId: bool,
  peak: f32,
}
var<workgroup> partials: array<vec4f, THREADS>;

// How much lies at or above each bound.
fn above(thread: u32, by: Measure, bounds: vec4u) -> vec4f {
  var sum = vec4f();
  for (var id = thread; id < p.words; id += THREADS) {
    let bits = logits[p.logitsOffset + id];
    let below = (bitcast<f32>(bits) - by.peak) / p.temperature;
    let share = select(select(exp(max(below, -80)), 0, below < -80), 1, by.counting);
    sum += select(vec4f(), vec4f(select(0, share, rank(bits) >= by.floor)), vec4u(select(rank(bits), id, by.byId)) >= bounds);
  }
  workgroupBarrier();
  partials[thread] = sum;
  for (var gap = THREADS / 2; gap > 0; gap >>= 1) {
    workgroupBarrier();
    if (thread < gap) { partials[thread] += partials[thread + gap]; }
  }
  workgroupBarrier();
  return partials[0];
}

// The highest bound that leaves `wanted` at or above it, and more than nothing. A pass settles two of its bits.
fn search(thread: u32, by: Measure, wanted: f32, bits: u32) -> u32 {
  var bound = 0u;
  for (var shift = bits; shift > 0; shift -= 2) {
    let bounds = bound + (vec4u(0, 1, 2, 3) << vec4u(shift - 2));
    let sums = above(thread, by, bounds);
    let enough = select(vec4u(), bounds, (sums >= vec4f(wanted)) & (sums > vec4f()));
    bound = max(max(bound, enough.y), max(enough.z, enough.w));
  }
  return bound;
}

fn drawn(thread: u32, peak: f32) -> u32 {
  var floor = 0u;
  if (p.topK < f32(p.words)) { floor = search(thread, Measure(0, true, false, peak), p.topK, 32); }
  if (p.topP < 1) {
    let kept = Measure(floor, false, false, peak);
    floor = max(floor, search(thread, kept, p.topP * above(thread, kept, vec4u()).x, 32));
  }
  let nucleus = Measure(floor, false, true, peak);
  return search(thread, nucleus, p.draw * above(thread, nucleus, vec4u()).x, (firstLeadingBit(p.words) + 2) & ~1u);
}
{% endif %}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
  var token = likeliest(at.thread);
  let peak = logits[p.logitsOffset + token];
{% if not greedy %}
  token = drawn(at.thread, bitcast<f32>(peak));
{% endif %}
  if (at.thread == 0) { out[p.outOffset] = select(token, 0xffffffff, (peak & EXPONENT) == EXPONENT{{ " || overflowed[0] != 0" if float16 else "" }}); }
}
