import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import leafid_converters
import leafid_trainer
from leafid_trainer.networks.backend import load_keras
from leafid_workflows.synthetic import write_collection
from tests.helpers import SPECIES, VARIETY

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")
load_keras()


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
def run(leaves, tmp_path_factory):
    return leafid_trainer.grow(leaves, tmp_path_factory.mktemp("run"), min_branches=3, max_branches=3)


@pytest.fixture(scope="session")
def ladder(run, tmp_path_factory):
    return leafid_converters.convert(run, tmp_path_factory.mktemp("ladder"), int8=True).model.parent


@pytest.fixture(scope="session")
def model(ladder):
    return ladder / "branches-03.tflite"


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield lambda *flags: playwright.chromium.launch(executable_path=chromium, args=["--disable-quic", *flags])


@pytest.fixture(scope="session")
def paper40_ladder(data, tmp_path_factory):
    run = leafid_trainer.grow(data / "paper40.csv", tmp_path_factory.mktemp("paper40"))
    return leafid_converters.convert(run, run.folder / "ladder", int8=True).model.parent
