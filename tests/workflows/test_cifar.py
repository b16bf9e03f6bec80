import tarfile

import numpy as np
import pytest

from leafid import LeafidError
from leafid.inputs.collection import read_collection
from leafid.inputs.pictures import read_picture
from leafid_workflows.reproduce.cifar import as_class_folders

PICTURE = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)


def test_the_official_batches_become_class_folders(tmp_path):
    (batches := tmp_path / "cifar-10-batches-bin").mkdir()
    for name, label in (("data_batch_1.bin", 3), ("test_batch.bin", 9)):
        (batches / name).write_bytes(bytes([label]) + PICTURE.transpose(2, 0, 1).tobytes())
    with tarfile.open(tmp_path / "cifar.tar.gz", "w:gz") as archive:
        archive.add(batches, batches.name)
    for source in (batches, tmp_path / "cifar.tar.gz"):
        rows = read_collection(as_class_folders(source, tmp_path / f"from {source.name}"))
        assert [(row.label, row.split) for row in rows] == [("truck", "test"), ("cat", "train")]
        assert np.array_equal(read_picture(rows[0].path).rgb, PICTURE)


def test_a_cut_batch_is_refused(tmp_path):
    (tmp_path / "data_batch_1.bin").write_bytes(bytes(100))
    with pytest.raises(LeafidError, match="not a whole batch"):
        as_class_folders(tmp_path, tmp_path / "out")
