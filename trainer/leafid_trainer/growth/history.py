"""The rungs that growth has kept so far."""

from leafid.learning.output_layer import OutputLayer
from leafid.messages import percent
from leafid_trainer.growth.network import GrowingNetwork, Outcome
from leafid_trainer.learning.fitting import Validation
from leafid_trainer.progress import Progress
from leafid_trainer.runs.records import Round


class History:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self.rounds: list[Round] = []
        self._outcomes: list[Outcome] = []

    @property
    def errors(self) -> list[float]:
        return [each["validation_error"] for each in self.rounds]

    @property
    def top(self) -> Outcome:
        """The largest network that is kept."""
        return self._outcomes[-1]

    def dense_layer(self, branches: int) -> OutputLayer | None:
        """The output layer that back-propagation trained for a rung, if any."""
        return next((each.trained.dense for each in self._outcomes if len(each.branches) == branches), None)

    def add(self, network: GrowingNetwork, pslm_stop: str) -> None:
        self._outcomes.append(outcome := network.outcome)
        count, name = network.branch_count, outcome.branches[-1].name
        self.add_round(count, name, len(network.pictures), outcome.validation, pslm_stop, network.curve)

    def add_round(
        self,
        count: int,
        name: str,
        pictures: int,
        validation: Validation,
        pslm_stop: str,
        curve: list[dict[str, float]],
    ) -> None:
        self.rounds.append(
            {
                "branches": count,
                "pictures_in_use": pictures,
                "validation_error": validation.error,
                "validation_top1": validation.top1,
                "pslm_stop": pslm_stop,
                "curve": curve,
            }
        )
        self._progress.say(
            f"Branch {count} ({name}): {pictures} pictures in use, "
            f"validation {percent(validation.top1)}, error {validation.error:.4f}"
        )

    def drop(self, count: int) -> None:
        names = [each.branches[-1].name for each in self._outcomes[-count:]]
        self._progress.say(f"Dropped for lack of gain: {', '.join(names)}")
        del self.rounds[-count:], self._outcomes[-count:]
