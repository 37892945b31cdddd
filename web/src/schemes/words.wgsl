// The weights' buffer, for a scheme that packs them into words. A `wide` kernel loads sixteen weights at a time.
{% if not wide %}
@group(0) @binding(1) var<storage> w: array<u32>;
fn word(index: u32) -> u32 { return w[index]; }
{% elif groupVec4s %}
@group(0) @binding(1) var<storage> w: array<vec2u>;
fn word(index: u32) -> u32 { return w[index >> 1][index & 1]; }
{% else %}
@group(0) @binding(1) var<storage> w: array<vec4u>;
fn word(index: u32) -> u32 { return w[index >> 2][index & 3]; }
{% endif %}
