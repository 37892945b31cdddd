// Each side of a measurement runs in a Node process of its own.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

/** The processes of one item of the plan. `flags` are the driver's. */
export class Processes {
  #children = [];
  #stopped = false;

  constructor(flags) {
    this.flags = flags;
  }

  /** Returns the function that calls those of a module. Its `stop` ends the process. */
  start(module) {
    if (this.#stopped) throw new Error("It ran out of time.");
    const command = ["node-driver.mjs", module, ...this.flags];
    const child = spawn(process.execPath, command, { stdio: ["pipe", "pipe", "ignore"] });
    const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    this.#children.push(child);
    child.stdin.on("error", () => {});
    async function call(name, argument = null) {
      child.stdin.write(`${JSON.stringify([name, argument])}\n`);
      for (let line = await lines.next(); !line.done; line = await lines.next()) {
        if (!line.value.startsWith('{"outcome"')) continue;
        const { outcome } = JSON.parse(line.value);
        if ("error" in outcome) throw new Error(outcome.error.split("\n")[0]);
        return outcome.value;
      }
      throw new Error(child.killed ? "It ran out of time." : "Node stopped.");
    }
    return Object.assign(call, { stop: () => child.kill("SIGKILL") });
  }

  stop() {
    this.#stopped = true;
    for (const child of this.#children) child.kill("SIGKILL");
  }
}
