"""Standard TFLite metadata, which MediaPipe Tasks reads. Its own writer no longer imports, so we write it."""

from collections.abc import Mapping, Sequence

import flatbuffers

from leafid.model.file import LABELS_FILE

# Values of metadata_schema.fbs. A table's fields go by their position there.
_FEATURE_PROPERTIES, _IMAGE_PROPERTIES, _RGB, _TENSOR_AXIS_LABELS = 1, 2, 1, 2


def classifier_metadata(name: str) -> bytes:
    """Metadata for a graph from raw RGB pixels to a score for each line of the labels file."""
    builder = flatbuffers.Builder()

    def table(offsets: Mapping[int, int], numbers: Mapping[int, int] | None = None) -> int:
        builder.StartObject(max([*offsets, *(numbers or {})], default=-1) + 1)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, number in (numbers or {}).items():
            builder.PrependUint8Slot(slot, number, 0)
        return int(builder.EndObject())

    def vector(offsets: Sequence[int]) -> int:
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())

    text = builder.CreateString
    image = table({1: table({}, {0: _RGB})}, {0: _IMAGE_PROPERTIES})
    crop = table({0: text("crop"), 1: text("The leaf, as raw RGB pixels"), 3: image})
    labels = table({0: text(LABELS_FILE)}, {2: _TENSOR_AXIS_LABELS})
    feature = table({1: table({})}, {0: _FEATURE_PROPERTIES})
    scores = table({0: text("scores"), 1: text("Probabilities of the labels"), 3: feature, 6: vector([labels])})
    subgraph = table({2: vector([crop]), 3: vector([scores])})
    model = table({0: text(name), 1: text("Names plant leaves"), 3: vector([subgraph]), 7: text("1.0.0")})
    builder.Finish(model, b"M001")
    return bytes(builder.Output())
