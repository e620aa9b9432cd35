"""The server and the strictness that all four wires share."""

import base64
import hashlib
import itertools
import json
import socket
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.wires.view import Raw, refuse


class Invalid(Exception):
    """A request that the provider would answer with a 400."""


def require(condition, message):
    if not condition:
        raise Invalid(message)


def text_of(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or [])


class StandIn(ThreadingHTTPServer):
    """A wire supplies `read(body, path) -> Request` and `write(request, reply, signature) -> dict or list`."""

    daemon_threads = True
    request_queue_size = 256
    model = ""
    prefix = "/v1"
    bad_signature = "Invalid signature"
    signs = True

    def __init__(self, policy, *, strict=True):
        super().__init__(("127.0.0.1", 0), Handler)
        self.policy = policy
        self.strict = strict
        self.url = f"http://127.0.0.1:{self.server_port}{self.prefix}"
        self.requests = []
        self.refusals = []
        self.closing = threading.Event()
        self._numbers = itertools.count(1)
        self._signed = set()
        self._excused = set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # A killed client is expected.
            super().handle_error(request, client_address)

    def reject_signature(self, request):
        """For a policy: turns down a good signature, after which that conversation may go without any."""
        self._excused.add(digest(request, 1))
        return refuse(400, self.bad_signature)

    def respond(self, data, path, headers):
        try:
            request = replace(self.read(json.loads(data.decode()), path), path=path, headers=headers)
            self.requests.append(request)
            check_pairs(request.turns)
            if self.strict and self.signs:
                self._check_signatures(request)
        except Invalid as error:
            self.refusals.append(str(error))
            return refuse(400, str(error))
        reply = self.policy(request)
        if isinstance(reply, Raw):
            return reply
        calls = [replace(c, id=f"call_{next(self._numbers)}") if c.id is None else c for c in reply.calls]
        reply = replace(reply, calls=calls, usage=reply.usage or (len(data) // 4, 0, 20 + len(reply.text) // 4))
        if calls:
            self._signed.add((request.model, len(request.turns), calls[0].name))
        return Raw(self.write(request, reply, sign(request, len(request.turns), reply.thought)))

    def _check_signatures(self, request):
        excused = digest(request, 1) in self._excused
        for place, turn in enumerate(request.turns):
            signed = [(thought, signature) for thought, signature in turn.thoughts if signature]
            for thought, signature in signed:
                require(signature == sign(request, place, thought), self.bad_signature)
            if turn.calls and (request.model, place, turn.calls[0].name) in self._signed:
                require(signed or excused, f"The reasoning of turn {place} is missing")


def check_pairs(turns):
    waiting, seen = [], set()
    for turn in turns:
        if turn.role == "tool":
            require(turn.answers in waiting, f"A result for {turn.answers}, which was not called just before")
            waiting.remove(turn.answers)
            continue
        require(not waiting, f"No result for {waiting}")
        require(turn.text.strip() or turn.calls or turn.images, "An empty message")
        waiting = [call.id for call in turn.calls]
        require(all(waiting) and len(seen | set(waiting)) == len(seen) + len(waiting), "Call ids must be unique")
        seen.update(waiting)
    require(not waiting and turns[-1].role != "assistant", "The last message must be the user's or a result")


def digest(request, length):
    turns = [(t.role, t.text, t.images, [(c.name, c.arguments) for c in t.calls]) for t in request.turns[:length]]
    return json.dumps([request.model, request.system, request.definitions, turns], sort_keys=True)


def sign(request, place, thought):
    """Binds reasoning to the model, the system prompt, the tools and every message before it."""
    return base64.b64encode(hashlib.sha256(json.dumps([digest(request, place), thought]).encode()).digest()).decode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self):
        super().setup()
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def log_message(self, *_):
        pass

    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        raw = self.server.respond(data, self.path, {name.lower(): value for name, value in self.headers.items()})
        kind, body = "application/json", raw.body
        if isinstance(body, list):
            kind = "text/event-stream"
            body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in body).encode()
        elif isinstance(body, dict):
            body = json.dumps(body).encode()
        headers = {"Content-Type": kind, "Content-Length": len(body) + (raw.then != "end")} | raw.headers
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.wfile.write(f"HTTP/1.1 {raw.status} X\r\n{head}\r\n".encode() + body)
        if raw.then == "stall":
            self.server.closing.wait()
        self.close_connection = raw.then != "end"
