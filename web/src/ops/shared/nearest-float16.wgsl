// WGSL lets a conversion round towards zero, as Direct3D's does, which biases every sum. So the bits are rounded first.
fn nearestFloat16(values: vec4f) -> vec4f {
  let bits = bitcast<vec4u>(values);
  // The limit keeps a NaN from carrying into the sign.
  let size = min(bits & vec4u(0x7fffffff), vec4u(0x7fc00000));
  let rounded = (size + 0xfff + ((size >> vec4u(13)) & vec4u(1))) & vec4u(0x7fffe000);
  return bitcast<vec4f>(rounded | (bits & vec4u(0x80000000)));
}
