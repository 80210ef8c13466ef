"""The time to generate a million sequences: python -m benchmarks.generator"""

import time

from benchmarks.common import hardware, markdown
from benchmarks.shapes import SHAPES
from gpuseq.datasets import make_sequences

CASES = {
    "The defaults": {},
    "The defaults, `repeat=0.5`": {"repeat": 0.5},
    "Like TMS, with repeats": SHAPES["TMS"],
}


def row(name: str) -> tuple[str, str, str]:
    start = time.process_time()
    X = make_sequences(1_000_000, **CASES[name], seed=0)
    return name, f"{len(X.codes) / 1e6:.0f} M", f"{time.process_time() - start:.0f}"


if __name__ == "__main__":
    print(markdown(("A million sequences", "Items", "CPU seconds"), map(row, CASES)))
    print(f"\n{hardware()}")
