"""The spaces of a run's rungs, which a model carries so that it can be taught."""

from contextlib import closing

import numpy as np

from leafid.learning.space import SpeciesSpace
from leafid_trainer import architectures
from leafid_trainer.data.examples import Examples
from leafid_trainer.growth.finishing import deploy_students
from leafid_trainer.learning.feature_cache import FeatureCache
from leafid_trainer.learning.fitting import LayerFitter
from leafid_trainer.learning.task import task_of
from leafid_trainer.networks.graph import all_nodes
from leafid_trainer.progress import Progress
from leafid_trainer.runs.run import Run


def spaces_of(run: Run) -> dict[int, SpeciesSpace]:
    """By branch count. A rung whose output layer came from back-propagation has none."""
    if run.manifest["format_version"] == 1:
        return _from_kept_pictures(run)
    counts = [rung["branches"] for rung in run.rungs if f"space/{rung['branches']}/means" in run.arrays]
    return {count: SpeciesSpace.unpacked(f"space/{count}", run.arrays) for count in counts}


def _from_kept_pictures(run: Run) -> dict[int, SpeciesSpace]:
    """Version 1 stored none."""
    architecture = architectures.create(run.options)
    if not architecture.refits:
        return {}
    architecture.start_from(run.starting_weights(architecture))
    with closing(run.open_pictures()) as store, closing(Progress()) as progress:
        marks = np.array([entry.split for entry in store.entries])
        task = task_of(store, marks == "val", run.options, architecture)[1]
        cache = FeatureCache(Examples(store, run.cropping), run.manifest["crops"]["copies"], progress)
        cache.add(all_nodes(run.branches), names := [branch.output for branch in run.branches])
        fitter = LayerFitter(task, cache, names, architecture.discriminant)
        ladder = [run.branches[: rung["branches"]] for rung in run.rungs]
        layers = deploy_students(architecture, fitter, ladder, np.flatnonzero(marks != "val"), task.scored, [])
    return {len(branches): each.space for branches, each in zip(ladder, layers, strict=True) if each.space}
