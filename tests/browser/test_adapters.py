"""Adapters and bases of the less usual kinds, built and verified."""

import json
import shutil
from pathlib import Path

import peft
import pytest
import torch
from support import models, trainers
from support.checks import failures, proven, write_cases
from support.packed import assert_close, read_updates
from support.zoo import PROMPT_LENGTH, edit_json, read_json
from webpack_lora import build, verify
from webpack_lora.adapters import layer
from webpack_lora.browser.session import running
from webpack_lora.formats.site import Site
from webpack_lora.support.progress import ignore_progress
from webpack_lora.tasks.chat.task import reply

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::peft.utils.warning.PeftWarning")


def greedy(model, tokenizer, prompt, count):
    tokens = tokenizer(prompt, return_tensors="pt")
    return model.generate(**tokens, max_new_tokens=count, do_sample=False)[0, tokens["input_ids"].shape[1] :].tolist()


def test_dora_biases_an_embedding_and_blocks_stacked_and_merged(cli, tmp_path):
    base = models.save_language_model(tmp_path / "base", "llama", tie_word_embeddings=True)
    kinds = {
        "dora": {"use_dora": True},
        "biased": {"lora_bias": True, "target_modules": ["q_proj", "down_proj"]},
        "table": {"target_modules": ["embed_tokens"]},
        "blocks": {"r": 20, "target_modules": ["v_proj"]},
    }
    for name, settings in kinds.items():
        models.save_peft_adapter(Path(name), models.language_model("llama", tie_word_embeddings=True), base, **settings)
    spans = [{"start": 0, "end": 3, "alpha": 1}, {"start": 3, "end": 20, "alpha": 17}]
    Path("blocks/mega_lora_blocks.json").write_text(json.dumps({"model.layers.1.self_attn.v_proj": spans}))
    Path("webpack-lora.toml").write_text(
        "".join(f"[[adapter]]\nsource='{name}'\nenabled=true\nstrength=0.7\n" for name in kinds)
    )
    cli("build", "--merge").succeeded()
    report = verify()
    assert {check.status for check in report.checks} == {"passed"}
    subjects = {check.subject: check.message for check in report.checks}
    assert {"blocks:1,0.5", "dora merged"} <= subjects.keys()
    assert all("as PEFT reads it" in subjects[name] for name in ("dora", "biased", "table"))

    cli("build", "blocks", "--base", "_site/web_weights_biased/merged", "--out", "again").succeeded()
    assert [check.status for check in verify("again").checks if check.kind == "engine"] == ["passed"] * 2


def test_dora_in_a_picture_and_a_gain_that_is_wrong(zoo, tmp_path, monkeypatch):
    adapter = models.save_diffusers_adapter(tmp_path / "dora", models.klein("even").transformer, use_dora=True)
    options = {"base": zoo.klein("even"), "steps": 1, "prompt_length": PROMPT_LENGTH, "out": tmp_path / "site"}
    assert proven(build(adapter, **options).out)["psnr"] >= 43
    norms = layer._norms
    monkeypatch.setattr(layer, "_norms", lambda matrix, axis: norms(matrix, axis) * 1.001)
    assert failures(verify(build(adapter, **options).out)) == [("pack", "context_embedder")]


def test_an_adapter_trained_on_a_phone(cli, shared):
    config = shared / "examples" / "training_config.json"
    generator, specs = torch.Generator().manual_seed(0), read_json(config)["trainable_tensor_specs"]
    tensors = {name: torch.randn(spec["shape"], generator=generator) * 0.03 for name, spec in specs.items()}
    trainers.save_onnx_checkpoint(Path("train/checkpoint"), tensors)
    shutil.copy(config, "train")
    cli("build", "train/training_config.json").refused("SmolLM2-135M", "--base")
    assert "60 layers, rank 8" in cli("build", "train", "--base", "HuggingFaceTB/SmolLM2-135M-Instruct").succeeded().out
    # The pirate adapter, which has the same layers on the same base, is the one that runs in the browser.
    saved, packed = read_json(config), read_updates(Path("_site/web_weights_train"))
    downs = {name: values for name, values in tensors.items() if ".lora_A." in name}
    expected = {
        name[name.index("model.layers.") : name.index(".lora_A.")]: saved["alpha"]
        / saved["rank"]
        * tensors[name.replace("lora_A", "lora_B")]
        @ down
        for name, down in downs.items()
    }
    assert_close(packed, expected)


