// Splits a workgroup of 64 into teams of `lanes` threads, one task to a team. A team of one needs no barriers.
struct Member {
  // Spare teams repeat the last task, so that they reach the barriers, and must write nothing.
  task: u32, spare: bool, lane: u32, thread: u32,
}

fn join(at: Invocation, tasks: u32) -> Member {
  let task = groupIndex(at) * {{ 64 // lanes }} + at.thread / {{ lanes }};
  return Member(min(task, tasks - 1), task >= tasks, at.thread % {{ lanes }}, at.thread);
}

{% if lanes == 1 %}
fn teamSum(me: Member, value: vec4f) -> vec4f { return value; }
{% else %}
var<workgroup> partials: array<vec4f, 64>;

fn teamSum(me: Member, value: vec4f) -> vec4f {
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
