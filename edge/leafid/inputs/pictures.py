"""The one picture reader, shared by training and the device."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from leafid.errors import PictureError

MAX_PIXELS = 250_000_000
# A leaf that spans a fifth of this still fills the network's input without enlargement.
WORKING_SIDE = 1000
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".heic", ".heif", ".avif", ".tif", ".tiff", ".bmp", ".gif"}
)
# Naming the formats keeps Pillow from handing a mislabelled file to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF")

pillow_heif.register_heif_opener()
# Pillow's own limit refuses a 200-megapixel phone's photos.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS


@dataclass(frozen=True)
class Picture:
    """An upright RGB picture, reduced where the file is larger than identification needs."""

    rgb: NDArray[np.uint8]
    reduction: float
    """The file's pixels for each pixel of `rgb`, along a side."""


def read_picture(path: str | Path) -> Picture:
    """Decode a whole picture file, or raise `PictureError`."""
    too_large = f"{path}: over the limit of {MAX_PIXELS // 10**6} megapixels; save it smaller"
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise PictureError(too_large)
            full_side = max(image.size)
            wanted = [max(1, side * WORKING_SIDE // full_side) for side in image.size]
            image.draft("RGB", (wanted[0], wanted[1]))
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            rgb = _on_white(image)
    except Image.DecompressionBombError as error:
        raise PictureError(too_large) from error
    except UnidentifiedImageError as error:
        raise PictureError(f"{path}: not a picture (JPEG, PNG, WebP, HEIC, AVIF, TIFF, BMP or GIF)") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or f"damaged picture ({' '.join(str(error).split())})"
        raise PictureError(f"{path}: {reason}") from error
    if (factor := max(rgb.size) // WORKING_SIDE) > 1:
        rgb = rgb.reduce(factor)
    return Picture(np.asarray(rgb), full_side / max(rgb.size))


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow clips 16-bit grey to 255 instead of scaling it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def is_clutter(name: str) -> bool:
    """Whether an operating system or archiver, not the user, made this file or folder."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def find_pictures(folder: Path) -> list[Path]:
    """Every picture file in and below a folder, in name order."""
    found: list[Path] = []
    for entry in sorted(folder.iterdir()):
        if is_clutter(entry.name):
            continue
        if entry.is_dir():
            found += find_pictures(entry)
        elif entry.suffix.lower() in SUFFIXES:
            found.append(entry)
    return found
