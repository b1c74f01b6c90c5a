"""Reading camera_viz's YAML files.

Values are taken from the syntax tree, so that a camera named `no` or `010` keeps its name, and
errors have their line.
"""

import os
import sys
from pathlib import Path

import yaml

from .._errors import InvalidArgument
from .feed import Source

MAX_BYTES = 1 << 20
_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


class _Mapping:
    """A YAML mapping whose keys may be in any letter case."""

    def __init__(self, node: yaml.Node | None, what: str) -> None:
        if not isinstance(node, yaml.MappingNode):
            raise _fault(node, f"{what} must hold keys and values")
        self.node = node
        self._values: dict[str, list[yaml.Node]] = {}
        for key, value in node.value:
            name = "<<" if key.tag == _MERGE else str(key.value).strip().lower()
            self._values.setdefault(name, []).append(value)

    def get(self, key: str, seen: set[int] | None = None) -> yaml.Node | None:
        """Its own value for `key`, or else that of the first merged mapping which has one."""
        found = self._values.get(key, [])
        if len(found) > 1:
            raise _fault(found[1], f"`{key}` is given twice. Is a `-` or an indent missing?")
        if found:
            return None if found[0].tag == _NULL else found[0]
        seen = seen or {id(self.node)}
        for merged in self._values.get("<<", []):
            for each in merged.value if isinstance(merged, yaml.SequenceNode) else [merged]:
                if id(each) not in seen:
                    seen.add(id(each))
                    if value := _Mapping(each, "what `<<` merges").get(key, seen):
                        return value
        return None

    def text(self, key: str) -> str:
        """The value as it is typed; empty if there is none."""
        node = self.get(key)
        if node and not isinstance(node, yaml.ScalarNode):
            raise _fault(node, f"`{key}` must be a single value")
        return str(node.value).strip() if node else ""

    def flag(self, key: str, default: bool) -> bool:
        """A truth value."""
        words = {**yaml.SafeLoader.bool_values, "1": True, "0": False, "": default}
        if (word := self.text(key).lower()) not in words:
            raise _fault(self.get(key), f"`{key}` must be true or false, not {self.text(key)!r}")
        return words[word]

    def pixels(self, key: str) -> int | None:
        """A width or a height."""
        text = self.text(key)
        if text and not (text.isdecimal() and len(text) < 10):
            raise _fault(self.get(key), f"`{key}` must be a whole number, not {text!r}")
        return int(text) if text else None


def load(path: Path) -> list[Source]:
    """The enabled `cuda_ipc` cameras. Raises InvalidArgument, naming the line, or OSError."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    try:
        if len(content) > MAX_BYTES:
            raise InvalidArgument(f"a configuration may have {MAX_BYTES} bytes")
        return _cameras(_Mapping(yaml.compose(content, yaml.SafeLoader), "the file"))
    except (InvalidArgument, yaml.YAMLError, RecursionError) as cause:
        message = f"{path}: {cause}".replace('in "<byte string>", ', "")
        before, found, _ = content.partition("\N{NO-BREAK SPACE}".encode())
        if found:  # It looks like the space that YAML wants, and the parser blames another line.
            line = before.count(b"\n") + 1
            message += f"\nLine {line} has a no-break space. Type a plain one in its place"
        raise InvalidArgument(message) from None


def _cameras(root: _Mapping) -> list[Source]:
    entries = root.get("cameras")
    if not isinstance(entries, yaml.SequenceNode):
        raise _fault(entries or root.node, "it needs a list named `cameras`")
    sources: dict[str, Source] = {}
    for entry in (_Mapping(node, "a camera") for node in entries.value if node.tag != _NULL):
        if not entry.flag("enabled", default=True):
            continue
        socket = entry.text("socket")
        name = entry.text("name") or socket
        if entry.text("type").lower().replace("-", "_") not in ("cuda_ipc", ""):
            print(f"Leaving out {name!r}, whose type is {entry.text('type')!r}", file=sys.stderr)
        elif not socket:
            raise _fault(entry.node, f"the camera {name!r} needs a `socket`")
        elif name in sources:
            raise _fault(entry.node, f"two cameras are named {name!r}")
        else:
            size = entry.pixels("width"), entry.pixels("height")
            sources[name] = Source(name, os.path.expanduser(socket), *size)
    if not sources:
        raise _fault(entries, "no camera is enabled and of type cuda_ipc")
    return list(sources.values())


def _fault(node: yaml.Node | None, message: str) -> InvalidArgument:
    return InvalidArgument(f"line {node.start_mark.line + 1 if node else 1}: {message}")
