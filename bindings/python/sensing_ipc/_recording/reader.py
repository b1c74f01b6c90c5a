"""Reading frames from an MCAP file, front to back, whether or not it was finished."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from mcap.opcode import Opcode
from mcap.records import Channel, Chunk, McapRecord, Message, Schema
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC

from .._errors import Error
from . import frame_info, ros_messages
from .frame_info import FrameInfo

_MAX_CHUNK_BYTES = 4 << 30
_CHUNK_HEADER_BYTES = 49  # With an empty name for its compression.


@dataclass(frozen=True)
class RecordedFrame:
    """A frame, its bytes with no padding, and the Unix time at which it was published."""

    info: FrameInfo
    data: memoryview
    time_ns: int


class Recording:
    """The frames of a file, in its order. Iterating raises Error, naming the file and its fault.

    `cut_short` says, after iterating, whether the file lacks its end.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self.cut_short = False

    def __iter__(self) -> Iterator[RecordedFrame]:
        with self._path.open("rb") as file:
            try:
                yield from _frames_in(self._records(file))
            except OSError:
                raise
            except Exception as cause:  # The parsers raise a dozen types for bad bytes.
                if type(cause) is Error:
                    raise Error(f"{self._path}: {cause}") from None
                fault = str(cause).partition("\n")[0] or type(cause).__name__
                raise Error(
                    f"{self._path}: it is damaged at byte {self._offset}: {fault}"
                ) from None

    def _records(self, file: BinaryIO) -> Iterator[McapRecord]:
        if not file.seekable():
            raise Error("it is a pipe or a terminal. Replay needs a file")
        if file.read(len(MCAP0_MAGIC)) != MCAP0_MAGIC:
            raise Error("it is not a recording, nor any MCAP file")
        file.seek(-len(MCAP0_MAGIC), os.SEEK_END)
        self.cut_short = file.tell() == 0 or file.read() != MCAP0_MAGIC
        self._offset = file.seek(len(MCAP0_MAGIC))
        for record in self._whole_records(file):
            if not isinstance(record, Chunk):
                yield record
            elif record.uncompressed_size <= _MAX_CHUNK_BYTES:
                yield from breakup_chunk(record, validate_crc=True)
            else:
                raise ValueError(f"a chunk may have {_MAX_CHUNK_BYTES} bytes")
            self._offset = file.tell()
        # The chunk that was cut may begin with whole frames.
        file.seek(self._offset)
        header = file.read(_CHUNK_HEADER_BYTES)
        if self.cut_short and header[:1] == bytes([Opcode.CHUNK]) and header[-12:-8] == bytes(4):
            yield from self._whole_records(file)

    def _whole_records(self, file: BinaryIO) -> Iterator[McapRecord]:
        try:
            yield from StreamReader(file, skip_magic=True, emit_chunks=True).records
        except Exception:
            if not self.cut_short or file.read(1):
                raise
        if file.read(1):
            raise Error("more follows the recording's end. Join files with `mcap merge`, not `cat`")


def _frames_in(records: Iterator[McapRecord]) -> Iterator[RecordedFrame]:
    schemas: dict[int, str] = {}
    channels: dict[int, Channel] = {}
    announced: dict[tuple[str, str], FrameInfo] = {}  # By the topic that its bytes will come on.
    for record in records:
        if isinstance(record, Schema):
            schemas[record.id] = record.name
        elif isinstance(record, Channel):
            channels[record.id] = record
        elif isinstance(record, Message):
            if frame_info.SCHEMA_NAME not in schemas.values():
                raise Error("it is an MCAP file, but not a recording of sensing_ipc")
            channel = channels[record.channel_id]
            namespace, _, leaf = channel.topic.rpartition("/")
            if schemas.get(channel.schema_id) == frame_info.SCHEMA_NAME:
                next_info = FrameInfo.decode(record.data)
                announced[namespace, ros_messages.type_of(next_info.layout).leaf] = next_info
            elif info := announced.pop((namespace, leaf), None):
                yield RecordedFrame(info, ros_messages.decode(info, record.data), record.log_time)
