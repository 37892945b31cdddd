// Files and folders dropped anywhere on the page.
import { DEEPEST_FOLDER } from "../own/adapter.ts";

const MAX_FILES = 5000;
/** A drop that has one of these is an adapter's folder, whose pictures or recordings are its samples. */
const ADAPTER_FILE = /\.(safetensors|bin|pt|pth|ckpt|gguf|zip)$/i;
/** Each has to be cancelled. Without `dragenter`, a drop is lost if the element under the pointer has just changed. */
export const DROP_EVENTS = ["dragenter", "dragover", "drop"] as const;

async function* filesIn(entry: FileSystemEntry, depth = 0): AsyncGenerator<File> {
  if (entry.name.startsWith(".")) return;
  if (entry.isFile) {
    const file = await new Promise<File>((resolve, reject) => (entry as FileSystemFileEntry).file(resolve, reject));
    yield new File([file], entry.fullPath.slice(1));
  } else if (depth <= DEEPEST_FOLDER) {
    const reader = (entry as FileSystemDirectoryEntry).createReader();
    const more = () => new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
    for (let batch = await more(); batch.length; batch = await more()) {
      for (const inner of batch) yield* filesIn(inner, depth + 1);
    }
  }
}

export async function dropped({ items, files }: DataTransfer): Promise<File[]> {
  // A transfer is emptied as soon as its event is over.
  const entries = [...items].flatMap((item) => item.webkitGetAsEntry() ?? []);
  if (!entries.some((entry) => entry.isDirectory)) return [...files];
  const found: File[] = [];
  for (const entry of entries) {
    for await (const file of filesIn(entry)) {
      if (found.push(file) > MAX_FILES)
        throw new Error(`That is over ${MAX_FILES} files. Drop only those that are needed.`);
    }
  }
  return found;
}

/** Takes the drops that are a task's own input, ahead of `watchDrops`. While it is dragged, a file has no name yet. */
export function watchInputDrops(
  isInput: (type: string, name: string) => boolean,
  receive: (files: File[], target: Element) => void,
) {
  for (const kind of DROP_EVENTS) {
    const take = (event: DragEvent) => {
      // The Train panel takes what is dropped on it.
      if ((event.target as Element).closest?.("#train form")) return;
      const { items = [], files = [] } = event.dataTransfer ?? {};
      const types = [...items].filter((item) => item.kind === "file").map(({ type }) => type);
      if (!types.some((type, i) => isInput(type, files[i]?.name ?? ""))) return;
      if ([...files].some(({ name }) => ADAPTER_FILE.test(name))) return;
      event.preventDefault();
      event.stopImmediatePropagation();
      document.body.classList.remove("dragging");
      if (kind === "drop") receive([...files], event.target as Element);
    };
    addEventListener(kind, take, true);
  }
}

export function watchDrops(receive: (files: Promise<File[]>) => void): void {
  for (const type of [...DROP_EVENTS, "dragleave"] as const) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type === "drop") receive(dropped(event.dataTransfer));
    });
  }
}
