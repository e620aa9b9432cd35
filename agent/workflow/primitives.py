"""What a workflow script can call, and the program that runs the script inside the sandbox.

This one file is copied there, so it keeps to the standard library of Python 3.8. It speaks JSON lines to the host.
"""

from __future__ import annotations

import asyncio
import atexit
import inspect
import io
import itertools
import json
import linecache
import os
import sys
import threading
import traceback
import types
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

__all__ = ["WorkflowAgentError", "agent", "log", "parallel", "pipeline", "register_workflow"]

# A script that never stops polling must still get its results.
MOST_SPINS = 200


class WorkflowAgentError(Exception):
    """An agent did not finish its task."""


async def register_workflow(metadata: dict[str, Any]) -> None:
    """Names the workflow and its phases. It must come before any `agent`."""
    if not isinstance(metadata, dict):
        raise TypeError('register_workflow takes a dict, such as {"name": "audit", "phases": [{"title": "read"}]}')
    _host().send(register=json.loads(json.dumps(metadata, default=str)))


async def agent(
    prompt: str,
    phase: str | None = None,
    schema: dict[str, Any] | None = None,
    label: str | None = None,
    *,
    vm_mode: str | None = "separate",
    mode: str | None = None,
    repos: Iterable[str] | None = None,
    soft_time_limit_minutes: float | None = None,
    checks: Iterable[str] | None = None,
    base: str | None = None,
) -> dict[str, Any]:
    """Runs a whole agent. Returns a dict that fits `schema`, or else its `summary` and `branch`."""
    request = {name: value for name, value in locals().items() if value is not None}
    request.update({name: str(request[name]) for name in ("phase", "label") if name in request})
    result: dict[str, Any] = await _host().ask(request)
    return result


async def pipeline(items: Iterable[Any], *stages: Callable[[Any], Any]) -> list[Any]:
    """Takes each item through the stages at its own pace. A stage that returns None ends its item."""

    async def through(value: Any) -> Any:
        for stage in stages:
            value = await _settled(stage(value))
            if value is None:
                break
        return value

    return await parallel([partial(through, item) for item in items])


async def parallel(tasks: Iterable[Callable[[], Any]]) -> list[Any]:
    """Runs the tasks at once. The result of one whose agent failed is None, and the others go on."""

    async def guarded(task: Any) -> Any:
        try:
            return await _settled(task if inspect.isawaitable(task) else task())
        except WorkflowAgentError as error:
            _host().send(dropped=str(error))
            return None

    return list(await asyncio.gather(*map(guarded, tasks)))


def log(message: object) -> None:
    _host().send(log=str(message))


async def _settled(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


class _Host:
    """The host hands out one result at a time, and the next only once it has heard that the script is idle again.

    That makes the order in which a script sees its results the same in a replay as it was at first. With a
    result the host may offer the next ones. They are taken one at a time too, until the script makes or cancels a call.
    """

    current: _Host | None = None

    def __init__(self) -> None:
        self._incoming, self._outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        self._sending = threading.Lock()
        self._numbers = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._watched: set[asyncio.AbstractEventLoop] = set()
        self._latest: asyncio.AbstractEventLoop
        self._received = 0
        self._offers: list[dict[str, Any]] = []
        self._has_news = False
        self.start: dict[str, Any] = json.loads(self._incoming.readline())
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, **message: Any) -> None:
        line = json.dumps(message, default=list).encode() + b"\n"
        with self._sending:
            self._outgoing.write(line)
            self._outgoing.flush()

    async def ask(self, request: dict[str, Any]) -> Any:
        number, loop = next(self._numbers), asyncio.get_running_loop()
        self._waiting[number], self._latest = loop.create_future(), loop
        self._has_news = True
        self.send(call=number, request=request)
        self._report_when_idle(loop)
        try:
            return await self._waiting[number]
        except asyncio.CancelledError:
            self._has_news = True
            self.send(cancel=number)
            self._report_when_idle(loop)
            raise

    def _listen(self) -> None:
        for line in self._incoming:
            message = json.loads(line)
            future = self._waiting[message["call"]]
            # Nobody waits for a call whose loop has closed, but the host waits to hear from the loop after it.
            loop = self._latest if future.get_loop().is_closed() else future.get_loop()
            try:
                loop.call_soon_threadsafe(self._receive, message)
            except RuntimeError:  # No loop runs now.
                self._note(message)
        os._exit(1)

    def _note(self, message: dict[str, Any]) -> None:
        self._received += 1
        self._offers += message.get("offers", [])

    def _receive(self, message: dict[str, Any]) -> None:
        self._note(message)
        self._deliver(message)

    def _deliver(self, message: dict[str, Any]) -> None:
        future = self._waiting.pop(message["call"])
        with suppress(asyncio.InvalidStateError):
            if "value" in message:
                future.set_result(message["value"])
            else:
                future.set_exception((ValueError if message["refused"] else WorkflowAgentError)(message["error"]))
        self._report_when_idle(asyncio.get_running_loop())

    def _report_when_idle(self, loop: asyncio.AbstractEventLoop) -> None:
        def look(spins: int) -> None:
            if getattr(loop, "_ready", True) and spins < MOST_SPINS:
                loop.call_soon(look, spins + 1)
                return
            self._watched.discard(loop)
            if self._offers and not self._has_news and self._waiting[self._offers[0]["call"]].get_loop() is loop:
                self._deliver(self._offers.pop(0))
            else:
                declined, self._offers, self._has_news = self._offers, [], False
                self.send(idle=self._received, declined=[offer["call"] for offer in declined])

        if loop not in self._watched:
            self._watched.add(loop)
            loop.call_soon(look, 0)


