"""A tokenizer.model as the byte-pair encoding that transformers makes of it."""

from importlib import import_module
from typing import Any

from ..support.errors import InputError, damage_explained
from ..support.failed_downloads import refuse_failed_download
from ..support.files import Files

MODEL_FILE = "tokenizer.model"


def read_sentencepiece(files: Files, *, by_score: bool = False) -> dict[str, Any]:
    """The `model` and `added_tokens` of a tokenizer.json. Llama's class ranks merges by id, and not by score."""
    path, label = files.path(MODEL_FILE), files.label(MODEL_FILE)
    refuse_failed_download(path, label)
    # Imported here because it is slow to load, and rarely needed.
    schema = import_module("sentencepiece.sentencepiece_model_pb2")
    with damage_explained(label, "SentencePiece"):
        saved = schema.ModelProto.FromString(path.read_bytes())
    if saved.trainer_spec.model_type != schema.TrainerSpec.BPE:
        raise InputError(f"{label} is not a byte-pair model, which is the only kind implemented.")

    ids = {entry.piece: number for number, entry in enumerate(saved.pieces)}
    ranked = sorted(ids, key=lambda piece: -saved.pieces[ids[piece]].score) if by_score else ids
    splits = ((piece[:cut], piece[cut:]) for piece in ranked for cut in range(1, len(piece)))
    # A merge ranks where its result does.
    merges = [[left, right] for left, right in splits if left in ids and right in ids]
    kinds = schema.ModelProto.SentencePiece
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    added = [
        {"id": ids[entry.piece], "content": entry.piece, **flags, "special": entry.type == kinds.CONTROL}
        for entry in saved.pieces
        if entry.type in (kinds.CONTROL, kinds.USER_DEFINED)
    ]
    return {"model": {"vocab": ids, "merges": merges}, "added_tokens": added}
