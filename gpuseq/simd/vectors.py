"""A SIMD vector type for Numba, so that kernels read as arithmetic.

Vectors are LLVM's generic ones, which it splits or widens for any processor. They have the operators
`+ - * / & | ^ << >>` and the comparisons, between two vectors of one type or a vector and a scalar on its
right. Indices are flat element offsets into a contiguous array, and are not checked. Lane counts must be
compile-time constants.
"""

import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

_FORCED_FEATURES = vars(config)["CPU_FEATURES"]
_FEATURES = (get_host_cpu_features() if _FORCED_FEATURES is None else _FORCED_FEATURES).split(",")
AVX512, AVX2 = "+avx512bw" in _FEATURES, "+avx2" in _FEATURES
ALIGNMENT = 64

I32 = ir.IntType(32)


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


def operation(define: Callable[..., Any]) -> Any:
    """An intrinsic from a function that takes Numba types and returns (result type, code generator).

    The generator gets the context, the builder and the argument values.
    """

    def typer(typing_context: Any, *arguments: Any) -> Any:
        result, generate = define(*arguments)
        return result(*arguments), lambda context, builder, _, values: generate(context, builder, *values)

    # Numba reads the parameters from the signature, and does not take *arguments.
    first = inspect.Parameter("typing_context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = inspect.signature(define).parameters.values()
    typer.__signature__ = inspect.Signature([first, *parameters])  # type: ignore[attr-defined]
    typer.__name__, typer.__doc__, typer.__module__ = define.__name__, define.__doc__, define.__module__
    return intrinsic(prefer_literal=True)(typer)


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def elementwise(builder: ir.IRBuilder, name: str, *arguments: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic that is overloaded on its one vector type."""
    kind = arguments[0].type
    return call(builder, f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}", kind, *arguments)


def rearrange(builder: ir.IRBuilder, first: ir.Value, order: Any, second: ir.Value | None = None) -> ir.Value:
    order = list(order)
    return builder.shuffle_vector(first, second or first, ir.Constant(ir.VectorType(I32, len(order)), order))


def address(
    context: Any, builder: ir.IRBuilder, array: types.Array, value: ir.Value, index: ir.Value
) -> ir.Value:
    return builder.gep(context.make_array(array)(context, builder, value).data, [index])


def _broadcast(context: Any, builder: ir.IRBuilder, value: ir.Value, source: Any, vector: Vector) -> ir.Value:
    if isinstance(source, Vector):
        return value
    scalar = context.cast(builder, value, source, vector.dtype)
    return rearrange(
        builder, builder.insert_element(vector.llvm(ir.Undefined), scalar, I32(0)), [0] * vector.lanes
    )


@operation
def load(array: Any, index: Any, lanes: Any) -> Any:
    vector = Vector(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, data: Any, offset: Any, _: Any) -> Any:
        pointer = builder.bitcast(address(context, builder, array, data, offset), vector.llvm.as_pointer())
        return builder.load(pointer, align=1, typ=vector.llvm)

    return vector, generate


@operation
def store(array: Any, index: Any, vector: Any) -> Any:
    if vector.dtype != array.dtype:
        raise TypeError(f"cannot store {vector} in {array}")

    def generate(context: Any, builder: Any, data: Any, offset: Any, value: Any) -> Any:
        pointer = builder.bitcast(address(context, builder, array, data, offset), vector.llvm.as_pointer())
        builder.store(value, pointer, align=1)
        return context.get_dummy_value()

    return types.none, generate


@operation
def load_mask(bits: Any, index: Any, lanes: Any) -> Any:
    """A mask from an array of packed bits, lowest first, starting at bit `index`: a multiple of 8."""
    mask, word = Vector(types.boolean, lanes.literal_value), ir.IntType(lanes.literal_value)

    def generate(context: Any, builder: Any, data: Any, offset: Any, _: Any) -> Any:
        byte = address(context, builder, bits, data, builder.lshr(offset, offset.type(3)))
        return builder.bitcast(
            builder.load(builder.bitcast(byte, word.as_pointer()), align=1, typ=word), mask.llvm
        )

    return mask, generate


@operation
def splat(value: Any, dtype: Any, lanes: Any) -> Any:
    """`value` in every lane. `dtype` is a NumPy scalar type or an array's `.dtype`."""
    vector = Vector(dtype.dtype, lanes.literal_value)
    return vector, lambda context, builder, scalar, *_: _broadcast(context, builder, scalar, value, vector)


@operation
def convert(vector: Any, dtype: Any) -> Any:
    """As `astype`: floats are cut toward zero, and integers wrap."""
    result = Vector(dtype.dtype, vector.lanes)

    def generate(context: Any, builder: Any, value: Any, _: Any) -> Any:
        widens = result.dtype.bitwidth > getattr(vector.dtype, "bitwidth", 1)
        if vector.is_float and result.is_float:
            cast = builder.fpext if widens else builder.fptrunc
        elif vector.is_float:
            cast = builder.fptosi
        elif result.is_float:
            cast = builder.sitofp if vector.is_signed else builder.uitofp
        else:
            cast = (builder.sext if vector.is_signed else builder.zext) if widens else builder.trunc
        return cast(value, result.llvm)

    return result, generate


@operation
def bitcast(vector: Any, dtype: Any) -> Any:
    """As `view`."""
    result = Vector(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)
    return result, lambda context, builder, value, _: builder.bitcast(value, result.llvm)


@operation
def select(mask: Any, chosen: Any, otherwise: Any) -> Any:
    """As `where`. `otherwise` may be a scalar."""

    def generate(context: Any, builder: Any, condition: Any, first: Any, second: Any) -> Any:
        return builder.select(condition, first, _broadcast(context, builder, second, otherwise, chosen))

    return chosen, generate


@operation
def shift_in(vector: Any, before: Any, count: Any) -> Any:
    """Move the lanes up by `count`; the last lanes of `before` fill the gap."""
    order = range(vector.lanes - count.literal_value, 2 * vector.lanes - count.literal_value)
    return vector, lambda context, builder, value, fill, _: rearrange(builder, fill, order, value)


@operation
def reverse(vector: Any) -> Any:
    return vector, lambda context, builder, value: rearrange(builder, value, reversed(range(vector.lanes)))


@operation
def spread_last(vector: Any) -> Any:
    """The last lane's value in every lane."""
    return vector, lambda context, builder, value: rearrange(
        builder, value, [vector.lanes - 1] * vector.lanes
    )


@operation
def count_bits(vector: Any) -> Any:
    return vector, lambda context, builder, value: elementwise(builder, "ctpop", value)


@operation
def lowest_bit(bits: Any) -> Any:
    """The position of the lowest 1 of an int64."""
    return bits, lambda context, builder, value: builder.cttz(value, ir.IntType(1)(0))


@operation
def set_bits(mask: Any) -> Any:
    """A mask as an integer, lane 0 in the lowest bit."""

    def generate(context: Any, builder: Any, value: Any) -> Any:
        return builder.zext(builder.bitcast(value, ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64, generate


@operation
def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once. `b` and `c` may be scalars."""

    def generate(context: Any, builder: Any, *values: Any) -> Any:
        operands = (_broadcast(context, builder, *pair, a) for pair in zip(values, (a, b, c), strict=True))
        return elementwise(builder, "fma", *operands)

    return a, generate


def _masked(
    builder: ir.IRBuilder, verb: str, vector: Vector, pointer: ir.Value, mask: ir.Value, data: ir.Value
) -> Any:
    name = f"llvm.masked.{verb}.v{vector.lanes}{data.type.element.intrinsic_name}.p0"
    pointer = builder.bitcast(pointer, data.type.as_pointer())
    if verb == "load":
        return call(builder, name, data.type, pointer, I32(1), mask, data)
    return call(builder, name, ir.VoidType(), data, pointer, I32(1), mask)


@operation
def load_where(array: Any, index: Any, mask: Any) -> Any:
    """As `load`, but lanes outside the mask are 0, and their memory is never touched."""
    vector = Vector(array.dtype, mask.lanes)

    def generate(context: Any, builder: Any, data: Any, offset: Any, chosen: Any) -> Any:
        return _masked(
            builder, "load", vector, address(context, builder, array, data, offset), chosen, vector.llvm(None)
        )

    return vector, generate


@operation
def store_where(array: Any, index: Any, mask: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, data: Any, offset: Any, chosen: Any, value: Any) -> Any:
        _masked(builder, "store", vector, address(context, builder, array, data, offset), chosen, value)
        return context.get_dummy_value()

    return types.none, generate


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


def _arithmetic(name: str, unsigned: str, signed: str, floating: str) -> None:
    def generate(builder: Any, vector: Vector, a: Any, b: Any) -> ir.Value:
        return getattr(builder, floating if vector.is_float else signed if vector.is_signed else unsigned)(
            a, b
        )

    _binary([getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")], generate)


def _comparing(symbol: str) -> Callable[..., ir.Value]:
    def generate(builder: Any, vector: Vector, a: Any, b: Any) -> ir.Value:
        if vector.is_float:
            return builder.fcmp_ordered(symbol, a, b)
        return (builder.icmp_signed if vector.is_signed else builder.icmp_unsigned)(symbol, a, b)

    return generate


def _choosing(symbol: str) -> Callable[..., ir.Value]:
    return lambda builder, vector, a, b: builder.select(_comparing(symbol)(builder, vector, a, b), a, b)


_arithmetic("add", "add", "add", "fadd")
_arithmetic("sub", "sub", "sub", "fsub")
_arithmetic("mul", "mul", "mul", "fmul")
_arithmetic("truediv", "udiv", "sdiv", "fdiv")
_arithmetic("and", "and_", "and_", "and_")
_arithmetic("or", "or_", "or_", "or_")
_arithmetic("xor", "xor", "xor", "xor")
_arithmetic("lshift", "shl", "shl", "shl")
_arithmetic("rshift", "lshr", "ashr", "ashr")
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _binary([getattr(operator, _name)], _comparing(_symbol), gives_mask=True)
_binary([maximum], _choosing(">"))
_binary([minimum], _choosing("<"))
