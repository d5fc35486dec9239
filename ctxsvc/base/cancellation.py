"""Lets long work on a worker thread notice that its caller has gone."""

import threading
from contextvars import ContextVar

abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


class Abandoned(BaseException):
    """Unwinds the work. Not an `Exception`, so that no fallback mistakes it for a failure."""


def checkpoint(pause: float = 0) -> None:
    """Waits `pause` seconds, but raises `Abandoned` as soon as nobody wants the result."""
    event = abandoned.get()
    if event is None:
        if pause:
            threading.Event().wait(pause)
    elif event.wait(pause) if pause else event.is_set():
        raise Abandoned
