import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from leafid import Identifier, PictureError
from leafid.bench.synthetic import draw_leaf
from leafid.inputs.folders import find_pictures
from leafid.inputs.pictures import read_picture
from leafid.model.result import DEFAULT_MIN_SCORE
from tests.helpers import jpeg

LEAF = draw_leaf(0, 0, (320, 240))


def distance(path, expected=LEAF):
    return np.abs(read_picture(path).rgb.astype(int) - expected).mean()


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.jpg", "CMYK"), ("a.png", "P"), ("a.webp", "RGB"), ("a.heic", "RGB"), ("a.avif", "RGB"), ("é 葉.TIF", "RGB")],
)
def test_formats_give_the_same_picture(tmp_path, name, mode):
    Image.fromarray(LEAF).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name)
    assert distance(tmp_path / name) < 3


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(LEAF)).save(tmp_path / "a.jpg", exif=exif)
    assert distance(tmp_path / "a.jpg") < 3


def test_sixteen_bit_grey_is_scaled(tmp_path):
    Image.fromarray(LEAF[..., 1].astype(np.uint16) * 257).save(tmp_path / "a.png")
    assert distance(tmp_path / "a.png", LEAF[..., 1:2]) == 0


def test_transparency_becomes_white(tmp_path):
    Image.new("RGBA", (8, 8), (0, 0, 0, 0)).save(tmp_path / "a.png")
    assert distance(tmp_path / "a.png", 255) == 0


@pytest.mark.parametrize("content", [b"", b"<html>", jpeg(LEAF)[:3000]], ids=["empty", "page", "cut short"])
def test_broken_files_are_named(tmp_path, content):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(PictureError, match=r"bad\.jpg"):
        read_picture(tmp_path / "bad.jpg")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("side", "cause"), [(14_300, "damaged"), (16_000, "250 megapixels"), (90_000, "250 megapixels")]
)
def test_the_pixel_limit_is_checked_from_the_header(tmp_path, side, cause):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0)
    (tmp_path / "a.png").write_bytes(
        b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"
    )
    with pytest.raises(PictureError, match=cause):
        read_picture(tmp_path / "a.png")


def test_a_large_photo_is_reduced_and_its_box_is_in_its_own_pixels(tmp_path, model):
    large = draw_leaf(0, 0, (4000, 3000))
    (tmp_path / "a.jpg").write_bytes(jpeg(large))
    identifier = Identifier(model)
    assert read_picture(tmp_path / "a.jpg").rgb.shape == (750, 1000, 3)
    centres = [
        np.mean(result.box, axis=0)
        for result in (identifier.identify_file(tmp_path / "a.jpg"), identifier.identify(large))
    ]
    assert centres[0] == pytest.approx(centres[1], abs=40)


def test_clutter_is_passed_over(tmp_path):
    for name in ("a.JPG", "._a.JPG", ".DS_Store", "Thumbs.db", "__MACOSX/b.jpg", "more/c.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [path.name for path in find_pictures(tmp_path)] == ["a.JPG", "c.png"]


def test_every_odd_image_gives_the_answer_of_its_reference(data):
    # Every picture must get its reference's name, also where the score lies at the threshold for "unknown".
    identifier, folder = Identifier(min_score=0), data / "odd-images" / "readable"
    default = Identifier()
    for path in folder.iterdir():
        reference = folder / ("grey.jpg" if "grey" in path.name else "reference.jpg")
        found, expected = identifier.identify_file(path), identifier.identify_file(reference)
        assert found.label == expected.label, path.name
        if abs(expected.candidates[0].score - DEFAULT_MIN_SCORE) > 0.02:
            assert default.identify_file(path).label == default.identify_file(reference).label, path.name
        # Two species may tie, and then swap places.
        assert found.scores[expected.candidates[0].label] > found.candidates[0].score - 0.02, path.name


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_mistyped_exif_tag_does_not_stop_the_rotation(tmp_path, orientation):
    # The resolution should be a fraction, and is text.
    entries = struct.pack("<HHIHH", 0x0112, 3, 1, orientation, 0) + struct.pack("<HHI4s", 0x011A, 2, 4, b"abc\0")
    Image.fromarray(LEAF).save(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\x02\0" + entries + bytes(4))
    (sound := Image.Exif())[0x0112] = orientation
    Image.fromarray(LEAF).save(tmp_path / "b.jpg", exif=sound)
    assert distance(tmp_path / "a.jpg", np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "b.jpg")))) == 0


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_more(tmp_path, options):
    Image.fromarray(LEAF).save(tmp_path / "a.jpg", **options)
    content, whole = (tmp_path / "a.jpg").read_bytes(), read_picture(tmp_path / "a.jpg").rgb
    (tmp_path / "a.jpg").write_bytes(content[:-2])
    assert distance(tmp_path / "a.jpg", whole) == 0
    for length in (len(content) * 2 // 3, *filter(lambda at: at > 0, [content.rfind(b"\xff\xd3")])):
        (tmp_path / "a.jpg").write_bytes(content[:length])
        with pytest.raises(PictureError, match="truncated"):
            read_picture(tmp_path / "a.jpg")


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("float.tif", np.float32(LEAF[..., 1] / 255)),
        ("wide.tif", np.int32(LEAF[..., 1])),
        ("grey.png", np.uint16(LEAF[..., 1]) * 16),
        ("colour.png", np.uint16(LEAF) * 16),
    ],
)
def test_pixels_that_would_turn_black_are_refused(tmp_path, name, pixels):
    cv2.imwrite(str(tmp_path / name), pixels)
    with pytest.raises(PictureError, match="save it with 8 bits"):
        read_picture(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "exif", "seconds"),
    [
        ("a.jpg", "2024:05:01 10:30:12", 1714559412),
        ("IMG_20240501_103012.jpg", "0000:00:00 00:00:00", 1714559412),
        ("WhatsApp Image 2024-05-01 at 10.30.12.jpg", None, 1714559412),
        ("20249999_103012.jpg", None, None),
    ],
)
def test_the_time_of_capture_comes_from_exif_or_the_name(tmp_path, name, exif, seconds):
    tags = Image.Exif()
    if exif:
        tags[0x8769] = {0x9003: exif}
    Image.new("RGB", (9, 9)).save(tmp_path / name, exif=tags)
    assert read_picture(tmp_path / name).taken == seconds
