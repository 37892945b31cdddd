// The clamp keeps exp finite: WGSL leaves the result of an overflow undefined.
fn silu(value: f32) -> f32 { return value / (1 + exp(min(-value, 80))); }
