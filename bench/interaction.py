"""What previews add to a step, what a later turn of a chat waits for, and what a JSON schema adds to a token."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from webpack_lora import build
from webpack_lora.browser.chrome import Browser
from webpack_lora.support.bundled import bundled

from .large import shallow

PIRATE = Path(__file__).parent.parent / "site" / "pirate"
# A step has ended when its latents have been read, and all from there to the callback is the preview's.
PREVIEWS = """
const { mapAsync } = GPUBuffer.prototype;
const rows = [];
let read, began;
GPUBuffer.prototype.mapAsync = function (...given) {
  return mapAsync.apply(this, given).then(() => void (read ??= performance.now()));
};
for (let picture = 1; picture <= given.pictures; picture++) {
  const stop = new AbortController();
  [read, began] = [undefined, performance.now()];
  const onPreview = (_, step) => {
    rows.push({ picture, step, step_ms: read - began, preview_ms: performance.now() - read });
    [read, began] = [undefined, performance.now()];
    if (step === given.steps) stop.abort();
  };
  await model.generate({ prompt: "a fox", steps: given.steps, onPreview, signal: stop.signal }).catch((error) => {
    if (!stop.signal.aborted) throw error;
  });
}
return rows;"""
CHAT = """
const timed = async (name, request) => {
  const began = performance.now(), { choices, usage } = await model.chat.completions.create(request);
  const { prompt_tokens: prompt, completion_tokens: written, prompt_tokens_details: { cached_tokens: cached } } = usage;
  rows.push({ name, ms: performance.now() - began, prompt, cached, written });
  return choices[0].message;
};
const rows = [], user = (content) => ({ role: "user", content });
const story = "The keeper climbed the ninety steps, trimmed the lamp and wrote down the weather. ".repeat(24);
const messages = [user(`${story} Who is this about?`)];
messages.push(await timed("The first turn", { messages, max_tokens: 16 }), user("And what did he do?"));
await timed("The second turn's first token", { messages, max_tokens: 1 });
await model.setAdapters({});
await timed("The same with nothing kept", { messages, max_tokens: 1 });
const properties = { name: { type: "string" }, about: { type: "string", maxLength: 200 } };
const schema = { type: "object", properties, required: ["name", "about"] };
const asked = { messages: [user("Describe Marie Curie in JSON.")], max_tokens: 32 };
await timed("A prompt to keep", { ...asked, max_tokens: 1 });
await timed("Free", asked);
for (const name of ["With a schema, the first time", "With it again"]) {
  await timed(name, { ...asked, response_format: { type: "json_schema", json_schema: { schema } } });
}
return rows;"""


def show(title: str, site: Path, script: str, **given: Any) -> None:
    opening = 'const model = await (await import("/site/assets/webpack-lora.js")).load("/site/site.json");'
    with Browser(site) as browser:
        rows = browser.evaluate(f"async (given) => {{ {opening} {script} }}", given)
    print(title)
    for row in rows:
        print(*(f"{key} {value:.1f}" if isinstance(value, float) else f"{key} {value}" for key, value in row.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("published", type=Path, nargs="?", help="FLUX.2-klein-4B's configs and tokenizer.")
    published = parser.parse_args().published
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "site")
        show("The demo", build(config=bundled("demo/webpack-lora.toml"), out=out).out, PREVIEWS, steps=2, pictures=5)
        show("SmolLM2-135M", build(PIRATE, out=out).out, CHAT)
        if published:
            site = build(base=shallow("klein-4B", published, Path(scratch)), out=out).out
            show("Two of klein-4B's 25 blocks at 512 px, with its VAE", site, PREVIEWS, steps=2, pictures=1)


if __name__ == "__main__":
    main()
