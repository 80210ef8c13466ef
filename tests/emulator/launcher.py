"""Stand-ins for `cupy.RawModule` and its kernels: g++ builds the source, and machine.cpp runs it."""

import ctypes
import hashlib
import itertools
import os
import re
import subprocess
import tempfile
import threading
from collections import namedtuple
from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tests.emulator import arrays, devices

HERE = Path(__file__).parent
BUILDS = HERE.parent.parent / ".emulator_cache"

_COMPILER = ["g++", "-std=c++17", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", f"-I{HERE}", "-xc++", "-"]
# Every load and store becomes a call to machine.cpp, which checks it.
_KERNEL_FLAGS = [
    *("-O1", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-gnu-unique", "-Wl,-Bsymbolic"),
    *("-fsanitize=kernel-address", "--param=asan-instrumentation-with-call-threshold=0"),
]
_ENTRY = """
extern "C" UNCHECKED void run_{0}(void** values) {{ emulator::call({0}, values); }}
extern "C" UNCHECKED void describe_{0}(emulator::Parameter* out) {{ emulator::signature({0}, out); }}
"""

_one_at_a_time = threading.RLock()
orders = itertools.cycle([False, True, True, False, True])
"""Whether each launch runs its blocks, warps and lanes backward. An odd period mixes them for all."""


Launch = namedtuple("Launch", "name grid threads shared_bytes macros")


class KernelFault(RuntimeError):
    """What a GPU would crash on, hang on, or get silently wrong."""


def _build(source, flags, mode=ctypes.RTLD_LOCAL):
    headers = [path.read_text() for path in sorted(HERE.glob("*.h"))]
    library = BUILDS / (hashlib.sha256(repr((source, flags, headers)).encode()).hexdigest()[:24] + ".so")
    if not library.exists():
        BUILDS.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILDS) as folder:
            command = [*_COMPILER, *flags, "-o", f"{folder}/new"]
            result = subprocess.run(command, input=source, text=True, capture_output=True)
            assert result.returncode == 0, result.stderr
            os.replace(f"{folder}/new", library)
    return ctypes.CDLL(str(library), mode)


@cache
def _machine():
    machine = _build((HERE / "machine.cpp").read_text(), ["-O2", "-Wl,-Bsymbolic"], ctypes.RTLD_GLOBAL)
    machine.run.restype = ctypes.c_char_p
    return machine


class RawModule:
    def __init__(self, *, code, options=()):
        assert isinstance(options, tuple)
        self.code = code

    def get_function(self, name):
        names = re.findall(r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\(", self.code)
        code = re.sub(r"extern __shared__ (.*?)\[\];", r'extern \1[] asm("dynamic_shared");', self.code)
        with _one_at_a_time:
            _machine()
            source = '#include "device.h"\n' + code + "".join(map(_ENTRY.format, names))
            library = _build(source, _KERNEL_FLAGS)
        signature = re.search(rf"\b{name}\((.*?)\) {{", self.code[self.code.index("__global__") :], re.S)[1]
        strided = [k for k, parameter in enumerate(signature.split(",")) if " strided_" in parameter]
        return RawKernel(library, name, strided, dict(re.findall(r"^#define (\w+) (.+)", self.code, re.M)))


class RawKernel:
    shared_size_bytes = 0
    max_dynamic_shared_size_bytes = 48 << 10

    def __init__(self, library, name, strided, macros):
        self.macros = macros
        self.name, self.strided, self.entry = name, strided, getattr(library, f"run_{name}")
        described, image = np.zeros((80, 3), np.int32), np.zeros(2, np.uintp)
        getattr(library, f"describe_{name}")(described.ctypes)
        library.image(image.ctypes)
        self.parameters = [(chr(kind), *rest) for kind, *rest in described.tolist() if kind]
        self.image = int(image[0]), int(image[1] - image[0])

    def __call__(self, grid, block, arguments, *, shared_mem=0):
        (threads,), grid = block, (*grid, 1, 1)[:3]
        if not (min(grid) > 0 and max(grid[1:]) < 1 << 16 and threads in range(32, 1025, 32)):
            raise KernelFault(f"{self.name}: invalid launch of {grid} blocks of {threads} threads")
        if shared_mem > self.max_dynamic_shared_size_bytes:
            raise KernelFault(f"{self.name}: {shared_mem} bytes of shared memory are too many")
        if len(arguments) != len(self.parameters):
            raise TypeError(f"{self.name} takes {len(self.parameters)} arguments; got {len(arguments)}")
        machine, gpu = _machine(), devices.current_device()
        if shared_mem > gpu.shared_memory:
            raise KernelFault(f"{self.name}: {shared_mem} bytes of shared memory are too many for this GPU")
        allowed = [(ctypes.addressof(ctypes.c_char.in_dll(machine, "dynamic_shared")), shared_mem)]
        values = [np.array(self._value(k, argument, allowed)) for k, argument in enumerate(arguments)]
        gpu.launches.append(Launch(self.name, grid, threads, shared_mem, self.macros))

        def run(*held):
            gpu.launches_run += 1
            with _one_at_a_time:
                fault = machine.run(
                    self.entry,
                    np.array([value.ctypes.data for value in values], np.uintp).ctypes,
                    np.array([*allowed, self.image], np.uintp).ctypes,
                    len(allowed) + 1,
                    np.array(grid, np.uint32).ctypes,
                    int(threads),
                    int(shared_mem),
                    next(orders),
                )
            if fault:
                raise KernelFault(f"{self.name}: {fault.decode()}")

        arrays.queue(run, *(argument for argument in arguments if isinstance(argument, arrays.ndarray)))

    def _value(self, index, argument, allowed):
        """The bytes that CuPy would pass, if they are what the kernel's signature expects."""
        kind, size, pointer = self.parameters[index]
        where = f"argument {index} of {self.name} is {kind}{size}{'*' * pointer}"
        if not pointer:
            if not isinstance(argument, np.generic) or argument.dtype.str[1:] != f"{kind}{size}":
                raise TypeError(f"{where}; got {argument!r}")
            return argument
        if isinstance(argument, np.uintp) and argument == 0:
            return argument
        if not isinstance(argument, arrays.ndarray):
            raise TypeError(f"{where}; got a {type(argument).__name__}, not a device array")
        host = argument.host
        fits = (
            host.shape[-1] * host.itemsize == size if kind == "V" else host.dtype.str[1:] == f"{kind}{size}"
        )
        if not (fits and (host.flags.c_contiguous or index in self.strided)):
            raise TypeError(f"{where}; got {host.dtype} of shape {host.shape} and strides {host.strides}")
        low, high = byte_bounds(host)
        allowed.append((low, high - low if host.size else 0))
        return np.uintp(host.ctypes.data)
