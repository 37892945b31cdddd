"""Tuned models, and what PEFT makes of an adapter that was extracted from one."""

import json

import torch
from peft import PeftModel
from support import models


def merged(network, adapter):
    """With the head untied first, so that a merge changes it and the embedding apart, as the adapter does."""
    head = network.get_output_embeddings()
    head.weight, network.config.tie_word_embeddings = torch.nn.Parameter(head.weight.clone()), False
    return PeftModel.from_pretrained(network, adapter).merge_and_unload().eval()


def save(network, folder="tuned", **options):
    network.save_pretrained(folder, **options)
    models.tokenizer().save_pretrained(folder)
    return folder


def extracted(cli, base, rank=16, tuned="tuned"):
    outcome = cli("extract", tuned, "--base", base, "--rank", rank, "--out", "lora", "--json").succeeded()
    return json.loads(outcome.out) | {"said": outcome.err}


def assert_same_weights(actual, expected, but=()):
    ours, theirs = actual.state_dict(), expected.state_dict()
    assert ours.keys() == theirs.keys()
    assert {name for name in ours if not torch.allclose(ours[name], theirs[name], rtol=0, atol=1e-5)} == set(but)


@torch.no_grad()
def nudge(network, *names, rows=slice(None), size=0.05):
    generator = torch.Generator().manual_seed(len(names))
    for name in names:
        values = network.state_dict()[name][rows]
        values += size * torch.randn(values.shape, generator=generator)
    return network
