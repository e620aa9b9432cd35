"""Requests to one repository's API. `gh` holds the login, so no token passes through this process."""

import asyncio
import itertools
import json
import os
import time
from asyncio.subprocess import PIPE
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlencode

from agent.errors import InputError

PUBLIC = "github.com"
ENTERPRISE_TOKENS = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
# These would dress the output up, or print the traffic.
DISPLAY = ("GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG")
QUIET = {"GH_NO_UPDATE_NOTIFIER": "1", "GH_PROMPT_DISABLED": "1", "NO_COLOR": "1"}
TRIES = 4
LONGEST_WAIT = 60
REQUEST_SECONDS = 120
MOST_PAGES = 50
NO_LOGIN = 4


class GitHubError(InputError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Response(NamedTuple):
    status: int
    headers: dict[str, str]
    body: Any


@dataclass(frozen=True)
class Repository:
    host: str
    owner: str
    name: str

    def __str__(self) -> str:
        return f"{self.host}/{self.owner}/{self.name}"

    @property
    def endpoints(self) -> tuple[str, str]:
        """The REST and the GraphQL API."""
        if self.host == PUBLIC or self.host.endswith(".ghe.com"):
            return f"https://api.{self.host}", f"https://api.{self.host}/graphql"
        return f"https://{self.host}/api/v3", f"https://{self.host}/api/graphql"

    async def get(self, path: str = "") -> Any:
        return (await self._request("GET", self._url(path))).body

    async def send(self, method: str, path: str, **fields: Any) -> Any:
        return (await self._request(method, self._url(path), fields)).body

    async def every(self, path: str, **query: str) -> list[Any]:
        items: list[Any] = []
        for page in range(1, MOST_PAGES + 1):
            response = await self._request(
                "GET", self._url(f"{path}?{urlencode(dict(query, per_page=100, page=page))}")
            )
            items += response.body
            if 'rel="next"' not in response.headers.get("link", ""):
                return items
        raise GitHubError(f"{self}{path} has over {len(items):,} entries, which is too many. Write a ticket file.")

    async def query(self, text: str, **variables: Any) -> Any:
        """A GraphQL query on `repository`, which is given `$owner` and `$name`."""
        fields = {"query": text, "variables": {"owner": self.owner, "name": self.name, **variables}}
        body = (await self._request("POST", self.endpoints[1], fields)).body
        if body.get("errors"):
            raise GitHubError(f"{self.host} refused a query on {self}: {_reason(body)}.")
        return body["data"]["repository"]

    def _url(self, path: str) -> str:
        return f"{self.endpoints[0]}/repos/{self.owner}/{self.name}{path}"

    async def _request(self, method: str, url: str, fields: Mapping[str, Any] | None = None) -> Response:
        for attempt in itertools.count(1):
            response = await self._ask(method, url, fields)
            if response.status < 300 and response.body is not None:
                return response
            wait = _wait_after(response, attempt)
            if wait is None or wait > LONGEST_WAIT or attempt == TRIES:
                break
            await asyncio.sleep(wait)
        raise GitHubError(self._explain(response, url, wait), response.status)

    async def _ask(self, method: str, url: str, fields: Mapping[str, Any] | None) -> Response:
        command = ["gh", "api", "--include", "--method", method, *["--input", "-"] * (fields is not None), url]
        env = {name: value for name, value in os.environ.items() if name not in DISPLAY + self.withheld()} | QUIET
        try:
            process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env)
        except FileNotFoundError:
            raise InputError(
                "GitHub is reached through its program `gh`. Install it, and run `gh auth login`."
            ) from None
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                output, errors = await process.communicate(b"" if fields is None else json.dumps(fields).encode())
        except TimeoutError:
            raise GitHubError(f"{self.host} did not answer in {REQUEST_SECONDS} s. Try again later.") from None
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
        if process.returncode == NO_LOGIN:
            return Response(401, {}, None)
        if not output.startswith(b"HTTP/"):
            raise GitHubError(f"Cannot reach {self.host}: {' '.join(errors.decode(errors='replace').split())[-300:]}")
        return _parse(output.decode(errors="replace"))

    def withheld(self) -> tuple[str, ...]:
        """`gh` sends an enterprise token to any host at all, so it gets one only for the host that GH_HOST names."""
        return () if self.host == os.environ.get("GH_HOST", "").lower() else ENTERPRISE_TOKENS

    def _explain(self, response: Response, url: str, wait: float | None) -> str:
        if response.status == 401:
            variables = "GH_TOKEN" if self.host == PUBLIC else f"GH_HOST={self.host} and a token for it"
            return f"`gh` has no good login for {self.host}. Run `gh auth login -h {self.host}`, or set {variables}."
        if response.status == 404:
            what = url.partition("/repos/")[2].partition("?")[0]
            return f"{self.host} has no {what} that your login can see. Check the name, and `gh auth status`."
        if wait is not None and response.status < 500:
            return f"{self.host}'s rate limit is spent. Try again in {max(1, round(wait / 60))} min."
        return f"{self.host} answered {response.status} for {self}: {_reason(response.body)}."


def _parse(output: str) -> Response:
    head, _, text = output.partition("\r\n\r\n")
    first, *lines = head.splitlines()
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    try:
        body = json.loads(text)
    except ValueError:
        body = None
    return Response(int(first.split()[1]), headers, body)


def _wait_after(response: Response, attempt: int) -> float | None:
    """The seconds until another try is of use, as GitHub's rules for its rate limits have it."""
    headers = response.headers
    if response.status >= 500:
        return float(3 ** (attempt - 1)) / 2
    if response.status not in (403, 429):
        return None
    if headers.get("retry-after", "").isdigit():
        return float(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdigit():
        return max(0, int(headers["x-ratelimit-reset"]) - time.time()) + 1
    return LONGEST_WAIT if response.status == 429 or "rate limit" in _reason(response.body) else None


def _reason(body: Any) -> str:
    if not isinstance(body, dict):
        return "not a reply of GitHub's API"
    errors = body.get("errors") or []
    details = [e.get("message") or f"{e.get('field')} is {e.get('code')}" if isinstance(e, dict) else e for e in errors]
    return " ".join("; ".join(filter(None, [body.get("message"), *details])).split()).rstrip(".")
