"""The architectures, by the name that `--arch` takes."""

from leafid_trainer.architectures.base import Architecture
from leafid_trainer.architectures.gcnn import Gcnn
from leafid_trainer.architectures.paper import PaperGcnn, TraditionalCnn
from leafid_trainer.architectures.tree import BinaryTree, GrowingTree, TernaryTree

ARCHITECTURES: dict[str, type[Architecture]] = {
    "gcnn": Gcnn,
    "paper": PaperGcnn,
    "tree": GrowingTree,
    "cnn": TraditionalCnn,
    "binary-tree": BinaryTree,
    "ternary-tree": TernaryTree,
}
