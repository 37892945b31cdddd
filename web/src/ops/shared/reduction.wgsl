// A parallel reduction: `lanes` threads of a workgroup sum one item, such as a row. One lane needs no barriers.
struct Assignment {
  // Spare threads repeat the last item, so that they reach the barriers, and must write nothing.
  item: u32, spare: bool, lane: u32, thread: u32,
}

fn assignItem(at: Invocation, items: u32) -> Assignment {
  let item = groupIndex(at) * {{ threads // lanes }} + at.thread / {{ lanes }};
  return Assignment(min(item, items - 1), item >= items, at.thread % {{ lanes }}, at.thread);
}

{% if lanes == 1 %}
fn reduceSum(me: Assignment, value: vec4f) -> vec4f { return value; }
{% elif subgroups %}
enable subgroups;
var<workgroup> partials: array<vec4f, {{ threads }}>;

// A subgroup may hold the lanes of several items or a part of one, and a driver may give each kernel another width.
fn reduceSum(me: Assignment, value: vec4f) -> vec4f {
  let width = min(subgroupAdd(1u), {{ lanes }});
  var sum = value;
  for (var gap = 1u; gap < {{ lanes }}; gap <<= 1) { sum += select(vec4f(), subgroupShuffleXor(sum, gap), gap < width); }
  workgroupBarrier();
  partials[me.thread] = sum;
  workgroupBarrier();
  sum = vec4f();
  for (var lane = 0u; lane < {{ lanes }}; lane += width) { sum += partials[me.thread - me.lane + lane]; }
  return sum;
}
{% else %}
var<workgroup> partials: array<vec4f, {{ threads }}>;

fn reduceSum(me: Assignment, value: vec4f) -> vec4f {
  workgroupBarrier();
  partials[me.thread] = value;
  for (var gap = {{ lanes // 2 }}u; gap > 0; gap >>= 1) {
    workgroupBarrier();
    if (me.lane < gap) { partials[me.thread] += partials[me.thread + gap]; }
  }
  workgroupBarrier();
  return partials[me.thread - me.lane];
}
{% endif %}
