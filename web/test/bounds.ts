// Notices a kernel that indexes a buffer past its end, which WebGPU would otherwise put right in silence.
import { COMPUTE_STAGE, COPY_DST, MAP_READ } from "../src/gpu/usage.ts";

const TEXTURE_USAGE = { copySource: 1, storage: 8 };
// A kernel may have all the buffers that a device allows, so a texture holds the flag.
const CHECK = `
@group(1) @binding(0) var overrun: texture_storage_2d<r32uint, write>;
fn checked(index: u32, length: u32) -> u32 {
  if (index >= length) { textureStore(overrun, vec2u(), vec4u(1)); }
  return index;
}`;

function closingBracket(code, from) {
  for (let [at, depth] = [from, 1]; ; at++) {
    depth += Number(code[at] === "[") - Number(code[at] === "]");
    if (depth === 0) return at;
  }
}

function withChecks(source) {
  let code = source.replaceAll(/\/\/.*/g, "");
  for (const [, name] of code.matchAll(/var<storage[^>]*> (\w+): array/g)) {
    // A constant index belongs to a parameter of the same name.
    for (const use of [...code.matchAll(new RegExp(`(?<![\\w.])${name}\\[(?!\\d+\\])`, "g"))].reverse()) {
      const start = use.index + use[0].length;
      const end = closingBracket(code, start);
      code = `${code.slice(0, start)}checked(u32(${code.slice(start, end)}), arrayLength(&${name}))${code.slice(end)}`;
    }
  }
  return code + CHECK;
}

/** Returns a function that says whether any kernel since has overrun a buffer. */
export function watchBounds(device) {
  const format = "r32uint";
  const flag = device.createTexture({ size: [1, 1], format, usage: TEXTURE_USAGE.copySource | TEXTURE_USAGE.storage });
  const layout = device.createBindGroupLayout({
    entries: [{ binding: 0, visibility: COMPUTE_STAGE, storageTexture: { format } }],
  });
  const group = device.createBindGroup({ layout, entries: [{ binding: 0, resource: flag.createView() }] });
  const wrap = (owner, name, wrapper) => {
    const usual = owner[name].bind(owner);
    return Object.assign(owner, { [name]: (given) => wrapper(usual, given) });
  };
  wrap(device, "createShaderModule", (usual, { code }) => usual({ code: withChecks(code) }));
  wrap(device, "createPipelineLayout", (usual, given) =>
    usual({ bindGroupLayouts: [...given.bindGroupLayouts, layout] }),
  );
  wrap(device, "createCommandEncoder", (usual) =>
    wrap(usual(), "beginComputePass", (begin) => {
      const pass = begin();
      pass.setBindGroup(1, group);
      return pass;
    }),
  );
  return async () => {
    const buffer = device.createBuffer({ size: 4, usage: MAP_READ | COPY_DST });
    const encoder = device.createCommandEncoder();
    encoder.copyTextureToBuffer({ texture: flag }, { buffer }, [1, 1]);
    device.queue.submit([encoder.finish()]);
    await buffer.mapAsync(MAP_READ);
    return new Uint32Array(buffer.getMappedRange())[0] === 1;
  };
}
