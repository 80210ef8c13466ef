"""Benson, Kumar and Tomkins's public files (Sequences of Sets, KDD 2018), checked and cached."""

import hashlib
import os
from pathlib import Path

import gpuseq
from gpuseq.sequences import Sequences
from gpuseq.support.files import replacing

BASE_URL = "https://raw.githubusercontent.com/arbenson/Sequences-Of-Sets/0ad672e18ebb4c21d9161df7e38ef2060db51513/data"
TIMEOUT_SECONDS = 30

# For each data set, the SHA-256 of each of its files, by the end of the file's name.
CHECKSUMS = {
    "tags-mathoverflow": {
        "seqs.txt": "0169561fc5dc73b565d727eb61efd293859224f22c148067c3bd70c248ccb40d",
        "element-labels.txt": "e8e70ea6bad081aa7c1e60e6f3544622fbfe775e7d733b41b9e57d422bb1abba",
    },
    "email-Enron-core": {"seqs.txt": "dd73f00806b1318620a84cf15b864170afcf72e47730e7113aac6821467a8bf8"},
    "contact-prim-school": {"seqs.txt": "9588a84b30ed0f181ae5f5d692156ac8d4f798642774b3afac76726ca176942a"},
}


def fetch(
    name: str,
    *,
    cache: str | os.PathLike[str] | None = None,
    base_url: str = BASE_URL,
    item_names: bool = True,
) -> Sequences:
    """Read a public data set, downloading the files that the cache lacks or holds damaged.

    Args:
        name: "tags-mathoverflow", "email-Enron-core" or "contact-prim-school".
        cache: The folder for the files; by default `$GPUSEQ_CACHE`, or else `~/.cache/gpuseq`.
        base_url: The address of a folder that holds the files, such as a mirror.
        item_names: Give items their names, where the data set has them, in place of their numbers.
    """
    if name not in CHECKSUMS:
        raise ValueError(f"there is no data set {name!r}: choose from {', '.join(CHECKSUMS)}")
    folder = Path(cache or os.environ.get("GPUSEQ_CACHE") or "~/.cache/gpuseq").expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    for ending, checksum in CHECKSUMS[name].items():
        path = folder / f"{name}-{ending}"
        if not path.exists() or hashlib.sha256(path.read_bytes()).hexdigest() != checksum:
            _download(f"{base_url.rstrip('/')}/{path.name}", checksum, path)
    return gpuseq.read(folder / f"{name}-seqs.txt", "benson", item_names=item_names)


def _download(url: str, checksum: str, path: Path) -> None:
    # These are slow to import, and a user who only generates sequences does not need them.
    from http.client import HTTPException
    from urllib.request import urlopen

    with replacing(path) as draft:
        try:
            with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
                content = response.read()
        except (OSError, HTTPException) as error:
            raise OSError(
                f"cannot download {url} ({error}): try again, or put the file in {path.parent}"
            ) from error
        if (found := hashlib.sha256(content).hexdigest()) != checksum:
            raise ValueError(f"{url} has the SHA-256 checksum {found}, not {checksum}, so it was not kept")
        draft.write_bytes(content)
