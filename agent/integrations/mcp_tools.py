"""The tools of the user's MCP servers, as the executor's."""

import asyncio
import hashlib
import json
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from mcp import types
from pydantic import BaseModel, ConfigDict

from agent.config import Settings
from agent.errors import InputError
from agent.integrations.mcp_servers import Server, ServerFault
from agent.llm import Tool, ToolResult, check_schema, clip_tokens
from agent.masking import Masker
from agent.memory.layers import Shares
from agent.sandbox import observe_text

LONGEST_NAME = 64
DESCRIPTION_TOKENS = 300
INTERRUPTED = "interrupted: the call was cut off and is not made again; check whether it took effect"


class Arguments(BaseModel):
    """The server's own schema is what checks them."""

    model_config = ConfigDict(extra="allow")


class Toolbox:
    def __init__(self, settings: Settings, names: list[str], folder: Path, notice: Callable[[str], None]) -> None:
        self.servers = [Server(name, settings.mcp[name], folder / f"{_safe(name)}.log") for name in names]
        secrets = [*server.secrets for server in self.servers]
        self._mask = Masker.of_environment([*settings.secrets, *settings.setup_secrets, *secrets])
        budget = min(settings.step_tokens, (settings.context_window or 2 * settings.step_tokens) // 2)
        self._limit, self._folder, self._notice = Shares(budget).observation_bytes, folder, notice
        folder.mkdir(parents=True, exist_ok=True)
        self._cut_off = set(folder.glob("*.call"))

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[list[Tool]]:
        async with AsyncExitStack() as stack:
            for server in self.servers:
                stack.push_async_callback(server.close)
            yield [*tools for tools in await asyncio.gather(*map(self._tools_of, self.servers))]

    async def _tools_of(self, server: Server) -> list[Tool]:
        try:
            offered = {tool.name: tool for tool in await server.list_tools()}
        except ServerFault as fault:
            where = f" Its output is in {server.log}." * bool(server.config.command)
            self._notice(self._mask(f"The run goes without the MCP server {server.name}. {fault}.{where}"))
            return []
        tools = []
        # In one order, so that a resumed conversation shows the model what it showed before.
        for name in sorted(set(offered if server.config.tools is None else server.config.tools)):
            try:
                if name not in offered:
                    raise InputError(f"It has only {', '.join(offered)}.")
                check_schema(schema := offered[name].input_schema)
            except InputError as error:
                self._notice(f"The MCP server {server.name} has no usable tool {name}. {error}")
                continue
            description = clip_tokens(self._mask(offered[name].description or name), DESCRIPTION_TOKENS)
            run = partial(self._call, server, name)
            tools.append(Tool(_safe(f"{server.name}__{name}"), description, Arguments, run, parameters=schema))
        return tools

    async def _call(self, server: Server, tool: str, arguments: Arguments, key: str) -> ToolResult:
        """A file marks each call in flight, so that a resumed run does not repeat what may have taken effect."""
        values = arguments.model_dump()
        marker = self._folder / f"{_digest(json.dumps([server.name, tool, key, values]))}.call"
        if marker in self._cut_off:
            self._cut_off.remove(marker)
            text = INTERRUPTED
        else:
            marker.touch()
            try:
                text = _text_of(await server.call(tool, values))
            except ServerFault as fault:
                text = str(fault)
        marker.unlink(missing_ok=True)
        return ToolResult(observe_text(text, self._mask, self._limit))


def _text_of(result: types.CallToolResult) -> str:
    parts = [_part(block) for block in result.content]
    if not parts and result.structured_content is not None:
        parts = [json.dumps(result.structured_content, ensure_ascii=False)]
    return "\n".join(["error: the tool failed"] * result.is_error + parts) or "(no output)"


def _part(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"({block.type} left out)"


def _safe(name: str) -> str:
    """A name that every provider takes, and that no other name comes to."""
    if re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII) and len(name) <= LONGEST_NAME:
        return name
    return f"mcp_{re.sub(r'[^A-Za-z0-9_-]', '_', name)[: LONGEST_NAME - 13]}_{_digest(name)[:8]}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]