class _Printed(io.RawIOBase):
    """What a script prints goes to the workflow's log."""

    def __init__(self) -> None:
        self.line = bytearray()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.line += data
        if b"\n" in data:
            *lines, self.line = self.line.split(b"\n")
            for line in lines:
                log(line.decode(errors="replace"))
        return len(data)

    def fileno(self) -> int:
        return 2


def _host() -> _Host:
    if _Host.current is None:
        raise RuntimeError("A workflow script runs only through `agent workflow run SCRIPT`.")
    return _Host.current


def _main() -> None:
    host = _Host.current = _Host()
    for descriptor in (0, 1):  # They belong to the host now, and the script's own programs must not get at them.
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    printed: Any = _Printed()
    sys.stdout = sys.stderr = io.TextIOWrapper(printed, "utf-8", "replace", write_through=True)
    name, file, source = host.start["name"], host.start["file"], host.start["source"]
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    primitives, package, script = sys.modules["__main__"], types.ModuleType("agent"), types.ModuleType("__main__")
    package.__dict__.update(workflow=primitives, __path__=[])
    script.__dict__.update({primitive: globals()[primitive] for primitive in __all__}, __file__=file)
    sys.modules.update({"agent": package, "agent.workflow": primitives, "__main__": script})
    sys.argv[:], sys.path[:1] = [file], [os.path.dirname(file), os.getcwd()]
    returned: list[Any] = [None]
    run = asyncio.run

    def run_and_remember(*args: Any, **kwargs: Any) -> Any:
        returned[0] = run(*args, **kwargs)
        return returned[0]

    asyncio.run = run_and_remember
    error = None
    try:
        exec(compile(source, name, "exec", dont_inherit=True), script.__dict__)
    except SystemExit as stop:
        error = f"The script exited with {stop.code!r}." if stop.code else None
    except BaseException as raised:
        error = _traceback(raised)
        if isinstance(raised, (SyntaxError, ImportError)):
            error += f"\nThe script runs in the sandbox, on Python {sys.version.split()[0]}. --image names another."
    output = _plain(returned[0])
    # As Python does when it exits. Files that the script left open are written out by this.
    atexit._run_exitfuncs()
    script.__dict__.clear()
    printed.write(b"\n" * bool(printed.line))
    host.send(ended=error, output=output)
    os._exit(0)


def _traceback(error: BaseException) -> str:
    """Without the frames of this file and of asyncio, which the script's author did not write."""
    hidden = (__file__, os.path.dirname(asyncio.__file__))
    whole = traceback.TracebackException.from_exception(error)
    parts = [whole]
    for part in parts:  # which grows by each one's causes, and by the members of a group
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(hidden)]
        parts.extend(filter(None, [part.__cause__, part.__context__, *(getattr(part, "exceptions", None) or ())]))
    return "".join(whole.format()).rstrip()


def _plain(value: Any) -> Any:
    with suppress(TypeError, ValueError):
        return json.loads(json.dumps(value, default=str))
    return None


if __name__ == "__main__":
    _main()
