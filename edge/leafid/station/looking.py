"""Runs pictures, and augmented copies of them, through a model's networks."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from leafid.augment.copies import VALIDATION_COPIES, Copier, Cropping, kept_part
from leafid.augment.cutout import cut_out
from leafid.augment.scenes import Scene
from leafid.errors import PictureError
from leafid.inputs.collection import Row
from leafid.inputs.pictures import read_picture
from leafid.learning import Array
from leafid.learning.backgrounds import rim_colours
from leafid.learning.lessons import View
from leafid.learning.space import SpeciesSpace
from leafid.messages import say
from leafid.model.file import ModelFile
from leafid.model.runtime import Network
from leafid.parallel import in_parallel

# Few pictures get more copies each: about so many crops in all. The teacher is slow, and sees fewer.
_CROPS, _MOST_COPIES = 3200, 24
_TEACHER_CROPS, _MOST_TEACHER_COPIES = 200, 4


@dataclass(frozen=True)
class Seen:
    row: Row
    rim: Array | None
    """Its background's colours; None where no leaf stands out from one."""
    views: list[View]
    """One for each stage."""


def look_at(
    rows: Sequence[Row], file: ModelFile, trunks: Sequence[bytes], spaces: Sequence[SpeciesSpace]
) -> list[Seen]:
    """`trunks` give each stage's features. A broken picture is named and left out."""
    stages, networks = file.settings.all_stages, list(map(Network, trunks))
    # The old species cannot be shown on the new ones' desk, so the new ones are taken off it wherever they can be.
    croppings = (Cropping(each.input_side, file.locator, file.settings.crop_rule, True, 0) for each in stages)
    copiers = [Copier(each, Scene(own_sheet_share=0)) for each in croppings]
    copies = np.clip(_CROPS // len(rows), VALIDATION_COPIES, _MOST_COPIES)
    teacher_copies = np.clip(_TEACHER_CROPS // len(rows), 1, _MOST_TEACHER_COPIES)

    def look(row: Row) -> Seen | None:
        try:
            picture = kept_part(read_picture(row.path).rgb, copiers[0].cropper())
        except PictureError as error:
            say(f"Skipped {error}")
            return None
        original, key, views = copiers[0].original(picture, cut_out(picture)), zlib.crc32(picture.tobytes()), []
        off_its_desk = replace(original, lifted=False)
        for stage, copier, network, space in zip(stages, copiers, networks, spaces, strict=True):
            crops = copier.copies(off_its_desk, key, range(teacher_copies if stage.teacher else copies))
            views.append(View.of(np.stack(list(map(network, crops))), space))
        return Seen(row, None if original.mask is None else rim_colours(picture), views)

    looks = tqdm(in_parallel(look, rows), "Looking at pictures", len(rows), leave=False, disable=None)
    return [each for each in looks if each]
