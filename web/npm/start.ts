// In place of src/worker/start.ts. Bundlers look for exactly this form.
export const startModelWorker = (): Worker => new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
