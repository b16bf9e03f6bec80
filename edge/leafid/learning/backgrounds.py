"""Finds species that could be told by what their leaves lay on."""

from collections.abc import Sequence

import cv2
import numpy as np

from leafid.inputs.frames import Pixels
from leafid.learning import Array
from leafid.messages import listed

_SIDE, _RIM = 48, 5
# A difference that shows at a glance, in CIE L*a*b*; light varies more than colour, so it counts half.
_PLAIN_DIFFERENCE, _WEIGHTS = 7.0, (0.5, 1, 1)
_TOLD_SHARE = 0.75


def rim_colours(picture: Pixels) -> Array:
    """The median colour of a picture's rim, and how much it varies."""
    small = cv2.resize(picture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    rim = np.pad(np.zeros((_SIDE - 2 * _RIM,) * 2, bool), _RIM, constant_values=True)
    low, middle, high = np.quantile(cv2.cvtColor(small, cv2.COLOR_RGB2Lab)[rim] * _WEIGHTS, (0.25, 0.5, 0.75), axis=0)
    return np.append(middle, high - low).astype(np.float32)


def told_by_background(rims: Sequence[Array], labels: Sequence[str]) -> list[str]:
    """The species for most of whose pictures a like background is found in their own species alone."""
    colours, names, told = np.array(rims), np.array(labels), []
    for label in sorted(set(labels)):
        own = names == label
        if own.sum() > 1 and not own.all():
            distances = np.linalg.norm(colours[own, None] - colours, axis=-1)
            nearest_own, nearest_other = np.sort(distances[:, own])[:, 1], distances[:, ~own].min(axis=1)
            if np.mean(nearest_other > np.maximum(_PLAIN_DIFFERENCE, 2 * nearest_own)) >= _TOLD_SHARE:
                told.append(label)
    return told


def background_caution(species: Sequence[str]) -> str:
    return (
        f"{listed(species)} can be told by the background alone, which flatters the estimate: "
        "photograph all species on the same surfaces"
    )
