"""The files of a ladder: the folder that `convert` writes."""

from pathlib import Path

from leafid.errors import LeafidError

RECOMMENDED_FILE = "model.tflite"
FRAME_FILE = "frame.tflite"
SWAP_FOLDER = ".swap"
"""It exists while one ladder replaces another."""
STARTER_MODEL = Path(__file__).parents[1] / "data" / "starter.tflite"


def rung_file(branches: int) -> str:
    """A rung's file name within a ladder."""
    return f"branches-{branches:02d}.tflite"


def rungs_in(folder: Path) -> list[Path]:
    """The files with a rung's exact name, smallest first. A user's `branches-03 (copy).tflite` is none."""
    return sorted(folder.glob("branches-[0-9][0-9].tflite"))


def fast_file(number: int) -> str:
    """A fast model's file name. A higher number is faster."""
    return f"fast-{number}.tflite"


def fast_models_in(folder: Path) -> list[Path]:
    """The files with a fast model's exact name, slowest first."""
    return sorted(folder.glob("fast-[1-9].tflite"))


def model_path(path: str | Path | None) -> Path:
    """The file that a user means: a ladder stands for its `model.tflite`, and None for the starter model."""
    path = STARTER_MODEL if path is None else Path(path)
    return path / RECOMMENDED_FILE if path.is_dir() else path


def ladder_of(model: Path | None) -> Path:
    """The ladder that a `model.tflite` stands in; any other file stands alone."""
    path = model_path(model)
    return path.parent if path.name == RECOMMENDED_FILE and rungs_in(path.parent) else path


def ladder_paths(ladder: Path) -> list[Path]:
    """The rungs of a ladder, smallest first. A single file is a ladder of one rung."""
    if ladder.is_file():
        return [ladder]
    if (ladder / SWAP_FOLDER).exists() and not (ladder / RECOMMENDED_FILE).exists():
        raise LeafidError(f"{ladder} is not whole, since a conversion into it was cut off: convert again")
    if not (paths := rungs_in(ladder)):
        raise LeafidError(f"{ladder} holds no branches-NN.tflite: give a folder that `convert` wrote, or one model")
    return paths
