"""Ctrl-C, held back until the work is at a point where it can be kept."""

import _thread
import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

_GRACE_SECONDS = 0.6


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped the work cleanly. `partial` holds the run or study so far."""

    def __init__(self, message: str, partial: Any = None) -> None:
        super().__init__(message)
        self.partial = partial


class Interruption:
    """Notes a first Ctrl-C. A second, or a slow answer to the first, raises as usual."""

    def __init__(self) -> None:
        self.asked = False
        self._timer: threading.Timer | None = None

    def handle(self, number: int, frame: Any) -> None:
        if self.asked:
            raise KeyboardInterrupt
        self.asked, self._timer = True, threading.Timer(_GRACE_SECONDS, _interrupt_again)
        self._timer.start()

    def heed(self) -> None:
        """Say that the work has stopped, so that saving it may take the time that it needs."""
        if self._timer is not None:
            self._timer.cancel()


def _interrupt_again() -> None:
    if hasattr(signal, "pthread_kill"):  # only a real signal wakes a simulator that is waiting
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        _thread.interrupt_main()


@contextlib.contextmanager
def held_interrupts() -> Iterator[Interruption]:
    """Hold Ctrl-C back, unless the program handles it in a way of its own."""
    interruption = Interruption()
    on_main = threading.current_thread() is threading.main_thread()
    if not on_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield interruption
        return
    signal.signal(signal.SIGINT, interruption.handle)
    try:
        yield interruption
    finally:
        interruption.heed()
        signal.signal(signal.SIGINT, signal.default_int_handler)
