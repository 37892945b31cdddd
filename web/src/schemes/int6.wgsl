// A group takes four words for its upper bits, and two more for its lower bits, which follow all the upper ones.
const MIDDLE_LEVEL = 31.5;
const GROUP_WORDS = 6;
fn lowerBitsOfSixteen(row: u32, index: u32) -> u32 { return word((p.partRows * 4 + row * 2) * rowGroups() + index); }
fn weightInGroup(row: u32, group: vec2f, vec4Index: u32) -> vec4f {
  let bits = lowerBitsOfSixteen(row, vec4Index >> 2) >> ((vec4Index & 3) * 8);
  let fine = vec4f(vec4i(i32(bits)) & vec4i(0x3, 0xc, 0x30, 0xc0)) * (1 / MIDDLE_LEVEL / vec4f(0x1, 0x4, 0x10, 0x40));
  return (upperBitsOfFour(row, vec4Index, 4 / MIDDLE_LEVEL) + fine - 1) * group.x + group.y;
}
// It multiplies to shift left, since software drivers shift a lane at a time.
fn evenAndOddLevels(row: u32, index: u32) -> vec4u {
  let upper = upperBitsOfSixteen(row, index);
  let bits = lowerBitsOfSixteen(row, index);
  // A byte of `upper` is of two levels. These steps bring their lower bits to the lowest four bits of that byte in `lower`.
  // With a digit for each level's two bits: 76543210, then ....7654 ....3210, then ..76..54 ..32..10.
  let eights = vec2u(bits & 0xffff, bits >> 16);
  let fours = (eights | (eights * 0x100)) & vec2u(0x00ff00ff);
  let lower = fours | (fours * 0x10);
  let even = ((upper * 4) & vec2u(0x3c3c3c3c)) | (lower & vec2u(0x03030303));
  let odd = ((upper & vec2u(0xf0f0f0f0)) | (lower & vec2u(0x0c0c0c0c))) >> vec2u(2);
  return vec4u(even.x, odd.x, even.y, odd.y);
}
