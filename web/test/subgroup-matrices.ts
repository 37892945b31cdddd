// Runs the subgroup-matrix kernel at the shapes of real GPUs, which no software driver lists. Where a test pretends that
// subgroups are one thread wide, that thread holds whole fragments, and plain functions stand in for the built-in ones.

function emulated(code: string): string {
  const [, K, M] = /subgroup_matrix_left<\w+, (\d+), (\d+)>/.exec(code).map(Number);
  const [, N] = /subgroup_matrix_result<f32, (\d+)/.exec(code).map(Number);
  const dots = Array.from({ length: K / 4 }, (_, k) => `dot(vec4f(inputs[a + ${k}]), vec4f(weights[b + ${k}]))`);
  let fragments = 0;
  // An operand is its offset and stride, and sums are their place in one array. Copies of either would take minutes to compile.
  const plain = code
    .replace(/enable subgroups;|enable chromium\w+;|diagnostic\(.*?\);|alias (Left|Right|Sums).*/g, "")
    .replace(/, @builtin\(subgroup_id\) subgroup: u32\) \{/, ") { let subgroup = at.thread;")
    .replace(/subgroupMatrixLoad<(Left, row_major>\(&inputs|Right, col_major>\(&weights), /g, "vec2u(")
    .replace(/Sums\(\)/g, () => `${fragments++ * M * N}u`)
    .replaceAll("subgroupMatrixStore<row_major>(&spilled, ", "storeSums(")
    .replaceAll("subgroupMatrixMultiplyAccumulate", "multiply");
  return `${plain}
    var<private> allSums: array<f32, ${fragments * M * N}>;
    fn storeSums(offset: u32, sums: u32, stride: u32) {
      for (var i = 0u; i < ${M * N}; i++) { spilled[offset + i / ${N} * stride + i % ${N}] = allSums[sums + i]; }
    }
    fn multiply(left: vec2u, right: vec2u, sums: u32) -> u32 {
      for (var i = 0u; i < ${M * N}; i++) {
        let a = left.x + i / ${N} * left.y;
        let b = right.x + i % ${N} * right.y;
        allSums[sums + i] += ${dots.join(" + ")};
      }
      return sums;
    }`;
}

export function emulateSubgroupMatrices({ device, tuning }): void {
  const usual = device.createShaderModule.bind(device);
  device.createShaderModule = ({ label, code }) =>
    usual({
      label,
      code: tuning.capabilities.widestSubgroup === 1 && label === "matmul-subgroup-matrix" ? emulated(code) : code,
    });
}
