"""Compile a kernel as CuPy would, with no GPU or driver, and read the machine code."""

import io
import re
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cuda.core import Program, ProgramOptions
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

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


def control_flow(compiled: Compiled) -> tuple[list[str], csr_array]:
    """The instructions, and which can follow which while a warp stays together."""
    code = instructions(compiled)
    number = {address: k for k, address in enumerate(code)}
    texts, edges = list(code.values()), []
    for k, text in enumerate(texts[:-1]):
        jump = re.search(r"\bBRA(\S*) (.*)0x(\w+)", text)
        if jump and not jump[1].startswith(".DIV"):
            edges.append((k, number[int(jump[3], 16)]))
        always_leaves = (jump and not jump[1] and not jump[2]) or text.startswith("EXIT")
        if not always_leaves or text.startswith("@"):
            edges.append((k, k + 1))
    graph = csr_array((np.ones(len(edges)), np.transpose(edges)), shape=(len(texts),) * 2)
    return texts, graph


def float64_instructions(compiled: Compiled, in_loops: bool = False) -> int:
    texts, graph = control_flow(compiled)
    loop_of = connected_components(graph, connection="strong")[1]
    wide = [k for k, text in enumerate(texts) if re.search(r"\bD(ADD|MUL|FMA|SETP|MNMX)\b|\.F64|64H", text)]
    return int((np.bincount(loop_of)[loop_of[wide]] > in_loops).sum())


class HotLoop(NamedTuple):
    """The instructions of one height of the kernel `gains`.

    Attributes:
        column: For a column, apart from its packets of items.
        packet: For each such packet.
        formula: What a column of the medium kernel adds when an intersection is too large for its table.
    """

    column: int
    packet: int
    formula: int


def hot_loops(compiled: Compiled) -> dict[int, HotLoop]:
    """By height. Each is the shortest way round the loop that does the work, so it has no rare branch."""
    texts, graph = control_flow(compiled)

    def way(start: int, end: int) -> list[int]:
        before, steps = breadth_first_order(graph, start)[1], []
        while end != start:
            steps.append(end := int(before[end]))
        return steps

    def nearest(start: int, pattern: str) -> int | None:
        return next((k for k in breadth_first_order(graph, start)[0] if pattern in texts[k]), None)

    def round_through(start: int, work: int) -> set[int]:
        return {*way(start, work), *way(work, start)}

    look_up, found = "IDP.2A" if any("IDP.2A" in text for text in texts) else "IDP.4A", {}
    loop_of = connected_components(graph, connection="strong")[1]
    for shuffle in (k for k, text in enumerate(texts) if "SHFL.UP" in text):
        work = nearest(shuffle, "LDS" if look_up == "IDP.2A" else look_up)
        if work is None or loop_of[work] != loop_of[shuffle]:
            continue
        column, packet, formula = round_through(shuffle, work), set(), set()
        for load in (k for k in breadth_first_order(graph, shuffle)[0] if loop_of[k] == loop_of[shuffle]):
            if "LDG.E.128" in texts[load] and shuffle not in (cycle := {load, *way(load + 1, load)}):
                packet, column = cycle, {*way(shuffle, load), *way(load, work), *way(work, shuffle)} - cycle
                break
        if look_up == "IDP.2A":
            formula = round_through(shuffle, nearest(shuffle, "MUFU.RCP")) - column - packet
        found[sum(look_up in texts[k] for k in column)] = HotLoop(len(column), len(packet), len(formula))
    return found
