"""Records growth as it happens: progress for the user, and a checkpoint after each step of training."""

import json
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.numpy import load
from tqdm import tqdm

from leafid.files import write_atomically
from leafid.messages import percent, say
from leafid_trainer.growth.network import FeatureExtractor, GrowingNetwork, Task
from leafid_trainer.growth.samples import Samples
from leafid_trainer.learning.feature_cache import FeatureCache
from leafid_trainer.learning.output_layer import OutputLayer
from leafid_trainer.networks.graph import Branch, pack_branches, unpack_branches
from leafid_trainer.runs.run import pack_arrays


class Journal:
    def __init__(self, checkpoint: Path, task: Task, samples: Samples) -> None:
        self._checkpoint, self._task, self._samples = checkpoint, task, samples
        self.rounds: list[dict[str, Any]] = []
        """What happened on the way to each rung."""
        self.branches: list[Branch] = []
        self.dense_layers: dict[int, OutputLayer] = {}
        """By branch count, the output layers that back-propagation trained."""
        self.reader: FeatureExtractor
        """Holds every branch of `branches`."""
        layout = "{desc} |{bar}| {n}/{total} branches{postfix} [{elapsed}]"
        self.progress = tqdm(
            desc="Growing", total=task.architecture.rule.max_branches, bar_format=layout, leave=False, disable=None
        )

    @property
    def errors(self) -> list[float]:
        return [each["validation_error"] for each in self.rounds]

    def start(self, maps: FeatureCache, inherited: list[Branch]) -> GrowingNetwork:
        """The network to grow: where the checkpoint left it, or else the inherited or the first one."""
        architecture, record, arrays = self._task.architecture, None, {}
        self.branches = inherited
        if self._checkpoint.exists():
            with safe_open(self._checkpoint, "numpy") as file:
                record = json.loads(file.metadata()["record"])
            arrays = load(self._checkpoint.read_bytes())
            self.rounds, self.branches = record["rounds"], unpack_branches(record["branches"], arrays)
            self.dense_layers = {int(n): OutputLayer.unpacked(f"dense/{n}", arrays) for n in record["dense"]}
            self._samples.used[:] = arrays["used"]
            say(f"Resuming at {len(self.branches) + len(record['fresh'])} branch(es)")
        known = {branch.name: branch for branch in (*architecture.pretrained(), *self.branches)}
        self.reader = FeatureExtractor(self._task, maps, list(known.values()))
        offered = architecture.next_branches(self.branches) if self.branches else architecture.first_network()
        if record is None:
            return GrowingNetwork(self._task, self.reader, inherited, [] if inherited else offered)
        network = GrowingNetwork(
            self._task, self.reader, self.branches, [b for b in offered if b.name in record["fresh"]]
        )
        network.errors, network.pictures = record["errors"], self._samples.in_use
        if network.backprop:
            network.backprop.restore(arrays, record["curve"])
        return network

    def stepped(self, network: GrowingNetwork) -> None:
        curve = network.backprop.curve if network.backprop else []
        top1 = curve[-1]["validation_accuracy"] if curve else network.outcome.validation.top1
        self.progress.n = network.branch_count
        self.progress.set_postfix_str(f"{len(network.pictures)} pictures in use, validation {percent(top1)}")
        recipe = self._task.architecture.recipe
        if curve and recipe and recipe.early_stopping:
            say(f"  step {len(curve)}: validation {percent(top1)}")

        branches, arrays = pack_branches(network.frozen)
        arrays |= {"used": self._samples.used} | (network.backprop.state() if network.backprop else {})
        for count, layer in self.dense_layers.items():
            arrays |= layer.packed(f"dense/{count}")
        record = {
            "rounds": self.rounds,
            "branches": branches,
            "dense": list(self.dense_layers),
            "fresh": [branch.name for branch in network.fresh],
            "errors": network.errors,
            "curve": curve,
        }
        write_atomically(self._checkpoint, pack_arrays(arrays, {"record": json.dumps(record)}))

    def add_rung(self, network: GrowingNetwork, pslm_stop: str) -> None:
        outcome = network.outcome
        self.branches, self.reader = outcome.branches, outcome.reader
        if outcome.dense:
            self.dense_layers[network.branch_count] = outcome.dense
        self.rounds.append(
            {
                "branches": network.branch_count,
                "pictures_in_use": len(network.pictures),
                "validation_error": outcome.validation.error,
                "validation_top1": outcome.validation.top1,
                "pslm_stop": pslm_stop,
                "curve": network.backprop.curve if network.backprop else [],
            }
        )
        say(
            f"Branch {network.branch_count} ({outcome.branches[-1].name}): {len(network.pictures)} pictures in use, "
            f"validation {percent(outcome.validation.top1)}, error {outcome.validation.error:.4f}"
        )

    def drop_rungs(self, count: int) -> None:
        self.rounds, self.branches = self.rounds[:-count], self.branches[:-count]
