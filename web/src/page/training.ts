// The way in to the Train panel, which is downloaded only when it is opened.
import { importBeside } from "../support/import-script.ts";
import { ENCODER } from "../weights/on-demand.ts";
import { adapterNames, chosenAdapters } from "./adapters.ts";
import { element } from "./dom.ts";
import { bytesToFetch, forgetModel, modelWith, noteFetched, SITE } from "./session.ts";
import { storedFlag } from "./stored-flag.ts";
import type { Host } from "./train/host.ts";
import type * as Panel from "./train/panel.ts";

/** The panel opens by itself while a run is unfinished. */
const unfinished = (now?: boolean): boolean => storedFlag("training", now);

export function watchTraining(page: Pick<Host, "takeGpu" | "adopt" | "list">): void {
  const details = document.querySelector<HTMLDetailsElement>("#train");
  if (!details) return;
  const place = element("div", details);
  const session = { site: SITE, adapterNames, chosenAdapters, modelWith, forgetModel };
  const downloads = { bytesToFetch: () => bytesToFetch({}, [ENCODER]), noteFetched: () => noteFetched([ENCODER]) };
  let shown = false;
  async function show(): Promise<void> {
    if (shown || !details?.open) return;
    shown = true;
    try {
      const panel = await importBeside<typeof Panel>("train/panel.js");
      await panel.showPanel(place, { ...page, ...session, ...downloads, markUnfinished: unfinished });
    } catch (error) {
      shown = false;
      place.textContent = (error as Error).message;
    }
  }
  details.addEventListener("toggle", show);
  details.open ||= unfinished();
  void show();
}
