"""The JavaScript in the docs runs as it stands."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SAMPLES = {
    f"{page.name} {number}": sample
    for page in sorted(ROOT.glob("docs/*.md"))
    for number, sample in enumerate(re.findall(r"```js\n(.*?)```", page.read_text("utf-8"), re.DOTALL), 1)
}
OPENING = 'import { load } from "./assets/webpack-lora.js"; const model = await load("./site.json");'


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_runs_and_prints_something(visit, zoo, name):
    sample = SAMPLES[name]
    site = zoo.image_site if ".generate(" in sample else zoo.speech_site if ".transcribe(" in sample else zoo.chat_site
    page, printed = visit(site, "#prompt=&example="), []
    page.on("console", lambda message: message.type == "log" and printed.append(message.text))
    # A failure ends the wait too, and the fixture then reports it.
    page.evaluate("addEventListener('error', () => { globalThis.ended = true; })")
    page.add_script_tag(
        type="module", content=f"{'' if 'import ' in sample else OPENING}\n{sample}\nglobalThis.ended = true;"
    )
    page.wait_for_function("globalThis.ended")
    assert printed
