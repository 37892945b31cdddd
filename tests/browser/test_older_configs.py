"""Language models' files as older libraries and other tools save them."""

import json
import shutil
from pathlib import Path

import pytest
import transformers
from support import language_models, models
from support.checks import proven
from support.zoo import edit_json, read_json
from webpack_lora import build

LLAMA_3 = {"factor": 32.0, "high_freq_factor": 4.0, "low_freq_factor": 1.0, "original_max_position_embeddings": 64}


@pytest.fixture
def base(cli, zoo):
    return shutil.copytree(zoo.llama, Path("base"))


def built(base):
    return build(base=base, converter=False, page=False).out


def test_verify_takes_a_config_of_transformers_4_that_was_made_for_a_gpu(base):
    config = read_json(base / "config.json")
    del config["rope_parameters"]
    config |= {"rope_theta": 5e5, "rope_scaling": LLAMA_3 | {"rope_type": "llama3"}, "return_dict": False}
    config |= {"attn_implementation": "flash_attention_2", "pad_token_id": config["vocab_size"]}
    (base / "config.json").write_text(json.dumps(config), "utf-8")
    proven(built(base))


def test_a_template_may_name_the_models_own_tokens(base):
    edit_json(base / "tokenizer_config.json", extra_special_tokens={"eot_token": "<|im_end|>"})
    (base / "chat_template.jinja").write_text(models.TEMPLATE.replace("<|im_end|>", "{{ eot_token }}"), "utf-8")
    assert "eot_token" in (base / "chat_template.jinja").read_text("utf-8")
    proven(built(base))


@pytest.mark.parametrize("beside", [None, "special_tokens_map.json"])
def test_only_an_adapters_template_names_the_models_own_token(base, zoo, beside):
    edit_json(base / "tokenizer_config.json", extra_special_tokens={"eot_token": "<|im_end|>"})
    adapter = shutil.copytree(zoo.tone, Path("adapter"))
    (adapter / "chat_template.jinja").write_text(models.TEMPLATE.replace("<|im_end|>", "{{ eot_token }}"), "utf-8")
    if beside:
        (adapter / beside).write_text('{"pad_token": "<|im_end|>"}')
    proven(build(adapter, base=base, converter=False, page=False).out)


def test_a_token_that_a_packed_base_has_lost_is_named(cli, base, zoo):
    edit_json(base / "tokenizer_config.json", extra_special_tokens={"eot_token": "<|im_end|>"})
    adapter = shutil.copytree(zoo.tone, Path("adapter"))
    unasked = "{% set own_token = 1 %}{{ own_token }}{{ bos_token }}{% if a_token is defined %}{{ a_token }}{% endif %}"
    (adapter / "chat_template.jinja").write_text(models.TEMPLATE + unasked + "{{ eot_token }}", "utf-8")
    cli("pack", base, "--out=packed").succeeded()
    assert "uses eot_token, which" in cli("build", adapter, "--base=packed", "--no-converter").succeeded().err
    assert "warning" not in cli("build", adapter, "--base", base, "--no-converter").succeeded().err


def test_a_window_that_a_llama_does_not_have(base):
    edit_json(base / "config.json", sliding_window=2)
    proven(built(base))


def test_gpt2_takes_the_usual_names_of_its_sizes(cli):
    base = language_models.save(Path("base"), "GPT-2")
    heads = 2 * read_json(base / "config.json")["n_head"]
    edit_json(base / "config.json", num_attention_heads=heads)
    assert read_json(built(base) / "web_weights/manifest.json")["model"]["kv_heads"] == heads
    assert transformers.AutoConfig.from_pretrained(base).n_head == heads


def test_with_no_generation_config_the_models_own_config_counts(cli):
    base = language_models.save(Path("base"), "Ministral 3")
    (base / "generation_config.json").unlink()
    text = read_json(base / "config.json")["text_config"] | {"eos_token_id": [7, 9], "temperature": 2, "top_k": 5}
    edit_json(base / "config.json", text_config=text, do_sample=True, temperature=0.6, forced_eos_token_id=0)
    assert "sets forced_eos_token_id" in cli("build", "--base", base, "--no-converter").succeeded().err
    settings = read_json(Path("_site/site.json"))["settings"]
    upstream = transformers.AutoModelForImageTextToText.from_pretrained(base).generation_config
    assert settings["stop_tokens"] == upstream.eos_token_id == [7, 9]
    assert settings["sampling"] == {"temperature": upstream.temperature, "top_k": upstream.top_k, "top_p": 1}


def test_what_is_saved_and_not_used_is_named(cli, zoo):
    base, adapter, words = Path("base"), shutil.copytree(zoo.tone, Path("adapter")), models.tokenizer()
    models.language_model("llama", attention_bias=True).save_pretrained(base)
    edit_json(base / "config.json", attention_bias=False)
    words.add_tokens([transformers.AddedToken("cat", single_word=True)])
    words.chat_template = {"default": models.TEMPLATE, "tool_use": f"Tools {models.TEMPLATE}"}
    words.save_pretrained(base)
    (adapter / "chat_template.json").write_text('{"chat_template": "Other"}', "utf-8")
    said = cli("build", adapter, "--base", base, "--no-converter").succeeded().err
    for name in ("self_attn.k_proj.bias", "finds cat inside", "not used: tool_use", "chat_template.json has another"):
        assert name in said
    assert "warning" not in cli("build", zoo.tone, "--no-converter", "--system", "Hi").succeeded().err


def test_a_system_prompt_that_the_template_refuses_or_leaves_out(cli, base):
    template, flags = base / "chat_template.jinja", ["--base", base, "--no-converter", "--system"]
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('No.') }}{% endif %}"
    template.write_text(refusal + models.TEMPLATE, "utf-8")
    cli("build", *flags, "Be brief.").refused("refuses a system prompt", "--system ''")
    cli("build", *flags, "").succeeded()
    template.write_text("{{ messages[-1].content }}", "utf-8")
    assert "leaves out system prompts" in cli("build", *flags, "Be brief.").succeeded().err


def test_a_number_that_only_pythons_json_has_is_refused_by_name(cli, base):
    edit_json(base / "config.json", time_step_limit=[0, float("inf")])
    cli("build", "--base", base).refused("config.json: time_step_limit", "infinity")
