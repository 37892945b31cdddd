// The way in to the Train panel, which is downloaded only when it is opened.
import { importBeside } from "../support/import-script.ts";
import { adapterNames, chosenAdapters } from "./adapters.ts";
import { element } from "./dom.ts";
import { bytesToFetch, forgetModel, modelWith, SITE } from "./session.ts";
import type { Host } from "./train/host.ts";
import type * as Panel from "./train/panel.ts";

const UNFINISHED = `webpack-lora-training ${SITE.pathname}`;

/** The panel opens by itself while a run is unfinished. Storage may be turned off, and then none is. */
function unfinished(now?: boolean): boolean {
  try {
    if (now) localStorage.setItem(UNFINISHED, "1");
    if (now === false) localStorage.removeItem(UNFINISHED);
    return localStorage.getItem(UNFINISHED) !== null;
  } catch {
    return false;
  }
}

export function watchTraining(page: Pick<Host, "takeGpu" | "adopt">): void {
  const details = document.querySelector<HTMLDetailsElement>("#train");
  if (!details) return;
  const place = element("div", details);
  const session = { site: SITE, adapterNames, chosenAdapters, bytesToFetch, modelWith, forgetModel };
  let shown = false;
  async function show(): Promise<void> {
    if (shown || !details?.open) return;
    shown = true;
    try {
      const panel = await importBeside<typeof Panel>("train/panel.js");
      await panel.showPanel(place, { ...page, ...session, markUnfinished: unfinished });
    } catch (error) {
      shown = false;
      place.textContent = (error as Error).message;
    }
  }
  details.addEventListener("toggle", show);
  details.open ||= unfinished();
  void show();
}
