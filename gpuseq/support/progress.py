"""Tell the user how far a job is."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeAlias

Progress: TypeAlias = bool | Callable[[float, float], object] | None
"""True draws a bar on standard error once work has lasted a moment. A function gets (done, total)."""


@contextmanager
def reporting(
    progress: Progress, total: float, label: str = "distances", quiet_seconds: float = 0.5
) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the work done so far. The end is reported when the block succeeds."""
    with ExitStack() as stack:
        show = (
            progress if callable(progress) else _late_bar(stack, label, quiet_seconds) if progress else None
        )

        def report(done: float) -> None:
            if show is not None:
                show(min(done, total), total)

        yield report
        report(total)


def _late_bar(stack: ExitStack, label: str, quiet_seconds: float) -> Callable[[float, float], None]:
    due, bar = time.monotonic() + quiet_seconds, None

    def show(done: float, total: float) -> None:
        nonlocal bar
        if bar is None:
            if time.monotonic() < due or done == total:
                return
            from rich.console import Console
            from rich.progress import Progress as Bar

            bar = stack.enter_context(Bar(console=Console(stderr=True)))
            bar.add_task(label, total=total)
        bar.update(bar.task_ids[0], completed=done)

    return show
