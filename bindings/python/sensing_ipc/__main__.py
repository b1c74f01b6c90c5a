"""`python -m sensing_ipc view | record | replay`."""

import argparse
import importlib
import math
import signal
import sys
from pathlib import Path

from ._errors import Error

# Each command's function, its module, and the extra that installs what the module imports.
_COMMANDS = {
    "view": ("._viewer.server", "view"),
    "record": ("._recording.recorder", "record"),
    "replay": ("._recording.player", "record"),
}


def positive(text: str) -> float:
    """A number above 0."""
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"it must be above 0, not {text}")
    return float(text)


def count(text: str) -> int:
    """A whole number from 0."""
    if not 0 <= int(text) < 2**63:
        raise argparse.ArgumentTypeError(f"it must be a count from 0, not {text}")
    return int(text)


def renaming(text: str) -> tuple[str, str]:
    """OLD=NEW."""
    old, _, new = text.partition("=")
    if not old or not new:
        raise argparse.ArgumentTypeError(f"it must be OLD=NEW, not {text}")
    return old, new


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m sensing_ipc")
    commands = parser.add_subparsers(dest="command", required=True)

    add = commands.add_parser("view", help="show streams in a browser").add_argument
    add("streams", nargs="*", metavar="STREAM", help="a name or a path; by default, all local ones")
    add("--config", type=Path, metavar="FILE", help="a YAML file in camera_viz's format")
    add("--port", type=count, default=0, help="on 127.0.0.1; by default, a free one")
    add("--fps", type=positive, default=15.0, help="pictures a second for each stream (15)")

    add = commands.add_parser("record", help="write streams to an MCAP file").add_argument
    add("streams", nargs="+", metavar="STREAM", help="a name or a path")
    add("-o", "--output", type=Path, required=True, metavar="FILE")
    add("--force", action="store_true", help="overwrite the file if it exists")
    add("--frames", type=count, metavar="N", help="stop when each stream has given N frames")
    add("--duration", type=positive, default=math.inf, metavar="SECONDS", help="stop after that")
    add("--until-end", action="store_true", help="stop when the publishers have gone")
    add("--lossless", action="store_true", help="make publishers wait rather than drop a frame")
    add("--depth", type=count, default=16, help="frames that each publisher keeps for us (16)")

    add = commands.add_parser("replay", help="publish the streams of a recording").add_argument
    add("path", type=Path, metavar="FILE")
    add("--speed", type=positive, default=1.0, help="2 is twice as fast, and inf does not wait")
    add("--loop", action="store_true", help="start again at the end")
    add("--wait-for", type=count, default=0, metavar="N", help="subscribers of each stream")
    add("--memory", type=str.lower, choices=("auto", "cuda", "host"), default="auto")
    add("--gpu", type=count, default=0, help="the CUDA ordinal")
    add("--rename", type=renaming, action="append", default=[], metavar="OLD=NEW")
    return parser


def main() -> int | str:
    """Run a command, and return its exit status or the message of its failure."""
    options = vars(_parser().parse_args())
    command = options.pop("command")
    module, extra = _COMMANDS[command]
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    # Once glibc has freed a block this large, it keeps freed frames for reuse. Otherwise it returns
    # each to the kernel, and the page faults of the next cost more than all other work on it.
    bytes(31 << 20)
    try:
        getattr(importlib.import_module(module, __package__), command)(**options)
    except ModuleNotFoundError as cause:
        missing = str(cause.name).partition(".")[0]
        return f"{command} needs {missing}. Run: pip install 'sensing_ipc[{extra}]'"
    except (Error, OSError) as cause:
        return f"{command}: {cause}"
    except KeyboardInterrupt:
        pass
    return 0


if __name__ == "__main__":
    sys.exit(main())
