"""Finds the pictures in a folder, and says what else it leaves out."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path

from leafid.inputs.pictures import ARCHIVE_SUFFIXES, SUFFIXES, has_picture_header
from leafid.messages import listed, say

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mts", ".3gp", ".mpg", ".h264"})
_CLUTTER = ("__macosx", "@eadir", "thumbs.db", "$recycle.bin", "system volume information")
# What lies beside pictures, and is none.
_SIDECAR_SUFFIXES = {".aae", ".csv", ".db", ".html", ".ini", ".json", ".md", ".svg", ".tsv", ".txt", ".xml", ".xmp"}
# These have a TIFF's header, but Pillow would find only their thumbnail.
_RAW_SUFFIXES = {".arw", ".cr2", ".dng", ".nef", ".nrw", ".orf", ".pef", ".rw2", ".srw"}
_OUTPUT_PATTERNS = ("*.tflite", "weights-*.safetensors", "unfinished/plan.json", "report.html", "bench*.svg")


@dataclass
class Folder:
    """One folder, with its entries in name order."""

    path: Path
    pictures: list[Path] = field(default_factory=list)
    sidecars: list[Path] = field(default_factory=list)
    folders: list["Folder"] = field(default_factory=list)

    def walk(self) -> Iterator["Folder"]:
        yield self
        for folder in self.folders:
            yield from folder.walk()

    def all_pictures(self) -> list[Path]:
        return sorted(picture for folder in self.walk() for picture in folder.pictures)


def is_clutter(name: str) -> bool:
    """Whether an operating system or archiver, not the user, made this file or folder."""
    return name.startswith(".") or name.lower() in _CLUTTER


def find_pictures(folder: Path) -> list[Path]:
    """Every picture file in and below a folder, in name order."""
    return scan(folder).all_pictures()


def scan(root: Path, ignored: Sequence[Path] = (), videos: bool = False) -> Folder:
    """The tree below `root`, without clutter, leafid's own runs and ladders, and the `ignored` folders.

    With `videos`, those count as pictures.
    """
    others: list[Path] = []
    suffixes = SUFFIXES | VIDEO_SUFFIXES if videos else SUFFIXES
    tree = _scan(root, [root.resolve()], {folder.resolve() for folder in ignored}, suffixes, others)
    for path in others:
        if path.suffix.lower() in ARCHIVE_SUFFIXES:
            say(f"Left out {path}: unpack it, if it holds pictures")
    if names := [str(path) for path in others if path.suffix.lower() not in ARCHIVE_SUFFIXES]:
        say(f"Left out {len(names)} file(s) in no picture format that leafid reads: {listed(names)}")
    return tree


def _scan(path: Path, ancestors: list[Path], ignored: Set[Path], suffixes: Set[str], others: list[Path]) -> Folder:
    folder = Folder(path)
    for entry in sorted(path.iterdir()):
        suffix = entry.suffix.lower()
        try:
            if is_clutter(entry.name):
                continue
            if entry.is_dir():
                real = entry.resolve()
                if any(ancestor.is_relative_to(real) for ancestor in ancestors):
                    say(f"Left out {entry}: it links back to a folder above it")
                elif real not in ignored:
                    within: list[Path] = []
                    if not _is_own_output(child := _scan(entry, [*ancestors, real], ignored, suffixes, within)):
                        folder.folders.append(child)
                        others += within
            elif suffix in suffixes:
                folder.pictures.append(entry)
            elif not entry.exists():
                say(f"Left out {entry}: it links to {entry.readlink()}, which cannot be found")
            elif entry.is_file() and suffix not in _RAW_SUFFIXES and has_picture_header(entry):
                folder.pictures.append(entry)
            else:
                (folder.sidecars if suffix in _SIDECAR_SUFFIXES else others).append(entry)
        except OSError as error:
            say(f"Left out {entry}: {error.strerror}")
    return folder


def _is_own_output(folder: Folder) -> bool:
    """Whether it is a run, a ladder, a report or an exported page, with none of the user's pictures in it."""
    pictures = (picture for each in folder.walk() for picture in each.pictures if not picture.match("icon-*.png"))
    return not any(pictures) and any(any(folder.path.glob(pattern)) for pattern in _OUTPUT_PATTERNS)
