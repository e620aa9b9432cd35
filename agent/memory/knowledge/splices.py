"""Changes to one entry in a file's text. Every other character stays, and so does every comment."""

import math
import re
from collections.abc import Iterator
from textwrap import indent

import yaml

from agent.memory.knowledge.entries import field_name
from agent.memory.knowledge.nodes import Node

Value = str | list[str]
COMMENT = re.compile(r"#.*")


def spelled(value: Value, *, column: int | None = None) -> str:
    """`value` as YAML. A text of several lines becomes a block where `column`, that of its field, allows one."""
    if column is not None and isinstance(value, str) and "\n" in value and value[0] not in " \t\n":
        block = dump(value, default_style="|")
        if block.startswith("|"):
            head, _, body = block.partition("\n")
            return f"{head}\n{indent(body, ' ' * column)}"
    if isinstance(value, str) and (column is None or not value.isprintable()):
        return dump(value, default_style='"')
    return dump(value, default_flow_style=True)


def dump(value: Value, **style: str | bool) -> str:
    text: str = yaml.safe_dump(value, allow_unicode=True, width=math.inf, **style)  # type: ignore[call-overload]
    return text.removesuffix("\n...\n").rstrip("\n")


def without_entry(text: str, entry: Node) -> str:
    start, end = entry.start, end_of(entry, text)
    # The marks that introduce an entry go with it: a list's dash, or the comma after it in brackets.
    lead = re.search(r"^[ \t]*(-[ \t]*(#.*)?\s*)?\Z", text[:start], re.MULTILINE)
    if comma := re.compile(r"\s*,").match(text, end):
        end = comma.end()
    if not lead:
        return text[:start] + text[end:]
    rest = re.compile(r"[ \t]*(#.*)?\n?").match(text, end)
    assert rest
    comments = [lead[2], *comments_in(entry, text), rest[1]]
    return text[: lead.start()] + "".join(f"{comment}\n" for comment in comments if comment) + text[rest.end() :]


def with_field(text: str, entry: Node, name: str, value: Value) -> str:
    first = entry.children[0]
    column = None if entry.style else first.start - text.rfind("\n", 0, first.start) - 1
    for label, old in entry.pairs():
        if field_name(label) == name:
            return with_value(text, label, old, spelled(value, column=column), column)
    if column is None:
        return f"{text[: first.start]}{name}: {spelled(value)}, {text[first.start :]}"
    end = end_of_line(text, end_of(entry, text))
    return f"{text[:end]}\n{' ' * column}{name}: {spelled(value, column=column)}{text[end:]}"


def with_value(text: str, label: Node, old: Node, new: str, column: int | None) -> str:
    end = end_of(old, text)
    comments = [*COMMENT.findall(text, label.end, old.start), *comments_in(old, text)]
    if "\n" in new:
        # After a block, the rest of the line would be part of the value.
        line_end = end_of_line(text, end)
        comments += COMMENT.findall(text, end, line_end)
        end = line_end
    line_start = text.rfind("\n", 0, label.start) + 1
    above = "".join(f"{' ' * (column or 0)}{comment}\n" for comment in comments)
    return f"{text[:line_start]}{above}{text[line_start : label.end]}: {new}{text[end:]}"


def end_of(node: Node, text: str) -> int:
    """A block's own end lies after the blank lines that follow it."""
    return node.start + len(text[node.start : node.end].rstrip())


def end_of_line(text: str, position: int) -> int:
    return f"{text}\n".index("\n", position)


def comments_in(node: Node, text: str) -> Iterator[str]:
    if node.style in ("|", ">"):
        yield from COMMENT.findall(text, node.start, end_of_line(text, node.start))
    elif node.kind != "text" and node.style != "*":
        position = node.start
        for child in node.children:
            yield from COMMENT.findall(text, position, child.start)
            yield from comments_in(child, text)
            position = child.end
        yield from COMMENT.findall(text, position, node.end)
