"""Which matrices calibration gives a finer scheme."""

from collections.abc import Mapping

FINER_SHARE = 0.22
"""The most of a model's weights that may move. From int4 to int6, that adds a tenth to their size."""


def most_sensitive(losses: Mapping[str, float], sizes: Mapping[str, int]) -> set[str]:
    """Those that cause the most loss for their size, and more than the average does."""
    total = sum(sizes[name] for name in losses)
    chosen, room, average = set(), FINER_SHARE * total, sum(losses.values()) / (total or 1)
    for name in sorted(losses, key=lambda name: -losses[name] / sizes[name]):
        if sizes[name] <= room and losses[name] > average * sizes[name]:
            chosen.add(name)
            room -= sizes[name]
    return chosen
