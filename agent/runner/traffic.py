"""The run's side of the network: who granted what, and what the sandbox asked for."""

from pathlib import Path

from agent.events import NetworkUsed
from agent.runner.state import RunState
from agent.sandbox.network import Network, remembered_hosts
from agent.sandbox.network.hosts import parse_grant
from agent.store import RunLog


class Traffic:
    def __init__(self, log: RunLog, state: RunState) -> None:
        self._log, self._state = log, state
        self._network: Network | None = None

    @property
    def granted(self) -> list[str]:
        state = self._state
        return [*state.settings.allow_hosts, *state.granted, *remembered_hosts(Path(state.started.repo))]

    def has_grants_for(self, hosts: list[str]) -> bool:
        """By name. A wildcard or the public network will not do, since a name may lead to a private address."""
        policy = Network(self._state.settings.network, self.granted).policy
        return all(policy.names(parse_grant(host)) for host in hosts)

    def new_network(self) -> Network:
        self._network = Network(self._state.settings.network, self.granted)
        return self._network

    def share(self, other: Traffic) -> None:
        self._network = other._network

    def update_grants(self) -> None:
        if self._network:
            self._network.grant(self.granted)

    def note(self, attempt: str = "", *, failed: bool = False) -> str:
        """Records the traffic since the last time, and returns a field for the model that names what was refused.

        A person is asked only about hosts that `attempt` named or failed for, and not about a tool's telemetry.
        """
        if self._network is None:
            return ""
        traffic, state = self._network.drain(), self._state
        wanted = [host for host in traffic.grantable if failed or host.rsplit(":", 1)[0] in attempt]
        if wanted or set(traffic.contacted) - state.contacted or set(traffic.refused) - state.refused:
            self._log.record(NetworkUsed(contacted=traffic.contacted, refused=list(traffic.refused), wanted=wanted))
        return "".join(f"blocked_host: {host} ({reason})\n" for host, reason in list(traffic.refused.items())[:10])
