"""gpuseq beside R's TraMineR on mvad.csv: python -m benchmarks.peers traminer"""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import gpuseq
from benchmarks.common import best_seconds, fresh, markdown

FIRST, LAST, GROUPS, PERMUTATIONS = "Sep.93", "Jun.99", "gcse5eq", 1000
ONE_CORE = {"backend": "cpu", "workers": 1}


def traminer(folder: Path) -> str:
    """With unit costs, optimal matching is the edit distance of sets that hold one state each."""
    rscript = shutil.which("Rscript")
    if not rscript or subprocess.run([rscript, "-e", "library(TraMineR)"], capture_output=True).returncode:
        return "TraMineR is left out: no Rscript with that package is on PATH."

    file = folder / "mvad.csv"
    X = gpuseq.read(file, sequence="id", steps=f"{FIRST}:{LAST}", label=GROUPS)
    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch, "matrix")
        arguments = file, FIRST, LAST, GROUPS, str(PERMUTATIONS), saved
        printed = subprocess.check_output([rscript, Path(__file__).with_suffix(".R"), *arguments], text=True)
        their_matrix = np.fromfile(saved).reshape(len(X), len(X))
    version, *figures = printed.split()
    their_f, their_r2, matrix_seconds, test_seconds = map(float, figures)

    compare = partial(gpuseq.compare_groups, measure="edit", permutations=PERMUTATIONS, **ONE_CORE)
    np.testing.assert_array_equal(gpuseq.cdist(X, **ONE_CORE), their_matrix)
    found = compare(X)
    np.testing.assert_allclose([found.pseudo_f, found.pseudo_r2], [their_f, their_r2], rtol=1e-6)

    races = {
        "The matrix": (lambda: gpuseq.cdist(fresh(X), **ONE_CORE), matrix_seconds),
        "The matrix, and a test of two groups": (
            lambda: compare(fresh(X), X.labels),
            matrix_seconds + test_seconds,
        ),
    }
    timed = [(name, best_seconds(call), theirs) for name, (call, theirs) in races.items()]
    rows = ([name, f"{ours:.2g}", f"{theirs:.2g}", f"{theirs / ours:.0f}x"] for name, ours, theirs in timed)
    return markdown(["Seconds", "gpuseq", f"TraMineR {version}", "Lead"], rows)
