"""What a policy sees and answers, the same on every wire."""

import json
from dataclasses import dataclass, field


@dataclass
class Call:
    name: str
    arguments: dict | str
    """A string goes on the wire as it is, where the wire allows that."""
    id: str | None = None

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Turn:
    role: str
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    answers: str | None = None
    """For a tool's result: the id of its call."""
    thoughts: list[tuple[str, str | None]] = field(default_factory=list)
    """Each is reasoning and its signature."""
    images: int = 0


@dataclass
class Request:
    model: str
    system: str
    definitions: list[dict]
    turns: list[Turn]
    body: dict
    path: str = ""
    headers: dict = field(default_factory=dict)

    @property
    def tools(self):
        return {definition["name"] for definition in self.definitions}

    @property
    def prompt(self):
        return "\n".join([self.system, *(turn.text for turn in self.turns if turn.role == "user")])

    @property
    def results(self):
        return [turn.text for turn in self.turns if turn.role == "tool"]

    @property
    def replies(self):
        return [turn for turn in self.turns if turn.role == "assistant"]


@dataclass
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    thought: str = "Let me think."
    cut_off: bool = False
    usage: tuple[int, int, int] | None = None
    """Input, cached and output tokens. By default they follow from the sizes."""


@dataclass
class Raw:
    """A response exactly as given. A list is sent as a stream of events."""

    body: dict | list | bytes
    status: int = 200
    headers: dict = field(default_factory=dict)
    then: str = "end"
    """After the body: "end", or "stall" or "drop" with more still promised."""


def call(tool, text="", /, **arguments):
    return Reply(text, [Call(tool, arguments)])


def say(text):
    return Reply(text)


def refuse(status, message, headers=None, **fields):
    error = {"type": "invalid_request_error", "code": status, "message": message} | fields
    return Raw({"type": "error", "error": error}, status, headers or {})


def in_order(*answers):
    """A policy that gives these answers one by one, and then repeats the last."""
    waiting = list(answers)
    return lambda request: waiting.pop(0) if len(waiting) > 1 else waiting[0]
