"""What a run says about its collection, as data for `trainer report`."""

import math
from collections import Counter, defaultdict
from typing import Any

from leafid.messages import percent
from leafid_trainer.runs.run import Run

SURE_ENOUGH_TO_DOUBT = 0.8
_MOST_CONFUSIONS = 8
_FEW_PICTURES = 10
_OFTEN_MISNAMED = 0.2
_WIDE_INTERVAL = 0.15


def interval(share: float, count: int) -> tuple[float, float]:
    """Wilson's 95 % interval."""
    squared = 1.96**2
    middle, reach = (
        share + squared / (2 * count),
        math.sqrt(squared * (share * (1 - share) + squared / (4 * count)) / count),
    )
    return max(0, (middle - reach) / (1 + squared / count)), min(1, (middle + reach) / (1 + squared / count))


def _listed(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def cautions(run: Run) -> list[str]:
    """What to know before trusting the run's figures."""
    manifest, found = run.manifest, []
    judged, top1 = manifest["pictures"]["judged"], run.rungs[-1]["validation_top1"]
    low, high = interval(top1, judged)
    if high - low > _WIDE_INTERVAL:
        found.append(
            f"the estimate rests on {judged} validation picture(s) and means little: "
            f"the true accuracy may lie anywhere from {percent(low)} to {percent(high)}"
        )
    flattered = manifest["single_group_species"]
    validated = {picture["label"] for picture in run.split if picture["role"] == "validation"}
    if flattered:
        effect = "are left out of the estimate" if validated.difference(flattered) else "make the estimate too high"
        found.append(
            f"{len(flattered)} species have one group only, were split by picture, and {effect}: {_listed(flattered)}"
        )
    if unvalidated := sorted(set(run.species) - validated):
        found.append(f"no picture could be set aside to check {_listed(unvalidated)}")
    labels = defaultdict(set)
    for picture in run.split if manifest["conflicts"] else ():
        labels[picture["name"]].add(picture["label"])
    for names in manifest["conflicts"]:
        under = sorted(set().union(*(labels[name] for name in names)))
        found.append(f"one picture stands under the labels {' and '.join(under)}: {_listed(names)}")
    if manifest["skipped"]:
        found.append(f"{len(manifest['skipped'])} broken picture(s) were skipped")
    return found


def _species_rows(run: Run) -> list[dict[str, Any]]:
    by_species = defaultdict(list)
    for picture in run.split:
        by_species[picture["label"]].append(picture)
    rows = []
    for label, pictures in by_species.items():
        roles = Counter(picture["role"] for picture in pictures)
        wrong = Counter(picture["role"] == "validation" for picture in pictures if picture["guess"] != label)
        misnamed = wrong.total() / len(pictures)
        advice = ""
        if misnamed > _OFTEN_MISNAMED and not roles["unused"]:
            advice = "more photos: all are in use, and many are still misnamed"
        elif wrong[True] > max(1, _OFTEN_MISNAMED * roles["validation"]):
            advice = "more photos, of other plants: its validation pictures are often misnamed"
        elif len(pictures) < _FEW_PICTURES:
            advice = "more photos: too few to judge"
        elif label in run.manifest["single_group_species"]:
            advice = "photos of a second plant"
        counts = {role: roles[role] for role in ("training", "validation", "unused")}
        rows.append({"label": label, "pictures": len(pictures), **counts, "misnamed": misnamed, "needs": advice})
    return sorted(rows, key=lambda row: (not row["needs"], -row["misnamed"], row["label"]))


def summarise(run: Run) -> dict[str, Any]:
    """The JSON of `trainer report`."""
    wrong = sorted(
        (picture for picture in run.split if picture["guess"] != picture["label"]), key=lambda each: -each["score"]
    )
    pairs = Counter(tuple(sorted((picture["label"], picture["guess"]))) for picture in wrong)
    manifest = run.manifest
    return {
        "architecture": run.options.architecture,
        "rungs": run.rungs,
        "validation_interval": interval(run.rungs[-1]["validation_top1"], manifest["pictures"]["judged"]),
        "cautions": cautions(run),
        "confusions": [{"species": pair, "pictures": count} for pair, count in pairs.most_common(_MOST_CONFUSIONS)],
        "likely_wrong_labels": [picture for picture in wrong if picture["score"] >= SURE_ENOUGH_TO_DOUBT],
        "species": _species_rows(run),
    } | {
        name: manifest[name] for name in ("stop", "rounds", "pictures", "single_group_species", "conflicts", "skipped")
    }
