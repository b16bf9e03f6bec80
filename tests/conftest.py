"""Only the fixtures that train need the [train] extra. Without it, just the runtime's tests are collected."""

import importlib.util
import itertools
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings

from leafid_workflows.synthetic import write_collection
from tests.helpers import SPECIES, VARIETY, few_copies, write_tiny_teacher

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")
if importlib.util.find_spec("tensorflow"):
    import leafid_converters
    import leafid_trainer
else:
    collect_ignore = ["trainer", "converters", "workflows"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """In a parallel run, the tests that share a slow fixture go to one process. Quick ones fill the gaps at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("workflows", "trainer", "converters"))
    for item in items:
        slow = [name for name in ("paper40_ladder", "taught_run", "converted", "wheel") if name in item.fixturenames]
        item.add_marker(pytest.mark.xdist_group(slow[0] if slow else item.path.name))


@pytest.fixture(scope="session")
def data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real pictures of ../shared/data are absent")
    return folder


@pytest.fixture(scope="session")
def leaves(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaves")
    write_collection(folder / "train", SPECIES, 15, VARIETY)
    write_collection(folder / "test", SPECIES, 5, VARIETY, first_seed=100)
    return folder


@pytest.fixture(scope="session")
def ladder():
    """Three int8 rungs for `leaves`, stored so that the runtime's tests need no training."""
    return Path(__file__).parent / "edge" / "ladder"


@pytest.fixture(scope="session")
def model(ladder):
    return ladder / "branches-03.tflite"


@pytest.fixture(scope="session")
def staged_model():
    """A quick rung, a larger one and a tiny teacher, for `leaves`."""
    return Path(__file__).parent / "formats" / "2" / "model.tflite"


@pytest.fixture(scope="session")
def browser():
    playwright_api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with playwright_api.sync_playwright() as playwright:
        yield lambda *flags: playwright.chromium.launch(executable_path=chromium, args=["--disable-quic", *flags])


@pytest.fixture(scope="session")
def tiny_teacher(tmp_path_factory):
    return write_tiny_teacher(tmp_path_factory.mktemp("teachers") / "tiny")


@pytest.fixture(scope="session")
def run(leaves, tmp_path_factory):
    return leafid_trainer.grow(leaves, tmp_path_factory.mktemp("run"), min_branches=3, max_branches=3)


@pytest.fixture(scope="session")
def hard_leaves(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hard")
    write_collection(folder / "photos", range(5), 10, variety=6)
    write_collection(folder / "unlabelled", range(5), 4, variety=6, first_seed=50)
    return folder


@pytest.fixture(scope="session")
def teaching(hard_leaves):
    """The options of `taught_run`, with the real teacher from the hub."""
    with patch("leafid_trainer.growth.distilled._BATCHES_A_STEP", 3):
        yield {"effort": 0.1, "unlabelled": hard_leaves / "unlabelled", "min_branches": 8, "max_branches": 9}


@pytest.fixture(scope="session")
def taught_run(hard_leaves, teaching):
    """It also leaves a copy of its folder as a kill would have."""
    from leafid_trainer.options import DEFAULT_TEACHER
    from leafid_trainer.runs.checkpoints import Checkpoints
    from leafid_trainer.teacher.weights import DownloadFailed, load_teacher

    try:
        load_teacher(DEFAULT_TEACHER)
    except DownloadFailed as error:
        pytest.skip(str(error))
    save, saves = Checkpoints.save, itertools.count()

    def save_and_copy(self, key, arrays):
        # After the teacher's features, two small candidates, and the first of the large one's two steps.
        if next(saves) == 4:
            shutil.copytree(hard_leaves / "run", hard_leaves / "cut off")
        save(self, key, arrays)

    with few_copies(), patch.object(Checkpoints, "save", save_and_copy):
        return leafid_trainer.grow(hard_leaves / "photos", hard_leaves / "run", **teaching)


@pytest.fixture(scope="session")
def paper40_ladder(data, tmp_path_factory):
    run = leafid_trainer.grow(data / "paper40.csv", tmp_path_factory.mktemp("paper40"))
    return leafid_converters.convert(run, run.folder / "ladder", int8=True, frame=(640, 480)).model.parent
