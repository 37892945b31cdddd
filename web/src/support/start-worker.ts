export function startWorker(script: URL): Worker {
  if (script.origin === self.origin) return new Worker(script, { type: "module" });
  // A worker's own script must be of the page's origin, but what it imports need not be.
  const source = `import ${JSON.stringify(script)};`;
  // A sandboxed frame has no origin, and Chromium starts no module from a blob there.
  if (self.origin === "null")
    return new Worker(`data:text/javascript,${encodeURIComponent(source)}`, { type: "module" });
  const local = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  const worker = new Worker(local, { type: "module" });
  URL.revokeObjectURL(local);
  return worker;
}

export const workerFailure = ({ message }: ErrorEvent): Error =>
  new Error(`A worker failed: ${message || "its script could not be downloaded. Check the connection, and reload"}.`);
