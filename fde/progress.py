"""Shows how far a piece of work has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

OnProgress = Callable[[str, float], None]
"""Takes the stage's name, and the share of it that is done."""


@contextmanager
def reporting(progress: bool | OnProgress) -> Iterator[OnProgress]:
    """True draws a bar on standard error, if a person is there to see it."""
    if not isinstance(progress, bool):
        yield progress
        return
    # Rich's own notebook mode needs ipywidgets, but notebooks redraw one line as terminals do.
    console = Console(stderr=True, force_jupyter=False, force_terminal=Console().is_jupyter or None)
    if not (progress and console.is_terminal):
        yield lambda stage, share: None
        return
    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        # A total just out of reach keeps the clock running from one stage to the next.
        task = bar.add_task("Starting", total=1 + 1e-9)
        yield lambda stage, share: bar.update(task, description=stage, completed=share)
