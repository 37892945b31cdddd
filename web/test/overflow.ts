// Runs a site's job with an adapter so strong that float16 cannot hold its activations.
import { load } from "../src/index.ts";

const JOBS = {
  chat: async (model) => {
    const tokens = [];
    for await (const _ of model.stream({ prompt: "a fox on a", maxNewTokens: 3, onToken: (id) => tokens.push(id) }));
    return tokens;
  },
  "text-to-image": async (model) => [...(await model.generate({ prompt: "a", width: 8, height: 8, steps: 1 })).data],
};

export async function strongly({ site, variants, precision, strengths }) {
  const model = await load(site, { precision, tuning: { variants, compactKernels: true } });
  const before = model.device.precision;
  await model.setAdapters(strengths);
  const result = await JOBS[model.pipeline](model).finally(model.dispose);
  return { result, precisions: [before, model.device.precision] };
}
