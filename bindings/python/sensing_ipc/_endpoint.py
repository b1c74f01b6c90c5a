"""What publishers and subscribers have in common."""

import inspect
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

from ._statistics import Event

EventHandler = Callable[[Event], object]


def weak_handler(owner: Any, handler: EventHandler | None) -> EventHandler | None:
    """Keep `handler` in `owner`, where the garbage collector can see a cycle through it."""
    if handler is None:
        return None
    if not callable(handler) or inspect.iscoroutinefunction(handler):
        raise TypeError("on_event must be a plain function: it runs on the connection's thread")
    owner._on_event = handler
    reference = weakref.ref(owner)
    return lambda event: (alive := reference()) and alive._on_event(event)


def refuse_pickling(endpoint: object) -> NoReturn:
    """Say what to do instead."""
    kind = type(endpoint).__name__
    raise TypeError(f"a {kind} cannot be pickled. Pass the stream's name, and make one there")
