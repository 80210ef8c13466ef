"""Let one kernel call another that is chosen at run time.

Numba would compile the caller again for each callee. Through an address, each is compiled once, alone.
All the callees must then take the same types, so arrays travel as bytes.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic


def address_of(function: Any, parameters: tuple) -> int:
    """Compile a function that returns nothing, for these Numba types, and say where its code lies."""
    function.compile(parameters)
    result = function.overloads[parameters]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def caller_of(parameters: tuple) -> Any:
    """Make `call(address, arguments)`, for kernels. Arguments of other types fail to compile."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.call_conv.get_function_type(types.none, parameters)
        arguments = [builder.extract_value(values[1], k) for k in range(len(parameters))]
        function = builder.inttoptr(values[0], kind.as_pointer())
        context.call_conv.call_function(builder, function, types.none, parameters, arguments)
        return context.get_dummy_value()

    @intrinsic
    def call(_: Any, address: Any, arguments: Any) -> Any:
        return types.none(types.int64, types.Tuple(parameters)), lower

    return call


def _viewed(_: Any, raw: Any, dtype: Any) -> Any:
    """`raw.view(dtype)` for an array of bytes, which compiles in a fraction of the time."""
    kind = types.Array(dtype.dtype, 1, "C")

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, result = (
            context.make_array(raw)(context, builder, values[0]),
            context.make_array(kind)(context, builder),
        )
        size = source.itemsize.type(kind.dtype.bitwidth // 8)
        data, shape = builder.bitcast(source.data, result.data.type), [builder.udiv(source.nitems, size)]
        context.populate_array(result, data=data, shape=shape, strides=[size], itemsize=size, meminfo=None)
        return result._getvalue()

    return kind(raw, dtype), lower


viewed: Any = intrinsic(_viewed)
