"""The one picture reader, shared by training and the device."""

import importlib.util
import io
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from leafid.errors import PictureError
from leafid.inputs.frames import Photo

MAX_PIXELS = 250_000_000
# A leaf that spans a fifth of this still fills the network's input without enlargement.
WORKING_SIDE = 1000
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".heic", ".heif", ".avif", ".tif", ".tiff", ".bmp", ".gif"}
)
ARCHIVE_SUFFIXES = frozenset({".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar"})
# Naming the formats keeps Pillow from handing a mislabelled file to Ghostscript.
_FORMATS: tuple[str, ...] = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF")
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_JPEG_END = b"\xff\xd9"
# Arbitrary data, before and after each of the eight restart markers.
_JPEG_JUNK = b"".join(b"\xa5\x5a" * 8 + bytes([0xFF, 0xD0 + number]) for number in range(8)) + b"\xa5\x5a" * 8
# What is left of 12 bits that were stored as 16.
_BRIGHTEST_OF_12_BITS = 15
# As in IMG_20240501_103012 and "2024-05-01 at 10.30.12". Messengers and resizers drop the EXIF data, but not the name.
_TIME_IN_NAME = re.compile(r"(?<!\d)(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)\D{0,4}(\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)")

# In Termux it must be compiled, which may fail.
if importlib.util.find_spec("pillow_heif"):
    importlib.import_module("pillow_heif").register_heif_opener()
else:
    _FORMATS = tuple(name for name in _FORMATS if name != "HEIF")
# Pillow's own limit refuses a 200-megapixel phone's photos.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS


@dataclass(frozen=True)
class Picture:
    """An upright RGB picture, reduced where the file is larger than identification needs."""

    rgb: NDArray[np.uint8]
    reduction: float
    """The file's pixels for each pixel of `rgb`, along a side."""
    taken: float | None = None
    """The camera's clock in seconds, from the EXIF data or else the file's name."""

    def frame(self) -> Photo:
        return Photo(self.rgb, self.reduction)


class _Refusal(Exception):
    """A sound file that we do not take."""


def archive_advice(path: Path) -> str:
    """What to do with an archive; empty for any other file."""
    return "this is an archive; unpack it, and give the folder" if path.suffix.lower() in ARCHIVE_SUFFIXES else ""


def has_picture_header(path: Path) -> bool:
    """Whether a file starts like a picture, whatever its name."""
    try:
        Image.open(path, formats=_FORMATS).close()
    except UnidentifiedImageError:
        return False
    except Exception:
        # It is a damaged or oversized one, and `read_picture` will say so.
        return True
    return True


def read_picture(path: str | Path, side: int = WORKING_SIDE) -> Picture:
    """Decode a whole picture file, or raise `PictureError`. A larger one is reduced to between one and two `side`s."""
    try:
        try:
            return _decode(Path(path), side)
        except OSError as error:
            if "truncated" in str(error) and (picture := _jpeg_without_end(Path(path).read_bytes(), side)):
                return picture
            raise
    except _Refusal as error:
        raise PictureError(f"{path}: {error}") from error
    except Image.DecompressionBombError as error:
        raise PictureError(f"{path}: over the limit of {MAX_PIXELS // 10**6} megapixels; save it smaller") from error
    except UnidentifiedImageError as error:
        reason = archive_advice(Path(path)) or "not a picture (JPEG, PNG, WebP, HEIC, AVIF, TIFF, BMP or GIF)"
        if "HEIF" not in _FORMATS and Path(path).suffix.lower() in (".heic", ".heif"):
            reason = "HEIC needs pillow-heif, which is not installed; save it as JPEG"
        raise PictureError(f"{path}: {reason}") from error
    except Exception as error:
        # Decoders fail on damaged files with errors of every kind.
        reason = getattr(error, "strerror", None) or f"damaged picture ({' '.join(str(error).split())})"
        raise PictureError(f"{path}: {reason}") from error


def _decode(file: Path | io.BytesIO, side: int) -> Picture:
    with Image.open(file, formats=_FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if image.mode in ("I", "F"):
            raise _Refusal("its pixels are floats or signed or 32-bit numbers, with no set white; save it with 8 bits")
        sixteen_bits = image.mode.startswith("I;16") or any(
            ";16" in str(tile.args) and image.format != "BMP" for tile in image.tile
        )
        full_side = max(image.size)
        wanted = [max(1, length * side // full_side) for length in image.size]
        image.draft("RGB", (wanted[0], wanted[1]))
        image.load()
        rgb, turn, taken = _on_white(image), _TO_UPRIGHT.get(_orientation(image)), _taken(image, file)
    if turn is not None:
        rgb = rgb.transpose(turn)
    if (factor := max(rgb.size) // side) > 1:
        # A power of two, as a JPEG decoder's reduction is, so that the format does not change the size.
        rgb = rgb.reduce(1 << factor.bit_length() - 1)
    pixels = np.asarray(rgb)
    if sixteen_bits and pixels.max() <= _BRIGHTEST_OF_12_BITS:
        raise _Refusal("it uses at most 12 of its 16 bits, and would be taken as black; save it with 8 bits")
    return Picture(pixels, full_side / max(rgb.size), taken)


def _jpeg_without_end(content: bytes, side: int) -> Picture | None:
    """The picture, if only the end marker is missing: then no pixel depends on what is put before that marker."""
    if not content.startswith(b"\xff\xd8"):
        return None
    ended, padded = (_decode(io.BytesIO(content + junk + _JPEG_END), side) for junk in (b"", _JPEG_JUNK))
    return ended if np.array_equal(ended.rgb, padded.rgb) else None


def _orientation(image: Image.Image) -> int:
    # Pillow's exif_transpose writes all tags back, and fails on any that a camera stored with the wrong type.
    with suppress(Exception):
        value = image.getexif()[ExifTags.Base.Orientation]
        return value[0] if isinstance(value, bytes) else int(value)
    return 1


def _taken(image: Image.Image, file: Path | io.BytesIO) -> float | None:
    # A camera without a clock writes zeros or blanks.
    with suppress(Exception):
        text = image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
        return datetime.fromisoformat(text[:19].replace(":", "-", 2)).replace(tzinfo=UTC).timestamp()
    if isinstance(file, Path) and (found := _TIME_IN_NAME.search(file.name)):
        with suppress(ValueError):
            return datetime.fromisoformat("{}{}{}T{}{}{}Z".format(*found.groups())).timestamp()
    return None


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow clips 16-bit grey to 255 instead of scaling it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
