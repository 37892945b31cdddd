// package.json lists a view for each task, and this script is built once with each.
import { createView } from "#view";
import { describeAdapter, findAdapter, UNNAMED } from "../gpu/adapter.ts";
import type { OwnAdapter } from "../own/adapter.ts";
import { showBytes } from "../support/units.ts";
import { chosenAdapters, showAdapters, switchTo, watchAdapters } from "./adapters.ts";
import { element, form } from "./dom.ts";
import { fitIntoFrame, isEmbedded } from "./embedded.ts";
import { clearFieldErrors, watchFields } from "./field-errors.ts";
import { isLink, linkWith, readLink, showLink } from "./link.ts";
import { watchOwnAdapters } from "./own.ts";
import { baseBytes, bytesToFetch, forgetFetched, forgetModel, memory, modelWith, noteFetched } from "./session.ts";
import { markShown, shareable, shareableNow, watchShare } from "./share.ts";
import { showProblem, showResult } from "./status.ts";
import { countStorage, warnOfRoom, watchStorage } from "./storage.ts";
import { watchTraining } from "./training.ts";
import { showWholeSwitch, watchWholeSwitch } from "./whole-model.ts";

/** A site this small runs without being asked. Any larger download waits for the button that names its size. */
const LARGEST_UNASKED_BYTES = 32e6;
const STORAGE_PATIENCE_MILLISECONDS = 5000;
const WAITING_FOR_STORAGE = "Waiting for the browser's storage. If this lasts, close this site's other tabs.";

const hints = navigator as Navigator & { deviceMemory?: number; connection?: { saveData?: boolean } };
const [start, cancel] = [element<HTMLButtonElement>("#start"), element<HTMLButtonElement>("#cancel")];
const view = createView({
  cancel: stop,
  inputChanged() {
    inputChanges++;
    refresh();
    followSettings(isLive());
  },
  startIfSmall: () => followSettings(isSmall()),
  startInstead: () => submitIf(isSmall() || running !== undefined),
  restore(link, localInputs) {
    stop();
    // Its end would otherwise be reported as a cancelling.
    running = undefined;
    if (!start.disabled) showResult("");
    form.reset();
    showLink(link);
    followLink("picture");
    triedPrompt = new FormData(form).get("prompt");
    markShown(shareable(link, localInputs));
  },
});
let running: AbortController | undefined;
/** Apart from a job's, so that a job that takes another's place goes on with its download. */
let downloads = new AbortController();
let lastJob = Promise.resolve();
/** That of the last job, or of a result that was brought back. */
let triedPrompt: unknown;
let latest = { settings: "", namedBytes: 0, hasModel: false };
/** Counts the changes of inputs that are not fields of the form. */
let inputChanges = 0;
/** Whether the visitor has changed any setting. */
let isChanged = false;
let pauseTraining: (() => void) | undefined;

const settingsNow = () => `${linkWith({})} ${inputChanges}`;
const partsNeeded = () => view.partsNeeded?.() ?? [];
const nextDownload = () => bytesToFetch(chosenAdapters(), partsNeeded());
const isSmall = () => nextDownload() <= (hints.connection?.saveData || isEmbedded ? 0 : LARGEST_UNASKED_BYTES);
const isLive = () => view.repeatable && baseBytes <= LARGEST_UNASKED_BYTES && isSmall();

function stop(): void {
  running?.abort();
  downloads.abort();
  downloads = new AbortController();
}

function refresh(): void {
  showAdapters();
  clearFieldErrors();
  showWholeSwitch();
  warnOfRoom(running ? 0 : nextDownload());
  const bytes = showBytes(nextDownload());
  start.textContent = isSmall() ? view.verb : `Download ${bytes} and ${view.verb.toLowerCase()}`;
  if (!running && document.activeElement === cancel) start.focus();
  cancel.disabled = !running;
  start.ariaDisabled = `${!view.repeatable && running !== undefined}`;
}

function explain(error: Error): string {
  const outOfMemory = /allocation failed|out of memory/i.test(error.message);
  if (error.name !== "GpuError" && !outOfMemory) return error.message;
  forgetModel();
  const what = error.name === "GpuError" ? error.message : "The browser ran out of memory. Close other tabs.";
  return `${what} Press the button to load the model again.`;
}

/** Takes the place of any job under way. */
function begin(): void {
  running?.abort();
  const controller = new AbortController();
  running = controller;
  const [signal, download] = [controller.signal, downloads.signal];
  const [values, chosen, parts] = [new FormData(form), chosenAdapters(), partsNeeded()];
  const stacks = values.has("compare") && Object.keys(chosen).length ? [chosen, {}] : [chosen];
  const begun = shareableNow(view);
  const own = { settings: settingsNow(), namedBytes: nextDownload(), hasModel: false };
  latest = own;
  triedPrompt = values.get("prompt");
  const onShown = (link = begun.link) => markShown({ ...begun, link });
  refresh();
  lastJob = lastJob.then(async () => {
    try {
      signal.throwIfAborted();
      const note = await view.run({
        values,
        stacks,
        signal,
        onShown,
        link: begun.link,
        modelWith: (stack) =>
          modelWith(stack, download).finally(() => {
            own.hasModel = true;
            // The button no longer has a download to name.
            refresh();
          }),
      });
      noteFetched(parts);
      const caveat = ". The settings were changed after it began.";
      const isOutdated = view.repeatable && own.settings !== settingsNow();
      if (running === controller) showResult("Done", isOutdated ? note.replace(/\.?$/, caveat) : note);
    } catch (error) {
      if (running === controller) showResult(signal.aborted ? "Cancelled" : "");
      if (!signal.aborted) showProblem(explain(error as Error));
    }
    await countStorage();
    if (running === controller) running = undefined;
    refresh();
  });
}

