// What the runtime and the packer must agree on. tests/structure compares these with the packer's.
import { LEAST_BUDGET } from "../src/gpu/memory.ts";
import { ADAPTER_PARTS } from "../src/model/adapters.ts";
import { DELTA_SUFFIX } from "../src/model/weight-deltas.ts";
import { DEEPEST_FOLDER, FOLDER_PREFIX } from "../src/own/adapter.ts";
import { SCHEMES } from "../src/schemes/registry.ts";
import { DEFAULT_MAX_LENGTH } from "../src/tasks/chat/training.ts";
import { TASKS } from "../src/tasks/registry.ts";
import { DETECT } from "../src/tasks/speech-to-text/request.ts";
import { LONGEST_SIDE, MAX_STEPS, REFERENCE_LIMITS } from "../src/tasks/text-to-image/limits.ts";
import { MAX_DEFAULT_SIDE } from "../src/tasks/text-to-image/training.ts";
import { TRAININGS } from "../src/tasks/training-registry.ts";
import { ALIGNMENT } from "../src/train/packed-files.ts";
import { DEFAULT_RANK } from "../src/train/starting-factors.ts";
import { PRECISIONS } from "../src/tuning/precision.ts";
import { MANIFEST, NEWEST_VERSIONS, TOKENIZER_FILES, UNNAMED_SCHEMES } from "../src/weights/manifest.ts";
import { EMBEDDING, ENCODER } from "../src/weights/on-demand.ts";

const mapValues = (record, change) =>
  Object.fromEntries(Object.entries(record).map(([key, each]) => [key, change(each)]));

export const facts = () => ({
  families: mapValues(TASKS, ({ families }) => Object.keys(families).sort()),
  schemes: mapValues(SCHEMES, ({ planes }) => [...planes.map(({ suffix }) => suffix), ".s"]),
  unnamedSchemes: UNNAMED_SCHEMES,
  precisions: PRECISIONS,
  versions: NEWEST_VERSIONS,
  files: [MANIFEST, ...TOKENIZER_FILES],
  alignment: ALIGNMENT,
  leastBudget: LEAST_BUDGET,
  onDemand: [EMBEDDING, ENCODER],
  detectLanguage: DETECT,
  adapter: {
    deltaSuffix: DELTA_SUFFIX,
    folderPrefix: FOLDER_PREFIX,
    parts: ADAPTER_PARTS,
    deepestFolder: DEEPEST_FOLDER,
  },
  pictures: { longestSide: LONGEST_SIDE, maxSteps: MAX_STEPS, ...REFERENCE_LIMITS },
});

export const trainingDefaults = () => ({
  rank: DEFAULT_RANK,
  maxLength: DEFAULT_MAX_LENGTH,
  resolution: MAX_DEFAULT_SIDE,
  tasks: mapValues(TRAININGS, ({ batchSize, learningRate, length }) => ({ batchSize, learningRate, ...length })),
});
