export function startWorker(script: URL): Worker {
  if (script.origin === location.origin) return new Worker(script, { type: "module" });
  // A worker's own script must be of the page's origin, but what it imports need not be.
  const local = URL.createObjectURL(new Blob([`import ${JSON.stringify(script)};`], { type: "text/javascript" }));
  const worker = new Worker(local, { type: "module" });
  URL.revokeObjectURL(local);
  return worker;
}

export const workerFailure = ({ message }: ErrorEvent): Error =>
  new Error(`A worker failed: ${message || "its script could not be downloaded. Check the connection, and reload"}.`);
