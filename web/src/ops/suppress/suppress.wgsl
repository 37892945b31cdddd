// One workgroup rules tokens out of a row of logits: those of a set, and those that Whisper's timestamps forbid.
struct Params {
  words: u32, logitsOffset: u32, recentOffset: u32, recentCount: u32,
  // With no timestamps, the first is past the last word.
  firstTimestamp: u32, latestOpening: u32, endOfText: u32,
  // What the host has read of the reply: its length, its last two tokens and its last timestamp. One that is absent is 0.
  length: u32, last: u32, beforeLast: u32, lastTimestamp: u32,
}
// One bit for each word.
@group(0) @binding(1) var<storage> suppressed: array<u32>;
// The tokens that the host has not read yet.
@group(0) @binding(2) var<storage> recent: array<u32>;
@group(0) @binding(3) var<storage, read_write> logits: array<f32>;

const THREADS = {{ threads }}u;
// Stands for minus infinity, which the sampler would take for an overflow.
const NEVER = -1e30f;

// The lowest token that is allowed, and the range of timestamps that is.
struct Allowed { first: u32, earliest: u32, latest: u32 }

fn allowed() -> Allowed {
  if (p.firstTimestamp >= p.words) { return Allowed(0, 0, 0); }
  var last = p.last;
  var beforeLast = p.beforeLast;
  var timestamp = p.lastTimestamp;
  for (var i = 0u; i < p.recentCount; i++) {
    beforeLast = last;
    last = recent[p.recentOffset + i];
    if (last >= p.firstTimestamp) { timestamp = last; }
  }
  let length = p.length + p.recentCount;
  if (length == 0) { return Allowed(p.firstTimestamp, 0, p.latestOpening); }
  if (last < p.firstTimestamp) { return Allowed(0, timestamp + 1, p.words); }
  // Text follows the timestamp that opens a phrase. Another timestamp, or the end, follows the one that closes it.
  if (length == 1 || beforeLast >= p.firstTimestamp) { return Allowed(0, p.words, 0); }
  return Allowed(p.endOfText, timestamp, p.words);
}

struct Word { id: u32, logit: f32, suppressed: bool }

// Past the last word, a thread repeats one of its own.
fn wordAt(own: u32, wanted: u32) -> Word {
  let id = select(own, wanted, wanted < p.words);
  return Word(id, logits[p.logitsOffset + id], ((suppressed[id >> 5] >> (id & 31)) & 1) != 0);
}

// Rules the word out, or else gives its logit: in y if it is a timestamp, and in x if not.
fn judge(word: Word, rule: Allowed) -> vec2f {
  let isTimestamp = word.id >= p.firstTimestamp;
  let untimely = word.id < rule.first || (isTimestamp && (word.id < rule.earliest || word.id > rule.latest));
  if (!untimely && !word.suppressed) { return select(vec2f(word.logit, NEVER), vec2f(NEVER, word.logit), isTimestamp); }
  logits[p.logitsOffset + word.id] = NEVER;
  return vec2f(NEVER);
}

var<workgroup> peaks: array<vec2f, THREADS>;
var<workgroup> sums: array<f32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
  let rule = allowed();
  // Of the other tokens, and of the timestamps.
  var peak = vec2f(NEVER);
  for (var first = at.thread; first < p.words; first += {{ loads }} * THREADS) {
{% for i in range(loads) %}
    let word{{ i }} = wordAt(first, first + {{ i }} * THREADS);
{% endfor %}
{% for i in range(loads) %}
    peak = max(peak, judge(word{{ i }}, rule));
{% endfor %}
  }
  if (p.firstTimestamp >= p.words) { return; }

  // A timestamp is taken if all of them together are likelier than any other token.
  peaks[at.thread] = peak;
  workgroupBarrier();
  for (var i = 0u; i < THREADS; i++) { peak = max(peak, peaks[i]); }
  var sum = 0f;
  // Each thread reads only the logits that it may have written.
  for (var id = p.firstTimestamp / THREADS * THREADS + at.thread; id < p.words; id += THREADS) {
    if (id >= p.firstTimestamp) { sum += exp(max(logits[p.logitsOffset + id] - peak.y, -80)); }
  }
  sums[at.thread] = sum;
  workgroupBarrier();
  sum = 0;
  for (var i = 0u; i < THREADS; i++) { sum += sums[i]; }
  if (peak.y + log(sum) > peak.x) {
    for (var id = at.thread; id < p.firstTimestamp; id += THREADS) { logits[p.logitsOffset + id] = NEVER; }
  }
}
