// Stands in for a site's worker, and writes a given text at a steady rate, as a fast GPU would.

const BATCH = { words: 32, milliseconds: 64 };

async function* words() {
  const text = await (await fetch("../text.txt")).text();
  for (const [i, word] of text.match(/\s*\S+/g).entries()) {
    if (i % BATCH.words === 0) await new Promise((resolve) => setTimeout(resolve, BATCH.milliseconds));
    yield word;
  }
}

const replies = new Map();
const METHODS = {
  async complete(id) {
    if (!replies.has(id)) replies.set(id, words());
    const { done, value: content } = await replies.get(id).next();
    return { done, value: { choices: [{ delta: { content } }] } };
  },
  async transcribe(id) {
    let text = "";
    for await (const word of words()) {
      text += word;
      postMessage({ id, callback: "onText", values: [word] });
    }
    return { text, segments: [] };
  },
};

addEventListener("message", async ({ data: { id, method } }) => {
  if (method !== "end") postMessage({ id, value: await METHODS[method]?.(id), adapters: [] });
});
