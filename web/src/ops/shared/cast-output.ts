import source from "./cast-output.wgsl";
import nearestFloat16 from "./nearest-float16.wgsl";

export const CAST_OUTPUT = nearestFloat16 + source;
