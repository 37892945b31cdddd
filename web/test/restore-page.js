// Tests that share a page replace its functions and leave models open. This undoes that.
(() => {
  const interfaces = Object.getOwnPropertyNames(globalThis).filter((name) => /^(GPU|Cache|Audio)/.test(name));
  const owners = [globalThis, ...interfaces.map((name) => globalThis[name].prototype).filter(Boolean)];
  const storage = Object.getOwnPropertyDescriptor(globalThis, "caches");

  // An older runtime keeps its connection open, so the database cannot be deleted.
  async function forgetKernels() {
    const name = "webpack-lora-kernels";
    if (!(await indexedDB.databases()).some((each) => each.name === name)) return;
    const result = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
    const database = await result(indexedDB.open(name));
    await result(database.transaction("kernels", "readwrite").objectStore("kernels").clear());
  }

  globalThis.restoreStorage = () => void Object.defineProperty(globalThis, "caches", storage);
  globalThis.restorePage = async () => {
    for (const [owner, properties] of originals) {
      for (const name of Object.keys(owner)) if (!(name in properties)) Reflect.deleteProperty(owner, name);
      Object.defineProperties(owner, properties);
    }
    releaseDevices();
    performance.clearResourceTimings();
    await caches.delete("webpack-lora");
    await forgetKernels();
  };
  const originals = owners.map((owner) => [owner, Object.getOwnPropertyDescriptors(owner)]);
})();
