{% if gelu %}
// The exact form, not the tanh one. WGSL has no erf, so this is Abramowitz and Stegun's 7.1.26, which errs by 1.5e-7.
fn gelu(value: f32) -> f32 {
  let size = min(abs(value), 12) * sqrt(0.5);
  let t = 1 / (1 + 0.3275911 * size);
  let series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  let tail = 0.5 * series * exp(-size * size);
  return value * select(tail, 1 - tail, value > 0);
}
{% endif %}
