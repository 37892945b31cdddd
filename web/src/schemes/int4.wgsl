const MIDDLE_LEVEL = 7.5;
const GROUP_WORDS = 4;
fn weightInGroup(row: u32, group: vec2f, vec4Index: u32) -> vec4f {
  return (upperBitsOfFour(row, vec4Index, 1 / MIDDLE_LEVEL) - 1) * group.x + group.y;
}
fn evenAndOddLevels(row: u32, index: u32) -> vec4u {
  let two = upperBitsOfSixteen(row, index);
  return vec4u(two.x, two.x >> 4, two.y, two.y >> 4);
}
