"""A SIMD vector type for Numba, so that kernels read as arithmetic.

Vectors are LLVM's generic ones, which it splits or widens for any processor. They have the operators
`+ - * / & | ^ << >>` and the comparisons, between two vectors of one type or a vector and a scalar on its
right. Indices are flat element offsets into a contiguous array, and are not checked. Lane counts must be
compile-time constants.
"""

import inspect
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

_FORCED_FEATURES = vars(config)["CPU_FEATURES"]
_FEATURES = (get_host_cpu_features() if _FORCED_FEATURES is None else _FORCED_FEATURES).split(",")
AVX512, AVX2 = "+avx512bw" in _FEATURES, "+avx2" in _FEATURES
# Every 64-bit ARM has NEON, and on some systems LLVM lists no features for it.
NEON = binding.get_process_triple().split("-")[0] in ("aarch64", "arm64")
ALIGNMENT = 64

I32, I64, VOID = ir.IntType(32), ir.IntType(64), ir.VoidType()


def aligned(count: int, dtype: DTypeLike, make: Callable[..., NDArray] = np.empty) -> NDArray:
    """An array that starts on a cache line, so that no vector straddles two."""
    raw = make(count * np.dtype(dtype).itemsize + ALIGNMENT, np.uint8)
    start = -raw.__array_interface__["data"][0] % ALIGNMENT
    return raw[start : start + len(raw) - ALIGNMENT].view(dtype)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.is_float = isinstance(dtype, types.Float)
        self.is_signed = getattr(dtype, "signed", False)
        super().__init__(f"{dtype}x{lanes}")

    @property
    def llvm(self) -> ir.VectorType:
        if self.is_float:
            return ir.VectorType(ir.FloatType() if self.dtype.bitwidth == 32 else ir.DoubleType(), self.lanes)
        return ir.VectorType(ir.IntType(getattr(self.dtype, "bitwidth", 1)), self.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def operation(result_type: Callable[..., Any], broadcast: bool = False) -> Callable[[Callable], Any]:
    """Turn `emit(builder, signature, *arguments)`, which writes LLVM code, into a function for kernels.

    `result_type` maps the arguments' Numba types to that of the result. `emit` gets an array as a pointer to
    its first element and, with `broadcast`, a scalar as a vector of the result's type.
    """

    def decorate(emit: Callable) -> Any:
        def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            arguments = []
            for kind, value in zip(signature.args, values, strict=True):
                if isinstance(kind, types.Array):
                    value = context.make_array(kind)(context, builder, value).data
                elif broadcast:
                    value = _broadcast(context, builder, value, kind, signature.return_type)
                arguments.append(value)
            result = emit(builder, signature, *arguments)
            return context.get_dummy_value() if result is None else result

        def typer(typing_context: Any, *kinds: Any) -> Any:
            return result_type(*kinds)(*kinds), lower

        # Numba reads the parameters from the signature, does not take *arguments, and skips the first.
        _, *parameters = inspect.signature(emit).parameters.values()
        typer.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        typer.__name__, typer.__doc__, typer.__module__ = emit.__name__, emit.__doc__, emit.__module__
        return intrinsic(prefer_literal=True)(typer)

    return decorate


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def elementwise(builder: ir.IRBuilder, name: str, *arguments: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic that is overloaded on its one vector type."""
    kind = arguments[0].type
    return call(builder, f"llvm.{name}.{_suffix(kind)}", kind, *arguments)


def _suffix(kind: ir.VectorType) -> str:
    return f"v{kind.count}{kind.element.intrinsic_name}" if isinstance(kind, ir.VectorType) else str(kind)


def rearrange(builder: ir.IRBuilder, first: ir.Value, order: Any, second: ir.Value | None = None) -> ir.Value:
    order = list(order)
    return builder.shuffle_vector(first, second or first, ir.Constant(ir.VectorType(I32, len(order)), order))


def pieces(builder: ir.IRBuilder, vector: ir.Value, size: int) -> list[ir.Value]:
    return [rearrange(builder, vector, range(i, i + size)) for i in range(0, vector.type.count, size)]


def joined(builder: ir.IRBuilder, parts: list[ir.Value]) -> ir.Value:
    while len(parts) > 1:
        order = range(2 * parts[0].type.count)
        parts = [
            rearrange(builder, low, order, high) for low, high in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[0]


def _broadcast(context: Any, builder: ir.IRBuilder, value: ir.Value, source: Any, vector: Vector) -> ir.Value:
    if not isinstance(source, types.Number | types.Boolean):
        return value
    scalar = context.cast(builder, value, source, vector.dtype)
    first_lane = builder.insert_element(vector.llvm(ir.Undefined), scalar, I32(0))
    return rearrange(builder, first_lane, [0] * vector.lanes)


def _pointer(builder: ir.IRBuilder, array: ir.Value, index: ir.Value, to: ir.Type) -> ir.Value:
    return builder.bitcast(builder.gep(array, [index]), to.as_pointer())


def _like_first(first: Any, *_: Any) -> Any:
    return first


def _stored(array: Any, *rest: Any) -> Any:
    if rest[-1].dtype != array.dtype:
        raise TypeError(f"cannot store {rest[-1]} in {array}")
    return types.none


@operation(lambda array, index, lanes: Vector(array.dtype, lanes.literal_value))
def load(builder: Any, signature: Any, array: Any, index: Any, lanes: Any) -> Any:
    kind = signature.return_type.llvm
    return builder.load(_pointer(builder, array, index, kind), align=1, typ=kind)


@operation(_stored)
def store(builder: Any, signature: Any, array: Any, index: Any, vector: Any) -> None:
    builder.store(vector, _pointer(builder, array, index, vector.type), align=1)


@operation(lambda array, index, mask: Vector(array.dtype, mask.lanes))
def load_where(builder: Any, signature: Any, array: Any, index: Any, mask: Any) -> Any:
    """As `load`, but lanes outside the mask are 0, and their memory is never touched."""
    kind = signature.return_type.llvm
    pointer = _pointer(builder, array, index, kind)
    return call(builder, f"llvm.masked.load.{_suffix(kind)}.p0", kind, pointer, I32(1), mask, kind(None))


@operation(_stored)
def store_where(builder: Any, signature: Any, array: Any, index: Any, mask: Any, vector: Any) -> None:
    pointer = _pointer(builder, array, index, vector.type)
    call(builder, f"llvm.masked.store.{_suffix(vector.type)}.p0", VOID, vector, pointer, I32(1), mask)


@operation(lambda bits, index, lanes: Vector(types.boolean, lanes.literal_value))
def load_mask(builder: Any, signature: Any, bits: Any, index: Any, lanes: Any) -> Any:
    """A mask from an array of packed bits, lowest first, starting at bit `index`: a multiple of 8."""
    word = ir.IntType(signature.return_type.lanes)
    pointer = _pointer(builder, bits, builder.lshr(index, index.type(3)), word)
    return builder.bitcast(builder.load(pointer, align=1, typ=word), signature.return_type.llvm)


@operation(lambda value, dtype, lanes: Vector(dtype.dtype, lanes.literal_value), broadcast=True)
def splat(builder: Any, signature: Any, value: Any, dtype: Any, lanes: Any) -> Any:
    """`value` in every lane. `dtype` is a NumPy scalar type or an array's `.dtype`."""
    return value


@operation(lambda vector, dtype: Vector(dtype.dtype, vector.lanes))
def convert(builder: Any, signature: Any, vector: Any, dtype: Any) -> Any:
    """As `astype`: floats are cut toward zero, and integers wrap."""
    source, result = signature.args[0], signature.return_type
    widens = result.dtype.bitwidth > getattr(source.dtype, "bitwidth", 1)
    if source.is_float and result.is_float:
        cast = builder.fpext if widens else builder.fptrunc
    elif source.is_float:
        cast = builder.fptosi
    elif result.is_float:
        cast = builder.sitofp if source.is_signed else builder.uitofp
    else:
        cast = (builder.sext if source.is_signed else builder.zext) if widens else builder.trunc
    return cast(vector, result.llvm)


@operation(lambda vector, like: like)
def widened_like(builder: Any, signature: Any, vector: Any, like: Any) -> Any:
    """Signed integers in the wider type of another vector."""
    return builder.sext(vector, like.type)


@operation(lambda vector, to: Vector(to.dtype, vector.lanes * vector.dtype.bitwidth // to.dtype.bitwidth))
def bitcast(builder: Any, signature: Any, vector: Any, dtype: Any) -> Any:
    """As `view`."""
    return builder.bitcast(vector, signature.return_type.llvm)


@operation(lambda mask, chosen, otherwise: chosen, broadcast=True)
def select(builder: Any, signature: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """As `where`. `otherwise` may be a scalar."""
    return builder.select(mask, chosen, otherwise)


@operation(_like_first)
def shift_in(builder: Any, signature: Any, vector: Any, before: Any, count: Any) -> Any:
    """Move the lanes up by `count`; the last lanes of `before` fill the gap."""
    lanes, shift = vector.type.count, signature.args[2].literal_value
    return rearrange(builder, before, range(lanes - shift, 2 * lanes - shift), vector)


@operation(_like_first)
def running_maximum(builder: Any, signature: Any, vector: Any) -> Any:
    """In each lane, the largest of it and all the lanes below it. No lane may be negative."""
    lanes = vector.type.count
    for shift in (1 << bit for bit in range(lanes.bit_length() - 1)):
        below = rearrange(builder, vector.type(None), range(lanes - shift, 2 * lanes - shift), vector)
        vector = _choose(">", builder, signature.return_type, vector, below)
    return vector


@operation(_like_first)
def reverse(builder: Any, signature: Any, vector: Any) -> Any:
    return rearrange(builder, vector, reversed(range(vector.type.count)))


@operation(_like_first)
def spread_last(builder: Any, signature: Any, vector: Any) -> Any:
    """The last lane's value in every lane."""
    return rearrange(builder, vector, [vector.type.count - 1] * vector.type.count)


@operation(_like_first)
def count_bits(builder: Any, signature: Any, vector: Any) -> Any:
    return elementwise(builder, "ctpop", vector)


@operation(_like_first)
def magnitude(builder: Any, signature: Any, vector: Any) -> Any:
    """The absolute values of signed integers."""
    return elementwise(builder, "abs", vector, ir.IntType(1)(0))


@operation(_like_first)
def square_root(builder: Any, signature: Any, vector: Any) -> Any:
    return elementwise(builder, "sqrt", vector)


@operation(_like_first)
def lowest_bit(builder: Any, signature: Any, bits: Any) -> Any:
    """The position of the lowest 1 of an int64."""
    return builder.cttz(bits, ir.IntType(1)(0))


@operation(lambda mask: types.int64)
def set_bits(builder: Any, signature: Any, mask: Any) -> Any:
    """A mask as an integer, lane 0 in the lowest bit."""
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), I64)


@operation(_like_first, broadcast=True)
def fma(builder: Any, signature: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once. `b` and `c` may be scalars."""
    return elementwise(builder, "fma", a, b, c)


def maximum(a: Any, b: Any) -> Any:
    """The larger in each lane, in compiled code only. For floats, `b` if either is NaN."""
    raise NotImplementedError


def minimum(a: Any, b: Any) -> Any:
    """The smaller in each lane, in compiled code only. For floats, `b` if either is NaN."""
    raise NotImplementedError


def _binary(functions: list[Any], generate: Callable[..., ir.Value], gives_mask: bool = False) -> None:
    def typer(a: Any, b: Any) -> Vector | None:
        if isinstance(a, Vector) and (a == b or isinstance(b, types.Number)):
            return Vector(types.boolean, a.lanes) if gives_mask else a
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        vector, other = signature.args
        return generate(builder, vector, values[0], _broadcast(context, builder, values[1], other, vector))

    for function in functions:
        type_callable(function)(lambda context: typer)
        lower_builtin(function, Vector, Vector)(lower)
        lower_builtin(function, Vector, types.Number)(lower)


def _arithmetic(instructions: tuple[str, str, str], builder: Any, vector: Vector, a: Any, b: Any) -> ir.Value:
    return getattr(builder, instructions[2 if vector.is_float else vector.is_signed])(a, b)


def _compare(symbol: str, builder: Any, vector: Vector, a: Any, b: Any) -> ir.Value:
    if vector.is_float:
        return builder.fcmp_ordered(symbol, a, b)
    return (builder.icmp_signed if vector.is_signed else builder.icmp_unsigned)(symbol, a, b)


def _choose(symbol: str, builder: Any, vector: Vector, a: Any, b: Any) -> ir.Value:
    return builder.select(_compare(symbol, builder, vector, a, b), a, b)


# Each operator's LLVM instruction for unsigned integers, signed integers and floats.
_INSTRUCTIONS = {
    "add": ("add", "add", "fadd"),
    "sub": ("sub", "sub", "fsub"),
    "mul": ("mul", "mul", "fmul"),
    "truediv": ("udiv", "sdiv", "fdiv"),
    "and": ("and_", "and_", "and_"),
    "or": ("or_", "or_", "or_"),
    "xor": ("xor", "xor", "xor"),
    "lshift": ("shl", "shl", "shl"),
    "rshift": ("lshr", "ashr", "ashr"),
}
for _name, _row in _INSTRUCTIONS.items():
    _binary([getattr(operator, f"__{form}{_name}__") for form in ("", "i")], partial(_arithmetic, _row))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _binary([getattr(operator, _name)], partial(_compare, _symbol), gives_mask=True)
_binary([maximum], partial(_choose, ">"))
_binary([minimum], partial(_choose, "<"))
