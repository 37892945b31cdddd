// The Train panel's controls.
import type { StepReport } from "../../api.ts";
import { showBytes } from "../../support/units.ts";
import { element, elements } from "../dom.ts";
import { watchExamples } from "./examples.ts";
import { addressOf, fetchBeside, saveForOffline } from "./files.ts";
import type { Host, ShowWork } from "./host.ts";
import { plotLosses } from "./plot.ts";
import { claimRun, copiesOf, forgetRun, keepRequest, keptRun, type Request } from "./request.ts";
import { Session } from "./session.ts";

const HELD_OUT = { share: 0.1, most: 16 };
/** The time left follows this many of the latest steps. */
const RECENT_STEPS = 20;
/** A download larger than this is named on the button. */
const LARGEST_UNNAMED_BYTES = 1e6;

function timeLeft(reports: readonly StepReport[], steps: number): string {
  // The first step compiles the kernels.
  const recent = reports.slice(reports.length > 1 ? 1 : 0).slice(-RECENT_STEPS);
  const left = ((steps - reports.length) * recent.reduce((sum, { seconds }) => sum + seconds, 0)) / recent.length;
  if (left < 90) return `${Math.ceil(left)} s`;
  return left < 5400 ? `${Math.round(left / 60)} min` : `${(left / 3600).toFixed(1)} hours`;
}

