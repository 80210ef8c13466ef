"""The `gpuseq` command: argument parsing and printing only.

Command modules import the library inside their functions, so that `--help` is instant.
"""

import atexit
import gc
import sys
from collections import Counter
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from gpuseq import __version__
from gpuseq.cli.align import align
from gpuseq.cli.cluster import assign, cluster
from gpuseq.cli.compare import compare
from gpuseq.cli.convert import convert
from gpuseq.cli.describe import describe
from gpuseq.cli.embedding import embed, train
from gpuseq.cli.evaluate import evaluate
from gpuseq.cli.find import find
from gpuseq.cli.generate import generate
from gpuseq.cli.index import index
from gpuseq.cli.inputs import InputOptions
from gpuseq.cli.matrix import matrix, neighbors
from gpuseq.cli.options import with_option_groups
from gpuseq.cli.status import demo, info
from gpuseq.support.files import exiting_on_signals


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a repeated option of reading. The parser keeps only the last, and a column would be lost."""
        for given, count in Counter[Any](self.make_parser(ctx).parse_args(list(args))[2]).items():
            if count > 1 and hasattr(InputOptions, given.name) and not (given.multiple or given.is_flag):
                ctx.fail(f"{given.opts[0]} takes one value, but is given {count} times")
        return super().parse_args(ctx, args)


COMMANDS: list = [
    demo,
    info,
    describe,
    convert,
    matrix,
    neighbors,
    index,
    find,
    align,
    cluster,
    assign,
    compare,
    evaluate,
    train,
    embed,
    generate,
]


def _root(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    if version:
        print(f"gpuseq {__version__}")
        raise typer.Exit


def _app(words: list[str]) -> typer.Typer:
    """Declaring every command's options would slow each start, so only a command in `words` gets its own."""
    app = typer.Typer(
        help="Edit distance between sequences of sets, on the GPU or the CPU.",
        no_args_is_help=True,
        add_completion=False,
        context_settings={"help_option_names": ["--help", "-h"]},
        pretty_exceptions_enable=False,
    )
    app.callback(invoke_without_command=True)(_root)
    for command in COMMANDS:
        run = with_option_groups(command) if command.__name__ in words else lambda: None
        app.command(command.__name__, cls=_Command, help=command.__doc__)(run)
    return app


def main() -> None:
    # A last search for garbage among all of Numba's objects would delay the exit by a fifth of a second.
    atexit.register(gc.freeze)
    try:
        with exiting_on_signals():
            _app(sys.argv[1:])(prog_name="gpuseq")
    except (ValueError, TypeError, OSError, MemoryError, ImportError, RuntimeError) as error:
        sys.exit(f"error: {' '.join(str(error).splitlines()) or type(error).__name__}")
