"""Waiting in asyncio on an object's descriptor, in the loop's own thread."""

from __future__ import annotations

import asyncio
import math
import weakref
from collections.abc import Callable
from typing import Protocol, TypeVar

from ._errors import InvalidArgument

Result = TypeVar("Result")


class Watchable(Protocol):
    """An object whose descriptor becomes readable when a call is worth another try."""

    def fileno(self) -> int:
        """The descriptor."""


class _Watch:
    """The tasks of one loop that wait on one descriptor, which can have only one reader."""

    def __init__(self, loop: asyncio.AbstractEventLoop, source: Watchable) -> None:
        self._source = source  # Keeps the descriptor open while the loop knows it.
        self._key = (loop, source.fileno())
        self.sleepers: set[asyncio.Future[None]] = set()
        loop.add_reader(self._key[1], self._wake_all)
        _watches[self._key] = self

    def _wake_all(self) -> None:
        for sleeper in self.sleepers:
            _wake(sleeper)

    def end_if_unused(self) -> None:
        if not self.sleepers and _watches.get(self._key) is self:
            del _watches[self._key]
            self._key[0].remove_reader(self._key[1])


# Each is kept by its loop, so that a loop which is closed early leaves nothing behind.
_watches: weakref.WeakValueDictionary[tuple[asyncio.AbstractEventLoop, int], _Watch] = (
    weakref.WeakValueDictionary()
)


def _wake(sleeper: asyncio.Future[None]) -> None:
    if not sleeper.done():
        sleeper.set_result(None)


def deadline_after(timeout: float | None) -> float:
    """The running loop's time at which `timeout` is up."""
    if timeout is not None and math.isnan(timeout):
        raise InvalidArgument("a time in seconds cannot be NaN")
    return math.inf if timeout is None else asyncio.get_running_loop().time() + timeout


async def until(
    source: Watchable, attempt: Callable[[], Result | bool], timeout: float | None
) -> Result | None:
    """Repeat `attempt` until it has a result, or return None when the time is up.

    In place of a result it gives True to be called again after the loop's other work, or False to
    be called when `source` is readable. A result is taken in the step that returns it, so that
    cancelling loses nothing.
    """
    loop = asyncio.get_running_loop()
    deadline = deadline_after(timeout)
    key = (loop, source.fileno())
    await asyncio.sleep(0)  # A stream that is always ready must not starve the other tasks.
    while isinstance(result := attempt(), bool):
        if loop.time() >= deadline:
            return None
        if result:
            await asyncio.sleep(0)
            continue
        watch = _watches.get(key) or _Watch(loop, source)
        sleeper = loop.create_future()
        timer = loop.call_at(deadline, _wake, sleeper) if deadline < math.inf else None
        watch.sleepers.add(sleeper)
        try:
            await sleeper
        finally:
            watch.sleepers.remove(sleeper)
            if timer:
                timer.cancel()
            if not loop.is_closed():
                loop.call_soon(watch.end_if_unused)  # After the caller has had its result.
    return result
