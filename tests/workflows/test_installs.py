"""The built wheel and its models in other environments. Each is made with uv, from the package index."""

import os
import platform
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from leafid import Identifier
from leafid.inputs.collection import read_collection, rows_to_score
from leafid.inputs.frames import RgbFrame
from leafid.inputs.pictures import read_picture
from leafid.web.app import app_files
from leafid.web.serving import Site
from leafid_converters import convert
from tests.helpers import (
    ROOT,
    SPECIES,
    assert_one_line_error,
    jpeg,
    json_lines,
    name_of,
    new_leaf,
    with_exits,
    with_settings,
    write_pictures,
    write_video,
)
from tests.pages import needs_npm

on_x86_linux = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="it needs x86-64 Linux"
)
BOOKWORM_PYTHON = shutil.which("python3.11", path=os.defpath)
MEDIAPIPE = """
import json, sys
import mediapipe as mp, numpy as np
from mediapipe.tasks.python import BaseOptions, vision

options = vision.ImageClassifierOptions(BaseOptions(model_asset_path=sys.argv[1]), max_results=1)
options.category_denylist = sys.argv[3:]
with vision.ImageClassifier.create_from_options(options) as classifier:
    results = [classifier.classify(mp.Image(mp.ImageFormat.SRGB, rgb)) for rgb in np.load(sys.argv[2]).values()]
print(json.dumps([result.classifications[0].categories[0].category_name for result in results]))
"""
PI_4 = "".join(
    f"processor\t: {core}\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
    "CPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n"
    for core in range(4)
)


def execute(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)


def succeed(*command, **options):
    finished = execute(*command, **options)
    assert finished.returncode == 0, finished.stderr


def uv(*arguments):
    succeed(sys.executable, "-m", "uv", *arguments)


