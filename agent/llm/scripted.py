"""`script:FILE`: a model whose replies are written down, for tests and the demo. Everything else in a run is real."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
lazy import yaml

from agent.errors import InputError, ModelError, explain
from agent.events import Replied
from agent.files import read_text
from agent.llm.model import Model, Request
from agent.llm.replies import Message, replied
from agent.records import Usage

PREFIX = "script:"


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class ScriptedCall(Part):
    tool: str
    arguments: dict[str, Any] = {}


class ScriptedReply(Part):
    text: str = ""
    tool: str | None = None
    arguments: dict[str, Any] = {}
    calls: list[ScriptedCall] = []

    def message(self) -> Message:
        calls = [ScriptedCall(tool=self.tool, arguments=self.arguments), *self.calls] if self.tool else self.calls
        # YAML reads 2027-01-02 as a date, which a model would have sent as a string.
        functions = [{"name": call.tool, "arguments": json.dumps(call.arguments, default=str)} for call in calls]
        return {"content": self.text, "tool_calls": [{"function": function} for function in functions]}


class Script(Part):
    planner: list[ScriptedReply] = []
    executor: list[ScriptedReply] = []


class ScriptedModel(Model):
    sees_images = False
    priced = True

    def __init__(self, name: str, window: int) -> None:
        self.name = name
        self.window = window
        self.path = Path(name.removeprefix(PREFIX)).expanduser()
        self.script = read_script(self.path)

    async def ask(self, request: Request) -> Replied:
        role = "planner" if request.opened.role == "planner" else "executor"
        replies: list[ScriptedReply] = getattr(self.script, role)
        place = request.earlier_replies + len(request.replies)
        if place >= len(replies):
            raise ModelError(f"The script {self.path} ran out: the {role} needs reply {place + 1}. Add it, and resume.")
        return replied(request, self.name, replies[place].message(), "stop", Usage())


def read_script(path: Path) -> Script:
    text = read_text(path)
    try:
        content = json.loads(text) if path.suffix == ".json" else yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"The script {path} cannot be parsed: {' '.join(str(error).split())[:300]}.") from None
    if not isinstance(content, dict):
        raise InputError(f"The script {path} must hold the lists `planner` and `executor`. See docs/models.md.")
    try:
        return Script.model_validate(content)
    except ValidationError as error:
        raise InputError(f"Bad script in {path}: {explain(error)}. See docs/models.md.") from None
