// For one query, as in decoding. Each workgroup takes a stretch of one head's keys, so that a long text keeps a GPU busy.
// A second dispatch joins their results, each of which is a vec4 with its peak and its total, and then its mixed values.
@group(0) @binding(5) var<storage, read_write> results: array<vec4f>;
fn resultAt(head: u32, split: u32) -> u32 { return (head * p.splits + split) * {{ vec4s + 1 }}; }

{% if joining %}
@compute @workgroup_size(64)
fn main(at: Invocation) {
  let head = groupIndex(at);
  var peak = LOWEST;
  for (var split = 0u; split < p.splits; split++) { peak = max(peak, results[resultAt(head, split)].x); }
  for (var vec4Index = at.thread; vec4Index < {{ vec4s }}; vec4Index += 64) {
    var total = 0f;
    var mixed = vec4f();
    for (var split = 0u; split < p.splits; split++) {
      let own = results[resultAt(head, split)];
      let fade = decay(vec4f(own.x - peak)).x;
      total += own.y * fade;
      mixed += results[resultAt(head, split) + 1 + vec4Index] * fade;
    }
    store(0, head, vec4Index, mixed / total);
  }
}
{% else %}
// While scoring, a thread has one of 64 keys. While mixing, a strand of `width` threads lies along one value at a time.
{% set width = 16 if vec4s <= 16 else (32 if vec4s <= 32 else 64) %}
{% set strands = 64 // width %}
{% set mixVec4s = (vec4s + width - 1) // width %}
var<workgroup> query: array<vec4f, {{ vec4s }}>;
var<workgroup> scores: array<f32, 64>;
var<workgroup> partials: array<vec4f, 64>;

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let head = groupIndex(at) / p.splits;
  let split = groupIndex(at) % p.splits;
  let keyHead = head / p.headsPerKeyHead;
  let strand = at.thread / {{ width }};
  let along = at.thread % {{ width }};
  for (var i = at.thread; i < {{ vec4s }}; i += 64) { query[i] = qVec4(qStart(0, head), i); }
  var peak = LOWEST;
  var total = 0f;
{% for m in range(mixVec4s) %}
  var mix{{ m }} = vec4f();
{% endfor %}

  for (var done = 0u; done < p.keysPerSplit; done += 64) {
    let first = firstKey(0) + split * p.keysPerSplit + done;
    workgroupBarrier();
    let start = kStart(first + at.thread, keyHead);
    var score = 0f;
    for (var i = 0u; i < {{ vec4s }}; i++) { score = addDot(score, query[i], kVec4(start, i)); }
    scores[at.thread] = select(LOWEST, score * p.scale, first + at.thread < visibleKeys(0));
    workgroupBarrier();

    var newPeak = peak;
    for (var i = 0u; i < 64; i++) { newPeak = max(newPeak, scores[i]); }
    let fade = decay(vec4f(peak - newPeak)).x;
    peak = newPeak;
    total *= fade;
{% for m in range(mixVec4s) %}
    mix{{ m }} *= fade;
{% endfor %}
    for (var i = strand; i < 64; i += {{ strands }}) {
      let share = decay(vec4f(scores[i] - peak)).x;
      total += share;
{% for m in range(mixVec4s) %}
      mix{{ m }} += share * vVec4(vStart(first + i, keyHead), along + {{ m * width }});
{% endfor %}
    }
  }

  let mine = resultAt(head, split);
  let whole = acrossStrands(at.thread, vec4f(total));
  if (at.thread == 0) { results[mine] = vec4f(peak, whole.x, 0, 0); }
{% for m in range(mixVec4s) %}
  let mixed{{ m }} = acrossStrands(at.thread, mix{{ m }});
  if (strand == 0 && along + {{ m * width }} < {{ vec4s }}) { results[mine + 1 + along + {{ m * width }}] = mixed{{ m }}; }
{% endfor %}
}

fn acrossStrands(thread: u32, value: vec4f) -> vec4f {
  workgroupBarrier();
  partials[thread] = value;
  workgroupBarrier();
  var sum = vec4f();
  for (var i = thread % {{ width }}; i < 64; i += {{ width }}) { sum += partials[i]; }
  return sum;
}
{% endif %}