export async function showPanel(place: HTMLElement, host: Host): Promise<void> {
  const markup = await (await fetchBeside("panel.txt")).text();
  document.head.append(
    Object.assign(document.createElement("link"), { rel: "stylesheet", href: addressOf("panel.css") }),
  );
  place.innerHTML = markup;
  const form = element<HTMLFormElement>("form", place);
  const part = <T extends HTMLElement>(selector: string) => element<T>(selector, form);
  const field = (name: string) => part<HTMLInputElement>(`[name=${name}]`);
  const [start, bar, from] = [
    part<HTMLButtonElement>(".start"),
    part<HTMLProgressElement>("progress"),
    part<HTMLSelectElement>("select"),
  ];
  const notes = new Set<string>();
  let session: Session | undefined;
  let busy = false;
  /** Lets other tabs train again. */
  let release: (() => void) | undefined;

  function showNote(message: string): void {
    part(".notes").replaceChildren([...notes.add(message)].join("\n"));
  }

  function showProblem(message: string): void {
    part("[role=alert]").textContent = message;
  }

  const showWork: ShowWork = (phase, detail = "", share) => {
    if (part(".phase").textContent !== phase) part(".phase").textContent = phase;
    part(".detail").textContent = detail;
    bar.hidden = !busy;
    if (share === undefined) bar.removeAttribute("value");
    else bar.value = share;
  };

  function showSteps(): void {
    if (!session) return;
    const { reports, steps } = session;
    plotLosses(part("figure"), reports, steps);
    const counted = `step ${reports.length} of ${steps}`;
    if (busy) showWork("Training", `${counted}, about ${timeLeft(reports, steps)} left`, reports.length / steps);
    else showWork("Paused", `after ${counted}`);
  }

  function refresh(): void {
    const bytes = host.bytesToFetch();
    const verb = session ? "Resume" : "Train";
    start.textContent = bytes > LARGEST_UNNAMED_BYTES ? `Download ${showBytes(bytes)} and ${verb.toLowerCase()}` : verb;
    const hadFocus = form.contains(document.activeElement);
    start.hidden = busy;
    part(".pause").hidden = !busy;
    part(".stop").hidden = !session?.reports.length;
    part(".discard").hidden = busy || !session;
    for (const group of elements<HTMLFieldSetElement>("fieldset", form)) group.disabled = session !== undefined;
    // An earlier adapter brings its own.
    field("rank").disabled = field("targets").disabled = from.value !== "";
    if (hadFocus && !document.activeElement?.matches("#train :enabled:not([hidden])"))
      part(busy ? ".pause" : ".start").focus();
  }

  function listAdapters(chosen = from.value): void {
    const names = host.adapterNames();
    if (`${names}` !== `${[...from.options].slice(1).map(({ value }) => value)}`) {
      from.replaceChildren(from.options[0] as Node, ...names.map((name) => new Option(name, name)));
    }
    from.value = names.includes(chosen) ? chosen : "";
  }

  function begin(request: Request, reports?: readonly StepReport[]): Session {
    notes.clear();
    part(".notes").replaceChildren();
    let saved = false;
    const onStep = () => {
      // By now the page itself has been saved.
      if (!saved) void saveForOffline(host.site);
      saved = true;
      host.noteFetched();
      showSteps();
      refresh();
    };
    return new Session(host, request, { showWork, onStep, onWarning: showNote }, reports);
  }

  async function end(phase: string, detail = ""): Promise<void> {
    session = undefined;
    host.markUnfinished(false);
    await forgetRun(host.site);
    release?.();
    showWork(phase, detail);
  }

  async function run(current: Session): Promise<void> {
    busy = true;
    showProblem("");
    showWork("Starting");
    refresh();
    const giveBack = await host.takeGpu(() => current.pause());
    const outcome = await current.run().catch((error: Error) => error);
    busy = false;
    giveBack();
    if (outcome instanceof Error) {
      showProblem(outcome.message);
      // What has been learnt is worth another try. Otherwise it is the settings that must change.
      if (current.reports.length > 1 || ["GpuError", "OutdatedRun"].includes(outcome.name)) showSteps();
      else await end("");
    } else if (outcome?.adapter && !outcome.isOn) {
      await end("Kept", `${outcome.name}, which is off, since the site's base may have changed.`);
      await host.list(outcome.adapter);
      listAdapters();
    } else if (outcome?.adapter) {
      showProblem(outcome.problem ?? "");
      await end("Trained", `${outcome.name}, which is now on. Try it above, or save it from the list of adapters.`);
      const read = await examples.read().catch(() => undefined);
      const frozen = Object.keys(current.request.frozen);
      for (const name of frozen.filter((name) => !host.adapterNames().includes(name)))
        showNote(`It was trained on top of ${name}, which has been removed. Add that again to use them together.`);
      await host.adopt(outcome.adapter, frozen, read?.prompt);
      listAdapters();
    } else showSteps();
    refresh();
  }

  /** Makes this tab the one that has the site's run, and shows any that an earlier visit left. */
  async function claim(): Promise<void> {
    release = await claimRun(host.site);
    if (!release) throw new Error("Another tab has this site's training run. End it there, or close that tab.");
    const kept = await keptRun(host.site);
    if (!kept) return;
    listAdapters(kept.request.fields.from);
    session = begin(kept.request, kept.reports);
    for (const [name, value] of Object.entries(kept.request.fields)) {
      if (name !== "from") Object.assign(field(name), name === "frozen" ? { checked: true } : { value });
    }
    await examples.restore(kept.request.files);
  }

  async function startRun(): Promise<void> {
    const read = await examples.read();
    if (!read) throw new Error("Add some examples first.");
    const { pasted: _, ...fields } = Object.fromEntries(new FormData(form)) as Record<string, string>;
    const chosen = Object.entries(fields.frozen ? host.chosenAdapters() : {}).filter(([name]) => name !== fields.from);
    const request = { files: await copiesOf(read.files), fields, frozen: Object.fromEntries(chosen) };
    await claim();
    if (session) throw new Error("An earlier run has not ended. Resume it, keep it or discard it first.");
    await forgetRun(host.site);
    plotLosses(part("figure"), [], 1);
    session = begin(request);
    if (await keepRequest(host.site, request)) host.markUnfinished(true);
    else showNote("The browser could not store the examples, so a reload would lose this training.");
  }

  const typed = new Set<EventTarget | null>();
  form.addEventListener("input", ({ target }) => typed.add(target));
  const examples = watchExamples(form, {
    showProblem,
    onRead(count) {
      if (session || !count) return;
      const suggest = (name: string, value: number) => typed.has(field(name)) || Object.assign(field(name), { value });
      suggest("heldOut", Math.min(Math.floor(count * HELD_OUT.share), HELD_OUT.most));
      const batches = Math.ceil((count - field("heldOut").valueAsNumber) / field("batchSize").valueAsNumber);
      const steps = Number(form.dataset.epochs) * batches;
      suggest("steps", Math.max(Number(field("steps").defaultValue), steps || 0));
    },
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (busy) return;
    busy = true;
    const refusal = session ? undefined : await startRun().catch((error: Error) => error);
    busy = false;
    if (!refusal) return run(session as Session);
    showProblem(refusal.message);
    showSteps();
    refresh();
  });
  part(".pause").addEventListener("click", () => session?.pause());
  part(".stop").addEventListener("click", () => {
    session?.stop();
    if (session && !busy) void run(session);
  });
  part(".discard").addEventListener("click", async () => {
    plotLosses(part("figure"), [], 1);
    showProblem("");
    await end("Discarded");
    refresh();
  });
  from.addEventListener("change", refresh);
  for (const type of ["pointerenter", "focusin"]) {
    form.addEventListener(type, () => {
      if (!session) listAdapters();
      refresh();
    });
  }

  listAdapters();
  if (await keptRun(host.site)) await claim().catch(({ message }: Error) => showProblem(message));
  else host.markUnfinished(false);
  if (!session) release?.();
  showSteps();
  refresh();
}
