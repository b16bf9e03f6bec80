"""The architectures, by the name that `--arch` takes. Their code loads on first use, so that `--help` is quick."""

import pkgutil
from typing import TYPE_CHECKING

from leafid.errors import LeafidError
from leafid_trainer.options import Options

if TYPE_CHECKING:
    from leafid_trainer.architectures.base import Architecture

GROWING = {
    "gcnn": "gcnn:Gcnn",
    "paper": "paper:PaperGcnn",
    "tree": "tree:GrowingTree",
}
FIXED = {
    "cnn": "paper:TraditionalCnn",
    "binary-tree": "tree:BinaryTree",
    "ternary-tree": "tree:TernaryTree",
}
ARCHITECTURES = GROWING | FIXED
DEFAULT = next(iter(GROWING))


def create(options: Options) -> "Architecture":
    """The architecture that the options name, with their settings."""
    if options.architecture not in ARCHITECTURES:
        raise LeafidError(f"there is no architecture {options.architecture!r}: use one of {', '.join(ARCHITECTURES)}")
    architecture: Architecture = pkgutil.resolve_name(f"{__name__}.{ARCHITECTURES[options.architecture]}")(options)
    return architecture
