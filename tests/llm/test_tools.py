"""Schemas as a model sees them, callers' schemas, and token counts."""

import json
from typing import Any, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field

from agent.errors import InputError
from agent.llm import Tool, check_schema, clip_tokens, count_tokens
from agent.llm.tools import BadCall
from tests.llm.talk import Talk
from tests.support.wires import Anthropic, Chat, Gemini, Responses, call, in_order

NODE = {"type": "object", "required": ["title"], "properties": {"title": {"type": "string"}}}
NODE["properties"]["children"] = {"type": "array", "items": {"$ref": "#/$defs/node"}}
TREE = {"$defs": {"node": NODE}, "$ref": "#/$defs/node"}


class Step(BaseModel):
    title: str


class Conclude(BaseModel):
    """Not for the model."""

    status: Literal["done", "failed"]
    steps: list[Step] | None = Field(None, description="In order.")
    output: Any = None


def test_a_tools_schema_is_compact_and_flat():
    step = {"properties": {"title": {"type": "string"}}, "required": ["title"], "type": "object"}
    assert Tool("conclude", "Ends.", Conclude, schemas={"output": {"enum": [1]}}).definition["parameters"] == {
        "type": "object",
        "required": ["status"],
        "properties": {
            "status": {"enum": ["done", "failed"], "type": "string"},
            "steps": {"type": "array", "items": step, "description": "In order."},
            "output": {"enum": [1]},
        },
    }


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"status": "great"}, "status: Input should be 'done' or 'failed'"),
        ({"status": "done", "steps": '[{"title": "a"}]'}, "steps: Input should be a valid list"),
    ],
)
def test_a_wrong_argument_is_named(arguments, named):
    with pytest.raises(BadCall, match=named):
        Tool("conclude", "Ends.", Conclude).checked(json.dumps(arguments))


@pytest.mark.parametrize("wire", [Chat, Anthropic, Responses, Gemini])
async def test_a_recursive_schema_is_shown_without_refs_and_enforced_at_any_depth(serve, wire):
    def tree(leaf):
        return {"title": "a", "children": [{"title": "b", "children": [{"title": leaf}]}]}

    check_schema(TREE)
    server = serve(wire, in_order(*(call("conclude", status="done", output=tree(leaf)) for leaf in (1, "c"))))
    talk = Talk(server)
    talk.tools = [Tool("conclude", "Ends.", Conclude, schemas={"output": TREE})]
    assert (await talk.finish()).output == tree("c")
    assert "output.children[0].children[0].title: 1 is not of type 'string'" in server.requests[1].results[0]
    shown = json.dumps(server.requests[0].definitions)
    assert "children" in shown and "$ref" not in shown


def test_another_programs_schema_is_shown_and_enforced():
    class Anything(BaseModel):
        model_config = ConfigDict(extra="allow")

    tool = Tool("plant", "Plants a tree.", Anything, parameters=TREE)
    assert tool.definition["parameters"]["required"] == ["title"]
    assert tool.checked('{"title": "oak"}').model_dump() == {"title": "oak"}
    with pytest.raises(BadCall, match="'title' is a required property"):
        tool.checked("{}")


DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": {}}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ([], "must be a JSON object"),
        ({"type": "text"}, r"not valid at \$.type"),
        ({"pattern": "("}, "not valid"),
        ({"$schema": 7}, "not valid"),
        ({"properties": {"a": {"$ref": "#/$defs/missing"}}}, "which is not in it"),
        ({"$ref": "#"}, "leads only to itself"),
        ({"$defs": DOUBLING, "$ref": "#/$defs/d0"}, "more than 5,000 parts"),
    ],
)
def test_an_unusable_schema_is_refused(schema, message):
    with pytest.raises(InputError, match=message):
        check_schema(schema)


def test_a_remote_ref_is_refused_and_never_fetched(serve, monkeypatch):
    server = serve(Chat, in_order(call("finish")))
    connections = []
    monkeypatch.setattr(server, "verify_request", lambda *arguments: connections.append(arguments))
    with pytest.raises(InputError, match="which is not in it"):
        check_schema({"$ref": f"{server.url}/schema.json"})
    assert connections == []


@pytest.mark.parametrize("text", ["<|endoftext|>", "\ud800\0", " " * 1_000_000], ids=["special", "broken", "spaces"])
def test_any_text_can_be_counted(text):
    assert 0 < count_tokens(text) <= len(text) * 3


@given(st.text(max_size=60), st.integers(0, 40))
def test_a_clip_is_a_head_within_the_limit(text, limit):
    clipped = clip_tokens(text, limit)
    assert count_tokens(clipped) <= limit
    if count_tokens(text) <= limit:
        assert clipped == text
    elif limit:
        assert clipped.endswith("…") and text.startswith(clipped[:-1])


def test_arguments_nested_without_end_are_a_bad_call():
    with pytest.raises(BadCall, match="not valid JSON"):
        Tool("conclude", "Ends.", Conclude).checked("[" * 5000)
