"""Teaches a model new species on the device. Its networks stay as they are; each stage gets a new output layer."""

import importlib.util
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from leafid.errors import LeafidError
from leafid.files import write_atomically
from leafid.inputs.collection import Row, counter_examples, read_collection, spelled_like
from leafid.learning import Array
from leafid.learning.backgrounds import background_caution, told_by_background
from leafid.learning.lessons import Lesson, Outcome, learn
from leafid.learning.space import SpeciesSpace
from leafid.messages import listed, percent, refusal_sentence, say
from leafid.model.file import MARKER, ModelFile, read_model
from leafid.model.ladder import model_path

MAX_PICTURES = 5000
STARTER = "starter"
_FEW_PICTURES = 5
_OFTEN_MISSED = 0.3


def teach(data: str | Path, out: str | Path, model: str | Path | None = None, *, only_new: bool = False) -> Path:
    """Write a model that knows the species in `data` besides those of `model`, which may be "starter".

    With `only_new`, or without a `model`, it knows those in `data` alone.

    >>> Identifier(teach("photos", "mine.tflite")).identify(rgb).label
    """
    out, only_new = Path(out), only_new or model is None
    file = _teachable(model_path(None if str(model) == STARTER and not Path(STARTER).exists() else model))
    _check_target(out)
    known = () if only_new else file.settings.species
    rows, counter = _rows(Path(data), known)
    # These need LiteRT's schema, which `_teachable` has looked for.
    from leafid.graph.splice import joined, without_output_layer
    from leafid.station.looking import look_at

    stages = file.settings.all_stages
    trunks = [without_output_layer(file.graph_of(stage)) for stage in stages]
    # A teacher's graph is large, and its trunk has all that is needed of it.
    file = replace(file, other_graphs={})
    spaces = [SpeciesSpace.from_bytes(file.spaces[stage.branches]) for stage in stages]
    seen = look_at([*rows, *counter], file, trunks, spaces)
    if lost := sorted({row.label for row in (*rows, *counter)} - {each.row.label for each in seen}):
        raise LeafidError(f"no picture of {lost[0]} could be read: mend the files named above")
    taught = sorted({row.label for row in rows})
    species = (*known, *(label for label in taught if label not in known))
    answers = np.array([each.row.label for each in seen])
    labels = np.array([species.index(answer) if answer in species else -1 for answer in answers])
    lesson = Lesson(labels, answers, np.array([each.row.group for each in seen]), afresh=only_new)
    outcomes = [learn(space, lesson, [each.views[n] for each in seen]) for n, space in enumerate(spaces)]
    graphs = {
        stage.graph: joined(trunk, outcome.space.layer().graph(not stage.teacher, with_earlier=bool(stage.teacher)))
        for stage, trunk, outcome in zip(stages, trunks, outcomes, strict=True)
    }
    new = replace(
        _described(file, species, taught, outcomes, only_new),
        graph=graphs.pop(None),
        other_graphs={str(name): graph for name, graph in graphs.items()},
        spaces={stage.branches: outcome.space.to_bytes() for stage, outcome in zip(stages, outcomes, strict=True)},
    )
    write_atomically(out, new.to_bytes())
    rims = [(each.rim, each.row.label) for each in seen if each.rim is not None and each.row.label in species]
    if told := told_by_background([rim for rim, _ in rims], [label for _, label in rims]):
        say(f"Note: {background_caution(told)}")
    _say_outcome(out, new, answers, labels, outcomes[-1])
    return out


def _teachable(path: Path) -> ModelFile:
    file = read_model(path)
    if file.settings.format_version == 1:
        raise LeafidError(f"{path} has format version 1, which cannot be taught: convert its run again")
    if not all(stage.branches in file.spaces for stage in file.settings.all_stages):
        raise LeafidError(
            f"{path} carries nothing to teach with, as happens with the papers' networks and in an exported page: "
            "give a model from a `gcnn` ladder, or use `trainer add`"
        )
    if not importlib.util.find_spec("ai_edge_litert"):
        raise LeafidError("teaching needs ai-edge-litert, and so a 64-bit system: teach on one, and copy the model")
    return file


def _check_target(out: Path) -> None:
    """Only an earlier result of teaching is replaced."""
    if out.is_dir():
        raise LeafidError(f"{out} is a folder: give --out the name of a new .tflite file")
    if out.exists() and not (MARKER.encode() in out.read_bytes() and read_model(out).settings.taught):
        raise LeafidError(f"{out} exists, and `teach` did not write it: give --out another name")
    out.parent.mkdir(parents=True, exist_ok=True)


def _rows(data: Path, known: Sequence[str]) -> tuple[list[Row], list[Row]]:
    rows = [row for row in spelled_like(known, read_collection(data)) if row.split != "test"]
    if len(rows) > MAX_PICTURES:
        raise LeafidError(f"{data} is over the limit of {MAX_PICTURES:,} pictures for teaching: use `trainer grow`")
    rows, counter = counter_examples(rows, known)
    if not rows and not (counter and known):
        raise LeafidError(f"{data} has no pictures of a species to learn from: give a folder for each species")
    return rows, counter


def _described(
    file: ModelFile, species: tuple[str, ...], taught: Sequence[str], outcomes: Sequence[Outcome], afresh: bool
) -> ModelFile:
    old, top = file.settings, outcomes[-1]
    main = next(each.space for stage, each in zip(old.all_stages, outcomes, strict=True) if stage.graph is None)
    marks = [*taught, *(["counter-examples"] if not taught else [])]
    settings = replace(
        old,
        species=species,
        parameters=old.parameters + (len(species) - len(old.species)) * (len(main.projection) + 1),
        unknown_below=main.unknown_below,
        taught=tuple(dict.fromkeys([*(() if afresh else old.taught), *marks])),
    )
    if afresh:
        top1, stages = (
            top.top1 or 0.0,
            [replace(s, validation_top1=o.top1 or 0.0) for s, o in zip(old.stages, outcomes, strict=False)],
        )
        settings = replace(
            settings,
            validation_top1=top1,
            validation_pictures=len(top.right),
            cross_validated_top1=top.top1,
            refuses_others=top.refuses_others,
            stages=tuple(stages),
        )
    return replace(file, settings=settings)


def _say_outcome(out: Path, model: ModelFile, answers: Array, labels: Array, top: Outcome) -> None:
    names, counts = np.unique(answers[labels >= 0], return_counts=True)
    if few := names[counts < _FEW_PICTURES].tolist():
        say(f"Note: {listed(few)} has under {_FEW_PICTURES} pictures, and may often be missed: add other leaves")
    tried, named = answers[list(top.named)], np.array(list(top.named.values()))
    if missed := [name for name in np.unique(tried).tolist() if 1 - named[tried == name].mean() > _OFTEN_MISSED]:
        say(f"Note: {listed(missed)} is often missed or misnamed: add more leaves of it")
    check = f"Left out in turn, {percent(named.mean())} of the pictures get their name." if len(named) else ""
    refusal = refusal_sentence(top.refuses_others)
    say(" ".join(filter(None, [f"Wrote {out}: {len(model.settings.species)} species.", check, refusal])))
