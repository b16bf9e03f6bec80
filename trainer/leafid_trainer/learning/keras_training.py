"""What all training by back-propagation shares."""

from collections.abc import Mapping
from typing import Any

from keras import ops

from leafid_trainer.networks.graph import Array

_WARM_UP_SHARE = 0.1


def annealed_rate(peak: float, done: float) -> float:
    """The learning rate once the share `done` of training is over. It rises linearly, then falls to nothing."""
    return peak * min(done / _WARM_UP_SHARE, (1 - done) / (1 - _WARM_UP_SHARE))


def _variables(model: Any) -> list[Any]:
    """The weights, dropout's random state, and the optimizer's."""
    return [*(each for layer in model.layers for each in layer.variables), *model.optimizer.variables]


def save_variables(model: Any) -> dict[str, Array]:
    """All that the next step of training depends on."""
    return {f"now/{index}": ops.convert_to_numpy(variable) for index, variable in enumerate(_variables(model))}


def restore_variables(model: Any, state: Mapping[str, Array]) -> None:
    for index, variable in enumerate(_variables(model)):
        variable.assign(state[f"now/{index}"].reshape(variable.shape))
