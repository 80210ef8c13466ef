import os
import subprocess
import sys

PROGRAM = """
import sys, numba.core.caching
if sys.argv[1:]:
    setattr(numba.core.caching.FunctionCache, sys.argv[1], None)
from gpuseq.simd.compiling import compiled

@compiled
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


def test_a_damaged_or_unusable_cache_only_costs_a_compilation(tmp_path):
    def result_and_hits(*missing_from_numba):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        line = [sys.executable, tmp_path / "program.py", *missing_from_numba]
        return subprocess.check_output(line, env=environment, text=True).split()

    (tmp_path / "program.py").write_text(PROGRAM)
    assert result_and_hits() == ["42", "0"]
    [file] = tmp_path.glob("cache/**/*.nbc")
    whole = file.read_bytes()
    for damaged in b"", whole[:500] + bytes(500) + whole[1000:]:
        file.write_bytes(damaged)
        assert result_and_hits() == ["42", "0"]
    assert result_and_hits() == ["42", "1"]
    assert result_and_hits("__init__") == result_and_hits("load_overload") == ["42", "0"]
