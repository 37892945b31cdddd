"""The table of models that run."""

import json
import re
from pathlib import Path

import pytest
from webpack_lora.families.catalogue import EXAMPLES
from webpack_lora.families.opening import open_base
from webpack_lora.families.registry import FAMILIES, family_of
from webpack_lora.formats.on_demand import part_of
from webpack_lora.formats.tensor import Tensor
from webpack_lora.formats.web_weights import Contents
from webpack_lora.sources.source import open_source

from bench.configs import MODELS, write_configs

README = Path(__file__).parents[2] / "README.md"


def test_the_command_and_the_readme_have_one_table(cli):
    printed = [re.split(r" {2,}", line) for line in cli("models").succeeded().out.splitlines()]
    heading, *rows = (f"| {' | '.join(row)} |" for row in printed)
    assert "\n".join([heading, "|---" * len(printed[0]) + "|", *rows]) + "\n\n" in README.read_text("utf-8")


def test_every_family_has_an_example(cli):
    families = json.loads(cli("models", "--json").succeeded().out)["families"]
    assert [each["family"] for each in families if each["examples"]] == [n for each in FAMILIES for n in each.labels]
    assert sum(len(each["examples"]) for each in families) == len(EXAMPLES)


@pytest.mark.parametrize("name", ["gpt2", "SmolLM2-135M-Instruct", "whisper-tiny"])
def test_the_sizes_are_those_of_the_published_configs(name):
    [example] = [each for each in EXAMPLES if each.repository.endswith(name)]
    for quant, size in example.download_bytes().items():
        base = open_base(open_source(example.repository), {"quant": quant})
        assert example.family in family_of(base.architecture).labels
        assert abs(base.packed_bytes - size) < 10**6


@pytest.mark.parametrize("name", ["klein-4B", "Z-Image-Turbo"])
def test_a_picture_models_sizes_leave_out_its_parts_on_demand(name, tmp_path):
    [example] = [each for each in EXAMPLES if each.repository.endswith(name)]
    for quant, size in example.download_bytes().items():
        base = open_base(open_source(write_configs(tmp_path, MODELS[name])), {"quant": quant})
        # The published VAEs are bfloat16.
        tensors = {key: Tensor(key, "", shape, "BF16", None) for key, shape in base.shapes.items()}
        lean = Contents(tensors, base.schemes, {}, {}, base.architecture.format_version).version == 3
        first = [each for key, each in tensors.items() if not part_of(key, base.architecture.on_demand)]
        widths = {key: scheme.bytes_per_weight for key, scheme in base.schemes.items()}
        total = sum(each.size * widths.get(each.name, 2 if lean and len(each.shape) == 4 else 4) for each in first)
        assert abs(total - size) < 10**6
