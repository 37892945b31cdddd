import type { Model } from "../../api.ts";

/** At the site's own size and steps. */
export async function measurePicture(model: Model, warm: () => void): Promise<Record<string, number>> {
  async function paint(seed: number) {
    const [began, steps] = [performance.now(), [] as number[]];
    const elapsed = () => (performance.now() - began) / 1000;
    const { width, height } = await model.generate({ prompt: "a fox", seed, onStep: () => steps.push(elapsed()) });
    return { width, height, steps, seconds: elapsed() };
  }
  const cold = await paint(0);
  warm();
  // The prompt's encoding is kept, so the steps begin at once.
  const { width, height, steps, seconds } = await paint(1);
  return {
    seconds_to_first_picture: cold.seconds,
    width,
    height,
    steps: steps.length,
    seconds_a_step: (steps.at(-1) ?? 0) / steps.length,
    seconds_a_picture: seconds,
  };
}
