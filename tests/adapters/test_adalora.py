"""AdaLoRA, which a popular script for Whisper trains by default."""

import json

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import speech
from support.packed import assert_close, read_updates
from webpack_lora import InputError, pack

STEPS = 6


def train(folder, prunes, **settings):
    """Returns each layer's update, as PEFT would merge it."""
    torch.manual_seed(0)
    targets = ["q_proj", "v_proj", "fc1"]
    schedule = {"tinit": 1, "tfinal": 1, "deltaT": 1, "total_step": STEPS}
    config = peft.AdaLoraConfig(init_r=6, target_r=1, target_modules=targets, **schedule, **settings)
    model = peft.get_peft_model(speech.whisper(), config)
    sizes = model.config.num_mel_bins, 2 * model.config.max_source_positions
    optimiser = torch.optim.Adam([each for each in model.parameters() if each.requires_grad], lr=0.05)
    for step in range(STEPS):
        model(input_features=torch.randn(1, *sizes), labels=torch.tensor([[5, 9, 7]])).loss.backward()
        optimiser.step()
        if prunes:
            model.base_model.update_and_allocate(step)
        optimiser.zero_grad()
    model.save_pretrained(folder)
    layers = [each for each in model.base_model.model.named_modules() if hasattr(each[1], "lora_E")]
    updates = {name: layer.get_delta_weight("default").detach() for name, layer in layers}
    return {name: update for name, update in updates.items() if update.any()}


@pytest.mark.parametrize(("prunes", "alpha"), [(False, 32), (True, 32), (False, 0)])
def test_it_packs_to_the_update_that_peft_merges(tmp_path, prunes, alpha):
    expected = train(tmp_path / "adapter", prunes, lora_alpha=alpha)
    saved = load_file(tmp_path / "adapter/adapter_model.safetensors")
    ranks = {len(tensor) for name, tensor in saved.items() if name.endswith("lora_E")}
    assert (0 in ranks and len(ranks) > 2) if prunes else ranks == {6}
    pack(tmp_path / "adapter", base=speech.save_whisper(tmp_path / "base"), out=tmp_path / "packed")
    assert_close(read_updates(tmp_path / "packed"), expected)


def test_alpha_is_overridden_and_damage_is_named(tmp_path):
    folder, out = tmp_path / "adapter", tmp_path / "packed"
    expected = train(folder, False, lora_alpha=32)
    pack(folder, alpha=8, out=out)
    assert_close(read_updates(out), {name: update / 4 for name, update in expected.items()})

    tensors = load_file(folder / "adapter_model.safetensors")
    name = next(name for name in tensors if name.endswith("lora_E"))
    save_file(tensors | {name: tensors[name][:5].clone()}, folder / "adapter_model.safetensors")
    with pytest.raises(InputError, match="lora_E should have 6 values"):
        pack(folder, out=out)
    (folder / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "r": 6, "lora_alpha": 32}))
    with pytest.raises(InputError, match="is AdaLoRA's"):
        pack(folder, out=out)
