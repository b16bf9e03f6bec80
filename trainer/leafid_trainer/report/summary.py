"""What a run says about its collection, as data for `trainer report`."""

from collections import Counter, defaultdict
from typing import TypedDict

from leafid.learning.backgrounds import background_caution
from leafid.messages import listed, percent, refusal_sentence
from leafid_trainer.runs.records import Estimate, PictureCounts, PictureRecord, Round, Rung
from leafid_trainer.runs.run import Run

SURE_ENOUGH_TO_DOUBT = 0.8
_FEW_PICTURES = 10
_OFTEN_MISNAMED = 0.2
_WIDE_INTERVAL = 0.15


class SpeciesRow(TypedDict):
    label: str
    pictures: int
    training: int
    validation: int
    unused: int
    misnamed: float
    """The share of its validation pictures; of all its pictures, where none validates."""
    misnamed_overall: float
    needs: str


class Confusion(TypedDict):
    species: tuple[str, ...]
    pictures: int


class Summary(TypedDict):
    """The JSON of `trainer report`."""

    architecture: str
    rungs: list[Rung]
    estimate: Estimate
    validation_interval: tuple[float, float]
    told_by_background: list[str]
    cautions: list[str]
    confusions: list[Confusion]
    likely_wrong_labels: list[PictureRecord]
    species: list[SpeciesRow]
    stop: str
    rounds: list[Round]
    pictures: PictureCounts
    single_group_species: list[str]
    conflicts: list[list[str]]
    leaked: list[str]
    skipped: list[str]


def expectations(run: Run) -> str:
    estimate, (low, high) = run.manifest["estimate"], run.manifest["estimate"]["interval"]
    method = "cross-validation on {} pictures" if estimate["cross_validated"] else "{} validation picture(s)"
    refusal = refusal_sentence(run.rungs[-1]["refuses_others"])
    return (
        f"Expect the top rung to name {percent(estimate['top1'])} of such pictures rightly "
        f"({percent(low)} to {percent(high)}, from {method.format(estimate['pictures'])}). {refusal}"
    ).strip()


def cautions(run: Run) -> list[str]:
    """What to know before trusting the run's figures."""
    manifest, found = run.manifest, []
    estimate, (low, high) = manifest["estimate"], manifest["estimate"]["interval"]
    if manifest["told_by_background"]:
        found.append(background_caution(manifest["told_by_background"]))
    if not estimate["knows_plants"] and run.options.locate and not any(picture["group"] for picture in run.split):
        found.append(
            "nothing says which pictures show one plant, so the estimate holds for pictures like these, and may be "
            "far too high for other plants, places or seasons: sort them as species/plant/photo.jpg to find out"
        )
    if high - low > _WIDE_INTERVAL:
        found.append(
            f"the estimate rests on {estimate['pictures']} picture(s) of few plants, and means little: "
            f"the true accuracy may lie anywhere from {percent(low)} to {percent(high)}"
        )
    flattered = manifest["single_group_species"]
    validated = {picture["label"] for picture in run.split if picture["role"] == "validation"}
    scored = {picture["label"] for picture in run.split if picture["scored"]}
    if flattered:
        effect = "are left out of the estimate" if scored.isdisjoint(flattered) else "make the estimate too high"
        found.append(
            f"{len(flattered)} species have one group only, were split by picture, and {effect}: {listed(flattered)}"
        )
    if leaked := manifest["leaked"]:
        counted = any(picture["scored"] and picture["name"] == leaked[0] for picture in run.split)
        found.append(
            f"{len(leaked)} validation picture(s) have a copy, or their plant, in training too, and "
            f"{'make the estimate too high' if counted else 'are left out of the estimate'}: {listed(leaked)}"
        )
    if unvalidated := sorted(set(run.species) - validated):
        found.append(f"no picture could be set aside to check {listed(unvalidated)}")
    labels = defaultdict(set)
    for picture in run.split if manifest["conflicts"] else ():
        labels[picture["name"]].add(picture["label"])
    for names in manifest["conflicts"]:
        under = sorted(set().union(*(labels[name] for name in names)))
        found.append(f"one picture stands under the labels {' and '.join(under)}: {listed(names)}")
    if manifest["skipped"]:
        found.append(f"{len(manifest['skipped'])} broken picture(s) were skipped")
    return found


def _species_rows(run: Run) -> list[SpeciesRow]:
    by_species = defaultdict(list)
    for picture in run.split:
        by_species[picture["label"]].append(picture)
    rows: list[SpeciesRow] = []
    for label, pictures in by_species.items():
        roles = Counter(picture["role"] for picture in pictures)
        wrong = Counter(picture["role"] == "validation" for picture in pictures if picture["guess"] != label)
        misnamed = wrong.total() / len(pictures)
        advice = ""
        if misnamed > _OFTEN_MISNAMED and not roles["unused"]:
            advice = "more photos, since all are in use and many are still misnamed"
        elif wrong[True] > max(1, _OFTEN_MISNAMED * roles["validation"]):
            advice = "photos of other plants, since validation pictures are often misnamed"
        elif label in run.manifest["told_by_background"]:
            advice = "photos on the surfaces that the other species lay on"
        elif len(pictures) < _FEW_PICTURES:
            advice = "more photos, since there are too few to judge"
        elif label in run.manifest["single_group_species"]:
            advice = "photos of a second plant"
        rows.append(
            {
                "label": label,
                "pictures": len(pictures),
                "training": roles["training"],
                "validation": roles["validation"],
                "unused": roles["unused"],
                "misnamed": wrong[True] / roles["validation"] if roles["validation"] else misnamed,
                "misnamed_overall": misnamed,
                "needs": advice,
            }
        )
    return sorted(rows, key=lambda row: (not row["needs"], -row["misnamed"], row["label"]))


def summarise(run: Run) -> Summary:
    wrong = sorted(
        (picture for picture in run.split if picture["guess"] != picture["label"]), key=lambda each: -each["score"]
    )
    pairs = Counter(tuple(sorted((picture["label"], picture["guess"]))) for picture in wrong)
    manifest = run.manifest
    return {
        "architecture": run.options.architecture,
        "rungs": run.rungs,
        "estimate": manifest["estimate"],
        "validation_interval": manifest["estimate"]["interval"],
        "told_by_background": manifest["told_by_background"],
        "cautions": cautions(run),
        "confusions": [{"species": pair, "pictures": count} for pair, count in pairs.most_common()],
        "likely_wrong_labels": [picture for picture in wrong if picture["score"] >= SURE_ENOUGH_TO_DOUBT],
        "species": _species_rows(run),
        "stop": manifest["stop"],
        "rounds": manifest["rounds"],
        "pictures": manifest["pictures"],
        "single_group_species": manifest["single_group_species"],
        "conflicts": manifest["conflicts"],
        "leaked": manifest["leaked"],
        "skipped": manifest["skipped"],
    }
