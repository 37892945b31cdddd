import { lookUp } from "../support/registry.ts";
import { FLOAT32 } from "./float32.ts";
import { INT4 } from "./int4.ts";
import { INT6 } from "./int6.ts";
import { INT8 } from "./int8.ts";
import type { Scheme } from "./scheme.ts";

/** The schemes that a manifest may name. */
export const SCHEMES: Readonly<Record<string, Scheme>> = Object.fromEntries(
  [INT8, INT6, INT4].map((scheme) => [scheme.name, scheme]),
);

export const schemeNamed = (name: string | undefined): Scheme => lookUp(SCHEMES, "quantisation scheme", name);

/** The part of a kernel that decodes weights. The kernel's `scheme` define chooses the decoder. */
export const DECODERS = [...Object.values(SCHEMES), FLOAT32]
  .map(
    ({ name, quantised, groupVec4s = 0, source }) =>
      `{% if scheme == "${name}" %}{% set quantised = ${quantised} %}{% set groupVec4s = ${groupVec4s} %}${source}{% endif %}`,
  )
  .join("");
