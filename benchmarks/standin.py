"""A Chat Completions server on loopback that answers at once, in a process of its own, and logs each request."""

import json
import multiprocessing
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Connection
from typing import Any

import psutil

from benchmarks.bill import Charge, Message, PrefixCache, text_of, tokens_of

MODEL = "stand-in"


@dataclass
class Request:
    tools: set[str]
    messages: list[Message]

    @property
    def last(self) -> str:
        return text_of(self.messages[-1])


@dataclass
class Reply:
    kind: str
    """What the reply is for. Tokens and time are broken down by it."""
    text: str = ""
    tool: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    turn: int = 0
    """How many of the job's turns have been played."""
    faults: list[str] = field(default_factory=list)
    """What was wrong with the request."""


Player = Callable[[Request], Reply]


@dataclass
class Exchange:
    reply: Reply
    charge: Charge
    arrived: float
    rss: int
    answered: float


@dataclass
class StandIn:
    url: str
    _control: Connection

    def watch(self, pid: int) -> None:
        """Has the memory of this process noted at each request; with 0, of none."""
        self._control.send(pid)

    def exchanges(self) -> list[Exchange]:
        """Those since the last call. Their times are on `time.monotonic`, which all processes share."""
        self._control.send(None)
        return list(self._control.recv())


@contextmanager
def stand_in(player: Player) -> Iterator[StandIn]:
    """The player is pickled, and keeps its state in the server's process."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,), daemon=True)
    process.start()
    theirs.close()
    try:
        ours.send(player)  # As an argument, a large one would block for ever if the process died in its imports.
        yield StandIn(f"http://127.0.0.1:{ours.recv()}/v1", ours)
    finally:
        process.kill()
        process.join()


def _serve(control: Connection) -> None:
    tokens_of("Loads the vocabulary before anything is timed.")
    server = _Server(control.recv())
    threading.Thread(target=server.serve_forever, daemon=True).start()
    control.send(server.server_port)
    while True:
        if (pid := control.recv()) is not None:
            server.watched = pid
        else:
            with server.lock:
                control.send(server.exchanges)
                server.exchanges = []


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, player: Player) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.player, self.cache, self.lock = player, PrefixCache(), threading.Lock()
        self.exchanges: list[Exchange] = []
        self.watched = 0

    def answer(self, body: dict[str, Any], arrived: float) -> bytes:
        tools, messages = body.get("tools") or [], body["messages"]
        reply = self.player(Request({tool["function"]["name"] for tool in tools}, messages))
        message: Message = {"role": "assistant", "content": reply.text or None}
        if reply.tool:
            function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
            message["tool_calls"] = [{"id": f"call_{time.time_ns()}", "type": "function", "function": function}]
        charge = self.cache.charge(tools, messages)
        charge.output = len(tokens_of(text_of(message)))
        rss = psutil.Process(self.watched).memory_info().rss if self.watched else 0
        data = json.dumps(_completion(message, charge)).encode()
        self.exchanges.append(Exchange(reply, charge, arrived, rss, time.monotonic()))
        return data


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        arrived = time.monotonic()
        with self.server.lock:
            data = self.server.answer(json.loads(raw), arrived)
        head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n"
        self.wfile.write(head.encode() + data)


def _completion(message: Message, charge: Charge) -> dict[str, Any]:
    finish_reason = "tool_calls" if "tool_calls" in message else "stop"
    return {
        "id": f"chatcmpl-{time.time_ns()}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": MODEL,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": charge.context,
            "completion_tokens": charge.output,
            "total_tokens": charge.context + charge.output,
            "prompt_tokens_details": {"cached_tokens": charge.cached},
        },
    }
