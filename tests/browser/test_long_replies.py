"""A reply's cache grows as the reply does."""

import pytest
import torch
import transformers
from support import language_models
from support.gauges import GAUGES
from support.variants import COMPACT
from support.zoo import edit_json
from webpack_lora import build
from webpack_lora.check.expect import SiteOracles
from webpack_lora.formats.site import Site

LENGTH = 290
REPLY = f"""async () => {{
  {GAUGES}
  const {{ load }} = await import("/site/assets/webpack-lora.js");
  const model = await load("/site/site.json", {{ tuning: {COMPACT} }});
  async function reply(maxNewTokens, length) {{
    const tokens = [];
    let held;
    const onToken = (id) => tokens.push(id) === 1 && (held = gauges.held);
    const pieces = model.stream({{ prompt: "a fox", maxNewTokens, onToken }});
    for await (const _ of pieces) if (tokens.length >= length) break;
    return {{ tokens: tokens.slice(0, length), held }};
  }}
  const replies = [await reply(256, 1), await reply(256, 1), await reply(100000, {LENGTH})];
  model.dispose();
  return replies;
}}"""
GROWTH = f"""async () => {{
  {GAUGES}
  const {{ load }} = await import("/site/assets/webpack-lora.js");
  const model = await load("/site/site.json", {{ tuning: {COMPACT} }});
  const held = [];
  const onToken = () => held.push(gauges.held);
  for await (const _ of model.stream({{ prompt: "a fox", maxNewTokens: 1620, onToken }}));
  model.dispose();
  return [...held.keys()].filter((made) => made > 100 && held[made] > held[made - 1]);
}}"""


def endless(tmp_path, name):
    base = language_models.save(tmp_path / "base", name)
    edit_json(base / "config.json", max_position_embeddings=50_000)
    # No token of the vocabulary ends the reply.
    edit_json(base / "generation_config.json", eos_token_id=10**6)
    return base, build(base=base, converter=False, page=False, out=tmp_path / "site").out


def test_a_very_long_reply_is_copied_less_and_less_often(shared_browser, tmp_path):
    with shared_browser.serving(endless(tmp_path, "LFM2")[1]) as browser:
        grown_at = browser.evaluate(GROWTH)
    # Each time it gains 256 tokens or a quarter, and the token that has been chosen but not yet fed.
    assert grown_at == [257, 514, 771, 1028, 1286, 1609]


@pytest.mark.parametrize("name", ["Mistral", "Phi-4-mini", "LFM2"])
def test_a_high_limit_takes_no_memory_until_the_reply_is_long(shared_browser, tmp_path, name):
    base, site = endless(tmp_path, name)
    with shared_browser.serving(site) as browser:
        _, usual, long = browser.evaluate(REPLY)
    assert long["held"] <= usual["held"] and len(long["tokens"]) == LENGTH

    prompt = transformers.AutoTokenizer.from_pretrained(base)("a fox").input_ids
    with torch.no_grad():
        logits = SiteOracles(Site(site)).make(None).model(torch.tensor([prompt + long["tokens"][:-1]])).logits
    # LongRoPE reads the start of a long text in another way than it was written.
    assert long["tokens"][-100:] == logits[0, -100:].argmax(-1).tolist()
