"""Prints a table for each task that is named, or for all."""

import argparse

import torch

from . import chat, pictures, speech

PARTS = {"chat": chat.main, "pictures": pictures.main, "speech": speech.main}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", choices=PARTS, action="append")
with torch.no_grad():
    for name in parser.parse_args().only or PARTS:
        PARTS[name]()
