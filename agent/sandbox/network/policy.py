"""Which connections may leave the sandbox. Pure: it resolves nothing and opens nothing."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass

from agent.config import NetworkMode
from agent.sandbox.network.hosts import Address, Host

GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
NAT64 = ipaddress.ip_network("64:ff9b::/96")
# `is_global` lets these through, in some Python versions or in all: a cloud's host agent, and protocol assignments.
NOT_PUBLIC = [ipaddress.ip_network(block) for block in ("168.63.129.16/32", "192.0.0.0/24", "2002::/16")]
INTERNAL_DOMAINS = (".localhost", ".local", ".localdomain", ".internal", ".lan", ".corp", ".home", ".home.arpa")


@dataclass(frozen=True)
class Refusal:
    reason: str
    grantable: bool = True
    """Whether the user should be asked about it. Some grants are too easy to give by mistake."""


@dataclass(frozen=True)
class Policy:
    mode: NetworkMode
    grants: frozenset[Host] = frozenset()

    def judge_name(self, host: Host) -> Refusal | None:
        """Comes before resolving, since a look-up alone carries data to whoever serves the name."""
        if self.mode == "none":
            return Refusal("the network is off for this run", grantable=False)
        if self.names(host):
            return None
        if host.oddly_numeric:
            return Refusal("it is an unusual spelling of an address", grantable=False)
        if host.address and (refusal := judge_address(host.address)):
            return refusal
        if self.mode == "public" or self._covers(host):
            return None
        return Refusal("it has not been granted")

    def judge(self, host: Host, addresses: Sequence[Address]) -> Refusal | None:
        """The verdict on a host and all that it resolved to, which is nothing if only a company proxy knows it."""
        if (refusal := self.judge_name(host)) or self.names(host):
            return refusal
        if not addresses and ("." not in host.name or host.name.endswith(INTERNAL_DOMAINS)):
            return Refusal("it is an internal name, which needs a grant by name")
        refusals = filter(None, map(judge_address, addresses))
        return min(refusals, key=lambda refusal: refusal.grantable, default=None)

    def names(self, host: Host) -> bool:
        """Whether a grant has exactly this name."""
        return host in self.grants or Host(host.name) in self.grants

    def _covers(self, host: Host) -> bool:
        labels = host.name.split(".")
        return any(self.names(Host(".".join(["*", *labels[cut:]]), host.port)) for cut in range(1, len(labels)))


def judge_address(address: Address) -> Refusal | None:
    if address in NAT64:
        # On IPv6-only networks every IPv4 site resolves to one of these.
        return judge_address(ipaddress.IPv4Address(address.packed[-4:]))
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
        return Refusal("it is a mapped address, which needs a grant by name", grantable=False)
    if address.is_link_local:
        # Cloud credentials live here, and client libraries try it unprompted.
        return Refusal("it is a link-local address, which needs a grant by name", grantable=False)
    if address.is_loopback or address.is_unspecified:
        return Refusal("it is the user's own machine, which needs a grant by name")
    routed = address.is_global and not address.is_multicast and (address.version == 4 or address in GLOBAL_UNICAST)
    if not routed or any(address in block for block in NOT_PUBLIC):
        return Refusal("it is a private address, which needs a grant by name")
    return None
