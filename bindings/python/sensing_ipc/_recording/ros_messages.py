"""A frame's bytes as a standard ROS 2 message: an Image, or a MultiArray for a tensor."""

import math
from dataclasses import dataclass

from .._core import Layout
from . import cdr
from .frame_info import FrameInfo

_DEPENDENCY = "=" * 80 + "\nMSG: "
_IMAGE = f"""std_msgs/Header header
uint32 height
uint32 width
string encoding
uint8 is_bigendian
uint32 step
uint8[] data
{_DEPENDENCY}std_msgs/Header
builtin_interfaces/Time stamp
string frame_id
{_DEPENDENCY}builtin_interfaces/Time
int32 sec
uint32 nanosec
"""
_MULTI_ARRAY = f"""std_msgs/MultiArrayLayout layout
{{element}}[] data
{_DEPENDENCY}std_msgs/MultiArrayLayout
std_msgs/MultiArrayDimension[] dim
uint32 data_offset
{_DEPENDENCY}std_msgs/MultiArrayDimension
string label
uint32 size
uint32 stride
"""

# Where ROS has another name. The two for 4:2:2 are those that every ROS 2 release knows.
_ENCODINGS = {
    "gray8": "mono8",
    "gray16": "mono16",
    "depth16": "16UC1",
    "depth32f": "32FC1",
    "yuyv": "yuv422_yuy2",
    "uyvy": "yuv422",
}
_ELEMENTS = {"bool": "uint8", "float16": "uint16", "bfloat16": "uint16"}


@dataclass(frozen=True)
class MessageType:
    """A schema, and the last part of the topics that have it: a ROS topic has only one type."""

    leaf: str
    name: str
    definition: str


def type_of(layout: Layout) -> MessageType:
    """The message that holds frames of `layout`."""
    if layout.format:
        return MessageType("image", "sensor_msgs/msg/Image", _IMAGE)
    element = _ELEMENTS.get(layout.dtype, layout.dtype)
    name = f"std_msgs/msg/{element.capitalize().replace('Uint', 'UInt')}MultiArray"
    return MessageType(f"tensor_{element}", name, _MULTI_ARRAY.format(element=element))


def encode(info: FrameInfo, data: bytes) -> bytes:
    """The message of a frame whose bytes, with no padding, are `data`."""
    return _encode_image(info, data) if info.layout.format else _encode_tensor(info, data)


def decode(info: FrameInfo, encoded: bytes) -> memoryview:
    """The frame's bytes. Raises ValueError if the message has too few."""
    message = cdr.Decoder(encoded)
    if info.layout.format:
        for kind in ("int32", "uint32", "string", "uint32", "uint32", "string", "uint8", "uint32"):
            message.get(kind)
        data = message.array()
    else:
        for _ in range(message.integer("uint32")):
            for kind in ("string", "uint32", "uint32"):
                message.get(kind)
        message.get("uint32")
        data = message.array(_element_size(info.layout))
    if len(data) < info.nbytes:
        raise ValueError(f"a frame of {info.layout} has only {len(data)} bytes")
    return data[: info.nbytes]


def _encode_image(info: FrameInfo, data: bytes) -> bytes:
    layout = info.layout.packed()
    (height, width), step = layout.shape[:2], layout.planes[0][1]
    encoding = _ENCODINGS.get(str(layout.format), str(layout.format))
    if len(layout.planes) > 1 and (encoding != "nv12" or width % 2 or height % 2):
        # ROS has no name for it. The planes go one under another, as OpenCV keeps them.
        encoding = "8UC1" if layout.dtype == "uint8" else "16UC1"
        height = math.ceil(len(data) / step)
        data = data.ljust(height * step, b"\0")
    seconds, nanoseconds = divmod(info.capture_time_ns, 10**9)
    message = cdr.Encoder()
    message.put("int32", min(max(seconds, -(2**31)), 2**31 - 1))
    message.put("uint32", nanoseconds)
    message.put("string", info.stream)
    message.put("uint32", height, width)
    message.put("string", encoding)
    message.put("uint8", 0)
    message.put("uint32", step)
    return message.finish_with_array(data)


def _encode_tensor(info: FrameInfo, data: bytes) -> bytes:
    shape = (info.rows, *info.layout.shape[1:])
    message = cdr.Encoder()
    message.put("uint32", len(shape))
    for axis, size in enumerate(shape):
        message.put("string", "")
        message.put("uint32", size, math.prod(shape[axis:]))
    message.put("uint32", 0)
    return message.finish_with_array(data, _element_size(info.layout))


def _element_size(tensor: Layout) -> int:
    return tensor.nbytes // math.prod(tensor.shape)
