// For software drivers: each thread keeps `down` x `across` blocks of sums, with no barriers.
// A cluster of threads takes the same rows, as in matmul-registers.wgsl. With `sharing`, each loads one block of them.
{% if sharing %}
enable subgroups;
{% endif %}
{% set swaps = ["", "quadSwapX", "quadSwapY", "quadSwapDiagonal"] %}
@compute @workgroup_size(8)
fn main(at: Invocation) {
  let cluster = groupIndex(at){% if clusterSize < 8 %} * {{ 8 // clusterSize }} + at.thread / {{ clusterSize }}{% endif %};
  let member = at.thread % {{ clusterSize }};
  let clustersAcross = (p.cols + {{ clusterSize * across * 4 - 1 }}) / {{ clusterSize * across * 4 }};
  let tilesDown = (p.rows + {{ down * 4 - 1 }}) / {{ down * 4 }};
  let output = cluster / clustersAcross / tilesDown;
  let row = cluster / clustersAcross % tilesDown * {{ down * 4 }}{% if sharing %} + member * 4{% endif %};
  let col = (cluster % clustersAcross * {{ clusterSize }} + member) * {{ across * 4 }};
{% for r in range(down * 4) %}{% for c in range(across) %}
  var sum{{ r }}_{{ c }} = vec4f();
{% endfor %}{% endfor %}

  for (var nth = 0u; nth < p.productsPerOutput; nth++) {
    let product = min(output, p.outputs - 1) * p.productsPerOutput + nth;
    let rightProduct = product / p.productsPerRight;
    for (var k = 0u; k < p.inner; k += 4) {
{% if source == "weights" and sharing %}
      let factor = termFactor(k + member);
      let factors = vec4f({% for i in range(4) %}quadBroadcast(factor, {{ i }}u),{% endfor %});
{% elif source == "weights" %}
      let factors = termFactors(k);
{% endif %}
{% for c in range(across) %}
      let right{{ c }} = rightBlock(rightProduct, k, col + {{ c * 4 }});
{% endfor %}
{% for block in range(down) %}
  {% if block == 0 or not sharing %}
      let loaded{{ block }} = leftBlock(product, row + {{ block * 4 }}, k);
      let left{{ block }} = {% if source == "weights" %}scaledTerms(loaded{{ block }}, factors){% else %}loaded{{ block }}{% endif %};
  {% endif %}
  {% for i in range(4) %}
    {% set r = block * 4 + i %}
      let terms{{ r }} = {% if sharing %}{{ swaps[block] }}(left0[{{ i }}]){% else %}left{{ block }}[{{ i }}]{% endif %};
    {% for c in range(across) %}
      sum{{ r }}_{{ c }} += right{{ c }} * terms{{ r }};
    {% endfor %}
  {% endfor %}
{% endfor %}
    }
  }

  var sums = array({% for r in range(down * 4) %}{% for c in range(across) %}sum{{ r }}_{{ c }},{% endfor %}{% endfor %});
  for (var i = 0u; i < {{ down * 4 * across }}; i++) {
    // Sizes are powers of two, and a swap's partner is this thread's index with some low bits flipped.
    store(output, row ^ (i / {{ across }}), col + i % {{ across }} * 4, sums[i]);
  }
}
