// The two classes of Transformers.js that the grammar library extends. build.mjs gives it these in place of that package.
export class LogitsProcessor {}
export class LogitsProcessorList extends Array {}
