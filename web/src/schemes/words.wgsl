// The weights' buffer, for a scheme that packs them into words. A `wide` kernel loads 16 bytes at a time.
{% if wide %}
@group(0) @binding(1) var<storage> w: array<vec4u>;
fn word(index: u32) -> u32 { return w[index >> 2][index & 3]; }
{% else %}
@group(0) @binding(1) var<storage> w: array<u32>;
fn word(index: u32) -> u32 { return w[index]; }
{% endif %}
