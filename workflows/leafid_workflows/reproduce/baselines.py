"""The growing CNN paper's baselines: colour and gradient histograms under a support vector machine."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import SVC

from leafid.bench.measure import camera_frames
from leafid.bench.timing import interleaved_ms
from leafid.inputs.collection import Row
from leafid.inputs.frames import Pixels, RgbFrame
from leafid.inputs.pictures import read_picture
from leafid.model.locate import Cropper
from leafid_trainer.architectures.paper import PaperGcnn
from leafid_trainer.networks.graph import Array
from leafid_trainer.weights import shipped_locator

_SIDE = 128
_DIRECTIONS = 9
_FINEST_GRID = 8


def _rooted(histogram: Array) -> Array:
    """Distances between rooted shares are Hellinger's, which suit histograms."""
    return np.asarray(np.sqrt(histogram.ravel() / max(histogram.sum(), 1e-9)), np.float32)


def hsv(crop: Pixels) -> Array:
    """A joint histogram of hue, saturation and value."""
    return _rooted(
        cv2.calcHist([cv2.cvtColor(crop, cv2.COLOR_RGB2HSV)], [0, 1, 2], None, [18, 6, 6], [0, 180, 0, 256, 0, 256])
    )


def phog(crop: Pixels) -> Array:
    """Histograms of gradient direction on grids of 1, 2, 4 and 8 cells a side."""
    grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
    strength, angle = cv2.cartToPolar(cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1))
    row, column = np.indices(grey.shape) * _FINEST_GRID // len(grey)
    bins = (row * _FINEST_GRID + column) * _DIRECTIONS + (angle * (_DIRECTIONS / np.pi)).astype(int) % _DIRECTIONS
    finest = np.bincount(bins.ravel(), strength.ravel(), _FINEST_GRID**2 * _DIRECTIONS)
    levels = [finest.reshape(n, _FINEST_GRID // n, n, _FINEST_GRID // n, -1).sum(axis=(1, 3)) for n in (1, 2, 4, 8)]
    return _rooted(np.concatenate([level.ravel() for level in levels]))


DESCRIPTORS: dict[str, Callable[[Pixels], Array]] = {
    "HSV+SVM": hsv,
    "PHOG+SVM": phog,
    "HSV+PHOG+SVM": lambda crop: np.concatenate([hsv(crop), phog(crop)]),
}


def score_baselines(training: Sequence[Row], test: Sequence[Row], seeds: int) -> dict[str, tuple[list[float], float]]:
    """For each baseline: test accuracy by seed, and median ms a frame. They get the same crops as the networks."""
    cropper = Cropper(_SIDE, shipped_locator(), PaperGcnn.crop_rule)
    crops = {row: cropper(RgbFrame(read_picture(row.path).rgb))[0] for row in (*training, *test)}

    def identify(svm: Any, describe: Callable[[Pixels], Array], frame: Pixels) -> object:
        return svm.predict([describe(cropper(RgbFrame(frame))[0])])

    results = {}
    for name, describe in DESCRIPTORS.items():
        learned, tested = (
            ([describe(crops[row]) for row in rows], [row.label for row in rows]) for rows in (training, test)
        )
        folds = [StratifiedKFold(3, shuffle=True, random_state=seed) for seed in range(seeds)]
        searches = [GridSearchCV(SVC(), {"C": [3, 30, 300]}, cv=each).fit(*learned) for each in folds]
        (times,) = interleaved_ms([(partial(identify, searches[0].best_estimator_, describe), camera_frames(test))], 3)
        results[name] = [float(search.score(*tested)) for search in searches], float(np.median(times))
    return results
