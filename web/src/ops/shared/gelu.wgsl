{% if gelu == "tanh" %}
// (1 + tanh(u)) / 2 is the sigmoid of 2 * u. Some drivers' tanh overflows.
fn gelu(value: f32) -> f32 {
  let near = clamp(value, -10, 10);
  return value / (1 + exp(min(-near * (1.5957691216 + 0.0713548163 * near * near), 80)));
}
{% elif gelu %}
// The exact form. WGSL has no erf, so this is Abramowitz and Stegun's 7.1.26, which errs by 1.5e-7.
fn gelu(value: f32) -> f32 {
  let size = min(abs(value), 12) * sqrt(0.5);
  let t = 1 / (1 + 0.3275911 * size);
  let series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  let tail = 0.5 * series * exp(-size * size);
  return value * select(tail, 1 - tail, value > 0);
}
{% endif %}
