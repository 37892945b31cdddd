"""Pictures and their captions, as people save them."""

import numpy as np
import pytest
from PIL import Image, ImageCms
from support.pictures import noise
from webpack_lora import InputError
from webpack_lora.tasks.harness import PageError
from webpack_lora.tasks.text_to_image.references import read_picture
from webpack_lora.tasks.text_to_image.training import TRAINING


def as_bytes(files):
    return {name: list(text.encode()) for name, text in files.items()}


@pytest.fixture
def captions(units):
    return lambda files, caption=None: dict(units("picturesIn", {"files": as_bytes(files), "caption": caption}))


def test_pictures_find_their_captions(captions):
    listed = '\ufeff{"file_name": "more\\\\c.webp", "Caption": "third"}\r\n'
    files = {"a.PNG": "", "A.txt": "\ufefffirst\r\n", "b.jpg": "", "b.jpg.txt": "second", "._a.PNG": "", "notes.md": ""}
    files |= {"set/metadata.jsonl": listed, "set/more/c.webp": ""}
    assert captions(files) == {"a.PNG": "first", "b.jpg": "second", "set/more/c.webp": "third"}
    assert captions(files | {"d.png": ""}, "any")["d.png"] == "any"
    with pytest.raises(PageError, match=r"d\.png has no caption\. Write one in d\.txt"):
        captions(files | {"d.png": ""})
    with pytest.raises(PageError, match=r"metadata\.jsonl, line 1: there is no picture named more"):
        captions({"metadata.jsonl": listed})
    with pytest.raises(PageError, match="from 1 to 100 pictures, not 101"):
        captions({f"{i}.png": "" for i in range(101)}, "any")


def test_captions_with_no_pictures_are_sent_back_for_them(captions):
    with pytest.raises(PageError, match=r"not 0\. Give the pictures and their captions together"):
        captions({"a.txt": "first"})


def test_the_command_and_the_page_take_the_same_kinds_of_file(captions, tmp_path):
    files = {"a.jfif": "", "a.caption": "first", "b.heif": "", "b.txt": "second", "c.JXL": "", "c.CAPTION": "third"}
    for name in files:
        (tmp_path / name).touch()
    assert TRAINING.files(tmp_path).keys() == files.keys()
    assert captions(files) == {"a.jfif": "first", "b.heif": "second", "c.JXL": "third"}
    assert captions(files | {"b.png": ""}) == {"a.jfif": "first", "b.png": "second", "c.JXL": "third"}
    with pytest.raises(PageError, match="Unpack the zip"):
        captions({"set.zip": ""})


def test_a_blank_caption_gives_way_to_any_other(captions):
    files = {"metadata.csv": "file_name,text,caption\na.png,,own\nb.png,,\n", "a.png": "", "b.png": ""}
    assert captions(files | {"c.png": "", "c.txt": "\n"}, "any") == {"a.png": "own", "b.png": "any", "c.png": "any"}
    assert captions(files) == {"a.png": "own", "b.png": ""}


def test_a_list_in_both_formats_counts_once_and_several_folders_are_named(units):
    files = {"metadata.csv": "file_name,text\na.png,a", "metadata.jsonl": '{"file_name": "a.png", "text": "a"}'}
    assert units("picturesIn", {"files": as_bytes(files | {"a.png": ""})}) == [["a.png", "a"]]
    assert units("folderNotes", {"files": as_bytes({"train/a.png": "", "train/b.png": ""})}) == []
    [note] = units("folderNotes", {"files": as_bytes({"train/a.png": "", "test/b.png": ""})})
    assert note.endswith("alike: test/, train/.")


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
RED_FOR_GREEN = SRGB.replace(b"rXYZ", b"____").replace(b"gXYZ", b"rXYZ").replace(b"____", b"gXYZ")
COLOURS = np.asarray(noise(64, 72))
GREYS = COLOURS[..., :1].repeat(3, axis=2)
# It says that the picture lies on its side, and gives the camera's make, which is text, as a fraction.
MISTYPED_EXIF = b"Exif\0\0MM\0*" + bytes.fromhex(
    "00000008 0002 010f 0005 00000001 00000026 0112 0003 00000001 00060000 00000000 00000001 00000002"
)
PICTURES = {
    "a colour profile": (COLOURS[..., [1, 0, 2]], {"icc_profile": RED_FOR_GREEN}, COLOURS),
    "a damaged profile": (COLOURS, {"icc_profile": SRGB[:99]}, COLOURS),
    "16 bits of grey": (GREYS[..., 0] * np.uint16(257), {}, GREYS),
    "a transparent grey": (GREYS[..., 0] * np.uint16(257), {"transparency": 0}, np.where(GREYS == 0, 255, GREYS)),
    "damaged EXIF": (COLOURS, {"exif": b"Exif\0\0not a TIFF header"}, COLOURS),
    "mistyped EXIF": (np.rot90(COLOURS), {"exif": MISTYPED_EXIF}, COLOURS),
}


@pytest.mark.parametrize("kind", PICTURES)
def test_the_command_and_the_browser_see_the_same_picture(units, tmp_path, kind):
    stored, options, expected = PICTURES[kind]
    Image.fromarray(stored).save(path := tmp_path / "a.png", **options)
    in_browser = np.reshape(units("pixelsIn", {"files": {"a.png": list(path.read_bytes())}}), expected.shape)
    for seen in (np.asarray(read_picture(path), int), in_browser):
        assert abs(seen - expected).max() <= 1


def test_a_picture_that_is_cut_short_or_never_arrived_is_refused(tmp_path):
    noise(64, 64).save(path := tmp_path / "a.avif")
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match="cannot be read as a picture"):
        read_picture(path)
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match="Git LFS pointer"):
        read_picture(path)
