"""Asking another library's array for its DLPack capsule."""

from typing import Any

from ._errors import InvalidArgument

_CUDA_DEVICE_TYPES = (2, 13)


def capsule_of(array: Any, stream: int | None) -> object:
    """The capsule of `array`, ready for `stream` if it is on a GPU."""
    if hasattr(array, "resolve_neg") and array.is_neg():  # PyTorch would export it unnegated.
        raise InvalidArgument("the tensor is a lazily negated view. Call resolve_neg() first")
    on_gpu = array.__dlpack_device__()[0] in _CUDA_DEVICE_TYPES
    arguments = {"stream": stream} if on_gpu else {}
    try:
        return array.__dlpack__(max_version=(1, 0), **arguments)
    except TypeError:  # This is how the protocol finds a producer from before version 1.
        return array.__dlpack__(**arguments)
