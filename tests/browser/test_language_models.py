"""Each family of language models against its class in transformers."""

import json

import pytest
from support import language_models
from support.checks import proven
from webpack_lora import build

# It takes more than one piece of prefill, and goes round a sliding window's cache.
LONG_PROMPT = "Zürich, 東京 and 🦊. " * 12


@pytest.mark.parametrize("name", language_models.CASES)
def test_every_block_and_the_loss(tmp_path, name):
    base = language_models.save(tmp_path / "base", name)
    build(language_models.save_adapter(tmp_path / "adapter", name, base), out=tmp_path / "site")
    # The short one grows past a window, and past the length at which LongRoPE changes.
    cases = [{"prompt": LONG_PROMPT, "max_new_tokens": 3}, {"prompt": "a fox", "raw": True}]
    (tmp_path / "cases.json").write_text(json.dumps({"cases": cases}), "utf-8")
    assert proven(tmp_path / "site", cases=tmp_path / "cases.json")["kl"] < 0.015
