"""Look-ups in memory, and logic on three vectors at once."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from gpuseq.simd.vectors import AVX512, I32, I64, Vector, call, joined, operation, pieces


@operation(lambda array, start, places: Vector(array.dtype, places.lanes))
def gather(builder: Any, signature: Any, array: Any, start: Any, places: Any) -> Any:
    """`array.flat[start + places]`."""
    first, value = builder.gep(array, [start]), signature.return_type.llvm(ir.Undefined)
    # One load for each lane: the gather instruction is no faster on AMD processors, and absent on others.
    # The places go through memory, which is several times as quick as taking each out of its register.
    held = cgutils.alloca_once(builder, places.type)
    builder.store(places, held)
    # This empty assembly hides where the pointer came from, or LLVM would undo that.
    held = builder.bitcast(held, I32.as_pointer())
    held = builder.asm(ir.FunctionType(held.type, [held.type]), "", "=r,0", [held], False)
    for lane in map(I32, range(places.type.count)):
        index = builder.zext(builder.load(builder.gep(held, [lane])), I64)
        value = builder.insert_element(value, builder.load(builder.gep(first, [index])), lane)
    return value


@operation(lambda a, b, c: a)
def majority(builder: Any, signature: Any, a: Any, b: Any, c: Any) -> Any:
    """Of 64-bit lanes, the bits that at least two of the three have."""
    if not AVX512:
        return builder.or_(builder.and_(a, b), builder.and_(c, builder.xor(a, b)))
    # Left to itself, LLVM takes two instructions for this.
    parts = zip(*(pieces(builder, x, 8) for x in (a, b, c)), strict=True)
    found = [call(builder, "llvm.x86.avx512.pternlog.q.512", x.type, x, y, z, I32(0xE8)) for x, y, z in parts]
    return joined(builder, found)
