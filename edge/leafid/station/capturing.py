"""Collects training pictures from a camera."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

from leafid.errors import LeafidError
from leafid.files import folder_name, write_new
from leafid.inputs.frames import RgbFrame
from leafid.inputs.names import name_key, tidy
from leafid.inputs.splits import split_named
from leafid.messages import say
from leafid.model.identifier import Identifier
from leafid.station.tracking import LeafTracker

_ENOUGH_PICTURES, _ENOUGH_LEAVES = 10, 5
_MOST_OF_A_LEAF = 4
_LEAST_SHARPNESS = 1.25


def capture(species: str, out: str | Path, frames: Iterable[RgbFrame]) -> Iterator[Path]:
    """Save a photo each time that a leaf comes to rest in a new pose, as `out/species/leaf/photo`, and give its path.

    >>> list(capture("Oak", "photos", open_source("oaks.mp4")))
    """
    return _photos(_species_folder(species, Path(out)), frames)


def _photos(folder: Path, frames: Iterable[RgbFrame]) -> Iterator[Path]:
    identifier, tracker, sitting = Identifier(), LeafTracker(), f"{datetime.now():%Y%m%d-%H%M%S}"
    # A folder of counter-examples takes what no locator would box.
    wants_leaf, groups = name_key(folder.name) != "no leaf", dict[int, Path]()
    counts = Counter(path.parent for path in folder.glob("*/*.jpg"))
    for frame in frames:
        box = identifier.cropper.locate(frame)
        for rest in tracker.rests(frame, [box] if box or not wants_leaf else []):
            view = rest.sharpest()
            # Blur comes first, since a very blurred leaf passes for no leaf.
            if wants_leaf and view.sharpness() < _LEAST_SHARPNESS:
                say("Too blurred to keep: move the leaf further from the lens, or add light")
                continue
            if wants_leaf and identifier.identify_box(view.frame, view.box).verdict == "no leaf":
                continue
            if rest.leaf not in groups:
                groups[rest.leaf] = folder / f"{sitting}-leaf-{len(counts) + 1:02d}"
            if counts[group := groups[rest.leaf]] == _MOST_OF_A_LEAF:
                say("Enough of this leaf: take it away, and lay down another")
                continue
            had_enough = _enough(counts)
            counts[group] += 1
            yield write_new(group / f"{counts[group]}.jpg", view.photo(alone=True))
            if _enough(counts) and not had_enough:
                say(f"That is enough: {counts.total()} pictures of {len(counts)} leaves. More still help")
    if not groups:
        raise LeafidError("no leaf lay still and sharp in view, so nothing was saved: let each rest for a second")


def _enough(counts: Counter[Path]) -> bool:
    return counts.total() >= _ENOUGH_PICTURES and len(counts) >= _ENOUGH_LEAVES


def _species_folder(species: str, out: Path) -> Path:
    """The one that holds the species already, however it is spelled."""
    name = tidy(species)
    if not name or folder_name(name) != name or split_named(name):
        raise LeafidError(f"{species!r} cannot name a species' folder: use another name, without / \\ : * ? \" < > |")
    out.mkdir(parents=True, exist_ok=True)
    if splits := [each for each in out.iterdir() if each.is_dir() and split_named(each.name)]:
        raise LeafidError(f"{out} is divided into splits, such as {splits[0].name}/: give --out the training folder")
    return next((each for each in sorted(out.iterdir()) if name_key(each.name) == name_key(name)), out / name)
