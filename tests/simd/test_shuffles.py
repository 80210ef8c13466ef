"""NEON's shuffle, as far as any processor can check it. `.ci/arm` runs it for real."""

import re

import numba
import numpy as np
import pytest
from llvmlite import binding, ir

from gpuseq.simd import shuffles
from gpuseq.simd.vectors import I32, joined, load, store

TABLES = [(np.uint16, 32, 16), (np.uint16, 32, 32), (np.int32, 16, 16), (np.int32, 16, 32)]


@pytest.mark.parametrize(("dtype", "lanes", "entries"), TABLES)
def test_neon_takes_one_look_up_for_each_register_of_the_result(dtype, lanes, entries):
    element, module = ir.IntType(8 * np.dtype(dtype).itemsize), ir.Module()
    arguments = ir.VectorType(element, entries), ir.VectorType(ir.IntType(8), lanes)
    function = ir.Function(module, ir.FunctionType(ir.VectorType(element, lanes), arguments), "shuffle")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(shuffles._planes_neon(builder, *function.args))

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        machine = binding.Target.from_triple("aarch64-linux-gnu").create_target_machine()
    except RuntimeError:
        pytest.skip("this build of llvmlite cannot compile for ARM")
    assembly = machine.emit_assembly(binding.parse_assembly(str(module)))
    instructions = re.findall(r"^\t([a-z]\w*)", assembly, re.MULTILINE)
    assert instructions.count("tbl") == 4
    assert set(instructions) <= {"tbl", "zip1", "zip2", "ldr", "mov", "ret"}


def tbl_lane_by_lane(builder, name, result, *arguments):
    *registers, indices = arguments
    table, found = joined(builder, registers), result(None)
    for lane in map(I32, range(result.count)):
        entry = builder.extract_element(table, builder.extract_element(indices, lane))
        found = builder.insert_element(found, entry, lane)
    return found


@pytest.mark.parametrize(("dtype", "lanes", "entries"), TABLES)
def test_neon_puts_the_planes_of_a_table_together_again(monkeypatch, dtype, lanes, entries):
    for name, value in {"NEON": True, "AVX2": False, "AVX512": False, "call": tbl_lane_by_lane}.items():
        monkeypatch.setattr(shuffles, name, value)

    @numba.njit
    def look_up(table, indices, found):
        for start in range(0, len(indices), lanes):
            store(found, start, shuffles.shuffle(load(table, entries, entries), load(indices, start, lanes)))

    rng = np.random.default_rng(0)
    rows = rng.integers(np.iinfo(dtype).max, size=(2, entries - 1), dtype=dtype)
    indices, found = rng.integers(entries - 1, size=320, dtype=np.uint8), np.empty(320, dtype)
    look_up(shuffles.shuffle_layout(rows), indices, found)
    assert (found == rows[1, indices]).all()