def environment(folder, *packages, python=sys.executable):
    uv("venv", "--python", python, folder)
    uv("pip", "install", "--python", folder, *packages)
    return folder / "bin"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    uv("build", "--wheel", "--out-dir", folder := tmp_path_factory.mktemp("wheel"), ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def mediapipe(tmp_path_factory):
    python = environment(folder := tmp_path_factory.mktemp("mediapipe"), "mediapipe") / "python"

    def classify(model, pictures, *denied):
        np.savez(folder / "pictures.npz", *pictures)
        return json_lines(execute(python, "-c", MEDIAPIPE, model, folder / "pictures.npz", *denied))[0]

    return classify


def assert_same_answers(leafid, model, folder, **options):
    for species in SPECIES:
        (folder / f"{species}.jpg").write_bytes(jpeg(new_leaf(species)))
    paths, identifier = sorted(folder.glob("*.jpg")), Identifier(model)
    lines = json_lines(execute(*leafid, "identify", *paths, "--model", model, "--json", cwd=folder, **options))
    for path, line in zip(paths, lines, strict=True):
        expected = identifier.identify_file(path)
        assert line["label"] == expected.label
        # Other builds of OpenCV and of the int8 kernels round differently.
        assert line["candidates"][0]["score"] == pytest.approx(expected.candidates[0].score, abs=0.15)


@pytest.fixture(scope="module")
def model(run, tmp_path_factory):
    """Converted now, unlike the one that the runtime's tests use."""
    top = replace(run, manifest=run.manifest | {"rungs": run.rungs[-1:]})
    return convert(top, tmp_path_factory.mktemp("ladder"), int8=True, frame=(640, 480)).model


def test_the_plain_install_has_no_tensorflow_and_names_the_extra(wheel, model, tmp_path):
    scripts = environment(tmp_path / "plain", wheel)
    assert "No module named" in execute(scripts / "python", "-c", "import tensorflow").stderr
    assert_same_answers([scripts / "leafid"], model, tmp_path)
    write_pictures(tmp_path / "photos" / "Oak", [new_leaf(20, seed) for seed in range(5)])
    succeed(scripts / "leafid", "teach", tmp_path / "photos", "--out", tmp_path / "taught.tflite")
    assert (
        "Oak ("
        in execute(scripts / "leafid", "identify", tmp_path / "photos", "--model", tmp_path / "taught.tflite").stdout
    )
    assert "Acer campestre" in execute(scripts / "leafid", "info").stdout
    for command in (["trainer", "grow"], ["trainer", "convert"], ["convert"]):
        assert_one_line_error(execute(scripts / command[0], *command[1:], "x", "--out", tmp_path / "y"), "[train]")
    uv("pip", "install", "--python", scripts.parent, f"{wheel}[test]")
    succeed(
        scripts / "python", "-m", "pytest", "-p", "no:cacheprovider", "-k", "test_stages or test_identifier", cwd=ROOT
    )


@on_x86_linux
@pytest.mark.skipif(not BOOKWORM_PYTHON, reason="tflite-runtime needs Python 3.11")
def test_the_old_runtime_with_debians_numpy_gives_the_same_answers(wheel, model, staged_model, tmp_path):
    scripts = environment(tmp_path / "old", wheel, "tflite-runtime==2.14.0", "numpy==1.24.2", python=BOOKWORM_PYTHON)
    uv("pip", "uninstall", "--python", scripts.parent, "ai-edge-litert")
    assert_same_answers([scripts / "leafid"], model, tmp_path)
    video = write_video(tmp_path / "clip.avi", [new_leaf(1)])
    finished = execute(scripts / "leafid", "camera", "--source", video, "--model", model, "--json")
    assert [line["label"] for line in json_lines(finished)] == [name_of(1)]
    np.save(tmp_path / "frame.npy", new_leaf(2))
    whole_frame = "import sys, numpy; from leafid.model.runtime import Network; model, frame = sys.argv[1:];"
    whole_frame += "print(Network(open(model, 'rb').read())(numpy.load(frame)).argmax())"
    finished = execute(scripts / "python", "-c", whole_frame, model.with_name("frame.tflite"), tmp_path / "frame.npy")
    assert json_lines(finished) == [2]
    always_up = with_exits(staged_model, tmp_path / "m.tflite")
    finished = execute(scripts / "leafid", "identify", tmp_path / "0.jpg", "--model", always_up, "--json")
    assert [(line["label"], line["branches"]) for line in json_lines(finished)] == [(name_of(0), 2)]
    assert "cannot load this model's teacher" in finished.stderr


@on_x86_linux
@pytest.mark.skipif(
    not (shutil.which("qemu-aarch64-static") and shutil.which("apt-get")), reason="it needs Debian's qemu-user-static"
)
def test_an_emulated_pi_gives_the_same_answers(wheel, model, tmp_path):
    root = tmp_path / "root"
    for folder in ("lists/partial", "archives/partial", "root/proc"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "status").touch()
    (root / "proc" / "cpuinfo").write_text(PI_4)
    apt = ["apt-get", "-qy", "-oAPT::Architecture=arm64", "-oAPT::Architectures=arm64", "-oAPT::Sandbox::User=root"]
    apt += [
        f"-oDir::Cache={tmp_path}",
        f"-oDir::State::lists={tmp_path}/lists",
        f"-oDir::State::status={tmp_path}/status",
    ]
    succeed(*apt, "update")
    succeed(*apt, "install", "--download-only", "--no-install-recommends", "python3", "libstdc++6")
    for package in (tmp_path / "archives").glob("*.deb"):
        succeed("dpkg", "-x", package, root)
    python = (root / "usr/bin/python3").resolve()
    target = ["--python-platform", "aarch64-manylinux_2_36", "--python-version", python.name.removeprefix("python")]
    uv(
        "pip",
        "install",
        "--python",
        sys.executable,
        "--target",
        root / "site",
        *target,
        wheel,
        *["numpy==1.24.2"] * ("3.11" in python.name),
    )
    emulator = ["qemu-aarch64-static", "-cpu", "cortex-a72", "-L", root, python, "-m", "leafid"]
    assert_same_answers(emulator, model, tmp_path, env=os.environ | {"PYTHONPATH": str(root / "site")})


@on_x86_linux
def test_mediapipe_gives_our_names_and_our_answers(mediapipe, model, tmp_path):
    renamed = with_settings(model, tmp_path / "m.tflite", species=tuple(f"Érable, 楓 {n}" for n in SPECIES))
    identifier, frames = Identifier(renamed), [*map(new_leaf, SPECIES), np.zeros((480, 640, 3), np.uint8)]
    crops = [identifier.cropper(RgbFrame(frame))[0] for frame in frames]
    assert mediapipe(renamed, crops) == [*identifier.settings.species, "no leaf"]


@on_x86_linux
def test_mediapipe_names_most_uncropped_scans(mediapipe, paper40_ladder, data):
    rows = rows_to_score(read_collection(data / "paper40.csv"))
    names = mediapipe(paper40_ladder / "model.tflite", [read_picture(row.path).rgb for row in rows])
    share = np.mean([name == row.label for name, row in zip(names, rows, strict=True)])
    print(f"MediaPipe names {share:.1%} of the uncropped test pictures")
    assert share >= 0.6


@on_x86_linux
def test_mediapipe_names_whole_frames_as_python_does(mediapipe, paper40_ladder, data):
    rows = read_collection(data / "frames.csv")
    frames = [read_picture(row.path).rgb for row in rows]
    names, identifier = mediapipe(paper40_ladder / "frame.tflite", frames), Identifier(paper40_ladder)
    species = mediapipe(paper40_ladder / "frame.tflite", frames, "unknown", "no leaf")
    right = np.mean([name == row.label for name, row in zip(species, rows, strict=True)])
    ours = [identifier.identify(frame).label for frame in frames]
    agreed = np.mean([name == label for name, label in zip(names, ours, strict=True) if label])
    print(f"Through frame.tflite, MediaPipe has a top-1 of {right:.1%}, and gives {agreed:.1%} of Python's names")
    assert right >= 0.93
    assert agreed >= 0.98


@needs_npm
def test_litert_js_runs_the_frame_model(browser, model):
    run = """async () => {
      const { loadAndCompile, Tensor } = await import("./litert/core.js");
      const bytes = async (url) => new Uint8Array(await (await fetch(url)).arrayBuffer());
      const graph = await loadAndCompile(await bytes("frame.tflite"), { accelerator: "wasm" });
      const [scores] = await graph.run([new Tensor(await bytes("frame"), [1, 480, 640, 3])]);
      return [...scores.toTypedArray()];
    }"""
    extra = {"frame.tflite": model.with_name("frame.tflite").read_bytes(), "frame": new_leaf(2).tobytes()}
    with Site("127.0.0.1", 0, (app_files(model) | extra).get) as site, closing(browser()) as chromium:
        page = chromium.new_page()
        page.goto(site.url)
        page.get_by_text("Works offline").wait_for()
        assert np.argmax(page.evaluate(run)) == 2
