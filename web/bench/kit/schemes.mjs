// Times one model's decoding in each scheme. The first is int8.
import { describeRatio, inTurns, median } from "./rounds.mjs";

const ROUNDS = 15;

export async function compareSchemes({ models, chosen }, processes, say) {
  const sides = Object.keys(models).map(() => processes.start("full-size.js"));
  await Promise.all(Object.values(models).map((described, i) => sides[i]("openDecoder", { described, chosen })));
  const speeds = await inTurns(sides, ROUNDS, (call) => call("decodingSpeed"));
  for (const [i, scheme] of Object.keys(models).entries()) {
    const ratio = i ? `, ${describeRatio(speeds[i], speeds[0])}` : "";
    // Where the host is the limit, only this tells the schemes apart.
    const products = `the matrix-vector products take ${(await sides[i]("productsTime")).toFixed(3)} ms a token`;
    say(`${scheme}: ${median(speeds[i]).toFixed(1)} tokens a second${ratio}; ${products}`);
  }
}
