"""The streams on the page. Everything here belongs to the event loop's thread."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import Any

from .._errors import Error
from .._utilities import list_streams
from .feed import Feed, Source
from .rendering import Rendering, render

_DISCOVERY_INTERVAL = 0.5


class Tile:
    """A stream, drawn only when a page asks, and once for all pages of one size."""

    def __init__(self, source: Source) -> None:
        self.feed = Feed(source)
        self._drawing = asyncio.Lock()
        self._drawn: tuple[str, Rendering] | None = None

    async def draw(self, side: int) -> tuple[str, Rendering] | None:
        """The newest picture and a tag that changes with it, or None if there has been none."""
        async with self._drawing:
            if (frame := self.feed.newest) is not None:
                tag = f"{frame.epoch}-{frame.sequence}-{side}"
                if not self._drawn or self._drawn[0] != tag:
                    self._drawn = tag, await asyncio.to_thread(render, frame, side)
            return self._drawn


class Tiles:
    """One for each source or, if there is none, for each local stream while it is there."""

    def __init__(self) -> None:
        self._by_title: dict[str, Tile] = {}

    def add(self, sources: Sequence[Source]) -> None:
        """Raises Error for a stream that makes no sense."""
        for source in sources:
            if source.title not in self._by_title:
                self._by_title[source.title] = Tile(source)

    def get(self, title: str) -> Tile | None:
        """The tile of that title. Nothing that a page sends can open a stream."""
        return self._by_title.get(title)

    def describe(self) -> list[dict[str, Any]]:
        """The figures of each."""
        return [tile.feed.describe() for tile in self._by_title.values()]

    async def discover(self) -> None:
        """Follow the stream directory, until cancelled."""
        while True:
            names = await asyncio.to_thread(list_streams)
            for name in self._by_title.keys() - names:
                await asyncio.to_thread(self._by_title.pop(name).feed.close)
            for name in names:
                with contextlib.suppress(Error):  # It is hidden, or it is not UTF-8.
                    self.add([Source(name, name)])
            self._by_title = dict(sorted(self._by_title.items()))
            await asyncio.sleep(_DISCOVERY_INTERVAL)

    def close(self) -> None:
        """Leave all streams."""
        for tile in self._by_title.values():
            tile.feed.close()
