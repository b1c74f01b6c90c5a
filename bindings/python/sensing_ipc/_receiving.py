"""Iterating over whatever can receive."""

from __future__ import annotations

from typing import Protocol, TypeVar

from ._errors import Closed, EndOfStream

Item = TypeVar("Item", covariant=True)


class Source(Protocol[Item]):
    """A subscriber or a synchronizer."""

    def receive(self) -> Item:
        """Wait for the next item."""

    async def async_receive(self) -> Item:
        """Await it."""


def step(source: Source[Item]) -> Item:
    """`__next__`."""
    try:
        return source.receive()
    except (EndOfStream, Closed):
        raise StopIteration from None


async def async_step(source: Source[Item]) -> Item:
    """`__anext__`."""
    try:
        return await source.async_receive()
    except (EndOfStream, Closed):
        raise StopAsyncIteration from None
