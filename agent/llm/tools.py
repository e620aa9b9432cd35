"""Tools: how one is shown to a model, and how a model's call to it is checked."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NoReturn

from pydantic import BaseModel, ValidationError

from agent.errors import explain
from agent.llm.schemas import Schema, inlined, own_schema, violations
from agent.records import DEEPEST, nests_too_deeply

SURROGATES = re.compile("[\ud800-\udfff]")
SURROGATES_AND_NUL = re.compile("[\0\ud800-\udfff]")


class BadCall(Exception):
    """A call that cannot be run. The message is for the model."""


@dataclass(frozen=True)
class ToolResult:
    text: str
    images: Sequence[str] = ()
    """Paths of PNG files on the host."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[BaseModel]
    run: Callable[[Any, str], Awaitable[ToolResult]] | None = None
    """Takes the checked arguments and a key that names this call. A tool without it is a decision."""
    schemas: Mapping[str, Schema] = field(default_factory=dict)
    """A caller's JSON schema for each argument that must follow one."""
    parameters: Schema | None = None
    """Shown in place of the schema of `arguments`, and enforced too: for a tool that another program defines."""

    @cached_property
    def definition(self) -> dict[str, Any]:
        shown = parameters_of(self.arguments) if self.parameters is None else inlined(self.parameters)
        # An argument of no type at all exists only where a caller gives its schema.
        own = self.parameters is None
        properties = {name: about for name, about in shown.get("properties", {}).items() if about or not own}
        for name, schema in self.schemas.items():
            described = {key: value for key, value in properties.get(name, {}).items() if key == "description"}
            properties[name] = described | inlined(schema)
        parameters = shown | {"type": "object", "properties": properties}
        return {"name": self.name, "description": self.description, "parameters": parameters}

    def checked(self, text: str) -> BaseModel:
        """The arguments of a call to this tool. Raises BadCall."""
        values = parse_arguments(text)
        # Many models spell an optional argument that they do not use as null.
        optional = {name for name, about in self.arguments.model_fields.items() if not about.is_required()}
        values = {name: value for name, value in values.items() if value is not None or name not in optional}
        problems = violations(self.parameters, values, "arguments") if self.parameters else []
        for name in self.schemas:
            problems += violations(self.schemas[name], values[name], name) if name in values else []
        try:
            arguments = self.arguments.model_validate(values)
        except ValidationError as error:
            problems.insert(0, explain(error))
        if problems:
            raise BadCall(f"Bad arguments for {self.name}: {'; '.join(problems)}.")
        return arguments


@lru_cache(maxsize=256)
def parameters_of(arguments: type[BaseModel]) -> Schema:
    schema = own_schema(arguments.model_json_schema())
    schema.pop("description", None)
    return schema


def parse_arguments(text: str) -> dict[str, Any]:
    try:
        # A raw line break inside a string can mean only one thing, so it is let through.
        values = sendable(json.loads(text.strip() or "{}", strict=False, parse_constant=refuse_constant), SURROGATES)
    except (ValueError, RecursionError) as error:
        raise BadCall(f"The arguments are not valid JSON: {error}.") from None
    if not isinstance(values, dict):
        raise BadCall("The arguments must be a JSON object.")
    if nests_too_deeply(values):
        raise BadCall(f"The arguments nest more than {DEEPEST} levels deep.")
    return values


def refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def sendable(value: Any, unwanted: re.Pattern[str] = SURROGATES_AND_NUL) -> Any:
    """JSON data without the characters that a store or a provider would choke on."""
    if isinstance(value, str):
        return unwanted.sub("\ufffd", value)
    if isinstance(value, list):
        return [sendable(item, unwanted) for item in value]
    if isinstance(value, dict):
        return {sendable(key, unwanted): sendable(item, unwanted) for key, item in value.items()}
    return value


def compact_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
