"""Run the `gpuseq` command in this process, through the entry point that users get."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

from gpuseq.cli import main


class Printed(NamedTuple):
    stdout: str
    stderr: str


class CommandError(Exception):
    """The command ended with a status other than 0. The text is what it told the user."""


def run(*arguments):
    """Run a command that must succeed. A lone argument is a whole command line, split at its spaces."""
    words = arguments[0].split() if len(arguments) == 1 else map(str, arguments)
    with (
        mock.patch.object(sys, "argv", ["gpuseq", *words]),
        redirect_stdout(io.StringIO()) as stdout,
        redirect_stderr(io.StringIO()) as stderr,
    ):
        try:
            main()
        except SystemExit as stop:
            if stop.code:
                raise CommandError(stop.code if isinstance(stop.code, str) else stderr.getvalue()) from stop
    return Printed(stdout.getvalue(), stderr.getvalue())


def refusal(*arguments):
    """The message of a command that must fail."""
    try:
        printed = run(*arguments)
    except CommandError as error:
        return str(error)
    raise AssertionError(f"the command succeeded, and printed {printed}")
