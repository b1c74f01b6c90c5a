"""Writing frames to an MCAP file."""

import re
import time
from collections.abc import Collection, Iterable
from typing import BinaryIO

from mcap.writer import CompressionType, Writer

from .._errors import LimitReached
from . import frame_info, ros_messages
from .frame_info import FrameInfo
from .ros_messages import MessageType

MAX_FRAME_BYTES = 2 << 30
_CHUNK_BYTES = 4 << 20  # Each chunk leaves an index entry in memory, and is read in one piece.
_INFO = MessageType("info", frame_info.SCHEMA_NAME, frame_info.DEFINITION)


def unique(name: str, taken: Collection[str]) -> str:
    """`name`, with a number after it if it is taken."""
    candidates = (f"{name}_{number}" if number > 1 else name for number in range(1, len(taken) + 2))
    return next(each for each in candidates if each not in taken)


class RecordingWriter:
    """Writes the frames of the named streams to `file`, which stays the caller's. One thread."""

    def __init__(self, file: BinaryIO, streams: Iterable[str]) -> None:
        self._mcap = Writer(file, chunk_size=_CHUNK_BYTES, compression=CompressionType.NONE)
        self._mcap.start(profile="ros2", library="sensing_ipc")
        self._schemas: dict[MessageType, int] = {}
        self._channels: dict[tuple[str, MessageType], int] = {}
        self._namespaces: dict[str, str] = {}
        for stream in streams:
            self._namespaces[stream] = unique(_ros_name(stream), self._namespaces.values())
        self._began_ns = time.monotonic_ns()
        self._to_unix_ns = time.time_ns() - self._began_ns  # Fixed, as the wall clock may step.
        self.flush()

    def write(self, info: FrameInfo, data: bytes) -> None:
        """Add a frame, which reaches the file with a full chunk or the next `flush`."""
        if len(data) > MAX_FRAME_BYTES:
            raise LimitReached(f"{info.stream}: a recorded frame may have {MAX_FRAME_BYTES} bytes")
        # The first frame may be an old one, and a peer's clock may be in another time namespace.
        published = min(max(info.publish_time_ns, self._began_ns), time.monotonic_ns())
        when = published + self._to_unix_ns
        for kind, message in (
            (_INFO, info.encode()),
            (ros_messages.type_of(info.layout), ros_messages.encode(info, data)),
        ):
            channel = self._channel(info.stream, kind)
            self._mcap.add_message(channel, when, message, when, info.sequence % 2**32)

    def flush(self) -> None:
        """Hand all frames so far to the kernel, where they outlive this process."""
        self._mcap.flush()

    def finish(self) -> None:
        """Write the index, which other tools seek by. Replay does not need it."""
        self._mcap.finish()

    def _channel(self, stream: str, kind: MessageType) -> int:
        if kind not in self._schemas:
            definition = kind.definition.encode()
            self._schemas[kind] = self._mcap.register_schema(kind.name, "ros2msg", definition)
        if (stream, kind) not in self._channels:
            self._channels[stream, kind] = self._mcap.register_channel(
                f"/{self._namespaces[stream]}/{kind.leaf}",
                "cdr",
                self._schemas[kind],
                {"offered_qos_profiles": ""},  # The ros2 profile requires the key.
            )
        return self._channels[stream, kind]


def _ros_name(stream: str) -> str:
    words = re.findall("[A-Za-z0-9]+", stream)
    return "_".join(words if words and words[0][0].isalpha() else ["stream", *words])
