"""Decides which of the user's files training may learn from, and checks them before any work is done."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from leafid.errors import LeafidError
from leafid.inputs.collection import Row, counter_examples, read_collection, spelled_like
from leafid.inputs.folders import scan
from leafid.inputs.splits import split_hinted, split_named
from leafid.messages import listed, say
from leafid_trainer.data.packing import name_from

MAX_SPECIES = 10_000
MAX_PICTURES = 1_000_000
MAX_UNLABELLED = 200_000


class Intake(NamedTuple):
    labelled: list[Row]
    counter_examples: list[Row]
    unlabelled: list[Row]


def training_rows(data: Path, out: Path, unlabelled: Path | None, known: Sequence[str]) -> Intake:
    """The rows of `data` that are no test rows, spelled as the `known` species are; and the unlabelled files."""
    everything = spelled_like(known, read_collection(data, [out, *filter(None, [unlabelled])]))
    rows, tested = ([row for row in everything if (row.split == "test") == side] for side in (False, True))
    if not rows:
        raise LeafidError(f"{data} has only test rows: mark some as train")
    rows, counter = counter_examples(rows, known)
    for answer, count in sorted(Counter(row.label for row in counter).items()):
        say(f'Learning to answer "{answer}" from {count} picture(s)')
    _check(data, rows, counter, known)
    _say_what_looks_set_aside(data, rows, tested)
    tested_species = {row.label for row in counter_examples(tested, known)[0]}
    if untrained := sorted(tested_species - {row.label for row in rows} - set(known)):
        say(f"Not learning {len(untrained)} species that have only test pictures: {listed(untrained)}")
    return Intake(rows, counter, _unlabelled_rows(unlabelled, out, tested) if unlabelled else [])


def _check(data: Path, rows: Sequence[Row], counter: Sequence[Row], known: Sequence[str]) -> None:
    species = {row.label for row in rows}.union(known)
    if not species:
        raise LeafidError(f"{data} has no species: give a folder for each")
    if len(species) < 2:
        raise LeafidError(f"{data} has only one species, {rows[0].label}: telling apart takes two or more")
    if len(species) > MAX_SPECIES or len(rows) > MAX_PICTURES:
        raise LeafidError(f"{data} is over the limit of {MAX_SPECIES:,} species or {MAX_PICTURES:,} pictures: split it")
    if untrained := sorted(species - {row.label for row in rows if row.split != "val"}.union(known)):
        raise LeafidError(f"{untrained[0]} has only val pictures: check its spelling, or add train pictures")
    paths = [row.path for row in (*rows, *counter)]
    if not any(map(file_size, paths)):
        raise LeafidError(f"none of the pictures exist, such as {paths[0]}: paths count from the list's folder")


def _say_what_looks_set_aside(data: Path, rows: Sequence[Row], tested: Sequence[Row]) -> None:
    root = data if data.is_dir() else data.parent
    names = [name_from(root, row.path).split("/") for row in rows if not row.split]
    # What all paths share tells none apart.
    shared = set(names[0]).intersection(*names) if names else set()
    if hinted := ["/".join(parts) for parts in names if "test" in map(split_hinted, set(parts) - shared)]:
        say(
            f"Learning from {len(hinted)} picture(s) whose names speak of tests: {listed(hinted)}. "
            "To set them aside, use folders named train and test, or a split column"
        )
    if twins := [str(path) for path in _twins([row.path for row in rows], [row.path for row in tested])]:
        say(f"{len(twins)} training picture(s) are test pictures too, so `eval` will not count them: {listed(twins)}")


def _twins(paths: Iterable[Path], others: Iterable[Path]) -> list[Path]:
    """The files with the bytes of one of the `others`. Only files of equal size are opened, and none is decoded."""
    by_size = defaultdict(list)
    for other in others:
        by_size[file_size(other)].append(other)
    alike = [path for path in paths if (size := file_size(path)) and size in by_size]
    digests = {_digest(other) for size in set(map(file_size, alike)) for other in by_size[size]} - {b""}
    return [path for path in alike if _digest(path) in digests]


def _digest(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
    return b""


def file_size(path: Path) -> int:
    """0 for a file that cannot be reached."""
    with suppress(OSError, ValueError):
        return path.stat().st_size
    return 0


def _unlabelled_rows(folder: Path, out: Path, tested: Sequence[Row]) -> list[Row]:
    if not folder.is_dir():
        raise LeafidError(f"{folder} is not a folder: give --unlabelled a folder of photos and videos")
    paths = scan(folder, [out], videos=True).all_pictures()
    if len(paths) > MAX_UNLABELLED:
        raise LeafidError(f"{folder} is over the limit of {MAX_UNLABELLED:,} unlabelled files: give a part of it")
    aside = {path for path in paths if "test" in map(split_named, path.relative_to(folder).parts[:-1])}
    if aside := aside.union(_twins(paths, [row.path for row in tested])):
        say(f"Left out {len(aside)} unlabelled file(s) set aside for testing: {listed(sorted(map(str, aside)))}")
    if len(aside) == len(paths):
        raise LeafidError(f"{folder} holds no photos or videos to learn from: give --unlabelled another folder")
    return [Row(path, "") for path in paths if path not in aside]
