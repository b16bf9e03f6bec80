"""The default: the paper's growth, with blocks of many colour channels that were distilled on leaves."""

from collections.abc import Mapping, Sequence

import numpy as np
from safetensors.numpy import load

from leafid_trainer.architectures.base import Architecture, Student
from leafid_trainer.architectures.stages import read_stages
from leafid_trainer.architectures.students import SHARED_STAGES, as_one, students_of
from leafid_trainer.learning.bank import Bank
from leafid_trainer.learning.probes import Probes
from leafid_trainer.networks.graph import PIXELS, THINNED, Array, Branch, active, all_nodes, pack_arrays, thinning
from leafid_trainer.options import DiscriminantConfig, GrowthConfig, Options
from leafid_trainer.weights import shipped_weights

_SIDE = 192


class Gcnn(Architecture):
    """A shipped branch is the first stages on a new view of the input, or the next stage on a view's merged maps."""

    input_side = _SIDE
    growth = GrowthConfig(error_target=0.008, class_error=0.03, first_pictures=6, least_gain=0.005, max_branches=10)
    copies = 8
    discriminant = DiscriminantConfig(prototypes=4, equal_lengths=True)
    has_teacher = True
    weight_files = ("leaf", "sharp", "leafness", "bank")

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.start_from({name: shipped_weights(name) for name in self.weight_files})

    def start_from(self, files: Mapping[str, bytes]) -> None:
        self._files, self._probes = files, load(files["leafness"])
        self.bank = Bank(load(files["bank"]) if "bank" in files else {})
        self.leaf_stages = read_stages(files["leaf"], "leaf", THINNED, thinning(_SIDE)) if "leaf" in files else []
        self._sharp_stages = sharp = read_stages(files["sharp"], "sharp", PIXELS) if "sharp" in files else []
        # On a second view the early stages add too little to be chosen, which would bar the stages behind them.
        joined = [as_one(sharp[SHARED_STAGES - 1].name, sharp[:SHARED_STAGES]), *sharp[SHARED_STAGES:]] if sharp else []
        self._chains = {"leaf": self.leaf_stages, "sharp": joined}

    def files_behind(self, grown: Sequence[Branch], probes: Mapping[int, Array]) -> dict[str, bytes]:
        """A view's file and its part of the bank serve only if the run's branches came from that file."""
        own = {node.name: node.weights for node in all_nodes(grown)}

        def fits(view: str) -> bool:
            ours = {node.name: node.weights for node in all_nodes(self._chains[view])}
            theirs = [name for name in own if name.startswith(view)]
            return all(name in ours and all(map(np.array_equal, own[name], ours[name])) for name in theirs)

        files = {view: self._files[view] for view in self._chains if fits(view)}
        stale = [f"/{view}_" for view in self._chains if view not in files] + ["disturbance/"] * ("leaf" not in files)
        banked = {key: rows for key, rows in self.bank.arrays.items() if not any(part in key for part in stale)}
        files["bank"] = pack_arrays(banked)
        if "leaf" in files:
            return files | {"leafness": self._files["leafness"]}
        kept = {str(_leaf_depth(grown[:count])): probe[_probed(grown[:count])] for count, probe in probes.items()}
        return files | {"leafness": pack_arrays(kept)}

    def shipped(self) -> list[Branch]:
        most = self.growth.max_branches
        return [*self._chains["leaf"][:most], *self._chains["sharp"][: most - 1]]

    def is_shipped(self, branch: Branch) -> bool:
        return branch.name.startswith(tuple(self._chains))

    def first_network(self) -> list[Branch]:
        return self.leaf_stages[:1]

    def next_branches(self, grown: Sequence[Branch]) -> list[Branch]:
        if not all(map(self.is_shipped, grown)):
            # Learned branches have taken over.
            return []
        names = {branch.name for branch in grown}
        remaining = ([branch for branch in chain if branch.name not in names] for chain in self._chains.values())
        return [left[0] for left in remaining if left]

    def students(self, grown: Sequence[Branch], crops: int) -> list[Student]:
        return students_of(self._sharp_stages, grown, crops) if self._sharp_stages else []

    def quick_view(self) -> list[Branch]:
        return self.leaf_stages

    def probes(self, branches: Sequence[Branch]) -> Probes:
        depth, things = _leaf_depth(branches), self._probes.get("things")
        leaf = self._probes[str(depth)]
        things = None if things is None else things[:, : len(leaf) - 1]
        return Probes(_probed(branches)[:-1], leaf, self.bank.arrays.get(f"disturbance/{depth}"), things)


def _leaf_depth(branches: Sequence[Branch]) -> int:
    return sum(branch.name.startswith("leaf") for branch in branches)


def _probed(branches: Sequence[Branch]) -> Array:
    """Whether each of a rung's features belongs to the `leaf` view, which the probe reads; then True, for its bias."""
    # Keras is loaded only once the options and the collection have been checked.
    from leafid_trainer.networks.building import shapes

    shape = shapes(all_nodes(branches), _SIDE)
    read = [np.full(shape[each.output][-1], each.name.startswith("leaf")) for each in active(branches)]
    return np.concatenate([*read, [True]])
