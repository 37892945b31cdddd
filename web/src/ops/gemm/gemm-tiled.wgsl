// For GPUs: each of 8 x 8 threads stages one block of each operand, and then sums `blocks` x `blocks` blocks of the output.
{% set lines = 8 * blocks %}
{% set depth = 8 // blocks %}
// By vector first, so that neighbouring threads read neighbouring banks.
var<workgroup> lefts: array<array<vec4f, 64>, 4>;
var<workgroup> rights: array<array<vec4f, 64>, 4>;

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let groupsAcross = (p.cols + {{ lines * 4 - 1 }}) / {{ lines * 4 }};
  let groupsDown = (p.rows + {{ lines * 4 - 1 }}) / {{ lines * 4 }};
  let output = groupIndex(at) / groupsAcross / groupsDown;
  let firstRow = groupIndex(at) / groupsAcross % groupsDown * {{ lines * 4 }};
  let firstCol = groupIndex(at) % groupsAcross * {{ lines * 4 }};
  let row = at.thread / 8;
  let col = at.thread % 8;
{% for r in range(blocks) %}{% for c in range(blocks) %}
  var sum{{ r }}_{{ c }} = mat4x4f();
{% endfor %}{% endfor %}

  for (var nth = 0u; nth < p.productsPerOutput; nth++) {
    let product = output * p.productsPerOutput + nth;
    for (var k = 0u; k < p.inner; k += {{ depth * 4 }}) {
      let leftK = k + at.thread % {{ depth }} * 4;
      let loaded = leftBlock(product, firstRow + at.thread / {{ depth }} * 4, leftK);
      let ownLeft = {{ "scaledTerms(loaded, termFactors(leftK))" if source == "weights" else "loaded" }};
      let ownRight = rightBlock(product / p.productsPerRight, k + at.thread / {{ lines }} * 4, firstCol + at.thread % {{ lines }} * 4);
      workgroupBarrier();
{% for i in range(4) %}
      lefts[{{ i }}][at.thread] = ownLeft[{{ i }}];
      rights[{{ i }}][at.thread] = ownRight[{{ i }}];
{% endfor %}
      workgroupBarrier();
      for (var deep = 0u; deep < {{ depth }}; deep++) {
{% for b in range(blocks) %}
        let left{{ b }} = mat4x4f({% for i in range(4) %}lefts[{{ i }}][(row + {{ b * 8 }}) * {{ depth }} + deep],{% endfor %});
        let right{{ b }} = mat4x4f({% for i in range(4) %}rights[{{ i }}][deep * {{ lines }} + col + {{ b * 8 }}],{% endfor %});
{% endfor %}
{% for r in range(blocks) %}{% for c in range(blocks) %}
        sum{{ r }}_{{ c }} += right{{ c }} * left{{ r }};
{% endfor %}{% endfor %}
      }
    }
  }

{% for r in range(blocks) %}{% for c in range(blocks) %}{% for i in range(4) %}
  store(output, firstRow + row * 4 + {{ r * 32 + i }}, firstCol + col * 4 + {{ c * 32 }}, sum{{ r }}_{{ c }}[{{ i }}]);
{% endfor %}{% endfor %}{% endfor %}
}
