"""kohya writes each dot of a name as an underscore. Only the base can say which underscores were dots."""

import pytest
import torch
from support.packed import read_updates
from support.trainers import save
from webpack_lora import build, pack
from webpack_lora.adapters.modules import ModuleNames
from webpack_lora.families.opening import open_base
from webpack_lora.families.registry import NAMING
from webpack_lora.sources.source import open_source


def kohya_file(folder, shapes):
    tensors = {}
    for layer, (outputs, inputs) in shapes.items():
        name = f"lora_unet_{layer.replace('.', '_')}"
        tensors |= {f"{name}.lora_down.weight": torch.ones(2, inputs), f"{name}.lora_up.weight": torch.ones(outputs, 2)}
    return save(folder / "style.safetensors", tensors)


@pytest.mark.parametrize("sharded", [False, True])
def test_a_base_that_does_not_run_still_names_the_layers(tmp_path, sharded):
    # The second and the third have the same words, divided in two ways.
    shapes = dict.fromkeys(["layers.0.mlp_branch.w1", "noise_refiner.1.to.out", "layers.1.attention.to_out.0"], (8, 4))
    weights = {f"{layer}.weight": torch.ones(shape) for layer, shape in shapes.items()}
    save(tmp_path / "base/transformer/part.safetensors", weights, config={})
    (tmp_path / "base/model_index.json").write_text('{"_class_name": "Lumina2Pipeline"}')
    adapter = kohya_file(tmp_path, shapes)

    def layers():
        return read_updates(pack(adapter, base=tmp_path / "base", out=tmp_path / "out").out).keys()

    assert "layers.0.mlp.branch.w1" in layers(), "With no weights to name the layers, the dots are a guess."
    if sharded:
        index = {"weight_map": dict.fromkeys(weights, "part.safetensors")}
        save(tmp_path / "base/transformer/part.safetensors", weights, **{"model.safetensors.index": index})
    else:
        save(tmp_path / "base/transformer/diffusion_pytorch_model.safetensors", weights)
    assert layers() == shapes.keys()


def test_every_layer_of_a_base_that_runs_is_found(zoo, tmp_path):
    base = open_base(open_source(zoo.klein("even")))
    adapter = kohya_file(tmp_path, base.linear_layers())
    site = build(adapter, base=zoo.klein("even"), converter=False, out=tmp_path / "site").out
    assert read_updates(site / "web_weights_style").keys() == base.linear_layers().keys()


def test_the_bases_family_outranks_another_that_uses_the_same_name():
    own = ModuleNames(aliases={"final_layer.linear": "all_final_layer.2-1.linear"})
    assert NAMING.targets("final_layer.linear")[0].layer == "proj_out"
    assert NAMING.for_base([own], []).targets("final_layer.linear")[0].layer == "all_final_layer.2-1.linear"
    assert (
        NAMING.for_base([ModuleNames()], ["final_layer.linear"]).targets("final_layer.linear")[0].layer
        == "final_layer.linear"
    )


def test_a_base_that_does_not_run_changes_no_name_that_has_its_dots():
    naming = NAMING.for_base([], ["layers.0.self_attn.q_proj"])
    assert naming.targets("layers.0.self_attn.q_proj")[0].layer == "model.layers.0.self_attn.q_proj"
