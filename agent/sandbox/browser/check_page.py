"""The `check-page` command. It runs in the sandbox, on a bare Python 3.8. The host drives the browser."""

from __future__ import annotations

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, NoReturn
from urllib.parse import urlsplit

DESCRIPTION = """Opens a page in a fresh browser, then acts and asserts in the order given.
TARGET is an element's label, its text or a CSS selector.
Exits 0 if all holds, 1 if not, and 2 if the check could not be made."""
STEPS = {
    "click": (("TARGET",), "click it"),
    "type": (("TARGET", "TEXT"), "fill in a field"),
    "select": (("TARGET", "OPTION"), "choose an option"),
    "press": (("KEY",), "press a key, such as Enter"),
    "text": (("TEXT",), "the page shows this text, in any case"),
    "no-text": (("TEXT",), "it does not"),
    "visible": (("TARGET",), "the element is visible"),
    "js": (("EXPR",), "this JavaScript is truthy"),
}
SERVER_SECONDS = 120


class Step(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option: str | None = None) -> None:
        namespace.steps.append([self.option_strings[0][2:], *values])


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("check-page", description=DESCRIPTION)
    parser.set_defaults(steps=[])
    parser.add_argument("url", help="a URL, a file, or with --serve a path such as /cart")
    parser.add_argument("--serve", metavar="CMD", help="start the app for this check; it should listen on $PORT")
    for name, (values, meaning) in STEPS.items():
        parser.add_argument("--" + name, action=Step, nargs=len(values), metavar=values, help=meaning, dest="steps")
    parser.add_argument("--no-errors", action="store_true", help="no console error or failed request by the end")
    parser.add_argument("--status", type=int, help="the page's HTTP status (default: any below 400)")
    parser.add_argument("--timeout", type=float, default=5, help="seconds that each step may wait (default: 5)")
    return parser.parse_args(arguments)


def stop(exit_code: int, message: str) -> NoReturn:
    sys.stdout.buffer.write(message.encode(errors="replace") + b"\n")
    sys.exit(exit_code)


def served_url(url: str) -> str:
    if not url.startswith("/"):
        return url if "://" in url else "http://" + url
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"http://localhost:{probe.getsockname()[1]}{url}"


def is_listening(port: int) -> bool:
    for address in ("127.0.0.1", "::1"):
        with suppress(OSError), socket.create_connection((address, port), timeout=1):
            return True
    return False


def ending_of(log: IO[bytes]) -> str:
    size = os.fstat(log.fileno()).st_size
    text = os.pread(log.fileno(), size, max(size - 20_000, 0)).decode(errors="replace")
    return "\nserver output:\n" + "\n".join(text.splitlines()[-15:]) if text.strip() else ""


@contextmanager
def serving(command: str, port: int, log: IO[bytes]) -> Iterator[None]:
    if is_listening(port):
        # It would be checked in place of these sources.
        stop(2, f"Another server is on port {port}. Stop it, or give a path as the URL and listen on $PORT.")
    variables = dict(os.environ, PORT=str(port), PYTHONUNBUFFERED="1")
    server = subprocess.Popen(
        ["bash", "-c", command], stdin=subprocess.PIPE, stdout=log, stderr=log, env=variables, start_new_session=True
    )
    try:
        deadline = time.monotonic() + SERVER_SECONDS
        while not is_listening(port):
            if server.poll() is not None and not signal_group(server.pid, 0):
                stop(1, f"FAILED: the server exited with {server.returncode} before it listened.{ending_of(log)}")
            if time.monotonic() > deadline:
                stop(1, f"FAILED: the server did not listen on port {port} ($PORT) in time.{ending_of(log)}")
            time.sleep(0.05)
        yield
    finally:
        signal_group(server.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            server.wait(3)
        signal_group(server.pid, signal.SIGKILL)


def signal_group(leader: int, number: int) -> bool:
    with suppress(OSError):
        os.killpg(leader, number)
        return True
    return False


def ask_host(address: str, request: dict[str, Any]) -> tuple[int, str]:
    try:
        with socket.socket(socket.AF_UNIX) as host:
            # A socket's path may be too long to name in full.
            os.chdir(os.path.dirname(address))
            host.connect(os.path.basename(address))
            host.sendall(json.dumps(request).encode() + b"\n")
            exit_code, message = json.load(host.makefile("rb"))
            return exit_code, message
    except (OSError, ValueError) as error:
        return 2, f"check-page cannot reach the browser: {error}"


def main(address: str, arguments: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    options = parse(arguments)
    request = dict(vars(options), folder=os.getcwd())
    if not options.serve:
        stop(*ask_host(address, request))
    request["url"] = served_url(options.url)
    try:
        parts = urlsplit(request["url"])
        port = parts.port or socket.getservbyname(parts.scheme)
    except (ValueError, OSError):
        stop(2, "With --serve, give a path such as /cart, or a URL such as http://localhost:3000.")
    with tempfile.TemporaryFile() as log, serving(options.serve, port, log):
        exit_code, message = ask_host(address, request)
        stop(exit_code, message + ending_of(log) if exit_code else message)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
