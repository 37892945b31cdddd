// The panel's examples: dropped, chosen, pasted or the site's sample.
import { lookUp } from "../../support/registry.ts";
import { element, form as pageForm } from "../dom.ts";
import { DROP_EVENTS, dropped } from "../drops.ts";
import type { Preview } from "../views/preview.ts";
import { PREVIEWS } from "../views/preview-registry.ts";
import { fetchBeside } from "./files.ts";

export interface ExampleHooks {
  onRead(count: number): void;
  showProblem(message: string): void;
}

export function watchExamples(panel: HTMLFormElement, { onRead, showProblem }: ExampleHooks) {
  const preview = lookUp(PREVIEWS, "task", pageForm.dataset.pipeline);
  const [summary, list] = [element(".summary", panel), element(".preview", panel)];
  const picker = element<HTMLInputElement>("[type=file]", panel);
  const pasted = panel.querySelector<HTMLTextAreaElement>("[name=pasted]");
  const caption = panel.querySelector<HTMLInputElement>("[name=caption]");
  let given: Promise<readonly File[]> = Promise.resolve([]);

  let reading: Promise<Preview | undefined> = Promise.resolve(undefined);

  /** A later choice takes the place of one that is still being read. */
  async function take(files: typeof given): Promise<void> {
    given = files;
    const own = files.then((all) => (all.length ? preview(all, caption?.value || undefined) : undefined));
    reading = own;
    const read = await own.catch((error: Error) => error);
    if (reading !== own) return;
    const shown = read instanceof Error ? undefined : read;
    showProblem(read instanceof Error ? read.message : "");
    summary.textContent = shown?.summary ?? "";
    list.replaceChildren(...(shown?.items ?? []));
    onRead(shown?.count ?? 0);
  }

  function takeFiles(files: typeof given): Promise<void> {
    if (pasted) pasted.value = "";
    return take(files);
  }

  picker.addEventListener("change", () => {
    if (picker.files?.length) void takeFiles(Promise.resolve([...picker.files]));
    picker.value = "";
  });
  pasted?.addEventListener("input", () =>
    take(Promise.resolve(pasted.value.trim() ? [new File([pasted.value], "The pasted text")] : [])),
  );
  caption?.addEventListener("input", () => take(given));
  panel.querySelector<HTMLElement>(".sample")?.addEventListener("click", ({ target }) => {
    const stored: Record<string, string> = JSON.parse((target as HTMLElement).dataset.files ?? "{}");
    void takeFiles(
      Promise.all(Object.entries(stored).map(async ([name, at]) => new File([await fetchBeside(at)], name))),
    );
  });
  for (const type of DROP_EVENTS) {
    panel.addEventListener(type, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      // Anywhere else on the page, a drop is an adapter.
      event.stopPropagation();
      if (type === "drop" && !picker.matches(":disabled")) void takeFiles(dropped(event.dataTransfer));
    });
  }
  return { read: () => reading, restore: (files: readonly File[]) => takeFiles(Promise.resolve(files)) };
}
