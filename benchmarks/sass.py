"""Compile a kernel as CuPy would, with no GPU or driver, and read the machine code."""

import io
import re
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import NamedTuple

from cuda.core import Program, ProgramOptions

from gpuseq.backends.cuda.runtime import OPTIONS, Kernel

ARCHITECTURES = ("sm_75", "sm_80", "sm_90", "sm_120")

_TOOLS = Path(sysconfig.get_path("platlib")) / "nvidia" / "cu13" / "bin"


class Compiled(NamedTuple):
    cubin: bytes
    registers: int
    shared_bytes: int
    local_bytes: int
    """Spills, and arrays that did not fit in registers."""


def compile_for(kernel: Kernel, architecture: str) -> Compiled:
    flags = dict(option.lstrip("-").split("=") for option in OPTIONS)
    options = ProgramOptions(
        arch=architecture, std=flags["std"], fma=flags["fmad"] == "true", ftz=True, ptxas_options="-v"
    )
    log = io.StringIO()
    cubin = Program(kernel.source, "c++", options).compile("cubin", logs=log).code
    report = log.getvalue().partition(f"Function properties for {kernel.name}\n")[2]
    registers, local = (int(re.search(rf"(\d+) {what}", report)[1]) for what in ("registers", "bytes stack"))
    shared = re.search(r"registers.* (\d+) bytes smem", report)
    return Compiled(bytes(cubin), registers, int(shared[1]) if shared else 0, local)


def instructions(compiled: Compiled) -> dict[int, str]:
    """Each instruction, by its address."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled.cubin)
        file.flush()
        command = [_TOOLS / "cuobjdump", "-sass", file.name]
        listing = subprocess.check_output(command, env={"NVDISASM_PATH": str(_TOOLS)}, text=True)
    return {int(at, 16): text for at, text in re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", listing)}
