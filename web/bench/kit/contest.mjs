// Tries each of a peer's settings, and then times its best against us.
import { rmSync, symlinkSync } from "node:fs";
import { availableParallelism } from "node:os";
import { describeRatio, inTurns, median } from "./rounds.mjs";

const ROUNDS = 7;
/** Relative L2, as in `bench.peer`. */
const LARGEST_DIFFERENCE = 2e-2;

/** Says how the outputs differ, if they do. */
function compareValues(ours, theirs) {
  const squares = (values) => values.reduce((sum, value) => sum + value ** 2, 0);
  const apart = Math.sqrt(squares(ours.map((value, i) => value - theirs[i])) / squares(ours));
  return apart < LARGEST_DIFFERENCE ? "" : `; THE OUTPUTS DIFFER, by ${apart.toExponential(0)}`;
}

/** Sides that round their weights differently part at some token, and all that follows it then differs. */
function compareTokens(ours, theirs) {
  if (theirs.length !== ours.length) return `; THE REPLIES DIFFER, with ${ours.length} and ${theirs.length} tokens`;
  const agreed = ours.findIndex((token, i) => token !== theirs[i]);
  return agreed < 0 ? "" : `; only the first ${agreed} of ${ours.length} tokens agree`;
}

async function open(processes, { module, task }) {
  const call = processes.start(module);
  await call("prepare", task);
  return { call, output: new Float32Array(new Uint8Array(Buffer.from(await call("output"), "base64")).buffer) };
}

/** Gives each setting that ran, with its times and how its output differs from ours. */
async function search(processes, peers, differenceOf, say) {
  const results = [];
  for (let first = 0; first < peers.length; first += availableParallelism()) {
    // Settings load side by side, and are timed one at a time.
    const batch = peers.slice(first, first + availableParallelism());
    const opened = await Promise.allSettled(batch.map((peer) => open(processes, peer)));
    for (const [i, peer] of batch.entries()) {
      try {
        if (opened[i].status === "rejected") throw opened[i].reason;
        const { call, output } = opened[i].value;
        const [times, difference] = [await call("time"), differenceOf(output)];
        call.stop();
        const listed = Object.entries(times).map(([part, time]) => `${part} ${time.toFixed(2)} ms`);
        say(`${peer.label}: ${listed.join(", ")}${difference}`);
        results.push({ peer, times, difference });
      } catch (error) {
        say(`${peer.label}: ${error.message}`);
      }
    }
  }
  return results;
}

/** The fastest setting that agrees with us, or the fastest of all if none does. */
function bestAt(part, results) {
  const agreeing = results.filter(({ difference }) => !difference);
  return (agreeing.length ? agreeing : results).toSorted((a, b) => a.times[part] - b.times[part])[0];
}

export async function contest({ folder, ours: own, peers }, processes, say) {
  rmSync("contest", { force: true });
  symlinkSync(folder, "contest");
  const ours = await open(processes, own);
  const [compare, parts] = [own.task.decoded ? compareTokens : compareValues, Object.keys(await ours.call("time"))];
  const results = await search(processes, peers, (output) => compare(ours.output, output), say);
  if (!results.length) throw new Error("None of the peer's settings ran.");
  for (const part of parts) {
    const { peer, difference } = bestAt(part, results);
    const sides = [ours, await open(processes, peer)];
    const [mine, theirs] = await inTurns(sides, ROUNDS, async ({ call }) => (await call("time"))[part]);
    sides[1].call.stop();
    const times = `${median(mine).toFixed(2)} ms against ${median(theirs).toFixed(2)}`;
    say(`Against the best, ${peer.label}: ${part} ${times}, ${describeRatio(theirs, mine)}${difference}`);
  }
}
