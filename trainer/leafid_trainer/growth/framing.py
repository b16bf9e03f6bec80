"""Decides how hard the locator looks for a leaf in a collection's kind of picture, or whether it is seen whole."""

from dataclasses import replace

import numpy as np

from leafid.augment.copies import Cropping
from leafid.messages import say
from leafid_trainer.architectures.base import Architecture
from leafid_trainer.data.examples import Examples
from leafid_trainer.data.store import Store
from leafid_trainer.growth.survey import MOSTLY, boxed_share
from leafid_trainer.learning.feature_cache import FeatureCache
from leafid_trainer.learning.fitting import LayerFitter
from leafid_trainer.learning.task import Task
from leafid_trainer.networks.graph import Array, all_nodes, outputs
from leafid_trainer.progress import Progress

_MOST_PICTURES = 1500
_FOLDS = 4
_NEARLY_ALL = 0.92
# No mask value reaches this, so no frame gets a box.
_NEVER_SURE = 256


def chosen_framing(
    store: Store, cropping: Cropping, architecture: Architecture, task: Task, training: Array, progress: Progress
) -> Cropping:
    """Among plants, a box may single out the right leaf, or cut the telling part away. Cross-validation shows which."""
    branches = architecture.shipped()
    if cropping.locator is None or not branches:
        return cropping
    pictures = np.sort(np.random.default_rng(task.seed).permutation(training)[:_MOST_PICTURES])
    if (boxed := boxed_share(Examples(store, cropping), pictures)) > _NEARLY_ALL:
        # Here a frame without a box is most likely a miss. Among plants it is foliage, and better seen whole.
        return replace(cropping, rule=replace(cropping.rule, second_look=True))
    if boxed > MOSTLY or len(pictures) < _FOLDS:
        return cropping

    def mistakes(framing: Cropping) -> float:
        cache, names = FeatureCache(Examples(store, framing), 1, progress), outputs(branches)
        cache.add(all_nodes(branches), names)
        fitter = LayerFitter(task, cache, names, architecture.discriminant)
        folds = (pictures[start::_FOLDS] for start in range(_FOLDS))
        return sum(
            fitter.mistakes(fitter.fit(names, np.setdiff1d(pictures, each)), names, each).sum() for each in folds
        )

    whole = replace(cropping, rule=replace(cropping.rule, sure=_NEVER_SURE))
    if mistakes(whole) >= mistakes(cropping):
        return cropping
    say("Few pictures show a single leaf, and they are named better whole: the model will not crop to a leaf")
    return whole
