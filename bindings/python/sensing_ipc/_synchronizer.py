"""Receiving several streams in step."""

from __future__ import annotations

from collections.abc import Awaitable, Iterable
from typing import NoReturn

from . import _core, _endpoint, _exit, _receiving, _waiting
from ._arguments import StreamName, count, flag, stream_name
from ._core import Frame
from ._cuda import Stream
from ._errors import InvalidArgument


class Synchronizer(_core.Synchronizer):
    """Receives a tuple with one frame from each stream, whose capture times agree.

    It pairs by time alone, gives the newest complete set, and releases and counts the frames that
    it passes over. It is used as a Subscriber is. Streams on different clocks raise ClockMismatch.

    Args:
        names: The streams, in the order of each tuple.
        tolerance_ns: How far apart the capture times in a set may be.
        max_held: How many sets may be alive at once.
        reconnect, memory, gpu, stream, on_event: As for a Subscriber.
    """

    def __init__(
        self,
        names: Iterable[StreamName],
        tolerance_ns: int,
        *,
        max_held: int = 2,
        reconnect: bool = True,
        memory: str | None = None,
        gpu: int = 0,
        stream: Stream | None = None,
        on_event: _endpoint.EventHandler | None = None,
    ) -> None:
        if isinstance(names, str):
            raise TypeError(f"names is a list of streams, such as [{names!r}, ...]")
        if 0 < tolerance_ns < 1:
            raise InvalidArgument(f"tolerance_ns is in nanoseconds, and not {tolerance_ns} seconds")
        super().__init__(
            names=[stream_name(name) for name in names],
            tolerance_ns=int(tolerance_ns),
            max_held=count("max_held", max_held),
            reconnect=flag("reconnect", reconnect),
            memory=memory,
            gpu=count("gpu", gpu, bits=31),
            stream=stream,
            on_event=_endpoint.weak_handler(self, on_event),
        )
        _exit.close_at_exit(self)

    async def async_receive(
        self, timeout: float | None = None, *, stream: Stream | None = None
    ) -> tuple[Frame, ...]:
        """`receive` for asyncio. If it is cancelled, it has taken no set."""
        frames = await _waiting.until(self, lambda: self._step(stream), timeout)
        return frames or self.receive(0, stream=stream)

    def __iter__(self) -> Synchronizer:
        return self

    def __next__(self) -> tuple[Frame, ...]:
        return _receiving.step(self)

    def __aiter__(self) -> Synchronizer:
        return self

    def __anext__(self) -> Awaitable[tuple[Frame, ...]]:
        return _receiving.async_step(self)

    def __enter__(self) -> Synchronizer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Synchronizer:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        _endpoint.refuse_pickling(self)
