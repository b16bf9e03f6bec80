"""Lays CIFAR-10 out as class folders."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image

from leafid.errors import LeafidError

_CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_RECORD_BYTES = 1 + 3 * 32 * 32
_MOST_UNPACKED_BYTES = 2_000_000_000


def as_class_folders(data: Path, work: Path) -> Path:
    """A folder with `train` and `test` class folders: `data` itself, or one made in `work` from archive or batches."""
    if data.is_dir() and not any(data.rglob("*_batch*.bin")):
        return data
    if not work.exists():
        partial = work.with_name(f"{work.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        if not data.is_dir():
            _unpack(data, partial)
        for batch in sorted((data if data.is_dir() else partial).rglob("*_batch*.bin")):
            _write_batch(batch, partial / "pictures" / ("test" if batch.name.startswith("test") else "train"))
        if not (train := next(partial.rglob("train"), None)):
            raise LeafidError(f"{data} has neither a train folder nor data_batch_1.bin: give CIFAR-10's binary version")
        train.parent.rename(work)
        shutil.rmtree(partial, ignore_errors=True)
    return work


def _unpack(path: Path, folder: Path) -> None:
    size = 0

    def checked(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo:
        nonlocal size
        if (size := size + member.size) > _MOST_UNPACKED_BYTES:
            raise LeafidError(f"{path} unpacks to over 2 GB, so it is not CIFAR-10: give its folder instead")
        return tarfile.data_filter(member, destination)

    try:
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter=checked)
    except (tarfile.TarError, EOFError) as error:
        raise LeafidError(f"{path} is not a whole tar archive: download it again") from error


def _write_batch(batch: Path, folder: Path) -> None:
    content = np.fromfile(batch, np.uint8)
    if content.size % _RECORD_BYTES or (content[::_RECORD_BYTES] >= len(_CLASSES)).any():
        raise LeafidError(f"{batch} is not a whole batch of CIFAR-10: download it again")
    for index, record in enumerate(content.reshape(-1, _RECORD_BYTES)):
        (class_folder := folder / _CLASSES[record[0]]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(record[1:].reshape(3, 32, 32).transpose(1, 2, 0)).save(
            class_folder / f"{batch.stem}-{index}.png"
        )
