"""Frames on their way from the threads that receive to the one that writes."""

import collections
import threading

from .frame_info import FrameInfo

_FRAME_OVERHEAD_BYTES = 2048  # So that empty frames count too.


class Backlog:
    """A queue of about `capacity` bytes at most, which rides out the disk's pauses."""

    def __init__(self, capacity: int) -> None:
        self._frames: collections.deque[tuple[FrameInfo, bytes]] = collections.deque()
        self._room = capacity
        self._bounded = True
        self._changed = threading.Condition()

    def put(self, info: FrameInfo, data: bytes) -> None:
        """Add a frame, waiting for room. The library meanwhile counts what is dropped."""
        with self._changed:
            self._changed.wait_for(lambda: self._room > 0 or not self._bounded)
            self._frames.append((info, data))
            self._room -= len(data) + _FRAME_OVERHEAD_BYTES
            self._changed.notify_all()

    def take(self, timeout: float) -> tuple[FrameInfo, bytes] | None:
        """The oldest frame, or None if there is none in time."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._frames, timeout):
                return None
            info, data = self._frames.popleft()
            self._room += len(data) + _FRAME_OVERHEAD_BYTES
            self._changed.notify_all()
            return info, data

    def unbound(self) -> None:
        """Let every `put` through, so that its thread can end."""
        with self._changed:
            self._bounded = False
            self._changed.notify_all()
