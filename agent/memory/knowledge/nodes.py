"""YAML as a tree of text that remembers where each part stands, for messages and for edits."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

from agent.errors import InputError
from agent.files import LARGEST_FILE

DEEPEST = 20
MOST_NODES = 500_000  # Room for a full folder of entries in one file, each with several tags and paths.
QUOTE_IT = 'Check the indentation, and quote text that holds ": " or starts with one of * ` @ & ! % [ { "'
SLIPS = {
    r"^ *\t": "Indent with spaces, not tabs",
    r"^```": "Remove the Markdown fence",
    r"(^[ -]*|:)\xa0": "Type a plain space in place of the no-break space",
}
LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class Problem(InputError):
    """Something wrong at one line. Whoever knows the file adds its name."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")


@dataclass
class Node:
    kind: Literal["text", "list", "mapping"]
    line: int
    start: int
    end: int
    text: str = ""
    style: str = ""
    """A scalar's quote, `|` or `>`; `[` for a list or mapping in brackets; `*` for an alias; otherwise empty."""
    children: list[Node] = field(default_factory=list)
    size: int = 1
    """Characters in it, with every alias written out."""

    def pairs(self) -> Iterator[tuple[Node, Node]]:
        return zip(self.children[::2], self.children[1::2], strict=True)


def parse(text: str) -> list[Node]:
    """The root of each document. No scalar is converted, so `no` and `3.10` stay as they were typed."""
    try:
        return build(yaml.parse(text, LOADER))
    except yaml.MarkedYAMLError as error:
        unclosed = "quoted scalar" in str(error.context) or "flow" in str(error.context)
        mark = error.context_mark if unclosed or "simple key" in str(error.context) else error.problem_mark
        line = mark.line + 1 if mark else 1
        nearby = "\n".join(text.split("\n")[max(line - 2, 0) : line])
        fix = next((fix for slip, fix in SLIPS.items() if re.search(slip, nearby, re.MULTILINE)), QUOTE_IT)
        raise Problem(line, f"not valid YAML ({error.problem}). {fix}.") from None
    except yaml.reader.ReaderError as error:
        stray = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, stray.start() if stray else 0) + 1
        raise Problem(line, f"YAML cannot hold this character ({error.reason}). Remove it.") from None


def build(events: Iterator[Any]) -> list[Node]:
    stream = Node("list", 1, 0, 0)
    unfinished, anchors, size = [stream], dict[str, Node](), 0
    for count, event in enumerate(events):
        if isinstance(event, yaml.CollectionEndEvent):
            node = unfinished.pop()
            node.end = end_of(event) if node.style else node.children[-1].end
            node.size += sum(child.size for child in node.children)
        elif isinstance(event, yaml.NodeEvent):
            node = node_of(event, anchors)
            unfinished[-1].children.append(node)
            if isinstance(event, yaml.CollectionStartEvent):
                unfinished.append(node)
            size += node.size
            if size > LARGEST_FILE or count > MOST_NODES or len(unfinished) > DEEPEST:
                raise Problem(node.line, "too large or too deep, with its aliases written out. Split or simplify it.")
    return stream.children


def end_of(event: Any) -> int:
    return int(event.end_mark.index)


def node_of(event: Any, anchors: dict[str, Node]) -> Node:
    place = (event.start_mark.line + 1, event.start_mark.index, end_of(event))
    if isinstance(event, yaml.AliasEvent):
        named = anchors.get(event.anchor or "")
        if named is None:
            raise Problem(place[0], f"*{event.anchor} names no anchor. Quote text that starts with *.")
        return Node(named.kind, *place, named.text, "*", list(named.children), named.size)
    if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
        raise Problem(place[0], f"YAML would drop {event.tag} as a type name. Quote text that starts with !.")
    if isinstance(event, yaml.ScalarEvent):
        node = Node("text", *place, event.value, event.style or "", size=len(event.value) + 1)
    else:
        is_list = isinstance(event, yaml.SequenceStartEvent)
        node = Node("list" if is_list else "mapping", *place, style="[" if event.flow_style else "")
    if event.anchor:
        anchors[event.anchor] = node
    return node
