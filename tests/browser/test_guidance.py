"""Negative prompts against diffusers, and previews against the picture."""

import numpy as np
import pytest
from support import z_image
from support.checks import proven, write_cases
from support.variants import COMPACT
from webpack_lora import build

from bench import drivers


@pytest.mark.parametrize("family", ["klein", "z-image"])
def test_a_negative_prompt(cli, zoo, tmp_path, family):
    base = zoo.klein("odd") if family == "klein" else z_image.saved(zoo, "odd")
    site = build(base=base, size="16x16", prompt_length=24, out=tmp_path / "site").out
    case = {"prompt": "a fox", "negative_prompt": "blue, and France", "guidance": 3, "steps": 2}
    proven(site, cases=write_cases(tmp_path / "cases.json", case))
    flags = ["run", site, "--prompt=a", "--steps=1", "--negative-prompt=b"]
    assert "has no effect" in cli(*flags, "--guidance=0").succeeded().err
    assert "has no effect" not in cli(*flags, "--guidance=2").succeeded().err


def test_an_overflow_names_the_guidance_where_that_is_on(cli, zoo, tmp_path):
    site = build(base=zoo.klein("odd"), size="16x16", prompt_length=24, out=tmp_path / "site").out
    cli("run", site, "--prompt=a", "--steps=1", "--guidance=1e39").refused("overflowed. Lower the guidance")


def test_the_demos_previews_look_like_its_picture_and_change_nothing(shared_browser, tmp_path):
    build(config=drivers.WEB.parent / "site/demo/webpack-lora.toml", out=tmp_path / "site")
    with shared_browser.serving(tmp_path) as browser:
        plain, *pictures = browser.evaluate(f"""async () => {{
            const {{ load }} = await import("/site/site/assets/webpack-lora.js");
            const model = await load("/site/site/site.json", {{ tuning: {COMPACT} }});
            const paint = async (prompt, previews) => {{
              const onPreview = previews && ((image, step) => (previews[step - 1] = [...image.data]));
              return [[...(await model.generate({{ prompt, onPreview }})).data], previews];
            }};
            return [await paint("a fox on blue"), await paint("a fox on blue", []), await paint("a frog on pink", [])];
        }}""")
    assert plain[0] == pictures[0][0]
    for picture, previews in pictures:
        side = int((len(previews[0]) / 4) ** 0.5)
        shrunk = np.reshape(picture, (side, 64 // side, side, 64 // side, 4)).mean((1, 3)).ravel()
        errors = [np.sqrt(np.mean((preview - shrunk) ** 2)) for preview in previews]
        of_one_colour = np.sqrt(shrunk.reshape(-1, 4).var(0).mean())
        assert len(errors) == 2 and max(errors) < 0.6 * of_one_colour
