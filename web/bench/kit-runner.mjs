// Runs the kit's plan. Each item has processes of its own and a share of the time, so one that hangs costs no other.
import { spawn } from "node:child_process";
import { readFileSync, rmSync, symlinkSync } from "node:fs";
import { createInterface } from "node:readline";

const SECONDS = Number(process.argv[2] ?? 540);
const WORDS = process.argv.slice(3).map((word) => word.toLowerCase());
const ROUNDS = 3;
/** Relative L2, as in `bench.peer`. */
const LARGEST_DIFFERENCE = 2e-2;
const children = new Set();

/** Returns the function that calls those of a module. */
function start(module) {
  const child = spawn(process.execPath, ["node-driver.mjs", module], { stdio: ["pipe", "pipe", "ignore"] });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  children.add(child);
  child.stdin.on("error", () => {});
  return async (name, argument = null) => {
    child.stdin.write(`${JSON.stringify([name, argument])}\n`);
    for (let line = await lines.next(); !line.done; line = await lines.next()) {
      if (!line.value.startsWith('{"outcome"')) continue;
      const { outcome } = JSON.parse(line.value);
      if ("error" in outcome) throw new Error(outcome.error);
      return outcome.value;
    }
    throw new Error(child.killed ? "It ran out of time." : "Node stopped.");
  };
}

function stopAll() {
  for (const child of children) child.kill("SIGKILL");
  children.clear();
}

async function opened({ module, task }) {
  const call = start(module);
  await call("prepare", task);
  return { call, output: new Float32Array(new Uint8Array(Buffer.from(await call("output"), "base64")).buffer) };
}

function compareValues(ours, theirs) {
  const squares = (values) => values.reduce((sum, value) => sum + value ** 2, 0);
  const apart = Math.sqrt(squares(ours.map((value, i) => value - theirs[i])) / squares(ours));
  return apart < LARGEST_DIFFERENCE ? "the outputs agree" : `THE OUTPUTS DIFFER, by ${apart.toExponential(0)}`;
}

/** Sides that round their weights differently part at some token, and all that follows it then differs. */
function compareTokens(ours, theirs) {
  if (theirs.length !== ours.length) return `THE REPLIES DIFFER, with ${ours.length} and ${theirs.length} tokens`;
  const agreed = ours.findIndex((token, i) => token !== theirs[i]);
  return agreed < 0 ? "every token agrees" : `only the first ${agreed} of ${ours.length} tokens agree`;
}

async function contest({ folder, ours: own, peers }, say, deadline) {
  rmSync("contest", { force: true });
  symlinkSync(folder, "contest");
  const ours = await opened(own);
  for (const { label, ...side } of peers) {
    if (performance.now() > deadline) throw new Error("It ran out of time.");
    try {
      const [peer, rounds] = [await opened(side), []];
      for (let i = 0; i < ROUNDS; i++) rounds.push([await ours.call("time"), await peer.call("time")]);
      const median = (at, part) => rounds.map((round) => round[at][part]).sort((a, b) => a - b)[ROUNDS >> 1];
      const parts = Object.keys(rounds[0][0]).map((part) => {
        const [mine, theirs] = [median(0, part), median(1, part)];
        return `${part} ${mine.toFixed(2)} ms against ${theirs.toFixed(2)}, ${(theirs / mine).toFixed(2)} times as fast`;
      });
      const compare = own.task.decoded ? compareTokens : compareValues;
      say(`${label}: ${parts.join("; ")}; ${compare(ours.output, peer.output)}`);
    } catch (error) {
      say(`${label}: ${error.message.split("\n")[0]}`);
    }
  }
}

const items = JSON.parse(readFileSync("plan.json", "utf8"));
const isNamedBy = ({ label }, word) => label.toLowerCase().includes(word);
const unknown = WORDS.find((word) => !items.some((item) => isNamedBy(item, word)));
if (unknown) {
  console.error(
    [`No item has "${unknown}" in its name. The items are:`, ...items.map(({ label }) => label)].join("\n  "),
  );
  process.exit(2);
}
// The others run the kernels that the device's item chooses.
const plan = items.filter(
  (item) => item.kind === "device" || !WORDS.length || WORDS.some((word) => isNamedBy(item, word)),
);
let chosen;

async function perform(item, say, deadline) {
  if (item.peers) return contest(item, say, deadline);
  const [call, argument] = [start("full-size.js"), { ...item.argument, chosen }];
  if (item.kind === "device") {
    chosen = await call("device", argument);
    say(JSON.stringify(chosen));
  } else if (item.kind === "variants") {
    for (const variant of await call("candidates", argument)) say(await call("timeVariant", { ...argument, variant }));
  } else if (item.kind === "schemes") {
    let inInt8;
    for (const [scheme, described] of Object.entries(argument.models)) {
      const speed = await call("decodingSpeed", { described, chosen });
      inInt8 ??= speed;
      say(`${scheme}: ${speed.toFixed(1)} tokens a second, ${(speed / inInt8).toFixed(2)} times int8's`);
    }
  } else {
    for (const line of await call("wholeModel", argument)) say(line);
  }
}

for (const [i, item] of plan.entries()) {
  // Time that an item does not use passes to the later ones.
  const shares = plan.slice(i).reduce((sum, { share }) => sum + share, 0);
  const milliseconds = ((1000 * SECONDS - performance.now()) * item.share) / shares;
  const timer = setTimeout(stopAll, milliseconds);
  const say = (line) => console.log(`  ${line}`);
  console.log(item.label);
  await perform(item, say, performance.now() + milliseconds).catch(({ message }) => {
    say(`Failed: ${message}`);
    process.exitCode = 1;
  });
  clearTimeout(timer);
  stopAll();
  if (!chosen) break;
}
console.log(`It took ${Math.round(performance.now() / 1000)} seconds.`);
