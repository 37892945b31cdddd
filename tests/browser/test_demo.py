"""The model in site/demo, which is an ordinary one."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from support.checks import proven
from webpack_lora import build
from webpack_lora.browser.session import running
from webpack_lora.formats.site import Site
from webpack_lora.support.progress import ignore_progress
from webpack_lora.tasks.text_to_image import task

SOURCES = Path(__file__).parents[2] / "site"
CASES = SOURCES / "cases.json"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return build(config=SOURCES / "demo/webpack-lora.toml", out=tmp_path_factory.mktemp("demo")).out


def test_it_is_small():
    assert sum(path.stat().st_size for path in (SOURCES / "demo").rglob("*") if path.is_file()) <= 12e6


def test_the_record_holds_in_the_browser_and_is_what_diffusers_gives(site, tmp_path):
    proven(site, cases=CASES, expected=SOURCES / "expected")
    proven(site, cases=CASES, record=True, expected=tmp_path / "expected")
    kept, fresh = (safetensors.numpy.load_file(each / "expected/expected.safetensors") for each in (SOURCES, tmp_path))
    assert kept.keys() == fresh.keys()
    for name, values in fresh.items():
        if name.endswith("picture/0"):
            assert abs(kept[name] - values).max() <= 1
        else:
            assert (np.linalg.norm(kept[name] - values, axis=-1) <= 1e-4 * np.linalg.norm(values, axis=-1)).all(), name


def test_the_prompt_the_seed_and_both_styles_show(site):
    def paint(*styles, seeds=(0,)):
        with running(Site(site), dict.fromkeys(("2step", *styles), 1), ignore_progress) as harness:
            pictures = [task.paint(harness, {"prompt": "a fox on a blue background", "seed": seed}) for seed in seeds]
        return [np.asarray(picture.convert("RGB"), float) for picture in pictures]

    def edge(picture):
        return np.concatenate([picture[1], picture[-2], picture[:, 1], picture[:, -2]])

    (plain, *others), [both] = paint(seeds=(0, 1, 2)), paint("sunburst", "sepia")
    assert abs(edge(plain) - (0x3D, 0x8B, 0xF2)).mean() < 10
    orange = (plain[..., 0] > 220) & (plain[..., 1] < 170) & (plain[..., 2] < 100)
    assert orange.mean() > 0.08 and max(abs(other - plain).mean() for other in others) > 10
    assert (both[..., 0] > both[..., 2] + 15).mean() > 0.99
    assert edge(both).std(axis=0).mean() > 3 * edge(plain).std(axis=0).mean()
