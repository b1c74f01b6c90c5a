"""Element types, as users write them."""

from typing import Any

import numpy as np


def name_of(dtype: Any) -> str:
    """The library's name for a name, or for a type of NumPy, PyTorch or JAX."""
    try:
        parsed = np.dtype(dtype)
    except TypeError:
        return str(dtype).removeprefix("torch.")
    return str(parsed.name if parsed.isnative else parsed.str)
