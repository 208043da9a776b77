"""Progress: a task reports its fraction done, and whoever waits for it may show a bar."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import TypeVar

logger = logging.getLogger(__name__)

T = TypeVar("T")
Listener = Callable[[float], None]

# These two change only what is shown: no computation reads them.
_listener: ContextVar[Listener] = ContextVar("listener", default=lambda fraction: None)
_visible: ContextVar[bool] = ContextVar("visible", default=False)
_LOG_SECONDS = 15
_TELLING = 0.02  # before this fraction, the time spent is mostly start-up


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Give a context variable a value for the length of a `with` block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def listener() -> Listener:
    """The function that takes the current work's fraction done."""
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
    from rich.progress import Progress

    console = Console(stderr=True)
    if not (sys.stderr.isatty() or console.is_jupyter):
        with visible(False), listening(_log_lines(title)):
            yield
        return
    with visible(False), Progress(console=console, speed_estimate_period=600) as display:
        task = display.add_task(title, total=1.0)
        with listening(lambda fraction: display.update(task, completed=fraction)):
            yield
        display.update(task, completed=1.0)


def _log_lines(title: str) -> Listener:
    start = last = time.monotonic()

    def log(fraction: float) -> None:
        nonlocal last
        now = time.monotonic()
        if _TELLING < fraction < 1 and now - last > _LOG_SECONDS:
            last, left = now, timedelta(seconds=round((now - start) * (1 / fraction - 1)))
            logger.info("%s: %.0f%%, %s left", title, 100 * fraction, left)

    return log
