"""The model file: safetensors, with all that is not a tensor as JSON under the header's key "gpuseq".

From version 2 on, that JSON has a `checksum`: the SHA-256 of the rest of it and of the tensors. It also says
which `design` of model the tensors belong to. The table is kept in 16 bits where that loses nothing.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from gpuseq.io.measures import loaded_measure, stored_measure
from gpuseq.io.values import check_version, tagged, untagged
from gpuseq.support.files import replacing

VERSION = 2


def write_model(path: str | os.PathLike[str], tensors: dict[str, Tensor], settings: dict[str, Any]) -> None:
    stored = settings | {
        "version": VERSION,
        "items": list(map(tagged, settings["items"])),
        "measure": stored_measure(settings["measure"]),
    }
    table = tensors["table"]
    if torch.equal(table.half().to(table.dtype), table):
        tensors = tensors | {"table": table.half()}
    stored["checksum"] = _checksum(tensors, stored)
    with replacing(path) as draft:
        draft.write_bytes(safetensors.torch.save(tensors, {"gpuseq": json.dumps(stored)}))


@contextmanager
def reading_model(path: str | os.PathLike[str]) -> Iterator[tuple[dict[str, Tensor], dict[str, Any]]]:
    """Yield the tensors and settings. If the block cannot build a model of them, the file takes the blame."""
    # Python's own errors name the path and the cause, which those of safetensors do not.
    open(path, "rb").close()
    try:
        with safetensors.safe_open(path, "pt") as file:
            stored = json.loads((file.metadata() or {})["gpuseq"])
            check_version(stored["version"], VERSION)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        checksum = stored.pop("checksum", None)
        if stored["version"] == 1 and checksum is None:
            is_whole = not _has_zeroed_tail(tensors)
        else:
            is_whole = checksum == _checksum(tensors, stored)
        if not is_whole:
            raise ValueError("it is damaged, and no longer holds what was saved")
        items = list(map(untagged, stored["items"]))
        measure = loaded_measure(stored["measure"], function_not_stored)
        yield tensors, stored | {"items": items, "measure": measure}
    except (
        safetensors.SafetensorError,
        KeyError,
        TypeError,
        AttributeError,
        IndexError,
        RuntimeError,
    ) as error:
        raise ValueError(f"{path} is not a gpuseq model, or is damaged") from error
    except ValueError as error:
        raise ValueError(f"cannot load the model {path}: {error}") from error


def _checksum(tensors: dict[str, Tensor], stored: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(stored).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _has_zeroed_tail(tensors: dict[str, Tensor]) -> bool:
    """The usual damage of a crash, which shows without a checksum, as the file ends with the item table.

    Its numbers start at random, so the last is 0 only if someone has cleared that item in every block.
    Where the zeros reach further back, they also clear a spread, which no model can divide by.
    """
    last_item = tensors["table"][:, -1]
    return bool((last_item[-1, -1] == 0 and last_item.any()) or not tensors["summary.spread"].all())


def function_not_stored(*_: object) -> NoReturn:
    raise ValueError(
        "a cost of this measure was a function, and a model file holds no code: "
        "give it again, as in dataclasses.replace(encoder.measure, cost=function)"
    )
