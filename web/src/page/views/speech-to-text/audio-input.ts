// The audio to transcribe: a recording, a file or one of the site's examples.
import { element, elements, field } from "../../dom.ts";
import { watchInputDrops } from "../../drops.ts";
import { showProblem } from "../../status.ts";
import { record } from "./microphone.ts";
import { clock } from "./subtitles.ts";

/** Some systems give these files no type. */
const AUDIO_NAME = /\.(wav|mp3|flac|og[ga]|opus|m4[ab]|aac|webm|mk[av])$/i;

export interface AudioInput {
  /** The visitor's own, which no link can carry. */
  ownFile(): File | undefined;
  hasAny(): boolean;
  file(signal: AbortSignal): Promise<File>;
}

export function watchAudioInput(onChange: () => void): AudioInput {
  const [player, caption] = [element<HTMLAudioElement>("audio"), element("#audio-name")];
  const [picker, examples] = [element<HTMLInputElement>("#input-file"), elements<HTMLButtonElement>(".example")];
  const chosen = field("example") as HTMLInputElement;
  let own: File | undefined;
  const example = () => examples.find(({ value }) => value === chosen.value);
  const addressOf = ({ dataset }: HTMLElement) => new URL(dataset.file as string, document.baseURI).href;

  function show(): void {
    // A link may have chosen an example since.
    const button = example();
    if (button) own = undefined;
    for (const each of examples) each.ariaPressed = `${each === button}`;
    URL.revokeObjectURL(player.src);
    if (button || own) player.src = button ? addressOf(button) : URL.createObjectURL(own as File);
    player.hidden = !button && !own;
    caption.textContent = own?.name ?? "";
  }

  function choose(file: File | undefined, exampleName = ""): void {
    [own, chosen.value] = [file, exampleName];
    showProblem("");
    show();
    onChange();
  }

  for (const button of examples) button.addEventListener("click", () => choose(undefined, button.value));
  picker.addEventListener("change", (event) => {
    event.stopPropagation();
    if (picker.files?.[0]) choose(picker.files[0]);
    picker.value = "";
  });
  watchInputDrops(
    (type, name) => /^(audio|video)\//.test(type) || AUDIO_NAME.test(name),
    (files) => (files.length > 1 ? showProblem("Drop one recording at a time.") : choose(files[0])),
  );
  watchRecordButton(choose, player);
  chosen.addEventListener("linked", show);
  show();

  return {
    ownFile: () => own,
    hasAny: () => Boolean(own ?? example()),
    async file(signal) {
      const button = example();
      if (own) return own;
      if (!button) throw new Error("There is nothing to transcribe yet. Record something, or choose a file.");
      const response = await fetch(addressOf(button), { signal }).catch(() => undefined);
      if (!response?.ok) throw new Error("Could not download the example. Check the connection, and try again.");
      return new File([await response.blob()], button.textContent);
    },
  };
}

function watchRecordButton(receive: (file: File) => void, player: HTMLAudioElement): void {
  const button = element<HTMLButtonElement>("#record");
  const [label, elapsed] = [element(".label", button), element(".elapsed", button)];
  let stop: (() => void) | undefined;

  async function recordOnce(): Promise<void> {
    // A second press, while the browser is asking for permission, does nothing.
    stop = () => {};
    player.pause();
    const recording = await record();
    const began = performance.now();
    const timer = setInterval(() => elapsed.replaceChildren(clock((performance.now() - began) / 1000)), 250);
    stop = recording.stop;
    showProblem("");
    label.textContent = "Stop";
    button.classList.add("recording");
    receive(await recording.ended.finally(() => clearInterval(timer)));
  }

  button.addEventListener("click", async () => {
    if (stop) return stop();
    await recordOnce().catch(({ message }: Error) => showProblem(message));
    stop = undefined;
    label.textContent = "Record";
    elapsed.replaceChildren();
    button.classList.remove("recording");
  });
}
