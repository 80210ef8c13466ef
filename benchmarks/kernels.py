"""What can be counted without a GPU: `python -m benchmarks.kernels`.

For the matrix of each data set on an H100: the instructions in the compiled hot loops, their registers and
occupancy, how much of the lanes' work is padding, and how well the stores coalesce. The launches are those
that the back end's own code makes on a stand-in device.
"""

from collections import Counter
from functools import cache
from unittest import mock

import numpy as np

import gpuseq
from benchmarks import sass
from benchmarks.common import markdown, real
from benchmarks.shapes import look_alike
from benchmarks.stand_in import H100, standing_in
from gpuseq import Sequences
from gpuseq.backends.cuda import sweeps
from gpuseq.backends.cuda.layout import WARP, field
from gpuseq.backends.cuda.runtime import Kernel
from gpuseq.backends.cuda.sources import MediumSets, Source, choose_source
from gpuseq.backends.cuda.strips import packet_offsets
from gpuseq.sequences import ragged

# Each multiprocessor of an H100.
REGISTERS, RESERVED_BYTES, WARPS = 1 << 16, 1 << 10, 64
SECTOR_BYTES, SAMPLED_COLUMNS = 32, 400

HEADER = ("Data", "Source of w", "Instructions per cell", "Padding", "Done twice", "Store sectors")
HEADER += ("Registers", "Spills", "Warps of 64")
ROW = "{source}|{instructions:.1f}|{padding:.0%}|{twice:.0%}|{sectors:.2f}|{registers}|{spills}|{warps:.0f}"


@cache
def compiled(kernel: Kernel) -> sass.Compiled:
    return sass.compile_for(kernel, "sm_90")


@cache
def hot_loops(kernel: Kernel) -> dict[int, sass.HotLoop]:
    return sass.hot_loops(compiled(kernel))


class Tally:
    """Adds up the launches of the kernel `gains`."""

    def __init__(self) -> None:
        self.totals, self.cells_by_kernel = Counter(), Counter()

    def choose_source(self, *arguments: object) -> Source:
        source = self.source = choose_source(*arguments)
        self.packets = np.diff(packet_offsets(source.columns)).mean()
        if isinstance(source, MediumSets):
            sample = np.random.default_rng(0).integers(len(source.columns.sizes), size=SAMPLED_COLUMNS)
            common = source.rows.membership() @ source.columns.membership()[sample].T
            self.untabled = (common >= source.TABLED).tocsr()
        return source

    def launch(self, kernel: Kernel, grid: tuple, threads: int, arguments: tuple, shared_bytes: int) -> None:
        if kernel.name != "gains":
            return
        lengths, shape, totals = arguments[5].host[:, 1], arguments[7], self.totals
        for strip in arguments[0].host:
            streamed = lengths[field(strip, "rank")[0] if shape == sweeps.Shape.TRIANGLE else 0 :]
            columns, height = int(streamed.sum()), int(field(strip, "height")[0])
            steps = columns + min(grid[0] * threads // WARP, len(streamed)) * int(field(strip, "lag").max())
            loop = hot_loops(kernel)[height]
            formula = loop.formula and loop.formula * self.formula_share(strip)
            totals["instructions"] += steps * (loop.column + loop.packet * self.packets + formula)
            totals["real"] += columns * int(field(strip, "rows").sum())
            totals["cells"] += steps * height
            totals["warps"] += (
                steps * height * resident_warps(compiled(kernel), threads // WARP, shared_bytes)
            )
            self.cells_by_kernel[type(self.source).__name__, kernel] += steps * height
            # Lanes of one lag end a streamed sequence at the same step, and so share a store.
            ends = strip[field(strip, "sequence") >= 0]
            for lag in np.unique(field(ends, "lag")):
                offsets = field(ends, "place")[field(ends, "lag") == lag] * self.source.score.itemsize
                totals["sectors"] += len(streamed) * len(np.unique(offsets // SECTOR_BYTES))
                totals["fewest"] += len(streamed) * -(
                    -len(offsets) * self.source.score.itemsize // SECTOR_BYTES
                )

    def formula_share(self, strip: np.ndarray) -> float:
        """The share of a warp's steps at which some lane meets an intersection beyond the table."""
        offsets = ragged.offsets_of(field(strip, "rows"))
        lanes = ragged.owners(offsets)
        rows, columns = self.untabled[field(strip, "first_set")[lanes] + ragged.positions(offsets)].nonzero()
        # Lanes of different lags are at different columns, so their chances add up.
        return min(1, len(np.unique(columns * WARP + field(strip, "lag")[lanes[rows]])) / SAMPLED_COLUMNS)


def figures(X: Sequences) -> dict[str, float | str]:
    tally = Tally()
    with standing_in(tally.launch) as xp, mock.patch.object(sweeps, "choose_source", tally.choose_source):
        gpuseq.cdist(X, out=xp.empty((len(X), len(X)), np.float32))
    totals, lengths = tally.totals, X.lengths.astype(float)
    needed = (lengths.sum() ** 2 + (lengths**2).sum()) / 2
    source, kernel = tally.cells_by_kernel.most_common(1)[0][0]
    return {
        "source": source,
        "instructions": totals["instructions"] / totals["cells"],
        "padding": 1 - totals["real"] / (totals["cells"] * WARP),
        "twice": (totals["real"] - needed) / (totals["cells"] * WARP),
        "sectors": totals["sectors"] / totals["fewest"],
        "registers": compiled(kernel).registers,
        "spills": sum(compiled(kernel).local_bytes for _, kernel in tally.cells_by_kernel),
        "warps": totals["warps"] / totals["cells"],
    }


def resident_warps(code: sass.Compiled, warps: int, dynamic_bytes: int) -> int:
    by_registers = REGISTERS // (-(-code.registers // 8) * 8 * WARP)
    by_memory = H100["MaxSharedMemoryPerMultiprocessor"] // (
        code.shared_bytes + dynamic_bytes + RESERVED_BYTES
    )
    return min(min(by_registers, WARPS) // warps, by_memory) * warps


def main() -> None:
    cases = {
        "20,000 like MathOverflow, mean length 100": look_alike("MathOverflow", 20_000, mean_length=100),
        "20,000 synthetic": look_alike("synthetic", 20_000),
    }
    rows = [(name, *ROW.format(**figures(X)).split("|")) for name, X in (cases | real()).items()]
    print(markdown(HEADER, rows))


if __name__ == "__main__":
    main()
