"""Leave nothing behind, whether work ends by itself, by an error or by a batch system's signal."""

import atexit
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
_GRACE_SECONDS = 10  # `timeout` and batch systems signal twice, which mustn't cut the cleanup short
_RETRY_SECONDS = 2


class Terminated(KeyboardInterrupt):
    """A signal is ending the process. Whatever tidies up after Ctrl-C does so after this too."""


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold signals back until the block ends, for C code that a raising callback would corrupt."""
    is_main, held = threading.current_thread() is threading.main_thread(), list[int]()
    numbers = [n for n in (signal.SIGINT, *_SIGNALS) if is_main and callable(signal.getsignal(n))]
    handlers = {n: signal.signal(n, lambda number, _: held.append(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])


@contextmanager
def on_termination(whole_program: bool = False) -> Iterator[None]:
    """Let SIGTERM and SIGHUP unwind the block, and only then end the process as they would have.

    A signal that the program handles or ignores, as under `nohup`, stays its own. Blocks may
    nest, and the outermost ends the process. Python gives signals to the main thread only.
    If the block is the `whole_program`, libraries first clean up as at any other exit.
    """
    received, last = 0, -float("inf")

    def unwind(number: int, frame: FrameType | None) -> None:
        nonlocal received, last
        if time.monotonic() - last > _GRACE_SECONDS:
            received, last = number, time.monotonic()
            raise Terminated(signal.Signals(number).name)

    def again(unraisable: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception in a destructor, and the work would go on."""
        nonlocal last
        if not isinstance(unraisable.exc_value, Terminated):
            hook(unraisable)
            return
        last = time.monotonic() - _GRACE_SECONDS + _RETRY_SECONDS / 2
        timer = threading.Timer(_RETRY_SECONDS, os.kill, (os.getpid(), received))
        timer.daemon = True
        timer.start()

    def end() -> None:
        with suppress(OSError, ValueError):  # after a hangup there is no terminal
            sys.stdout.flush()
        signal.raise_signal(received)

    if whole_program:
        atexit.register(end)  # before any library's, so it runs after them
    is_main = threading.current_thread() is threading.main_thread()
    taken = [n for n in _SIGNALS if is_main and signal.getsignal(n) == signal.SIG_DFL]
    hook = sys.unraisablehook
    try:
        for number in taken:
            sys.unraisablehook = again
            signal.signal(number, unwind)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
            sys.unraisablehook = hook
        if received:
            if not whole_program:
                end()
            sys.exit(128 + received)  # a container's first process outlives its own signal
        atexit.unregister(end)


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Make a new folder in `parent` or `TMPDIR`, for the length of the block. Close its files by then.

    What can't be removed stays without an error: on NFS, another machine may still hold a file.
    """
    with (
        on_termination(),
        tempfile.TemporaryDirectory(
            prefix="sigsift-", dir=parent, ignore_cleanup_errors=True
        ) as folder,
    ):
        yield Path(folder)
