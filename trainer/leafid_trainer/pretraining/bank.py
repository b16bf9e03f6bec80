"""Makes the shipped bank: what the shipped stages and the teacher see in leaves of many species."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from sklearn.linear_model import Ridge
from tqdm import tqdm

from leafid.augment.copies import Copier, Cropping
from leafid.augment.scenes import Scene
from leafid.inputs.frames import Pixels
from leafid.learning.space import copy_weights, leading_directions
from leafid.model.locate import LEAF_RULE
from leafid.model.runtime import Network
from leafid.parallel import in_parallel, per_thread
from leafid_trainer.architectures.gcnn import Gcnn
from leafid_trainer.learning.feature_cache import forward_pass
from leafid_trainer.networks.graph import PIXELS, Array, all_nodes, pack_arrays
from leafid_trainer.options import Options
from leafid_trainer.pretraining.pool import Specimen
from leafid_trainer.teacher.dinov2 import INPUT_SIDE
from leafid_trainer.teacher.features import NAME as TEACHER
from leafid_trainer.weights import shipped_locator

# The teacher is slow, and sees fewer.
_PICTURES, _COPIES, _TEACHER_PICTURES, _TEACHER_COPIES = 24, 5, 8, 3
_KEPT_LEAVES = 186
_RANK, _TEACHER_RANK = 256, 96
_RIDGE_PENALTY = 100
_WHITENING_FLOOR = 0.1
_DISTURBED_DIRECTIONS = 64


def make_bank(specimens: Sequence[Specimen], photos: Sequence[Pixels], teacher: bytes) -> bytes:
    gcnn, network = Gcnn(Options("gcnn")), per_thread(lambda: Network(teacher))
    cropping, branches = Cropping(gcnn.input_side, shipped_locator(), LEAF_RULE, True, 0), gcnn.shipped()

    def crops(count: int, copies: int, side: int) -> tuple[Array, list[Pixels]]:
        leaves, copier = _some_of_each(specimens, count), Copier(replace(cropping, side=side), Scene(photos=photos))
        made = in_parallel(
            lambda n: copier.copies(copier.original(leaves[n].picture, leaves[n].mask), n, range(copies)),
            range(len(leaves)),
        )
        return np.unique([leaf.label for leaf in leaves], return_inverse=True)[1], list(chain.from_iterable(made))

    labels, pixels = crops(_PICTURES, _COPIES, cropping.side)
    names = [branch.output for branch in branches]
    seen = zip(*forward_pass(all_nodes(branches), {PIXELS: pixels[0].shape}, names)([p] for p in pixels), strict=True)
    maps = {name: np.stack(each).reshape(len(labels), _COPIES, -1) for name, each in zip(names, seen, strict=True)}
    arrays = _summary(maps, labels, _RANK)
    disturbance = _disturbance(np.concatenate(list(maps.values()), axis=-1), labels).ravel()
    for depth in range(1, len(gcnn.leaf_stages) + 1):
        features = np.concatenate([maps[name] for name in names[:depth]], axis=-1).reshape(len(disturbance), -1)
        spread = features.std(axis=0) + 1e-3
        fitted = Ridge(_RIDGE_PENALTY).fit(features / spread, disturbance)
        arrays[f"disturbance/{depth}"] = np.append(fitted.coef_ / spread, fitted.intercept_).astype(np.float32)

    labels, pixels = crops(_TEACHER_PICTURES, _TEACHER_COPIES, INPUT_SIDE)
    outputs = tqdm(in_parallel(lambda crop: network()(crop), pixels), "Asking the teacher", len(pixels), disable=None)
    taught = np.stack(list(outputs)).reshape(len(labels), _TEACHER_COPIES, -1)
    return pack_arrays(arrays | _summary({TEACHER: taught}, labels, _TEACHER_RANK))


def _some_of_each(specimens: Sequence[Specimen], count: int) -> list[Specimen]:
    by_species = defaultdict(list)
    for specimen in specimens:
        by_species[specimen.label].append(specimen)
    return [leaf for leaves in by_species.values() for leaf in leaves[:: max(1, len(leaves) // count)][:count]]


def _deviations(features: Array, labels: Array) -> tuple[Array, Array]:
    """Rows D for which DᵀD is the covariance within species, as the discriminant counts it; and the pictures' means."""
    shares = copy_weights(features.shape[1]) / copy_weights(features.shape[1]).sum()
    pictures = np.einsum("pcf,c->pf", features, shares)
    means = np.stack([pictures[labels == each].mean(axis=0) for each in range(labels.max() + 1)])[labels]
    crops = ((features - means[:, None]) * np.sqrt(shares)[:, None]).reshape(-1, features.shape[-1])
    return np.vstack([crops, pictures - means]) / np.sqrt(len(labels)), pictures


def _summary(maps: Mapping[str, Array], labels: Array, rank: int) -> dict[str, Array]:
    features = np.concatenate(list(maps.values()), axis=-1)
    deviations = _deviations(features, labels)[0]
    spread = np.linalg.norm(deviations, axis=0) + 1e-3
    directions = leading_directions(deviations / spread, rank)
    parts = {
        "variation": (directions * np.linalg.norm(deviations / spread @ directions, axis=0)).T * spread,
        "others": features[np.unique(np.linspace(0, len(features) - 1, _KEPT_LEAVES).astype(int)), 0],
    }
    ends = np.cumsum([each.shape[-1] for each in maps.values()])[:-1]
    return {
        f"{part}/{name}": np.ascontiguousarray(columns, np.float16)
        for part, rows in parts.items()
        for name, columns in zip(maps, np.split(rows, ends, axis=1), strict=True)
    }


def _disturbance(features: Array, labels: Array) -> Array:
    """How far each copy has turned away from its picture as it is, as 1 - cosine, where the species differ."""
    deviations, pictures = _deviations(features, labels)
    within = deviations.T @ deviations
    root = np.linalg.cholesky(within + _WHITENING_FLOOR * np.diag(np.diag(within) + 0.01 * np.diag(within).mean()))
    whitening, centre = np.linalg.inv(root).T, pictures.mean(axis=0)
    points = (features - centre) @ (
        whitening @ leading_directions((pictures - centre) @ whitening, _DISTURBED_DIRECTIONS)
    )
    points /= np.linalg.norm(points, axis=-1, keepdims=True)
    return np.asarray(1 - (points * points[:, :1]).sum(axis=-1))
