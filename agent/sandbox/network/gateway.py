"""A run's network: its grants, the proxy that enforces them, and the account of what was contacted and refused."""

import asyncio
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from agent.config import NetworkMode
from agent.errors import SandboxError
from agent.sandbox import Channel, Sandbox, splice
from agent.sandbox.network import routes
from agent.sandbox.network.hosts import Host, parse_grant
from agent.sandbox.network.loopback import OWN_NAMES, route_inside
from agent.sandbox.network.policy import Policy
from agent.sandbox.network.proxy import ProxyConnection, Refused
from agent.sandbox.network.routes import Route
from agent.sandbox.network.trust import hand_over_certificates

# Yarn 2 and later reads only its own.
PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY")
# A sandbox may use up neither the host's file descriptors nor the report.
MOST_CONNECTIONS = 200
MOST_HOSTS = 200


@dataclass
class Traffic:
    contacted: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    """Each host with the reason."""
    grantable: list[str] = field(default_factory=list)
    """The refused hosts that are worth asking the user about, spelled as grants."""


class Network:
    def __init__(self, mode: NetworkMode, granted: Iterable[str]) -> None:
        self.policy = Policy(mode, frozenset(map(parse_grant, granted)))
        self._traffic = Traffic()
        self._sandbox: Sandbox | None = None
        self._forwards: dict[Host, asyncio.Task[None]] = {}
        self._slots = asyncio.Semaphore(MOST_CONNECTIONS)

    async def attach(self, sandbox: Sandbox) -> None:
        """Gives the sandbox its only way out. Call it at every start."""
        self._sandbox, self._forwards = sandbox, {}
        address = await sandbox.serve("proxy", partial(self._serve_proxy, sandbox), tcp=True)
        sandbox.variables |= dict.fromkeys(PROXY_VARIABLES, f"http://{address}") | {"NODE_USE_ENV_PROXY": "1"}
        if self.policy.mode != "none":
            await hand_over_certificates(sandbox)
        self._share_loopback(sandbox)
        await asyncio.gather(*self._forwards.values())

    def grant(self, hosts: Iterable[str]) -> None:
        self.policy = replace(self.policy, grants=self.policy.grants.union(map(parse_grant, hosts)))
        if self._sandbox:
            self._share_loopback(self._sandbox)

    def drain(self) -> Traffic:
        """What happened since the last drain."""
        traffic, self._traffic = self._traffic, Traffic()
        return traffic

    def for_setup(self) -> Network:
        """The wider network of `setup`: public addresses as well as the grants."""
        return Network("none" if self.policy.mode == "none" else "public", map(str, self.policy.grants))

    def report(self, traffic: Traffic) -> None:
        """Adds the traffic of `setup` to the next drain. It is over, so there is nothing to ask about."""
        self._traffic.contacted = list(dict.fromkeys(self._traffic.contacted + traffic.contacted))
        self._traffic.refused |= traffic.refused

    async def _serve_proxy(self, sandbox: Sandbox, channel: Channel) -> None:
        async def admit(host: Host, scheme: str) -> Route:
            shared = host.name in self._shared_names and host not in self.policy.grants and sandbox.backend != "none"
            return (shared and await route_inside(sandbox, host)) or await self._admit(host, scheme)

        async with self._slots:
            await ProxyConnection(channel, admit).serve()

    async def _admit(self, host: Host, scheme: str) -> Route:
        refusal = self.policy.judge_name(host)
        addresses = [] if refusal else await routes.resolve(host)
        traffic = self._traffic
        if refusal := refusal or self.policy.judge(host, addresses):
            if host.label not in traffic.refused and len(traffic.refused) < MOST_HOSTS:
                traffic.refused[host.label] = refusal.reason
                traffic.grantable += [host.label] if refusal.grantable else []
            raise Refused(f"The sandbox blocked {host.label}: {refusal.reason}. Only the user can change that.")
        if host.label not in traffic.contacted and len(traffic.contacted) < MOST_HOSTS:
            traffic.contacted.append(host.label)
        return Route.to(host, addresses, scheme)

    @property
    def _loopback_grants(self) -> list[Host]:
        return [grant for grant in self.policy.grants if grant.name in OWN_NAMES and self.policy.mode != "none"]

    @property
    def _shared_names(self) -> set[str]:
        """The loopback names that were granted with every port."""
        return {grant.name for grant in self._loopback_grants if grant.port is None}

    def _share_loopback(self, sandbox: Sandbox) -> None:
        """A granted port appears in the sandbox. A name granted with every port has to go by way of the proxy."""
        direct = ",".join(name for name in OWN_NAMES if name not in self._shared_names)
        sandbox.variables |= {"no_proxy": direct, "NO_PROXY": direct}
        for grant in self._loopback_grants:
            if grant.port and grant not in self._forwards:
                self._forwards[grant] = asyncio.create_task(self._forward_port(sandbox, grant))

    async def _forward_port(self, sandbox: Sandbox, host: Host) -> None:
        async def forward(channel: Channel) -> None:
            with suppress(OSError, Refused):
                async with self._slots:
                    reader, writer = await (await self._admit(host, "http")).connect()
                    with closing(writer):
                        await splice(channel, reader, writer)

        # With no sandbox the port is the user's own already. One that is taken stays with the sandbox's server.
        if sandbox.backend != "none":
            with suppress(SandboxError):
                await sandbox.serve(f"host-{host.port}", forward, tcp=True, port=host.port)