@pytest.mark.parametrize("rope_rank", ["updown", "adjacent", "the published config"])
def test_bert4torch(request, cli, tmp_path, rope_rank):
    sizes = {"hidden_size": 48, "intermediate_size": 80, "num_attention_heads": 4, "num_hidden_layers": 3}
    model = models.language_model("llama", rms_norm_eps=1e-5, rope_parameters={"rope_theta": 5e6})
    stored = {
        name: trainers.renamed(name, {"input_layernorm": "ln1", "post_attention_layernorm": "ln2"})
        for name in model.state_dict()
    }
    mapping = {trainers.renamed(name, trainers.BERT4TORCH_NAMES): theirs for name, theirs in stored.items()}
    config = {"model": "llama", "layer_norm_eps": 1e-5, "rope_theta": 5e6, "rope_rank": rope_rank, "mapping": mapping}
    if rope_rank == "the published config":
        config = read_json(request.getfixturevalue("shared") / "examples" / "bert4torch_config.json")
    config |= sizes | {"multi_query_group_num": 2, "vocab_size": model.config.vocab_size}

    def ordered(name, tensor):
        turned = rope_rank == "adjacent" and ("q_proj" in name or "k_proj" in name) and "lora_A" not in name
        return trainers.interleaved(tensor, 12) if turned else tensor

    tensors = {stored[name]: ordered(name, tensor) for name, tensor in model.state_dict().items()}
    trainers.save(tmp_path / "yi" / "model.safetensors", tensors, bert4torch_config=config, config={"model_type": "Yi"})
    models.tokenizer().save_pretrained(tmp_path / "yi")
    adapted = peft.get_peft_model(
        model, peft.LoraConfig(r=4, lora_alpha=12, target_modules=["q_proj", "k_proj", "up_proj"])
    )
    models.train_at_random(adapted, 0)
    state = adapted.base_model.model.state_dict()
    torch.save(
        {f"model.{trainers.renamed(n, trainers.BERT4TORCH_NAMES)}": ordered(n, t) for n, t in state.items()}, "model.pt"
    )

    assert "records no alpha" in cli("build", "model.pt", "--base", tmp_path / "yi").succeeded().err
    assert "9 layers" in cli("build", "model.pt", "--base", tmp_path / "yi", "--alpha", 12).succeeded().out
    assert proven("_site")["kl"] < 0.015
    result = json.loads(cli("run", "--prompt", "a fox", "--raw", "--max-new-tokens", 5, "--json").succeeded().out)
    assert result["token_ids"] == greedy(adapted, models.tokenizer(), "a fox", 5)


def test_pickles_a_sentencepiece_tokenizer_and_chinese(real_probe, cli, tmp_path):
    base, question, answer = tmp_path / "llama-hf", "你好吗？", "我很好，谢谢🦊"  # noqa: RUF001
    base.mkdir()
    pieces = trainers.save_sentencepiece(base, models.CORPUS)
    model = models.language_model("llama", vocab_size=pieces.vocab_size(), bos_token_id=1, eos_token_id=2)
    model.config.save_pretrained(base)
    edit_json(base / "config.json", architectures=["LLaMAForCausalLM"], pad_token_id=-1)
    old = {"tokenizer_class": "LLaMATokenizer", "bos_token": "", "eos_token": "", "unk_token": ""}
    (base / "tokenizer_config.json").write_text(json.dumps(old))
    state = model.half().state_dict() | {"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(6)}
    places = {name: f"pytorch_model-0000{1 + i % 3}-of-00003.bin" for i, name in enumerate(state)}
    for file in set(places.values()):
        torch.save({name: tensor for name, tensor in state.items() if places[name] == file}, base / file)
    (base / "pytorch_model.bin.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))

    torch.manual_seed(0)
    adapted = peft.get_peft_model(model.float(), peft.LoraConfig(r=16, lora_alpha=16, target_modules="all-linear"))
    text = torch.tensor([pieces.encode(question + answer, add_bos=True, add_eos=True)])
    optimiser = torch.optim.Adam(adapted.parameters(), 0.01)
    for _ in range(60):
        optimiser.zero_grad()
        adapted(text, labels=text).loss.backward()
        optimiser.step()
    adapted.save_pretrained("anima", safe_serialization=False)

    cli("build", "anima", "--base", base).succeeded()
    proven("_site", cases=write_cases("cases.json", {"prompt": f"a fox {question}"}))
    streamed = []
    with running(Site("_site"), None, ignore_progress) as harness:
        result = reply(harness, {"prompt": question}, streamed.append)
    assert streamed == list(answer) and result["token_ids"] == text[0, 1 + len(pieces.encode(question)) :].tolist()
