"""What `build` and `pack` print about an adapter."""

from ..adapters.source import PackedAdapter


def print_packed(adapter: PackedAdapter) -> None:
    blocks = f" in {adapter.blocks} blocks" if adapter.blocks > 1 else ""
    cut = f" ({adapter.cut_error:.2%} from the rank cut)" if adapter.cut_error else ""
    if adapter.layers:
        print(
            f"{adapter.name}: {adapter.layers} layers, rank {adapter.rank}{blocks}, error {adapter.error:.2%}{cut}. "
            f"The worst layer is {adapter.worst_layer}, at {adapter.worst_error:.2%}."
        )
    if adapter.also:
        print(f"{adapter.name}: {adapter.also}.")
