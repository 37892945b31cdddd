"""`webpack-lora models`."""

import json

from .flags import JsonOption


def models(as_json: JsonOption = False) -> None:
    """List the families of base models that run, with examples and the weights that a visitor downloads first."""
    from ..families.catalogue import catalogue, table

    if as_json:
        print(json.dumps({"families": catalogue()}, indent=2))
        return
    rows = table()
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
