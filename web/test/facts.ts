// What the runtime and the packer must agree on. tests/structure compares these with the packer's.
import { ADAPTER_PARTS } from "../src/model/adapters.ts";
import { DEEPEST_FOLDER, FOLDER_PREFIX } from "../src/own/adapter.ts";
import { SCHEMES } from "../src/schemes/registry.ts";
import { TASKS } from "../src/tasks/registry.ts";
import { LONGEST_SIDE, MAX_STEPS, REFERENCE_LIMITS } from "../src/tasks/text-to-image/limits.ts";
import { PRECISIONS } from "../src/tuning/precision.ts";
import { MANIFEST, NEWEST_VERSIONS, TOKENIZER_FILES, UNNAMED_SCHEMES } from "../src/weights/manifest.ts";

const mapValues = (record, change) =>
  Object.fromEntries(Object.entries(record).map(([key, each]) => [key, change(each)]));

export const facts = () => ({
  families: mapValues(TASKS, ({ families }) => Object.keys(families).sort()),
  schemes: mapValues(SCHEMES, ({ planes }) => [...planes.map(({ suffix }) => suffix), ".s"]),
  unnamedSchemes: UNNAMED_SCHEMES,
  precisions: PRECISIONS,
  versions: NEWEST_VERSIONS,
  files: [MANIFEST, ...TOKENIZER_FILES],
  adapter: { folderPrefix: FOLDER_PREFIX, parts: ADAPTER_PARTS, deepestFolder: DEEPEST_FOLDER },
  pictures: { longestSide: LONGEST_SIDE, maxSteps: MAX_STEPS, ...REFERENCE_LIMITS },
});
