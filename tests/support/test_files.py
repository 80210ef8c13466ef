import os
import signal
import stat
import subprocess
import sys

import pytest

from gpuseq.support.files import replacing

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes and signals")


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444])
def test_a_draft_is_no_more_readable_than_its_target(tmp_path, mode):
    (target := tmp_path / "a").touch()
    target.chmod(mode)
    with replacing(target) as draft:
        draft.write_text("new")
        assert not draft.stat().st_mode & 0o077
    assert (stat.S_IMODE(target.stat().st_mode), target.read_text()) == (mode, "new")


@posix_only
@pytest.mark.parametrize(("name", "ignored"), [("SIGHUP", False), ("SIGTERM", False), ("SIGHUP", True)])
def test_a_signal_removes_the_draft_unless_it_is_ignored(tmp_path, name, ignored):
    program = f"""
import signal, sys
from gpuseq.support.files import replacing
signal.signal(signal.{name}, signal.SIG_IGN if {ignored} else signal.SIG_DFL)
with replacing(sys.argv[1]) as draft:
    draft.write_text("new")
    signal.raise_signal(signal.{name})
"""
    (target := tmp_path / "a").write_text("old")
    status = subprocess.call([sys.executable, "-c", program, target])
    assert (status, target.read_text()) == ((0, "new") if ignored else (128 + getattr(signal, name), "old"))
    assert list(tmp_path.iterdir()) == [target]


def test_a_file_that_cannot_be_synced_does_not_replace_the_old_one(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(5, "Input/output error")

    (target := tmp_path / ("a" * 250)).write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"cannot write .*aaa: Input/output error"), replacing(target) as draft:
        draft.write_text("new")
    assert (target.read_text(), list(tmp_path.iterdir())) == ("old", [target])
