"""Telling the user how a command is getting on."""

import contextlib
import shutil
import sys
import time


class Progress:
    """A line on stderr: rewritten in place on a terminal, and added now and then to a log."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._interval = 0.25 if self._on_terminal else 2.0
        self._due = time.monotonic() + self._interval

    def due(self) -> bool:
        """Whether it is time for `show`."""
        return time.monotonic() >= self._due

    def show(self, line: str) -> None:
        """Print a line that the next one replaces."""
        self._due = time.monotonic() + self._interval
        if self._on_terminal:
            self._print(line[: shutil.get_terminal_size().columns - 1], end="")
        else:
            self.say(line)

    def say(self, line: str) -> None:
        """Print a line that stays."""
        self._print(line, end="\n")

    def _print(self, text: str, end: str) -> None:
        text = "".join(each if each.isprintable() else "?" for each in text)  # Files hold names.
        with contextlib.suppress(OSError):  # A terminal that has gone must not spoil the file.
            print("\r\x1b[K" * self._on_terminal + text, end=end, file=sys.stderr, flush=True)