function submitIf(wanted: boolean): void {
  if (wanted && !start.disabled && form.checkValidity()) form.requestSubmit();
}

/** A job that is still waiting for its model takes the change, unless that needs a download that no button has named. */
function followSettings(startsAnyway: boolean): void {
  isChanged = true;
  const isWaiting = view.repeatable && running?.signal.aborted === false && !latest.hasModel;
  submitIf(startsAnyway || (isWaiting && latest.settings !== settingsNow() && nextDownload() <= latest.namedBytes));
}

function showChangedAdapters(changesResult = true): void {
  refresh();
  // With the model at hand, a new adapter is shown at once, however large the site.
  if (changesResult) followSettings(view.repeatable && isSmall());
}

/** The main button waits while an adapter is being trained. */
async function takeGpu(pause: () => void): Promise<() => void> {
  pauseTraining = pause;
  const wasDisabled = start.disabled;
  start.disabled = memory.disabled = true;
  stop();
  await lastJob;
  showResult("", "Training is under way. Pause it to try the model.");
  return () => {
    pauseTraining = undefined;
    [start.disabled, memory.disabled] = [wasDisabled, false];
    showResult("");
    refresh();
  };
}

async function adopt(adapter: OwnAdapter, beside: readonly string[], prompt: string | undefined): Promise<void> {
  await listOwn?.(adapter, true);
  const box = form.querySelector<HTMLTextAreaElement>("#prompt");
  // What has been typed and not yet tried is nowhere else.
  if (prompt && box && ["", box.defaultValue, triedPrompt].includes(box.value)) box.value = prompt;
  switchTo([...beside, adapter.name]);
  element<HTMLInputElement>("[name=compare]").checked = true;
  showChangedAdapters();
}

function followLink(source = "link"): void {
  const refused = isLink() ? readLink() : [];
  showProblem(refused.length ? `This page cannot use the ${source}'s ${refused.join(", ")}, and shows its own.` : "");
  refresh();
}

function startUnasked(): void {
  if (isEmbedded || start.disabled || !view.repeatable || !view.hasInput()) return;
  // A stranger's link must not set this device to heavy work unasked.
  if (isLive() && !view.isHeavy?.()) begin();
  else if (isLink() && !running) showResult("", `The link's settings are in place. Press ${start.textContent}.`);
}

function inWords({ name, software }: ReturnType<typeof describeAdapter>): string {
  if (name === UNNAMED) return software ? "a slow stand-in for a GPU" : "this device's GPU";
  return software ? `${name}, a slow stand-in for a GPU` : name;
}

function warnOfMemory(): void {
  if (baseBytes < ((hints.deviceMemory ?? Infinity) * 2 ** 30) / 2) return;
  element("#warning", document).textContent =
    `This model has ${showBytes(baseBytes)} of weights, and this device reports ${hints.deviceMemory} GB of memory. ` +
    "What does not fit is read from storage again and again, which is slower. Close other tabs first.";
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  // The next message waits in its box until the reply has ended.
  if (!view.repeatable && running) return;
  showProblem("");
  if (view.repeatable) showLink(shareableNow(view).link);
  begin();
});
form.addEventListener("input", refresh);
// Leaving a text box is not a request to run.
form.addEventListener("change", ({ target }) => followSettings(!(target instanceof HTMLTextAreaElement) && isLive()));
// A browser would submit the form, and so begin the job again, or send a message that is half written.
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  const target = event.target as HTMLElement;
  if (target.role === "switch") {
    event.preventDefault();
    target.click();
  } else if (!view.repeatable && target.matches("[type=number], [type=range]")) event.preventDefault();
});
// What is on the screen is no longer the result of these settings.
watchFields(() => running || showResult(""));
cancel.addEventListener("click", stop);
watchShare(view);
watchAdapters();
memory.addEventListener("change", () => {
  // Following a link resets the form, and must not undo this choice.
  for (const option of memory.options) option.defaultSelected = option.selected;
  stop();
  lastJob = lastJob.then(forgetModel);
});
// Work under way would go on to fetch the pieces for its prompt or its captions.
watchWholeSwitch(() => {
  stop();
  pauseTraining?.();
});
addEventListener("hashchange", ({ oldURL }) => {
  // Going back from a link to the plain address brings back the page's own settings.
  if (!isLink() && (location.hash || !isLink(oldURL))) return;
  form.reset();
  followLink();
  startUnasked();
});

fitIntoFrame();
watchStorage(() => {
  forgetFetched();
  refresh();
});
const slowStorage = setTimeout(showResult, STORAGE_PATIENCE_MILLISECONDS, "", WAITING_FOR_STORAGE);
await countStorage();
const listOwn = await watchOwnAdapters(stop, showChangedAdapters);
clearTimeout(slowStorage);
showResult("");
followLink();
void view.resume?.();
try {
  const device = describeAdapter(await findAdapter());
  element("#device", document).textContent = `Running on ${inWords(device)}.`;
  start.disabled = false;
  warnOfMemory();
  startUnasked();
  // A change that came before the page was ready has not reached the address.
  if (isChanged && running) showLink(shareableNow(view).link);
} catch (error) {
  element("#warning", document).textContent = (error as Error).message;
}
watchTraining({ takeGpu, adopt, list: async (adapter) => void (await listOwn?.(adapter, false)) });
