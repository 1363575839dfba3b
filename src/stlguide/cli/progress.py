"""A progress bar for whoever watches a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

# Work that ends sooner than this shows no bar, and does not wait for Rich to load.
_PATIENCE = 0.3


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Yields `show(fraction, text)`. The bar goes to standard error and vanishes at the end."""
    due, bar = time.monotonic() + _PATIENCE, None

    def show(fraction: float, text: str) -> None:
        nonlocal bar
        if bar is None:
            if time.monotonic() < due or not sys.stderr.isatty():
                return
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

            words = TextColumn("{task.description}", markup=False)
            columns = BarColumn(24), TimeElapsedColumn(), words
            console, shared = Console(stderr=True), sys.stdout.isatty()
            bar = Progress(*columns, console=console, transient=True, redirect_stdout=shared)
            bar.add_task(text, total=1.0)
            stack.callback(bar.stop)  # first, in case Ctrl-C comes while it starts
            bar.start()
        bar.update(bar.task_ids[0], completed=fraction, description=text)

    with ExitStack() as stack:
        yield show
