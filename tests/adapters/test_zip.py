"""An adapter in a zip, as trainers' sites and our own page save them."""

import shutil
import zipfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support.zoo import contents
from webpack_lora import pack


def zipped(name, files):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, data in files.items():
            archive.writestr(path, data)
    return Path(name)


@pytest.mark.parametrize("folder", ["", "./", "tone/", "runs\\tone\\"])
def test_a_zip_gives_what_its_folder_gives(cli, zoo, folder):
    files = {folder + path.name: path.read_bytes() for path in zoo.tone.iterdir()}
    strays = ("__MACOSX/._adapter_model.safetensors", ".DS_Store", "../out.safetensors", "/top.safetensors", "C:/x.bin")
    cli("pack", zipped("tone.ZIP", files | dict.fromkeys(strays, b"stray")), "--out", "packed").succeeded()
    assert contents(Path("packed")) == contents(pack(zoo.tone, out="plain").out)


def test_a_pytorch_file_named_zip_is_still_one(cli, zoo):
    torch.save(load_file(zoo.style / "pytorch_lora_weights.safetensors"), "style.zip")
    cli("pack", "style.zip", "--out", "packed").succeeded()


def test_what_is_wrong_with_a_zip_is_named(cli, zoo):
    whole = Path(shutil.make_archive("tone", "zip", zoo.tone)).read_bytes()
    Path("cut.zip").write_bytes(whole[:-100])
    cli("pack", "cut.zip", "--out", "no").refused("cut.zip", "damaged or cut off")
    middle = len(whole) // 2
    Path("flipped.zip").write_bytes(whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :])
    cli("pack", "flipped.zip", "--out", "no").refused("flipped.zip", "damaged")
    cli("pack", zipped("photos.zip", {"a.jpg": b"1"}), "--out", "no").refused("photos.zip holds no adapter")
    cli("pack", zipped("vast.zip", {"a.bin": bytes(2**25)}), "--out", "no").refused("vast.zip/a.bin", "100 times")
    cli("pack", "some/where.zip", "--out", "no").refused("does not exist")
