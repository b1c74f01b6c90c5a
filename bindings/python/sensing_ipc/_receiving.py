"""The iterator and asyncio forms of whatever has `receive` and `latest`."""

from __future__ import annotations

from typing import Protocol, TypeVar

from . import _waiting
from ._cuda import Stream
from ._errors import Closed, EndOfStream

Item = TypeVar("Item", covariant=True)


class Source(_waiting.Watchable, Protocol[Item]):
    """A subscriber or a synchronizer."""

    def receive(self, timeout: float | None = None, *, stream: Stream | None = None) -> Item:
        """Wait for the next item."""

    def latest(self, *, stream: Stream | None = None) -> Item | None:
        """The next item, if there is one."""


async def receive(source: Source[Item], timeout: float | None, stream: Stream | None) -> Item:
    """Await the next item."""
    item = await _waiting.until(source, lambda: source.latest(stream=stream), timeout)
    return item or source.receive(0, stream=stream)  # For its account of the timeout.


def step(source: Source[Item]) -> Item:
    """`__next__`."""
    try:
        return source.receive()
    except (EndOfStream, Closed):
        raise StopIteration from None


async def async_step(source: Source[Item]) -> Item:
    """`__anext__`."""
    try:
        return await receive(source, None, None)
    except (EndOfStream, Closed):
        raise StopAsyncIteration from None
