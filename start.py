"""Sets up an environment in .venv, then runs the demo or the tests: `python start.py demo`, `python start.py test`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
# For each task: the extra that it needs, and the module that it runs.
TASKS = {
    "demo": ("train", ["leafid_workflows", "demo"]),
    "test": ("dev", ["pytest", "--numprocesses=2", "--dist=loadgroup", "--no-loadscope-reorder"]),
}
# Two processes run the tests, and threads that spin in one would hold up the other.
ONE_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"], "1")


def make_environment() -> None:
    """With the Python that .python-version names, whichever one runs this script."""
    wanted = (ROOT / ".python-version").read_text(encoding="ascii").strip()
    if sys.version.startswith(f"{wanted}."):
        python = [sys.executable]
    else:
        python = ["py", f"-{wanted}"] if sys.platform == "win32" else [f"python{wanted}"]
    if not shutil.which(python[0]) or subprocess.call([*python, "-m", "venv", ENVIRONMENT], cwd=ROOT):
        sys.exit(f"leafid needs Python {wanted}, the newest that TensorFlow is built for: install it, with its venv")


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(f"Usage: python start.py {'|'.join(TASKS)} [options]")
    extra, module = TASKS[sys.argv[1]]
    if not PYTHON.exists():
        make_environment()
    print(f"Installing leafid[{extra}] into {ENVIRONMENT}", file=sys.stderr)
    install = [PYTHON, "-m", "pip", "install", "--quiet", "--no-compile", "--editable", f".[{extra}]"]
    task = [PYTHON, "-m", *module, *sys.argv[2:]]
    settings = os.environ | ONE_THREAD if sys.argv[1] == "test" else None
    return subprocess.call(install, cwd=ROOT) or subprocess.call(task, cwd=ROOT, env=settings)


if __name__ == "__main__":
    sys.exit(main())
