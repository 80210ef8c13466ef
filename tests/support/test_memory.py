import sys

import pytest

from gpuseq.support.memory import available_memory

V2 = {"memory.max": "9000", "memory.current": "8000", "memory.stat": "anon 7500\ninactive_file 500"}
V1 = {
    "memory.limit_in_bytes": "9000",
    "memory.usage_in_bytes": "8000",
    "memory.stat": "inactive_file 1\ntotal_inactive_file 500",
}


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
@pytest.mark.parametrize(
    ("own_group", "folder", "files", "expected"),
    [
        ("0::/", "", V2, 1500),
        ("0::/jobs/7/step", "jobs/7", V2, 1500),
        ("4:memory:/docker/abc", "memory", V1, 1500),
        ("4:memory:/slurm/7", "memory/slurm/7", V1, 1500),
        ("0::/", "", V2 | {"memory.current": "9900"}, 0),
        ("0::/", "", V2 | {"memory.max": "max"}, 102_400),
        ("0::/ours", "theirs", V2, 102_400),
    ],
)
def test_what_a_container_already_uses_is_not_available(tmp_path, own_group, folder, files, expected):
    texts = {"proc/meminfo": "MemTotal: 200 kB\nMemAvailable: 100 kB", "proc/self/cgroup": own_group}
    for name, text in (texts | {f"sys/fs/cgroup/{folder}/{n}": text for n, text in files.items()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert available_memory(tmp_path) == expected
