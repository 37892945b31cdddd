"""The table of models that run."""

import json
import re
from pathlib import Path

import pytest
from webpack_lora.families.catalogue import EXAMPLES
from webpack_lora.families.opening import open_base
from webpack_lora.families.registry import FAMILIES, family_of
from webpack_lora.sources.source import open_source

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
