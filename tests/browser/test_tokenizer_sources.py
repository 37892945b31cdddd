"""What `verify` makes of the ways in which Mistral publishes its tokenizers."""

import json
from pathlib import Path

from support import models, trainers
from support.checks import write_cases
from support.zoo import read_json
from webpack_lora import build, verify
from webpack_lora.formats.site import Site


def test_a_template_that_only_the_processor_has_and_a_reply_of_stray_bytes(cli):
    base, template = Path("base"), "{{ bos_token }}[INST] {{ messages[0].content }} [/INST]"
    base.mkdir()
    pieces = trainers.save_sentencepiece(base, models.CORPUS)
    model = models.language_model("llama", vocab_size=pieces.vocab_size(), bos_token_id=1, eos_token_id=2)
    model.save_pretrained(base)
    (base / "tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer"}')
    (base / "chat_template.json").write_text(json.dumps({"chat_template": template}))
    site = build(models.save_peft_adapter(Path("adapter"), model), base=base, converter=False).out
    assert read_json(Site(site).tokenizer / "tokenizer_config.json")["chat_template"] == template

    cases = write_cases("cases.json", {"prompt": "a fox"})
    [unproven] = (check for check in verify(site, cases=cases).checks if check.status != "passed")
    assert unproven.status == "unchecked" and "broken character" in unproven.message
