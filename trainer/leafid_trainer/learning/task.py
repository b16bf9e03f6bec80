"""What is to be learned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from leafid_trainer.architectures.base import Architecture
from leafid_trainer.data.store import Store
from leafid_trainer.learning.bank import Bank
from leafid_trainer.networks.graph import Array
from leafid_trainer.options import DEFAULT_TEACHER, Options


@dataclass(frozen=True)
class Task:
    """What all the networks of one run share. Pictures go by their index in the store."""

    labels: Array
    """Each picture's species, as a number."""
    plants: Array
    """A number for each picture's group; -1 where it has none."""
    scored: Array
    """The validation pictures that decisions rest on."""
    seed: int
    rejects: bool
    """Whether the model may answer "unknown" and "no leaf"."""
    bank: Bank = field(default_factory=Bank)
    counter_examples: Mapping[str, Array] = field(default_factory=dict)
    """The pictures that are to be "unknown" or "no leaf". They come last in the store, and have no entry above."""
    on_sheets: Array = field(default_factory=lambda: np.zeros(0, int))
    """The pictures whose leaf lies on a plain sheet."""
    told_by_background: Sequence[int] = ()
    """The species that were photographed on a surface of their own."""

    @property
    def species_count(self) -> int:
        return int(self.labels.max()) + 1


def task_of(store: Store, scored: Array, options: Options, architecture: Architecture) -> tuple[Array, Task]:
    """The species' names and the task, for a store. `scored` says yes or no for each labelled one."""
    labelled, answers = store.entries[: len(scored)], np.array([entry.answer for entry in store.entries])
    on_sheets = np.flatnonzero(list(map(store.has_mask, range(len(scored)))))
    species, labels = np.unique([entry.label for entry in labelled], return_inverse=True)
    plants = np.unique(["", *(entry.group for entry in labelled)], return_inverse=True)[1][1:] - 1
    counter_examples = {str(answer): np.flatnonzero(answers == answer) for answer in np.unique(answers) if answer}
    bank = architecture.bank if options.teacher == DEFAULT_TEACHER else architecture.bank.without("teacher")
    bank = bank if options.locate else Bank()
    return species, Task(
        labels, plants, np.flatnonzero(scored), options.seed, options.locate, bank, counter_examples, on_sheets
    )
