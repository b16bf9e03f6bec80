"""What every kind of collection is read into."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    """One labelled picture."""

    path: Path
    label: str
    split: str = ""
    """`train`, `val`, `test`, or empty where the collection does not say."""
    group: str = ""
    """Shared by the pictures of one plant. Each species has its own groups."""
    kind: str = ""
