"""Padded vectors that remember their sequences' lengths and times, through the layers of a model."""

import copy
from typing import Any

import torch
from torch import Tensor

# These can move sets or sequences about and yet keep the shape.
_REARRANGING = frozenset(
    {"__getitem__", "__reversed__", "flip", "flipud", "fliplr", "roll", "rot90", "sort", "msort"}
    | {"index_select", "gather", "take", "take_along_dim", "index_copy", "scatter", "einsum"}
    | {"transpose", "swapaxes", "swapdims", "permute", "movedim", "moveaxis", "T", "mT", "mH"}
)
# These properties give a tensor that torch holds, which must stay the object that it is.
_HELD_TENSORS = frozenset({"grad", "_grad", "_base"})
_JOINING = frozenset({"cat", "concat", "concatenate"})


class Pooled(Tensor):
    """What `SetBatch.pool` returns: a (batch, longest, width) tensor like any other, with two attributes.

    Whatever is computed from it is `Pooled` too, as long as it has a vector for each set.

    Attributes:
        set_lengths: The lengths without padding. None after an operation that may have moved the padding,
            and then the soft distance asks for them.
        set_times: The times of the sets, (batch, longest), or None.
    """

    set_lengths: Tensor | None = None
    set_times: Tensor | None = None

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*_as_torch_checks_them(func, args), **(kwargs or {}))
            name = getattr(func, "__name__", "")
            if name == "__get__":
                name = getattr(func.__self__, "__name__", "")
            if name in _HELD_TENSORS:
                return result
            given = [*args, *(kwargs or {}).values()]
            if name in _JOINING:
                given = [*given[0], *given[1:]]
            if type(result) is tuple:
                return tuple(_carried(part, name, given) for part in result)
            return _carried(result, name, given)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """It is saved as a plain tensor with the attributes, which `torch.load` takes by default."""
        plain = unmarked(self).detach().requires_grad_(self.requires_grad)
        plain.__dict__.update(set_lengths=self.set_lengths, set_times=self.set_times)
        return plain.__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict) -> "Pooled":
        twin = self.detach().clone().requires_grad_(self.requires_grad)
        twin.__dict__.update(copy.deepcopy(self.__dict__, memo))
        return twin  # type: ignore[return-value]


def pooled(values: Tensor, lengths: Tensor | None, times: Tensor | None) -> Tensor:
    """Mark a tensor that nothing else refers to."""
    marked: Any = values
    if torch.compiler.is_compiling():
        marked = values.as_subclass(Pooled)
    else:
        # `as_subclass` makes a view, and torch refuses some operations in place on a view.
        marked.__class__ = Pooled
    marked.set_lengths, marked.set_times = lengths, times
    return marked


def unmarked(values: Pooled) -> Tensor:
    with torch._C.DisableTorchFunctionSubclass():
        return values.view_as(values)


def _as_torch_checks_them(func: Any, args: Any) -> Any:
    """The "aot_eager" back end runs a new graph under a dispatch mode that takes no subclass of Tensor."""
    if torch.compiler.is_compiling() or not torch._C._len_torch_dispatch_stack():
        return args
    if not isinstance(func, torch._ops.OpOverload) and func is not Tensor.detach:
        return args
    return [part.as_subclass(Tensor) if isinstance(part, Pooled) else part for part in args]


def _carried(result: Any, name: str, given: list) -> Any:
    """`result`, with the lengths and times of the `given` arguments if the operation keeps them."""
    if type(result) is not Tensor or result.ndim < 2 or not result.is_floating_point():
        return result
    if any(result is part for part in given):
        result = result.view_as(result)
    if result.ndim != 3:
        return pooled(result, None, None) if _holds_every_set(result, name, given) else result
    sources = [part for part in given if isinstance(part, Pooled) and part.set_lengths is not None]
    if sources and name == "__getitem__" and sources[0] is given[0]:
        return pooled(result, *_indexed(sources[0], given[1]))
    alike = [source for source in sources if source.shape[:2] == result.shape[:2]]
    if alike and name not in _REARRANGING and all(own.set_lengths is alike[0].set_lengths for own in alike):
        return pooled(result, alike[0].set_lengths, alike[0].set_times)
    return pooled(result, None, None)


def _holds_every_set(result: Tensor, name: str, given: list) -> bool:
    """Whether a result with other than three axes may be reshaped into a padded batch again."""
    if result.ndim > 3 or name in ("view", "reshape", "flatten"):
        return True
    return any(isinstance(part, Pooled) and part.ndim == 2 and len(part) == len(result) for part in given)


def _indexed(source: Any, index: Any) -> tuple[Tensor | None, Tensor | None]:
    """The lengths and times of `source[index]`, for any choice of sequences and a slice of their sets."""
    parts = list(index) if isinstance(index, tuple) else [index]
    if (at := next((k for k, part in enumerate(parts) if part is Ellipsis), None)) is not None:
        parts[at : at + 1] = [slice(None)] * (4 - len(parts))
    rows, sets, *rest = *parts, slice(None)
    if not isinstance(sets, slice) or any(part is None or type(part) is int for part in (rows, *rest)):
        return None, None
    lengths, times = source.set_lengths.to(source.device), source.set_times
    kept = (torch.arange(source.shape[1], device=source.device) < lengths[:, None])[rows, sets]
    return kept.sum(1), None if times is None else times.to(source.device)[rows, sets]
