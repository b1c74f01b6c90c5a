"""One stream that is being recorded."""

import threading

from .._errors import EndOfStream, PublisherLost
from .._subscriber import Subscriber
from .backlog import Backlog
from .frame_info import FrameInfo


class Track(threading.Thread):
    """Copies up to `limit` frames into the backlog, so that no slot waits for the disk.

    What ends it early is left in `failure`.
    """

    def __init__(self, name: str, source: Subscriber, backlog: Backlog, limit: int | None) -> None:
        super().__init__(name=name)
        self.failure: Exception | None = None
        self._source = source
        self._backlog = backlog
        self._limit = limit
        self._stopping = False
        self.recorded = self._dropped = self._lost = 0

    def run(self) -> None:
        """Receive until the limit, the end of the stream or `stop`."""
        received = 0
        try:
            while received != self._limit and not self._stopping:
                received += self._receive(timeout=0.1)
            # What was published before the stop belongs in the file.
            for _ in range(self._source.statistics().pending):
                if received != self._limit:
                    received += self._receive(timeout=0)
        except (EndOfStream, PublisherLost):
            pass
        except Exception as cause:
            self.failure = cause
        finally:
            self._source.close()

    def stop(self) -> None:
        """Make the thread end soon."""
        self._stopping = True

    def count(self, written: FrameInfo) -> None:
        """Note a frame that has gone to the file."""
        self.recorded += 1
        self._dropped += written.dropped
        self._lost += written.lost

    def report(self) -> str:
        """Its counts, and its state while there are no frames coming."""
        text = f"{self.name}: {self.recorded} frames, {self._dropped} dropped"
        if self._lost:
            text += f", {self._lost} lost before publishing"
        state = str(self.failure or self._source.state)
        return text if state in ("live", "closed") else f"{text} ({state})"

    def _receive(self, timeout: float) -> bool:
        try:
            frame = self._source.receive(timeout)
        except TimeoutError:
            return False
        with frame:
            copied = FrameInfo.of(self.name, frame), frame.tobytes()
        self._backlog.put(*copied)
        return True
