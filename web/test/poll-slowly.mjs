// Dawn for Node polls its GPU through setImmediate, which takes a whole core from a software driver and from other tests.
globalThis.setImmediate = (callback) => setTimeout(callback, 1);
