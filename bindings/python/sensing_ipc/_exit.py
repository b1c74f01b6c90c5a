"""Closes what is still open when the process ends, so that peers see an orderly end."""

import atexit
import os
import sys
import threading
import weakref
from typing import Protocol

from ._errors import Closed


class Closable(Protocol):
    """A publisher, a subscriber or the like."""

    def close(self) -> None:
        """Close it; harmless when it is closed already."""


_open: set[weakref.ref[Closable]] = set()  # A WeakSet cannot be copied while threads add to it.
_exiting = False
_finalizer_pid = 0


def close_at_exit(endpoint: Closable) -> None:
    """Have `endpoint` closed at exit, without keeping it alive."""
    global _finalizer_pid
    _open.add(weakref.ref(endpoint, _open.discard))
    # A child of multiprocessing leaves by os._exit, and runs only that module's finalizers.
    if (util := sys.modules.get("multiprocessing.util")) and _finalizer_pid != os.getpid():
        _finalizer_pid = os.getpid()
        if sys.modules["multiprocessing"].parent_process():
            util.Finalize(None, _close_when_threads_end, exitpriority=0)


def as_raised(error: Exception) -> BaseException:
    """A daemon thread whose stream we closed under it ends quietly."""
    if _exiting and isinstance(error, Closed) and threading.current_thread().daemon:
        return SystemExit()
    return error


def _other_working_threads() -> list[threading.Thread]:
    ours = (threading.current_thread(), threading.main_thread())
    return [each for each in threading.enumerate() if not each.daemon and each not in ours]


def _close_when_threads_end() -> None:
    def wait_and_close() -> None:
        while working := _other_working_threads():
            working[0].join()
        _close_all()

    # Finalizers may run before the child joins its threads, which may still be publishing.
    if _other_working_threads():
        threading.Thread(target=wait_and_close, daemon=False).start()
    else:
        _close_all()


@atexit.register
def _close_all() -> None:
    global _exiting
    _exiting = True
    for reference in list(_open):
        if (endpoint := reference()) is not None:
            endpoint.close()
