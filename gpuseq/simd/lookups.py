"""Look-ups in memory, and what counting needs beyond plain operators."""

from functools import reduce
from typing import Any

from llvmlite import ir

from gpuseq.simd.vectors import AVX2, AVX512, I32, I64, Vector, call, joined, operation, pieces, rearrange


@operation(lambda array, start, places: Vector(array.dtype, places.lanes))
def gather(builder: Any, signature: Any, array: Any, start: Any, places: Any) -> Any:
    """`array.flat[start + places]`."""
    first, value = builder.gep(array, [start]), signature.return_type.llvm(ir.Undefined)
    # One load for each lane: the gather instruction is no faster on AMD processors, and absent on others.
    for lane in map(I32, range(places.type.count)):
        index = builder.zext(builder.extract_element(places, lane), I64)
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


@operation(lambda a, b, c, d, chosen: a)
def subset_sums(builder: Any, signature: Any, a: Any, b: Any, c: Any, d: Any, chosen: Any) -> Any:
    """In each of 16 lanes, the sum of those of four numbers that the low four bits of `chosen` pick.

    `a` to `d` each hold one number in all their lanes. All that does not depend on `chosen` leaves the loop.
    """
    words = chosen.type

    def sums(numbers: list[ir.Value], bits: ir.Value) -> ir.Value:
        tests = (builder.and_(bits, words([1 << k] * 16)) for k in range(len(numbers)))
        masks = (builder.icmp_unsigned("!=", test, words(None)) for test in tests)
        return reduce(
            builder.add, (builder.select(*both, a.type(None)) for both in zip(masks, numbers, strict=True))
        )

    def two_of_four(numbers: list[ir.Value], bits: ir.Value) -> ir.Value:
        floats = ir.VectorType(ir.FloatType(), 8)
        table = builder.bitcast(rearrange(builder, sums(numbers, words([*range(16)])), range(8)), floats)
        parts = [
            call(builder, "llvm.x86.avx.vpermilvar.ps.256", floats, table, part)
            for part in pieces(builder, bits, 8)
        ]
        return builder.bitcast(joined(builder, parts), words)

    if a.type != words or not (AVX512 or AVX2):
        return sums([a, b, c, d], chosen)
    if AVX512:
        return call(
            builder, "llvm.x86.avx512.permvar.si.512", words, sums([a, b, c, d], words([*range(16)])), chosen
        )
    return builder.add(
        two_of_four([a, b], chosen), two_of_four([c, d], builder.lshr(chosen, words([2] * 16)))
    )
