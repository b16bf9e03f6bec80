"""What is to be learned."""

from dataclasses import dataclass

from leafid_trainer.networks.graph import Array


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

    @property
    def species_count(self) -> int:
        return int(self.labels.max()) + 1
