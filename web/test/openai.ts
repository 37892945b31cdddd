// What the tests of chat completions use as their client and their judge.
export { default as Ajv } from "ajv/dist/2020.js";
export { default as OpenAI } from "openai";
export { openAiFetch } from "../../examples/openai-fetch.js";
