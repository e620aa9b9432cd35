"""The entries in one knowledge file."""

import re
from dataclasses import dataclass
from pathlib import Path

from agent.errors import InputError
from agent.memory.knowledge.globs import check_glob
from agent.memory.knowledge.nodes import Node, Problem, parse
from agent.records import KnowledgeEntry

FIELDS = ("key", "value", "tags", "paths")
SHAPE = "An entry has a key and a value, and may have tags and paths."
LONGEST_NAME = 200
MOST_NAMES = 200
# A comma inside braces belongs to a glob such as *.{ts,tsx}.
LISTED = re.compile(r"(?:\{[^{}\n]*\}|[^,;，、\n])+")
GLUED_COMMENT = re.compile(r"[ \t]+(#[^\s#]\S*)")


class NotEntries(InputError):
    """YAML that was written for some other purpose."""


@dataclass(frozen=True)
class Placed:
    """An entry, and where it stands."""

    entry: KnowledgeEntry
    path: Path
    node: Node


def read_entries(text: str, path: Path, name: str) -> list[Placed]:
    """`name` is how messages and each entry's source refer to the file."""
    try:
        roots = [root for root in parse(text) if root.kind != "text" or root.text]
        nodes = [node for root in roots for node in (root.children if root.kind == "list" else [root])]
        if nodes and not any(field_name(child) in FIELDS for node in nodes for child in node.children[::2]):
            raise NotEntries(f"{name}, line {nodes[0].line}: this is no knowledge entry. {SHAPE}")
        return [Placed(entry_of(node, text, name), path, node) for node in nodes]
    except Problem as problem:
        raise InputError(f"{name}, {problem}") from None


def field_name(node: Node) -> str:
    return node.text.strip().lower()


def entry_of(node: Node, text: str, name: str) -> KnowledgeEntry:
    fields = fields_of(node)
    for required in ("key", "value"):
        given = fields.get(required)
        if given and given.kind != "text":
            raise Problem(given.line, f"the {required} must be text. Quote it, or indent it under `{required}: |`.")
        if not given or not given.text.strip():
            raise Problem((given or node).line, f"the entry has no {required}. {SHAPE}")
    key, value = fields["key"].text.strip(), fields["value"]
    if len(key) > LONGEST_NAME or "\n" in key:
        raise Problem(fields["key"].line, f"a key is one line of at most {LONGEST_NAME} characters. Shorten it.")
    if not value.style and (lost := GLUED_COMMENT.match(text, value.end)):
        raise Problem(value.line, f"YAML would drop {lost[1][:40]} as a comment. Quote it, or put a space after #.")
    paths = names_of(fields.get("paths"), "paths")
    for glob in paths:
        if fault := check_glob(glob):
            raise Problem(fields["paths"].line, f"the path {glob} {fault}.")
    tags = names_of(fields.get("tags"), "tags")
    return KnowledgeEntry(key=key, value=value.text.rstrip(), tags=tags, paths=paths, source=f"{name}:{node.line}")


def fields_of(node: Node) -> dict[str, Node]:
    if node.kind != "mapping" or len(node.children) % 2:
        raise Problem(node.line, f"this is no knowledge entry. {SHAPE}")
    fields: dict[str, Node] = {}
    for label, value in node.pairs():
        name = field_name(label)
        if name not in FIELDS:
            raise Problem(label.line, f"unknown field {label.text[:40]!r}. {SHAPE}")
        if name in fields:
            raise Problem(
                label.line,
                f"`{name}` is repeated from line {fields[name].line}. Start each entry with `- ` or `---`.",
            )
        fields[name] = value
    return fields


def names_of(node: Node | None, field: str) -> list[str]:
    """Tags or paths, typed as a list or as one text with commas."""
    if node is None or (not node.style and node.text in ("~", "null")):
        return []
    items = node.children if node.kind == "list" else [node]
    if any(item.kind != "text" for item in items):
        raise Problem(node.line, f"{field} must be a list of texts, such as [a, b].")
    names = split_names([item.text for item in items])
    if len(names) > MOST_NAMES or any(len(name) > LONGEST_NAME for name in names):
        raise Problem(node.line, f"at most {MOST_NAMES} {field} of {LONGEST_NAME} characters each. Split the entry.")
    return names


def split_names(texts: list[str]) -> list[str]:
    return list(dict.fromkeys(name for text in texts for part in LISTED.findall(text) if (name := part.strip())))
