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

// A thread loads several logits at a time, and some of those may be past the end.
const STRIDE = {{ loads }} * THREADS;
fn bitsOf(id: u32) -> u32 { return logits[p.logitsOffset + min(id, p.words - 1)]; }

// A thread's shortlist is its four likeliest tokens in order. `unlisted` is the highest rank among its others. An empty place has a rank of 0.
var<private> ranks: vec4u;
var<private> ids: vec4u;
var<private> unlisted: u32;

fn offer(id: u32, bits: u32) {
  let offered = select(0, rank(bits), id < p.words);
  let beaten = vec4u(offered) > ranks;
  let moved = vec4(false, beaten.xyz);
  unlisted = max(unlisted, min(offered, ranks.w));
  ranks = select(ranks, select(vec4u(offered), ranks.xxyz, moved), beaten);
  ids = select(ids, select(vec4u(id), ids.xxyz, moved), beaten);
}

// Ranks, with their tokens inverted so that the first of equals is the greatest.
var<workgroup> leaders: array<vec2u, THREADS>;

fn greater(a: vec2u, b: vec2u) -> vec2u { return select(a, b, b.x > a.x || (b.x == a.x && b.y > a.y)); }

fn likeliest(thread: u32) -> u32 {
  for (var id = thread; id < p.words; id += STRIDE) {
{% for i in range(loads) %}
    offer(id + {{ i }} * THREADS, bitsOf(id + {{ i }} * THREADS));
{% endfor %}
  }
  leaders[thread] = vec2u(ranks.x, ~ids.x);
  for (var gap = THREADS / 2; gap > 0; gap >>= 1) {
    workgroupBarrier();
    if (thread < gap) { leaders[thread] = greater(leaders[thread], leaders[thread + gap]); }
  }
  return ~workgroupUniformLoad(&leaders[0]).y;
}

{% if not greedy %}
struct Measure {
  // Tokens of a lower rank have been cut.
  floor: u32,
  // Whether a token counts as one or as its probability, and whether a bound is on its id or on its rank.
  counting: bool, byId: bool,
  peak: f32,
  // Whether only the threads' shortlists count. Otherwise the tokens from `first` to before `end` do.
  listed: bool, first: u32, end: u32,
}
var<workgroup> partials: array<vec4f, THREADS>;

fn workgroupSum(thread: u32, value: vec4f) -> vec4f {
  workgroupBarrier();
  partials[thread] = value;
  for (var gap = THREADS / 2; gap > 0; gap >>= 1) {
    workgroupBarrier();
    if (thread < gap) { partials[thread] += partials[thread + gap]; }
  }
  return workgroupUniformLoad(&partials[0]);
}

fn shareAbove(id: u32, by: Measure, bounds: vec4u) -> vec4f {
  let bits = bitsOf(id);
  let below = (bitcast<f32>(bits) - by.peak) / p.temperature;
  let share = select(select(exp(max(below, -80)), 0, below < -80), 1, by.counting);
  let counts = rank(bits) >= by.floor && by.first <= id && id < by.end;
  return select(vec4f(), vec4f(select(0, share, counts)), vec4u(select(rank(bits), id, by.byId)) >= bounds);
}

// How much lies at or above each bound.
fn above(thread: u32, by: Measure, bounds: vec4u) -> vec4f {
  var sum = vec4f();
  if (by.listed) {
    for (var i = 0u; i < 4; i++) { sum += shareAbove(select(p.words, ids[i], ranks[i] > 0), by, bounds); }
  } else {
    for (var id = by.first + thread; id < by.end; id += STRIDE) {
      // Unrolled here, this takes SwiftShader minutes to compile. The count is constant so that a GPU's compiler can unroll it.
      for (var i = 0u; i < {{ loads }}; i++) { sum += shareAbove(id + i * THREADS, by, bounds); }
    }
  }
  return workgroupSum(thread, sum);
}

// How many of the bounds after the first leave `wanted` at or above them, and more than nothing.
fn boundsPassed(sums: vec4f, wanted: f32) -> u32 {
  return dot(vec3u((sums.yzw >= vec3f(wanted)) & (sums.yzw > vec3f())), vec3u(1));
}

// The highest rank that leaves `wanted` at or above it. A pass settles two of its bits.
fn search(thread: u32, by: Measure, wanted: f32) -> u32 {
  var bound = 0u;
  for (var step = 1u << 30; step > 0; step >>= 2) {
    bound += step * boundsPassed(above(thread, by, bound + step * vec4u(0, 1, 2, 3)), wanted);
  }
  return bound;
}

// Raises the floor to that rank. The shortlists usually hold every token above it, and spare the passes over the rest.
fn cut(thread: u32, given: Measure, wanted: f32) -> Measure {
  var by = given;
  by.listed = {{ "true" if shortlisting else "false" }};
  loop {
    by.floor = max(by.floor, search(thread, by, wanted));
    if (!by.listed || workgroupSum(thread, vec4f(f32(unlisted > 0 && unlisted >= by.floor))).x == 0) { break; }
    by.listed = false;
  }
  by.counting = false;
  return by;
}

// Each pass narrows the tokens to a quarter.
fn draw(thread: u32, nucleus: Measure) -> u32 {
  var by = nucleus;
  by.byId = true;
  var wanted = -1f;
  for (var step = 1u << (firstLeadingBit(p.words) & ~1u); step > 0; step >>= 2) {
    let sums = above(thread, by, by.first + step * vec4u(0, 1, 2, 3));
    // Rounding may leave more wanted than the quarter holds.
    wanted = min(select(wanted, p.draw * sums.x, wanted < 0), sums.x);
    let quarter = boundsPassed(sums, wanted);
    wanted -= vec4f(sums.yzw, 0)[quarter];
    by.first += step * quarter;
    by.end = min(by.end, by.first + step);
  }
  return by.first;
}

fn drawn(thread: u32, peak: f32) -> u32 {
  var by = Measure(0, p.topK < f32(p.words), false, peak, false, 0, p.words);
  if (by.counting) { by = cut(thread, by, p.topK); }
  if (p.topP < 1) { by = cut(thread, by, p.topP * above(thread, by, vec4u()).x); }
  return draw(thread, by);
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
