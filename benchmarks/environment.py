"""A virtual environment for the peers. They are no dependencies: some are GPL, and some pin old libraries."""

import hashlib
import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
PEERS = {
    "dtaidistance": "2.5.1",
    "edist": "1.2.2",
    "kmedoids": "0.5.5",
    "rapidfuzz": "4.0.1",
    "sequenzo": "0.1.42",
    "tanat": "0.10.4",
}
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS")


def rerun_among_peers(module: str, *arguments: str) -> None:
    """Run `module` in the peers' environment and exit with its status; return at once if already there.

    It is built on first use. It imports gpuseq from this checkout, and gives other libraries one thread.
    """
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    requirements = [*project["dependencies"], *extras["plot"], *extras["sklearn"]]
    requirements += [f"{name}=={version}" for name, version in PEERS.items()]
    folder = Path(os.environ.get("GPUSEQ_CACHE") or "~/.cache/gpuseq").expanduser().resolve() / "peers"
    if Path(sys.prefix).resolve() == folder:
        return

    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    stamp = folder / hashlib.sha256(repr((requirements, sys.version)).encode()).hexdigest()
    if not stamp.exists():
        print(f"Installing the peers in {folder}, once.", file=sys.stderr)
        venv.create(folder, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *requirements]
        subprocess.run(install, check=True)
        stamp.touch()
    settings = os.environ | dict.fromkeys(_THREAD_SETTINGS, "1") | {"PYTHONPATH": str(ROOT)}
    sys.exit(subprocess.run([python, "-m", module, *arguments], env=settings).returncode)
