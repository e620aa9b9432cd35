"""One MCP server, through the official SDK. It runs on the host, and is started again if it has died."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from agent.config import McpServer, home
from agent.errors import AgentError
from agent.masking import read_secrets

MOST_PAGES = 50
# A server that is fetched on its first use, as with npx, needs longer to start than to answer.
LEAST_START_SECONDS = 30

# What goes wrong is reported as a result. The SDK's own account would put a traceback on the user's terminal.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class ServerFault(AgentError):
    def __init__(self, field: str, detail: str) -> None:
        super().__init__(f"{field}: {detail}")


class Server:
    def __init__(self, name: str, config: McpServer, log: Path) -> None:
        self.name, self.config, self.log = name, config, log
        self.secrets = read_secrets(filter(None, [*config.secrets, config.token]))
        self._keeper: asyncio.Task[None] | None = None
        self._connected: asyncio.Future[Client]
        self._closing = asyncio.Event()
        self._lock = asyncio.Lock()

    async def list_tools(self) -> list[types.Tool]:
        tools: list[types.Tool] = []
        cursor = None
        async with self._client() as client:
            for _ in range(MOST_PAGES):
                page = await client.list_tools(cursor=cursor)
                tools += page.tools
                if not (cursor := page.next_cursor):
                    break
        return tools

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        async with self._client() as client:
            return await client.call_tool(tool, arguments)

    async def close(self) -> None:
        keeper, self._keeper = self._keeper, None
        if keeper:
            self._closing.set()
            if not self._connected.done():
                keeper.cancel()
            await asyncio.wait([keeper])

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[Client]:
        """Whatever goes wrong inside becomes a ServerFault."""
        client, keeper = await self._connect(), self._keeper
        try:
            async with asyncio.timeout(self.config.timeout):
                yield client
        except TimeoutError:
            detail = f"{self.name} gave no answer in {self.config.timeout:g} s; the call may still take effect"
            raise ServerFault("timed_out", detail) from None
        except Exception as error:
            if isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED:
                raise ServerFault("error", _cause(error)) from None
            async with self._lock:
                if self._keeper is keeper:
                    await self.close()
            raise ServerFault(
                "unavailable", f"{self.name} failed ({_cause(error)}); a new call connects anew"
            ) from None

    async def _connect(self) -> Client:
        async with self._lock:
            if self._keeper is None or self._keeper.done():
                self._closing, self._connected = asyncio.Event(), asyncio.get_running_loop().create_future()
                self._keeper = asyncio.create_task(self._keep(self._connected, self._closing))
            seconds = max(self.config.timeout, LEAST_START_SECONDS)
            if not (await asyncio.wait([self._connected], timeout=seconds))[0]:
                await self.close()
                raise ServerFault("timed_out", f"{self.name} did not start in {seconds:g} s")
            return self._connected.result()

    async def _keep(self, connected: asyncio.Future[Client], closing: asyncio.Event) -> None:
        """The SDK's connection must be opened and closed by one task, which its failures must not take beyond."""
        try:
            async with AsyncExitStack() as stack:
                client = Client(await self._transport(stack), validate_tool_results=False)
                connected.set_result(await stack.enter_async_context(client))
                await closing.wait()
        except Exception as error:
            if not connected.done():
                connected.set_exception(ServerFault("unavailable", f"{self.name} did not start ({_cause(error)})"))

    async def _transport(self, stack: AsyncExitStack) -> Any:
        config = self.config
        if config.url:
            headers = {"Authorization": f"Bearer {self.secrets[config.token]}"} if config.token else {}
            http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(LEAST_START_SECONDS, read=None))
            return streamable_http_client(config.url, http_client=await stack.enter_async_context(http))
        # Not in the repo, whose files could otherwise stand in for the server's own, as with `python -m` or npx.
        program = StdioServerParameters(
            command=os.path.expanduser(config.command or ""),
            args=config.args,
            env=config.env | self.secrets,
            cwd=home(),
        )
        self.log.parent.mkdir(parents=True, exist_ok=True)
        return stdio_client(program, errlog=stack.enter_context(self.log.open("a")))


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return " ".join(str(error).split()) or type(error).__name__
