"""Standard TFLite metadata, which MediaPipe Tasks reads. Its own writer does not import, and LiteRT has none."""

import flatbuffers

from leafid.model.file import LABELS_FILE
from leafid_converters.graph import metadata_schema_generated as schema

_IDENTIFIER = b"M001"


def classifier_metadata(name: str, given: str = "crop") -> bytes:
    """Metadata for a graph from raw RGB pixels to a score for each line of the labels file."""
    crop = schema.TensorMetadataT(
        name=given,
        description=f"The {given}, as raw RGB pixels",
        content=schema.ContentT(
            schema.ContentProperties.ImageProperties, schema.ImagePropertiesT(schema.ColorSpaceType.RGB)
        ),
    )
    scores = schema.TensorMetadataT(
        name="scores",
        description="Probabilities of the labels",
        content=schema.ContentT(schema.ContentProperties.FeatureProperties, schema.FeaturePropertiesT()),
        associatedFiles=[schema.AssociatedFileT(LABELS_FILE, schema.AssociatedFileType.TENSOR_AXIS_LABELS)],
    )
    model = schema.ModelMetadataT(
        name=name,
        description="Names plant leaves",
        subgraphMetadata=[schema.SubGraphMetadataT(inputTensorMetadata=[crop], outputTensorMetadata=[scores])],
        minParserVersion="1.0.0",
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), _IDENTIFIER)
    return bytes(builder.Output())
