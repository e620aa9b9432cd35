"""Reaching a Docker engine: the SDK for its API, and a plain asyncio connection for a container's stream."""

import asyncio
import os
import socket
import ssl
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

lazy from docker import APIClient
lazy from docker.constants import MINIMUM_DOCKER_API_VERSION
lazy from docker.context import ContextAPI
lazy from docker.errors import APIError, DockerException
lazy from docker.utils import kwargs_from_env
lazy from urllib3.exceptions import HTTPError

from agent.errors import InputError, SandboxError
from agent.sandbox.guest.tasks import Tasks
from agent.sandbox.spec import Streams

DEFAULT_ADDRESS = "unix:///var/run/docker.sock"
CHOSEN_BY = ("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH", "HOME")
ANSWER_SECONDS = 15
REQUEST_SECONDS = 900


class NoEngine(InputError):
    """No engine answers."""


class EngineError(SandboxError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # None if the engine did not answer


class Engine:
    def __init__(self) -> None:
        def client(version: str, timeout: int) -> Any:
            api = APIClient(
                self.address, version, timeout, chosen.get("tls", False), use_ssh_client=True, max_pool_size=32
            )
            # As with the docker command, a CA bundle or a proxy that is meant for the web does not apply here.
            api.trust_env = False
            return api

        self.address = DEFAULT_ADDRESS
        self._dialers = Tasks()
        try:
            chosen: dict[str, Any] = dict(kwargs_from_env())
            if "base_url" not in chosen:
                chosen = {**ContextAPI.kwargs_from_context(environment=os.environ), **chosen}
            self.address = chosen.get("base_url") or DEFAULT_ADDRESS
            if self.address.startswith("ssh://") and not find_spec("paramiko"):
                raise InputError("An engine over ssh needs the extra `longleash[ssh]`. Install that.")
            with client(MINIMUM_DOCKER_API_VERSION, ANSWER_SECONDS) as first_contact:
                self.api = client(first_contact.version(api_version=False)["ApiVersion"], REQUEST_SECONDS)
        except (DockerException, OSError, ValueError) as error:
            raise self.unreachable(error) from None

    def unreachable(self, error: BaseException) -> NoEngine:
        while cause := error.__cause__ or error.__context__:
            error = cause
        fix = "Join the docker group" if isinstance(error, PermissionError) else "Start Docker, or set DOCKER_HOST"
        return NoEngine(
            f"No Docker engine answers at {self.address} ({getattr(error, 'strerror', 0) or error}). {fix}."
        )

    async def ask[T](self, request: Callable[[Any], T]) -> T:
        """Calls `request` with the SDK's client, in a thread."""
        try:
            return await asyncio.to_thread(request, self.api)
        except APIError as error:
            raise EngineError(f"The Docker engine says: {error.explanation or error}", error.status_code) from None
        except DockerException as error:
            raise EngineError(str(error), 400) from None
        except (OSError, HTTPError) as error:
            raise EngineError(str(self.unreachable(error))) from None

    async def find[T](self, request: Callable[[Any], T]) -> T | None:
        """The same, with None for something that does not exist."""
        try:
            return await self.ask(request)
        except EngineError as error:
            if error.status == 404:
                return None
            raise

    async def attach(self, container: str) -> Streams:
        """The SDK's attached socket is of a different kind for each transport, and asyncio can use only one of them."""
        try:
            reader, writer = await self._dial()
            writer.write(
                f"POST /v{self.api.api_version}/containers/{container}/attach"
                "?stream=1&stdin=1&stdout=1&stderr=1&detachKeys= HTTP/1.1\r\n"
                "Host: docker\r\nConnection: Upgrade\r\nUpgrade: tcp\r\nContent-Length: 0\r\n\r\n".encode()
            )
            status = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")[0].decode(errors="replace")
        except (OSError, asyncio.IncompleteReadError) as error:
            raise EngineError(str(self.unreachable(error))) from None
        if status.split()[1:2] not in (["101"], ["200"]):
            reason = (await reader.read(1000)).decode(errors="replace")
            writer.close()
            raise EngineError(f"The Docker engine will not attach: {status} {' '.join(reason.split())}", 400)
        return reader, writer

    async def _dial(self) -> Streams:
        scheme, _, path = self.address.partition("://")
        if scheme.endswith("unix"):
            return await asyncio.open_unix_connection("/" + path.lstrip("/"))
        if scheme == "ssh":
            return await self._dial_ssh()
        url = urlsplit(self.api.base_url)
        return await asyncio.open_connection(url.hostname, url.port, ssl=self._tls_context())

    async def _dial_ssh(self) -> Streams:
        url = urlsplit(self.address)
        options = [*(["-l", url.username] if url.username else []), *(["-p", str(url.port)] if url.port else [])]
        ours, theirs = socket.socketpair()
        with theirs:
            ssh = await asyncio.create_subprocess_exec(
                *("ssh", *options, "--", url.hostname or "", "docker system dial-stdio"),
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
            )
        self._dialers.start(ssh.wait())
        return await asyncio.open_connection(sock=ours)

    def _tls_context(self) -> ssl.SSLContext | None:
        if not self.api.base_url.startswith("https:"):
            return None
        context = ssl.create_default_context(cafile=self.api.verify if isinstance(self.api.verify, str) else None)
        if not self.api.verify:  # the user set certificates and left DOCKER_TLS_VERIFY off
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if self.api.cert:
            context.load_cert_chain(*self.api.cert)
        return context


@cache
def engine_for(choice: tuple[str | None, ...]) -> Engine:
    return Engine()


async def connect() -> Engine:
    """The engine that the `docker` command would use. Raises NoEngine."""
    return await asyncio.to_thread(engine_for, tuple(map(os.environ.get, CHOSEN_BY)))
