"""Progress: a task reports its fraction done, and whoever waits for it may show a bar."""

import heapq
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import TypeVar

logger = logging.getLogger(__name__)

T = TypeVar("T")
Listener = Callable[[float], None]

# These two change only what is shown: no computation reads them.
_listener: ContextVar[Listener] = ContextVar("listener", default=lambda fraction: None)
_visible: ContextVar[bool] = ContextVar("visible", default=False)
_FIRST_SECONDS, _LOG_SECONDS = 3, 15  # until the first line in a log, and between two
_TELLING = 0.03  # the pace is measured from this fraction on, past the start-up, and over as much


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Give a context variable a value for the length of a `with` block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def listener() -> Listener:
    """Return the function that takes the current work's fraction done."""
    return _listener.get()


def report(fraction: float) -> None:
    """Say how much of the current work is done, from 0 to 1."""
    listener()(fraction)


@contextmanager
def listening(function: Listener) -> Iterator[None]:
    """Send the reports made inside the block to `function`."""
    with setting(_listener, function):
        yield


@contextmanager
def portion(start: float, stop: float) -> Iterator[None]:
    """Count the block as the stretch from `start` to `stop` of the current work."""
    outer = listener()
    with listening(lambda fraction: outer(start + fraction * (stop - start))):
        yield
    outer(stop)


def step(number: int, steps: int) -> AbstractContextManager[None]:
    """Count the block as one of so many equal steps of the current work, numbered from 0."""
    return portion(number / steps, (number + 1) / steps)


def of_tasks(fractions: Iterable[float], jobs: int) -> float:
    """Return the fraction of the time that has passed, when equal tasks take turns on `jobs` cores."""
    left, ends = [1 - float(fraction) for fraction in fractions], [0.0] * jobs
    for rest in sorted(left):  # those that have begun come first, and keep their core
        heapq.heapreplace(ends, ends[0] + rest)
    return 1 - max(ends) / -(-len(left) // jobs)


@contextmanager
def visible(show: bool = True) -> Iterator[None]:
    """Let `bar` draw inside the block."""
    with setting(_visible, show):
        yield


@contextmanager
def bar(title: str) -> Iterator[None]:
    """Show the block's progress and time left: a bar on a terminal, else lines in the log."""
    if not _visible.get():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    console = Console(stderr=True)
    if not (sys.stderr.isatty() or console.is_jupyter):
        with visible(False), listening(_log_lines(title)):
            yield
        return
    columns, left = (title, BarColumn(), TaskProgressColumn(), "{task.description}"), time_left()
    with visible(False), Progress(*columns, console=console) as display:
        task = display.add_task("", total=1.0)
        with listening(lambda done: display.update(task, completed=done, description=left(done))):
            yield
        display.update(task, completed=1.0, description="")


def time_left(clock: Callable[[], float] = time.monotonic) -> Callable[[float], str]:
    """Return a function from the fraction done to the time left, in words; empty until that can be told."""
    first: list[tuple[float, float]] = []

    def left(fraction: float) -> str:
        if fraction >= _TELLING and not first:
            first.append((clock(), fraction))
        if not first or (gained := fraction - first[0][1]) < _TELLING or fraction >= 1:
            return ""
        return f"{timedelta(seconds=round((clock() - first[0][0]) * (1 - fraction) / gained))} left"

    return left


def _log_lines(title: str) -> Listener:
    due, left = time.monotonic() + _FIRST_SECONDS, time_left()

    def log(fraction: float) -> None:
        nonlocal due
        text = left(fraction)
        if time.monotonic() > due and fraction < 1:
            due = time.monotonic() + _LOG_SECONDS
            logger.info("%s: %.0f%%%s", title, 100 * fraction, f", {text}" if text else "")

    return log
