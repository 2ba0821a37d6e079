"""A progress bar for long work, shown only on a terminal."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

_QUIET_SECONDS = 1.0
_in_use = threading.Lock()


@contextlib.contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the amount done. Only the outermost work gets a bar."""
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    if not on_terminal or not _in_use.acquire(blocking=False):
        yield lambda done: None
        return
    began = time.monotonic()
    bar: Any = None

    def report(done: float) -> None:
        nonlocal bar
        if bar is None and time.monotonic() - began > _QUIET_SECONDS:
            bar = cleanup.enter_context(_bar(description, total))
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    with contextlib.ExitStack() as cleanup:
        cleanup.callback(_in_use.release)
        yield report


def _bar(description: str, total: float | None) -> Any:
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    columns = Progress.get_default_columns() if total else ()
    bar = Progress(
        *columns or (TextColumn("{task.description}: {task.completed:,.0f}"),),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task(description, total=total)
    return bar
