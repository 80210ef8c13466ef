"""What can be counted without a GPU: `python -m benchmarks.kernels`.

For the matrix of each data set on an H100: the instructions in the compiled hot loop, its registers and
occupancy, and how much of the lanes' work is padding. The launches are planned by the back end's own code.
"""

import re
from collections import Counter
from functools import cache

import numpy as np

from benchmarks import sass
from benchmarks.common import markdown, real
from benchmarks.shapes import look_alike
from gpuseq import Sequences
from gpuseq.backends.cuda.backend import blocks_per_strip, sides_for
from gpuseq.backends.cuda.gpu import WORKERS, Budget
from gpuseq.backends.cuda.layout import LANE_FIELDS, WARP, lay_out
from gpuseq.backends.cuda.runtime import Kernel
from gpuseq.backends.cuda.sources import PACKET_ITEMS, choose_source
from gpuseq.engine import tiles
from gpuseq.engine.job import Job
from gpuseq.measure.blocks import Block

# An H100 SXM, and each of its multiprocessors.
BUDGET, MULTIPROCESSORS = Budget(78 * 2**30 // 2 // WORKERS), 132
REGISTERS, SHARED_BYTES, RESERVED_BYTES, WARPS = 1 << 16, 228 << 10, 1 << 10, 64

HEADER = ("Data", "Source of w", "Instructions per cell", "Padding", "Done twice", "Registers", "Warps of 64")


@cache
def compiled(kernel: Kernel) -> sass.Compiled:
    return sass.compile_for(kernel, "sm_90")


@cache
def hot_loops(kernel: Kernel) -> dict[int, tuple[int, int]]:
    """By height: the instructions for a column, and for each packet of its items where that is a loop.

    What runs only at the end of a streamed sequence is left out. The branch for counts that pass a multiple
    of eight is counted once a column.
    """
    code = sass.instructions(compiled(kernel))
    jumps = [(at, int(to[1], 16)) for at, text in code.items() if (to := re.search(r"BRA .*0x(\w+)", text))]
    skips = [range(at + 16, to, 16) for at, to in jumps if to > at]
    loops = sorted((range(to, at + 16, 16) for at, to in jumps if to < at), key=len)

    def count(pattern: str, span: range) -> int:
        return sum(pattern in code[at] for at in span)

    rare = {at for span in skips if count("STG.E.64", span) and not count("IDP", span) for at in span}
    found = {}
    for loop in loops:
        if count("SHFL.UP", loop) == 1:
            inner = next((span for span in loops if span[0] > loop[0] and span[-1] < loop[-1]), ())
            items = set(inner).difference(*(span for span in skips if set(span) < set(inner)))
            found[count("IDP", loop)] = len(set(loop) - rare - items), len(items)
    return found


def figures(X: Sequences) -> dict[str, float | str]:
    job, totals = Job(X, None, "edit"), Counter()
    layout_of = cache(lambda block: lay_out(block, np.arange(len(block))))
    for tile in tiles.plan(job.x, job.x, BUDGET.limits, True):
        sides = sides_for(job.x.take(tile.rows), job.x.take(tile.columns))
        source, layout = choose_source(sides, job.passes[0].rule), layout_of(sides.rows)
        lengths = sides.columns.lengths[layout_of(sides.columns).order]
        item_rounds = np.ceil(np.diff(sides.columns.set_offsets) / PACKET_ITEMS).mean()
        warps = min(source.threads // WARP, len(lengths))
        for chosen in layout.launches(BUDGET.bands(sides.rows.vocabulary)):
            strips = [dict(zip(LANE_FIELDS, lanes.T, strict=True)) for lanes in layout.lanes_of(chosen)]
            largest = max(tile_bytes(sides.rows, strip) for strip in strips)
            kernel, shared = source.variant(largest, SHARED_BYTES - RESERVED_BYTES)
            runs = warps * blocks_per_strip(len(chosen), len(lengths), lengths.sum(), warps, MULTIPROCESSORS)
            for strip in strips:
                visits = lengths[strip["rank"][0] if sides.rows is sides.columns else 0 :]
                steps = int(visits.sum()) + min(runs, len(visits)) * int(strip["lag"].max())
                height = int(strip["height"][0])
                per_column, per_round = hot_loops(kernel)[height]
                totals["real"] += int(visits.sum()) * int(strip["rows"].sum())
                totals["cells"] += steps * height
                totals["instructions"] += steps * (per_column + per_round * item_rounds)
                totals["warps"] += steps * height * resident_warps(compiled(kernel), warps, shared)
    lengths = X.lengths.astype(float)
    needed = (lengths.sum() ** 2 + (lengths**2).sum()) / 2
    return {
        "source": type(source).__name__,
        "instructions": totals["instructions"] / totals["cells"],
        "padding": 1 - totals["real"] / (totals["cells"] * WARP),
        "twice": (totals["real"] - needed) / (totals["cells"] * WARP),
        "registers": compiled(kernel).registers,
        "warps": totals["warps"] / totals["cells"],
    }


def tile_bytes(block: Block, strip: dict[str, np.ndarray]) -> int:
    starts, stops = block.set_offsets[[strip["first_set"], strip["first_set"] + strip["rows"]]]
    codes = np.concatenate([block.codes[start:stop] for start, stop in zip(starts, stops, strict=True)])
    return (len(np.unique(codes)) + 1) * WARP * 4


def resident_warps(code: sass.Compiled, warps: int, dynamic_bytes: int) -> int:
    by_registers = REGISTERS // (-(-code.registers // 8) * 8 * WARP)
    by_memory = SHARED_BYTES // (code.shared_bytes + dynamic_bytes + RESERVED_BYTES)
    return min(min(by_registers, WARPS) // warps, by_memory) * warps


def main() -> None:
    cases = {
        "20,000 like MathOverflow, mean length 100": look_alike("MathOverflow", 20_000, mean_length=100),
        "20,000 synthetic": look_alike("synthetic", 20_000),
    }
    line = "{source}|{instructions:.1f}|{padding:.0%}|{twice:.0%}|{registers}|{warps:.0f}"
    rows = [(name, *line.format(**figures(X)).split("|")) for name, X in (cases | real()).items()]
    print(markdown(HEADER, rows))


if __name__ == "__main__":
    main()
