import ipaddress
import os
from types import SimpleNamespace

import pytest

from agent.sandbox.network import routes, trust
from tests.support import sandboxes


@pytest.fixture(scope="module")
async def sandbox():
    async with sandboxes.sandbox() as sandbox:
        yield sandbox


@pytest.fixture(autouse=True)
def dns(monkeypatch):
    """Keeps the proxy on loopback: it sees none of this machine's proxies, authorities or name servers."""
    for name in os.environ:
        if name.lower().endswith("_proxy") or name in trust.BUNDLE_VARIABLES:
            monkeypatch.delenv(name)
    monkeypatch.setattr(trust, "ADDED_BY_ADMINS", ())
    dns = SimpleNamespace(asked=[], names={"localhost": ["127.0.0.1"], "site.example.test": ["127.0.0.1"]})

    async def resolve(host):
        dns.asked.append(host.name)
        return [host.address] if host.address else list(map(ipaddress.ip_address, dns.names.get(host.name, [])))

    monkeypatch.setattr(routes, "resolve", resolve)
    return dns
