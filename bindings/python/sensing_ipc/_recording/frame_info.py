"""The message that precedes each frame's bytes, and says everything else about it."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from .._core import Frame, Layout
from .._errors import Error
from .._metadata import MetadataType
from . import cdr

VERSION = 1
SCHEMA_NAME = "sensing_ipc_msgs/msg/FrameInfo"

# Users' files hold these. To change them, add a version, and keep reading this one.
_FIELDS = {
    "stream": "string",
    "epoch": "uint64",
    "sequence": "uint64",
    "dropped": "uint64",
    "lost": "uint64",
    "capture_time_ns": "int64",
    "publish_time_ns": "int64",
    "clock": "string",
    "sensor_id": "uint32",
    "layout": "string",
    "rows": "uint64",
    "metadata_name": "string",
    "metadata_format": "string",
    "metadata": "uint8[]",
}
DEFINITION = "uint32 version\n" + "".join(f"{kind} {name}\n" for name, kind in _FIELDS.items())


@dataclass(frozen=True)
class FrameInfo:
    """A frame but for its bytes. It depends on no earlier message, so files can be cut."""

    stream: str
    epoch: int
    sequence: int
    dropped: int
    lost: int
    capture_time_ns: int
    publish_time_ns: int
    clock: str
    sensor_id: int
    layout: Layout
    rows: int
    metadata_name: str
    metadata_format: str
    metadata: bytes

    @staticmethod
    def of(stream: str, frame: Frame) -> FrameInfo:
        """Describe a frame that was received."""
        metadata_type = frame.metadata_type or MetadataType(0)
        return FrameInfo(
            stream=stream,
            epoch=frame.epoch,
            sequence=frame.sequence,
            dropped=frame.dropped,
            lost=frame.lost,
            capture_time_ns=frame.capture_time_ns,
            publish_time_ns=frame.publish_time_ns,
            clock=frame.clock,
            sensor_id=frame.sensor_id,
            layout=frame.layout,
            rows=frame.rows,
            metadata_name=metadata_type.name,
            metadata_format=metadata_type.format,
            metadata=frame.metadata_bytes,
        )

    @property
    def metadata_type(self) -> MetadataType | None:
        """As the publisher stated it."""
        size = len(self.metadata)
        return MetadataType(size, self.metadata_name, self.metadata_format) if size else None

    @property
    def nbytes(self) -> int:
        """The size of the frame with no padding."""
        packed = self.layout.packed()
        return self.rows * packed.planes[0][1] if packed.variable else packed.nbytes

    def encode(self) -> bytes:
        """The message."""
        values = {**vars(self), "layout": json.dumps(self.layout.to_dict(), separators=(",", ":"))}
        message = cdr.Encoder()
        message.put("uint32", VERSION)
        for name, kind in _FIELDS.items():
            message.put(kind, values[name])
        return message.finish()

    @staticmethod
    def decode(data: bytes) -> FrameInfo:
        """Raises Error for another version, and ValueError or TypeError for nonsense."""
        message = cdr.Decoder(data)
        if (version := message.integer("uint32")) != VERSION:
            raise Error(
                f"it has format version {version}, and this release reads version {VERSION}. "
                "Install a newer sensing_ipc"
            )
        values: dict[str, Any] = {name: message.get(kind) for name, kind in _FIELDS.items()}
        return FrameInfo(**{**values, "layout": Layout.from_dict(json.loads(values["layout"]))})
