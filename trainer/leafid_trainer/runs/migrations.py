"""Brings the records of older runs up to date as they are read. The files themselves never change."""

from typing import Any

import numpy as np

from leafid.learning.metrics import accuracy_interval
from leafid_trainer.data.split import fairest
from leafid_trainer.options import DEFAULT_TEACHER


def manifest_from_version_1(manifest: dict[str, Any]) -> None:
    """It had no teacher, and its default architecture had only shipped branches."""
    options = manifest["options"]
    shipped = options["architecture"] == "gcnn"
    options |= {"teacher": DEFAULT_TEACHER if shipped or options["architecture"] == "tree" else None, "effort": 1.0}
    if shipped:
        # It took these settings without using them.
        for name in ("stall_speed", "patience", "max_steps"):
            options["tuning"].pop(name, None)
    for rung in manifest["rungs"]:
        rung |= {"kind": "shipped" if shipped else "learned", "cross_validated_top1": None, "refuses_others": None}
    top1, count = manifest["rungs"][-1]["validation_top1"], manifest["pictures"]["judged"]
    figures = {"top1": top1, "interval": accuracy_interval(top1, count), "pictures": count}
    manifest["estimate"] = figures | {"cross_validated": False, "knows_plants": False}
    manifest["pictures"]["unlabelled"] = 0
    manifest |= {"leaked": [], "origins": {}, "told_by_background": []}


def split_from_version_1(pictures: list[dict[str, Any]], single_group_species: list[str]) -> None:
    """It did not record which validation pictures count for the estimate."""
    validation = np.array([picture["role"] == "validation" for picture in pictures])
    scored = fairest(validation, np.isin([picture["label"] for picture in pictures], single_group_species))
    for picture, counts in zip(pictures, scored.tolist(), strict=True):
        picture |= {"collection": "", "scored": counts}
