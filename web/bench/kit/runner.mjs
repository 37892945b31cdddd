// Runs the kit's plan. Each item has processes of its own and a share of the time, so one that hangs costs no other.
import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { contest } from "./contest.mjs";
import { Processes } from "./processes.mjs";
import { compareSchemes } from "./schemes.mjs";

const { values, positionals } = parseArgs({ options: { stable: { type: "boolean" } }, allowPositionals: true });
const SECONDS = Number(positionals[0]);
const WORDS = positionals.slice(1).map((word) => word.toLowerCase());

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

async function perform(item, processes, say) {
  if (item.peers) return contest(item, processes, say);
  const argument = { ...item.argument, chosen };
  if (item.kind === "schemes") return compareSchemes(argument, processes, say);
  const call = processes.start("full-size.js");
  if (item.kind === "device") {
    chosen = await call("device", argument);
    say(JSON.stringify(chosen));
  } else if (item.kind === "variants") {
    for (const variant of await call("candidates", argument)) say(await call("timeVariant", { ...argument, variant }));
  } else {
    for (const line of await call("wholeModel", argument)) say(line);
  }
}

for (const [i, item] of plan.entries()) {
  // Time that an item does not use passes to the later ones.
  const shares = plan.slice(i).reduce((sum, { share }) => sum + share, 0);
  const processes = new Processes(values.stable ? ["--stable"] : []);
  const timer = setTimeout(() => processes.stop(), ((1000 * SECONDS - performance.now()) * item.share) / shares);
  const say = (line) => console.log(`  ${line}`);
  console.log(item.label);
  await perform(item, processes, say).catch(({ message }) => {
    say(`Failed: ${message}`);
    process.exitCode = 1;
  });
  clearTimeout(timer);
  processes.stop();
  if (!chosen) break;
}
console.log(`It took ${Math.round(performance.now() / 1000)} seconds.`);
