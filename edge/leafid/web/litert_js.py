"""Gets LiteRT.js, the browser's interpreter. It is too large to ship, so npm fetches it once."""

import hashlib
import io
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

from leafid.errors import LeafidError
from leafid.files import write_atomically
from leafid.messages import say

VERSION = "2.5.3"
_SHA256 = {
    "core": "a97660833e9e7e1063c95e12016718881240b14f7438728a2f62785e912d30fd",
    "wasm-utils": "ce2a1f8379c067be49e59752e5a7f40db6be09f6e497f0f11e59f17b515366a7",
}
_BUILDS = ("litert_wasm_internal", "litert_wasm_compat_internal", "litert_wasm_threaded_internal")


def _archive(package: str) -> bytes:
    cached, name = user_cache_path("leafid") / f"litertjs-{package}-{VERSION}.tgz", f"@litertjs/{package}@{VERSION}"
    if not cached.is_file():
        if not (npm := shutil.which("npm")):
            raise LeafidError(
                "the page needs LiteRT.js, which npm fetches once: install Node.js (Debian: sudo apt install npm)"
            )
        say(f"Fetching {name}")
        with tempfile.TemporaryDirectory() as folder:
            if subprocess.run([npm, "pack", "--ignore-scripts", name], cwd=folder, capture_output=True).returncode:
                raise LeafidError(f"`npm pack {name}` failed: connect to the network for this first export")
            cached.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(cached, (Path(folder) / cached.name).read_bytes())
    content = cached.read_bytes()
    if hashlib.sha256(content).hexdigest() != _SHA256[package]:
        raise LeafidError(f"{cached} is not the published {name}: delete it and try again")
    return content


def _members(package: str) -> dict[str, bytes]:
    with tarfile.open(fileobj=io.BytesIO(_archive(package))) as archive:
        return {
            each.name.removeprefix("package/"): file.read() for each in archive if (file := archive.extractfile(each))
        }


def litert_files() -> dict[str, bytes]:
    """The files that the page loads, by their names in it."""
    core = _members("core")
    builds = {
        f"litert/{build}{suffix}": core[f"wasm/{build}{suffix}"] for build in _BUILDS for suffix in (".js", ".wasm")
    }
    return builds | {
        # A browser cannot resolve a package's name.
        "litert/core.js": core["dist/index.js"].replace(b'"@litertjs/wasm-utils"', b'"./wasm-utils.js"'),
        "litert/wasm-utils.js": _members("wasm-utils")["dist/index.js"],
        "litert/NOTICE.txt": f"LiteRT.js {VERSION}, by Google, under the Apache License 2.0.\n".encode(),
    }
