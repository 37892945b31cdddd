// A workgroup computes 64 outputs of a patch of 16 x 8 pixels. It stages the patch and its border once for all nine taps,
// where the matmul would gather each tap anew. A thread has eight pixels of one line, and every eighth output.
{% set depth = 2 if float16 else 1 %}
alias Staged = vec4<{{ "f16" if float16 else "f32" }}>;
// For each of `depth` vec4s of channels: 10 lines of 18 pixels, and 9 taps of 64 outputs.
var<workgroup> pixels: array<Staged, {{ depth * 180 }}>;
var<workgroup> taps: array<Staged, {{ depth * 576 }}>;

@compute @workgroup_size(128)
fn main(at: Invocation) {
  let groupsOfOutputs = (p.cols + 63) / 64;
  let patchesAcross = (p.width + 15) / 16;
  let patchIndex = groupIndex(at) / groupsOfOutputs;
  let corner = vec2u(patchIndex % patchesAcross * 16, patchIndex / patchesAcross * 8);
  let firstCol = groupIndex(at) % groupsOfOutputs * 64;
  let own = vec2u(at.thread / 8 % 2 * 8, at.thread / 16);
  let col = at.thread % 8;
  let tapVec4s = p.vec4s / 9;
  let lines = p.rows / p.width;
{% for r in range(8) %}{% for c in range(8) %}
  var sum{{ r }}_{{ c }} = 0f;
{% endfor %}{% endfor %}

  for (var done = 0u; done < tapVec4s; done += {{ depth }}) {
    for (var i = at.thread; i < {{ depth * 180 }}; i += 128) {
      let channels = done + i / 180;
      // x ends at the line after the output's last.
      let place = vec2u(corner.x + i % 18, p.firstLine + min(corner.y + i % 180 / 18, lines + 1)) - 1;
      pixels[i] = Staged(select(vec4f(), baseInput(place, vec3u(0, 0, min(channels, tapVec4s - 1))), channels < tapVec4s));
    }
    for (var i = at.thread; i < {{ depth * 576 }}; i += 128) {
      let row = baseWeightRow(min(firstCol + i % 64, p.cols - 1));
      taps[i] = Staged(baseWeight(row, i % 576 / 64 * tapVec4s + min(done + i / 576, tapVec4s - 1)));
    }
    workgroupBarrier();

    for (var tap = 0u; tap < 9; tap++) {
      let first = (own.y + tap / 3) * 18 + own.x + tap % 3;
{% for d in range(depth) %}{% for c in range(8) %}
      let weight{{ c }}_{{ d }} = taps[tap * 64 + col + {{ d * 576 + c * 8 }}];
{% endfor %}{% endfor %}
{% for r in range(8) %}
  {% for d in range(depth) %}
      let input{{ r }}_{{ d }} = pixels[first + {{ d * 180 + r }}];
  {% endfor %}
  {% for c in range(8) %}
    {% if float16 %}
      sum{{ r }}_{{ c }} += halfSum(fma(input{{ r }}_1, weight{{ c }}_1, input{{ r }}_0 * weight{{ c }}_0));
    {% else %}
      sum{{ r }}_{{ c }} = addDot(sum{{ r }}_{{ c }}, input{{ r }}_0, weight{{ c }}_0);
    {% endif %}
  {% endfor %}
{% endfor %}
    }
    workgroupBarrier();
  }

  // An output at a time. The rest move up, since indexing the sums would put them in memory.
  let place = corner + own;
  for (var output = firstCol + col; output < min(firstCol + 64, p.cols); output += 8) {
    let scale = baseScale(output);
    let added = bias(output);
{% for r in range(8) %}
    if (place.x + {{ r }} < p.width) { store(place.y * p.width + place.x + {{ r }}, output, sum{{ r }}_0 * scale + added, 0); }
  {% for c in range(1, 8) %}
    sum{{ r }}_{{ c - 1 }} = sum{{ r }}_{{ c }};
  {% endfor %}
{% endfor %}
  }
}

{% if float16 %}
fn halfSum(four: vec4h) -> f32 {
  let two = four.xy + four.zw;
  return f32(two.x + two.y);
}
{% endif %}
