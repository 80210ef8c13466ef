"""Item weights from a file."""

from collections.abc import Hashable
from pathlib import Path

from gpuseq.io.values import read_json
from gpuseq.sequences import Sequences


def read_weights(path: Path, *collections: Sequences) -> dict[Hashable, float]:
    """Weights from a JSON object. Its keys are text, so they are matched to the items as those print."""
    by_text = read_json(path)
    if not isinstance(by_text, dict):
        raise ValueError(f'{path} must hold an object of weights, such as {{"milk": 0.2}}')
    weights = {item: by_text[str(item)] for X in collections for item in X.items if str(item) in by_text}
    if not weights:
        raise ValueError(f"{path} names none of the items in the data")
    return weights
