"""What int8 costs the papers' architectures on test rows. Schedules are short."""

from typing import Any

from benchmarks.common import folders, scored
from leafid.messages import percent, table
from leafid_trainer import grow
from leafid_workflows.reproduce.steps import converted

_SHORT = {"max_steps": 6, "batch": 32, "step_pictures": 2000}
SETTINGS: dict[str, dict[str, Any]] = {
    "paper": {"max_branches": 5},
    "cnn": {"max_steps": 4},
    "tree": _SHORT | {"max_branches": 2},
    "binary-tree": _SHORT | {"filters": (32, 32, 32)},
    "ternary-tree": _SHORT | {"filters": (16, 16)},
}


def main() -> None:
    data, work = folders(__doc__)
    rows = []
    for name in ("paper40", "new-plants"):
        for arch, settings in SETTINGS.items():
            run = grow(
                data / f"{name}.csv",
                work / f"{name}-{arch}",
                arch=arch,
                pslm=False,
                teacher=False,
                resume=True,
                **settings,
            )
            tops = converted(run, "float32")[-1], converted(run, "int8", int8=True)[-1]
            rows.append([name, arch, *(percent(scored(model, data / f"{name}.csv")["top1"]) for model in tops)])
    print(table(["collection", "architecture", "float32", "int8"], rows))


if __name__ == "__main__":
    main()
