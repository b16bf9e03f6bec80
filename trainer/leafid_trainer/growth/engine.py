"""The course of growth: the architecture's own branches, then learned ones, then the teacher, each only as needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from leafid.learning.metrics import accuracy_interval, squared_errors, surely_worse
from leafid.messages import percent, say
from leafid_trainer.architectures.base import Architecture
from leafid_trainer.growth import algorithms
from leafid_trainer.growth.budget import Budget
from leafid_trainer.growth.distilled import DistilledBranch, Lesson
from leafid_trainer.growth.history import History
from leafid_trainer.growth.network import GrowingNetwork, Growth, Offered, Outcome, Trained
from leafid_trainer.growth.paper_branches import BackpropBranches, as_trained
from leafid_trainer.growth.samples import Samples
from leafid_trainer.learning.feature_cache import FeatureCache
from leafid_trainer.learning.fitting import LayerFitter
from leafid_trainer.learning.task import Task
from leafid_trainer.networks.graph import Branch, all_nodes
from leafid_trainer.options import GrowthConfig
from leafid_trainer.runs.checkpoints import Checkpoints
from leafid_trainer.teacher.features import NAME as TEACHER
from leafid_trainer.teacher.teacher import Teacher

# Shipped branches are enough where validation shows, with 95 % confidence, at least this accuracy.
_ENOUGH_ACCURACY = 0.96
# The output layer trusts a learned branch too much, since both learned the same pictures. A slight gain is then luck.
_LEAST_LEARNED_GAIN = 0.05
# Output layers learn from at most so many unlabelled pictures.
_MOST_PSEUDO_LABELLED = 10_000


@dataclass
class Engine:
    architecture: Architecture
    task: Task
    samples: Samples
    cache: FeatureCache
    """Of the labelled pictures, the unlabelled ones, and the counter-examples."""
    checkpoints: Checkpoints
    effort: float
    teacher_graph: Callable[[], bytes] | None
    """It may download, and gives nothing where that fails."""

    def __post_init__(self) -> None:
        self.history, self._progress = History(self.cache.progress), self.cache.progress
        counter_examples = sum(map(len, self.task.counter_examples.values()))
        self._unlabelled = np.arange(len(self.task.labels), len(self.cache.examples.store.entries) - counter_examples)
        self.pseudo_labelled = self._unlabelled[:0]
        counts = len(self.task.labels), len(self.samples.training), len(self._unlabelled)
        self._budget = Budget(self.effort, *counts, bool(self.teacher_graph), self.cache)
        self.teacher_is_rung = False

    @cached_property
    def teacher(self) -> Teacher | None:
        graph = self.teacher_graph and self.teacher_graph()
        if not graph:
            say("Going on without a teacher" + ", and so without the unlabelled pictures" * bool(len(self._unlabelled)))
            return None
        return Teacher(graph, self.cache.examples, self.task, self.effort, self.checkpoints, self._progress)

    def grow(self, inherited: Sequence[Branch], inherited_error: float) -> str:
        """Grow from nothing or from an earlier run's branches, and say why growth stopped."""
        limits = self.architecture.growth
        # New species call for new branches only where they leave the network worse than it was.
        config = replace(limits, error_target=max(limits.error_target, inherited_error))
        if self.architecture.backprop:
            return self._grow_by_backprop(inherited, config)
        # The quick view grows first, and whole. Only its later stages tell other species apart, and its rungs serve
        # every fast model. A small validation set would often pass over them, for one stage that gains nothing.
        leading = self.architecture.quick_view()[: config.max_branches] if self.task.rejects and not inherited else []
        config = replace(config, min_branches=max(config.min_branches, len(leading)))
        stop = self._grow_shipped(inherited, leading, config)
        forced = len(self._unlabelled) or len(self.history.top.branches) < config.min_branches
        # The last place on the ladder is the teacher's.
        room = replace(config, max_branches=config.max_branches - bool(self.teacher_graph))
        if (forced or self._falls_short(config)) and len(self.history.top.branches) < room.max_branches:
            stop = self._grow_learned(room)
        elif len(self._unlabelled) or self.effort != 1:
            say(f"No branch is learned, so --effort and --unlabelled add nothing to the branches: {stop}")
        self._progress.expect(0)
        count = len(self.history.top.branches)
        if (count < limits.min_branches or self._falls_short(limits)) and count < limits.max_branches:
            stop = self._add_teacher() or stop
        return stop

    def _falls_short(self, config: GrowthConfig) -> bool:
        validation = self.history.top.validation
        surely_reached = accuracy_interval(validation.top1, len(self.task.scored))[0]
        return validation.error > config.error_target and surely_reached < _ENOUGH_ACCURACY

    def _growth(self, offer: Callable[[Outcome], Sequence[Offered]]) -> Growth:
        return Growth(self.architecture, self.checkpoints, offer, self.pseudo_labelled)

    def _grow_by_backprop(self, inherited: Sequence[Branch], config: GrowthConfig) -> str:
        architecture = self.architecture
        targets = self.teacher.targets(self.samples.training) if architecture.has_teacher and self.teacher else None

        def offer(now: Outcome) -> list[Offered]:
            trainer = partial(BackpropBranches, architecture, self.task, now.trained.cache, now.branches)
            return [
                ([each], trainer([each], targets, now.trained.dense))
                for each in architecture.next_branches(now.branches)
            ]

        fresh = inherited or architecture.first_network()
        first = (
            as_trained(architecture, self.task, self.cache, [], inherited)
            if inherited
            else BackpropBranches(architecture, self.task, self.cache, [], fresh, targets)
        )
        return algorithms.grow(
            [GrowingNetwork(self._growth(offer), [], fresh, first)], self.samples, config, self.history
        )

    def _grow_shipped(self, inherited: Sequence[Branch], leading: Sequence[Branch], config: GrowthConfig) -> str:
        architecture, cache = self.architecture, self.cache
        known = list({branch.name: branch for branch in (*architecture.shipped(), *inherited)}.values())
        nodes, names = all_nodes(known), [branch.output for branch in known]
        students = architecture.students(known, self._budget.crops(len(self.samples.training)))
        goes_on = config.max_branches > len(architecture.shipped())
        # With the maps that learned branches start from at hand, trying one takes a fraction of the time.
        fit_in_memory = len(cache.examples.store.entries) * cache.copies <= architecture.most_crops
        shallow = students[:-1] if goes_on and fit_in_memory else []
        sources = {name for student in shallow for name in student.sources} & {node.name for node in nodes}
        cache.add(nodes, [*names, *sorted(sources)])
        self._progress.expect(self._budget.shipped_work(nodes) + goes_on * self._budget.learned_work(students))
        fitter = LayerFitter(self.task, cache, names, architecture.discriminant)

        def offer(now: Outcome) -> list[Offered]:
            possible = architecture.next_branches(now.branches)
            urgent = [each for each in possible if any(each.name == branch.name for branch in leading)]
            return [([each], Trained([each], cache, fitter)) for each in urgent or possible]

        first = inherited or architecture.first_network()
        network = GrowingNetwork(self._growth(offer), [], first, Trained(first, cache, fitter))
        return algorithms.grow([network], self.samples, config, self.history)

    def _grow_learned(self, config: GrowthConfig) -> str:
        students = self.architecture.students(self.history.top.branches, self._budget.crops(len(self.samples.in_use)))
        self._progress.expect(self._budget.learned_work(students))
        self._progress.say(
            f"The branches so far reach {percent(self.history.top.validation.top1)}; learning from the pictures"
        )
        lesson = self._lesson()
        trainers = [DistilledBranch(student, lesson, self.architecture) for student in students]

        def offer(now: Outcome) -> list[Offered]:
            taken = {name for branch in now.branches for name in (branch.name, *branch.replaces)}
            return [([each.student.branch], each) for each in trainers if each.student.branch.name not in taken]

        candidates = self._growth(offer).after(self.history.top)
        config = replace(config, least_gain=config.least_gain and max(config.least_gain, _LEAST_LEARNED_GAIN))
        return algorithms.grow(candidates, self.samples, config, self.history, idle_rounds=1)

    def _lesson(self) -> Lesson:
        unlabelled, scores = self._unlabelled[:0], np.zeros((0, self.task.species_count))
        if self.teacher and len(self._unlabelled):
            found = self.teacher.pseudo_labels(self.samples.training, self._unlabelled)
            unlabelled, scores = self._unlabelled, found.scores
            self.pseudo_labelled = unlabelled[found.sure][:_MOST_PSEUDO_LABELLED]
            labels = np.concatenate([self.task.labels, scores.argmax(axis=1)])
            self.task = replace(self.task, labels=labels, plants=np.append(self.task.plants, np.full(len(scores), -1)))
            say(f"The teacher is sure of the species in {found.sure.sum()} of {len(scores)} unlabelled pictures")
        targets = self.teacher.targets(np.union1d(self.samples.training, unlabelled)) if self.teacher else None
        return Lesson(self.task, self.cache, unlabelled, scores, targets)

    def _add_teacher(self) -> str:
        """It is the far stronger network, so it stays unless validation shows it to be worse."""
        if not self.teacher:
            return ""
        fitter, top, pictures = self.teacher.fitter, self.history.top, self.samples.training
        validation = fitter.validate(fitter.fit([TEACHER], pictures), [TEACHER], top.validation.scores)
        labels, copies = self.task.labels[self.task.scored], validation.scores.shape[1]
        if surely_worse(
            squared_errors(validation.scores, labels), squared_errors(top.validation.scores[:, :copies], labels)
        ):
            return "the teacher did worse than the branches, and was dropped"
        self.teacher_is_rung = True
        self.history.add_round(len(top.branches) + 1, TEACHER, len(pictures), validation, "every picture is in use", [])
        return "the teacher is the last rung"

    @cached_property
    def top_fitter(self) -> LayerFitter:
        """One that serves every rung below the teacher, once growth is over."""
        top = self.history.top
        names = [branch.output for branch in top.branches]
        if set(names) <= set(top.trained.fitter.names) and top.trained.fitter.task is self.task:
            return top.trained.fitter
        return LayerFitter(self.task, top.trained.cache, names, self.architecture.discriminant)
