// The visitor's own adapters. They are converted here, without the model, so that a wrong file costs no download.
import { fingerprint, freeName, type OwnAdapter, zipped } from "../own/adapter.ts";
import { byPath, convert } from "../own/convert.ts";
import { forget, keep, keptAdapters } from "../own/store.ts";
import { showBytes } from "../support/units.ts";
import { adapterNames, addCard, chosenAdapters, removeCard } from "./adapters.ts";
import { add as addElement, element, elements, form } from "./dom.ts";
import { watchDrops } from "./drops.ts";
import { save } from "./save.ts";
import { currentSite, offer, SITE, withdraw } from "./session.ts";

/** The converter's messages are the command line's, and a visitor has nowhere to type a flag. */
function aboutFlags(messages: readonly string[]): string {
  if (!messages.some((message) => / --\w/.test(message) && !message.includes("`webpack-lora "))) return "";
  return "This page takes no flags, and its base and settings are fixed. Give flags to `webpack-lora pack` and add its files here, or build a site of your own.";
}

/** Lists the adapters of earlier visits, and takes new ones. `onChange` is called when one comes or goes. Returns the function that lists one. */
export async function watchOwnAdapters(stopWork: () => void, onChange: (changesResult: boolean) => void) {
  const box = form.querySelector<HTMLElement>("#own");
  if (!box) return undefined;
  // A site without the converter has none, and lists only what was trained on it.
  const [picker, cancel] = [box.querySelector<HTMLInputElement>("[type=file]"), element("button", box)];
  const [bar, note, problem] = [element("progress", box), element("[aria-live]", box), element("[role=alert]", box)];
  const showProblem = ({ message }: Error) => problem.replaceChildren(message);
  let converting: AbortController | undefined;

  async function list(adapter: OwnAdapter, on: boolean): Promise<HTMLElement> {
    const { name } = adapter;
    const size = showBytes([...adapter.files.values()].reduce((sum, file) => sum + file.size, 0));
    const card = addCard(adapter, { size, on, fingerprint: await fingerprint(adapter) });
    offer(adapter);
    element(".save", card).onclick = () => zipped(adapter).then((zip) => save(zip, `${name}.zip`), showProblem);
    element(".remove", card).onclick = async () => {
      const wasOn = Object.hasOwn(chosenAdapters(), name);
      if (wasOn) stopWork();
      removeCard(name);
      (picker ?? element("[name=compare]")).focus();
      await Promise.all([withdraw(name), forget(SITE, adapter)]).catch(showProblem);
      note.textContent = `Removed ${name}.`;
      offerToBringBack(adapter, card);
      onChange(wasOn);
    };
    return card;
  }

  /** One that was trained here may exist nowhere else, so the button stays for the whole visit. */
  function offerToBringBack(adapter: OwnAdapter, removed: HTMLElement): void {
    const button = addElement(bar.parentElement as HTMLElement, "button", "small", `Bring back ${adapter.name}`);
    button.type = "button";
    button.onclick = async () => {
      button.remove();
      const { checked } = element<HTMLInputElement>("[role=switch]", removed);
      const card = await keepAndList(adapter, [], checked);
      const [before, now] = [removed, card].map((each) => elements<HTMLInputElement>("[type=range]", each));
      for (const [i, slider] of now?.entries() ?? []) slider.value = before?.[i]?.value ?? slider.value;
      element("[role=switch]", card).focus();
      onChange(checked);
    };
  }

  async function keepAndList(given: OwnAdapter, notes: readonly string[], on: boolean): Promise<HTMLElement> {
    // Another tab may have kept one of the same name.
    const taken = [...adapterNames(), ...(await keptAdapters(SITE)).map(({ name }) => name)];
    const adapter = { ...given, name: freeName(given.name, taken) };
    const said = [`Added ${adapter.name}.`, ...notes, ...(await keep(SITE, adapter))];
    const card = await list(adapter, on);
    note.textContent = [...said, aboutFlags(notes)].join("\n").trim();
    return card;
  }

  async function add(reading: Promise<File[]>): Promise<void> {
    converting?.abort();
    const controller = new AbortController();
    converting = controller;
    const { signal } = controller;
    const onProgress = ({ loaded, total }: { loaded: number; total: number }) => {
      bar.setAttribute("value", `${loaded / total}`);
      if (loaded === 1) note.textContent = `Converting ${total} ${total === 1 ? "layer" : "layers"}`;
    };
    bar.removeAttribute("value");
    bar.hidden = cancel.hidden = false;
    problem.replaceChildren();
    note.textContent = "Loading the converter";
    box?.scrollIntoView({ block: "nearest" });
    try {
      const files = byPath(await reading);
      const converted = await convert(SITE, await currentSite(signal), files, { onProgress, signal });
      await keepAndList(converted.adapter, converted.notes, true);
      onChange(true);
    } catch (error) {
      if (converting === controller)
        note.textContent = signal.aborted ? "Cancelled the conversion." : aboutFlags([(error as Error).message]);
      if (!signal.aborted) showProblem(error as Error);
    }
    if (converting !== controller) return;
    if (document.activeElement === cancel) picker?.focus();
    bar.hidden = cancel.hidden = true;
  }

  for (const adapter of await keptAdapters(SITE, adapterNames())) await list(adapter, false);
  if (!picker) return list;
  cancel.addEventListener("click", () => converting?.abort());
  // Choosing a file is no change of the form's settings.
  for (const type of ["input", "change"]) picker.addEventListener(type, (event) => event.stopPropagation());
  picker.addEventListener("change", () => {
    if (picker.files?.length) void add(Promise.resolve([...picker.files]));
    picker.value = "";
  });
  watchDrops(add);
  picker.disabled = false;
  return list;
}
