// For GPUs: a workgroup of `down` x 16 threads takes `down * tileRows` queries of one head, against 64 keys at a time.
// A thread scores its queries against four keys, then mixes the values of every sixteenth vec4 of the head.
{% set threads = down * 16 %}
{% set groupRows = down * tileRows %}
{% set mixVec4s = (vec4s + 15) // 16 %}
// While scoring, eight vec4s of the keys and of the queries. While mixing, `keysStaged` whole values.
{% set keysStaged = 16 if mixVec4s <= 2 else 4 %}
{% set scoring = 8 * (64 + groupRows) %}
{% set mixing = keysStaged * mixVec4s * 16 + groupRows * 16 %}
alias Staged = vec4<{{ "f16" if float16 else "f32" }}>;
var<workgroup> stage: array<Staged, {{ scoring if scoring > mixing else mixing }}>;
// The shares of 64 keys for each query lie after the staged values.
const SHARES = {{ keysStaged * mixVec4s * 16 }}u;

// The sixteen threads of a row each offer a value, and get the largest or the sum.
{% if float16 %}
var<workgroup> offers: array<f32, {{ groupRows * 16 }}>;
fn offer(row: u32, col: u32, value: f32) { offers[row * 16 + col] = value; }
fn offered(row: u32, col: u32) -> f32 { return offers[row * 16 + col]; }
{% else %}
fn offer(row: u32, col: u32, value: f32) { stage[SHARES + row * 16 + col].x = value; }
fn offered(row: u32, col: u32) -> f32 { return stage[SHARES + row * 16 + col].x; }
{% endif %}
{% for name in ["rowMax", "rowSum"] %}
fn {{ name }}(row: u32) -> f32 {
  var result = offered(row, 0);
  for (var i = 1u; i < 16; i++) { result = {{ "max(result, offered(row, i))" if name == "rowMax" else "result + offered(row, i)" }}; }
  return result;
}
{% endfor %}

@compute @workgroup_size({{ threads }})
fn main(
  // Not an Invocation: one field that varies by thread would taint the others, and barriers depend on these.
  @builtin(workgroup_id) id: vec3u,
  @builtin(local_invocation_index) thread: u32,
) {
  let group = groupIndex(Invocation(id, 0));
  let tiles = (p.queries + {{ groupRows - 1 }}) / {{ groupRows }};
  let head = group / tiles;
  if (head >= p.heads) { return; }
  let keyHead = head / p.headsPerKeyHead;
  let firstQuery = group % tiles * {{ groupRows }};
  let row = thread / 16;
  let col = thread % 16;
{% for r in range(tileRows) %}
  var peak{{ r }} = LOWEST;
  var total{{ r }} = 0f;
  {% for m in range(mixVec4s) %}
  var mix{{ r }}_{{ m }} = vec4f();
  {% endfor %}
{% endfor %}

  for (var key = firstKey(firstQuery); key < visibleKeys(firstQuery + {{ groupRows - 1 }}); key += 64) {
{% for r in range(tileRows) %}
    var scores{{ r }} = vec4f();
{% endfor %}
    for (var done = 0u; done < {{ vec4s }}; done += 8) {
      // Line i < 64 holds a key, and the rest queries. A thread's four keys are sixteen lines apart.
      let vec4Index = thread % 8;
{% for i in range(512 // threads) %}
      let keyLine{{ i }} = thread / 8 + {{ i * threads // 8 }};
      stage[vec4Index * {{ 64 + groupRows }} + (keyLine{{ i }} ^ vec4Index)] =
        Staged(kVec4(kStart(key + keyLine{{ i }} % 16 * 4 + keyLine{{ i }} / 16, keyHead), done + vec4Index));
{% endfor %}
      for (var line = thread / 8; line < {{ groupRows }}; line += {{ threads // 8 }}) {
        stage[vec4Index * {{ 64 + groupRows }} + 64 + (line ^ vec4Index)] = Staged(qVec4(qStart(firstQuery + line, head), done + vec4Index));
      }
      workgroupBarrier();
      // Scores are float32 in every variant: a key with a large bias would overflow float16's products.
      for (var i = 0u; i < 8; i++) {
{% for c in range(4) %}
        let key{{ c }} = vec4f(stage[i * {{ 64 + groupRows }} + (col ^ i) + {{ c * 16 }}]);
{% endfor %}
{% for r in range(tileRows) %}
        let query{{ r }} = vec4f(stage[i * {{ 64 + groupRows }} + 64 + (row ^ i) + {{ r * down }}]);
        scores{{ r }} = vec4f({% for c in range(4) %}addDot(scores{{ r }}[{{ c }}], query{{ r }}, key{{ c }}),{% endfor %});
{% endfor %}
      }
      workgroupBarrier();
    }

{% for r in range(tileRows) %}
    let visible{{ r }} = vec4u(visibleKeys(firstQuery + row + {{ r * down }}));
    var seen{{ r }} = key + col * 4 + vec4u(0, 1, 2, 3) < visible{{ r }};
  {% if windowed %}
    seen{{ r }} &= key + col * 4 + vec4u(0, 1, 2, 3) + p.window >= visible{{ r }};
  {% endif %}
    scores{{ r }} = select(vec4f(LOWEST), scores{{ r }} * p.scale, seen{{ r }});
    offer(row + {{ r * down }}, col, largest(scores{{ r }}));
{% endfor %}
    workgroupBarrier();
{% for r in range(tileRows) %}
    let newPeak{{ r }} = max(peak{{ r }}, rowMax(row + {{ r * down }}));
{% endfor %}
    workgroupBarrier();
{% for r in range(tileRows) %}
    let fade{{ r }} = decay(vec4f(peak{{ r }} - newPeak{{ r }})).x;
    let shares{{ r }} = decay(scores{{ r }} - newPeak{{ r }});
    peak{{ r }} = newPeak{{ r }};
    total{{ r }} = total{{ r }} * fade{{ r }} + dot(shares{{ r }}, vec4f(1));
    stage[SHARES + (row + {{ r * down }}) * 16 + col] = Staged({{ "nearestFloat16" if float16 else "" }}(shares{{ r }}));
  {% for m in range(mixVec4s) %}
    mix{{ r }}_{{ m }} *= fade{{ r }};
  {% endfor %}
{% endfor %}

    for (var done = 0u; done < 64; done += {{ keysStaged }}) {
      // In float16, each stage's values are mixed apart, and then join the float32 sums.
{% set mixed = "part" if float16 else "mix" %}
{% if float16 %}{% for r in range(tileRows) %}{% for m in range(mixVec4s) %}
      var part{{ r }}_{{ m }} = Staged();
{% endfor %}{% endfor %}{% endif %}
      for (var i = thread; i < SHARES; i += {{ threads }}) {
        stage[i] = Staged(vVec4(vStart(key + done + i / {{ mixVec4s * 16 }}, keyHead), i % {{ mixVec4s * 16 }}));
      }
      workgroupBarrier();
      for (var i = 0u; i < {{ keysStaged // 4 }}; i++) {
{% for r in range(tileRows) %}
        let four{{ r }} = stage[SHARES + (row + {{ r * down }}) * 16 + done / 4 + i];
{% endfor %}
{% for c in range(4) %}{% for m in range(mixVec4s) %}
        let value{{ c }}_{{ m }} = stage[(i * 4 + {{ c }}) * {{ mixVec4s * 16 }} + col + {{ m * 16 }}];
  {% for r in range(tileRows) %}
        {{ mixed }}{{ r }}_{{ m }} = fma(Staged(four{{ r }}[{{ c }}]), value{{ c }}_{{ m }}, {{ mixed }}{{ r }}_{{ m }});
  {% endfor %}
{% endfor %}{% endfor %}
      }
{% if float16 %}{% for r in range(tileRows) %}{% for m in range(mixVec4s) %}
      mix{{ r }}_{{ m }} += vec4f(part{{ r }}_{{ m }});
{% endfor %}{% endfor %}{% endif %}
      workgroupBarrier();
    }
  }

{% for r in range(tileRows) %}
  offer(row + {{ r * down }}, col, total{{ r }});
{% endfor %}
  workgroupBarrier();
{% for r in range(tileRows) %}
  let whole{{ r }} = rowSum(row + {{ r * down }});
  {% for m in range(mixVec4s) %}
  store(firstQuery + row + {{ r * down }}, head, col + {{ m * 16 }}, mix{{ r }}_{{ m }} / whole{{ r }});
  {% endfor %}
{% endfor %}
}
