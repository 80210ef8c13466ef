"""What an installed copy holds, and what `make demo` would install."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from gpuseq.support.extras import needs_extra

ROOT = Path(__file__).parents[1]


def test_every_package_is_listed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(file.parent.relative_to(ROOT).parts) for file in ROOT.glob("gpuseq/**/*.py")}
    assert set(listed) == found | {"gpuseq.kernels"}


def test_every_kernel_and_template_is_listed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-data"]
    folders = {name: name.replace(".", "/") for name in listed} | {"gpuseq.kernels": "kernels"}
    shipped = {
        file for name in listed for end in listed[name] for file in ROOT.glob(f"{folders[name]}/{end}")
    }
    files = [*ROOT.glob("gpuseq/**/[!.]*.*"), *ROOT.glob("kernels/**/[!.]*.*")]
    assert shipped == {file for file in files if file.suffix != ".py" and "__pycache__" not in file.parts}


@pytest.mark.parametrize("arguments", [["-c", "import gpuseq"], ["-m", "gpuseq", "--help"]], ids=" ".join)
def test_nothing_heavy_loads_before_it_is_needed(arguments):
    line = [sys.executable, "-X", "importtime", *arguments]
    listing = subprocess.run(line, cwd=ROOT, capture_output=True, text=True, check=True).stderr
    loaded = {row.split("|")[-1].strip() for row in listing.splitlines()}
    assert "gpuseq" in loaded
    assert not loaded & {"numpy", "numba", "scipy", "pyarrow", "narwhals", "matplotlib", "sklearn", "torch"}


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "zarr", None)
    with (
        pytest.raises(ModuleNotFoundError, match=r'pip install "gpuseq\[zarr\]"'),
        needs_extra("zarr", "a store"),
    ):
        import zarr  # noqa: F401


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(
    ("cuda", "extra"), [("N/A", ""), ("9.2", ""), ("11.8", ""), ("12.4", "cuda12"), ("13.0", "cuda13")]
)
def test_make_installs_the_cupy_that_the_driver_supports_and_then_insists_on_the_gpu(tmp_path, cuda, extra):
    mock = tmp_path / "nvidia-smi"
    mock.write_text(
        f"#!/bin/sh\necho '| NVIDIA-SMI 550.54  Driver Version: 550.54  CUDA Version: {cuda} |'\n"
    )
    mock.chmod(0o755)
    environment = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    demo, test = (
        subprocess.check_output(
            ["make", "--always-make", "--dry-run", goal], cwd=ROOT, env=environment, text=True
        )
        for goal in ("demo", "test")
    )
    assert (f'--editable ".[{extra}]"' if extra else '--editable "."') in demo
    assert (f'--editable ".[{extra},dev]"' if extra else '--editable ".[dev]"') in test
    assert ("GPUSEQ_REQUIRE_GPU=1" in test) == bool(extra)
