"""Little-endian CDR, the encoding of ROS 2 messages, as far as recordings use it."""

import struct

_PREAMBLE = b"\x00\x01\x00\x00"  # Alignment counts from its end.
_CODES = {"uint8": "<B", "int32": "<i", "uint32": "<I", "int64": "<q", "uint64": "<Q"}

Value = int | str | bytes


def _padding(position: int, alignment: int) -> int:
    return -(position - len(_PREAMBLE)) % alignment


class Encoder:
    """Builds one message, field by field."""

    def __init__(self) -> None:
        self._bytes = bytearray(_PREAMBLE)

    def put(self, kind: str, *values: Value) -> None:
        """Append fields of a ROS type: an integer, "string" or "uint8[]"."""
        for value in values:
            if isinstance(value, int):
                self._align(struct.calcsize(_CODES[kind]))
                self._bytes += struct.pack(_CODES[kind], value)
            else:
                raw = value.encode() + b"\0" if isinstance(value, str) else value
                self.put("uint32", len(raw))
                self._bytes += raw

    def finish(self) -> bytes:
        """The message."""
        return bytes(self._bytes)

    def finish_with_array(self, data: bytes, element_size: int = 1) -> bytes:
        """The message, with a last field that is large and so is copied only once."""
        self.put("uint32", len(data) // element_size)
        if data:
            self._align(element_size)
        return b"".join((self._bytes, data))

    def _align(self, alignment: int) -> None:
        self._bytes += bytes(_padding(len(self._bytes), alignment))


class Decoder:
    """Reads one message, field by field. Raises ValueError if it is too short."""

    def __init__(self, message: bytes) -> None:
        self._bytes = memoryview(message)
        self._position = len(_PREAMBLE)

    def get(self, kind: str) -> Value:
        """The next field, of a type that `Encoder.put` takes."""
        if kind in _CODES:
            return self.integer(kind)
        raw = bytes(self.array())
        return raw[:-1].decode() if kind == "string" else raw

    def integer(self, kind: str) -> int:
        """The next field, an integer."""
        size = struct.calcsize(_CODES[kind])
        return int(struct.unpack(_CODES[kind], self._take(size, size))[0])

    def array(self, element_size: int = 1) -> memoryview:
        """The bytes of the next field, an array, with no copy."""
        size = self.integer("uint32") * element_size
        return self._take(size, element_size if size else 1)

    def _take(self, size: int, alignment: int) -> memoryview:
        start = self._position + _padding(self._position, alignment)
        self._position = start + size
        if self._position > len(self._bytes):
            raise ValueError("a message ends before its last field")
        return self._bytes[start : self._position]
