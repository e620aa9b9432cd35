"""The sandbox has no network of its own. Its traffic leaves through a proxy on the host, by the user's grants."""

from agent.sandbox.network.gateway import Network, Traffic
from agent.sandbox.network.hosts import check_host
from agent.sandbox.network.remembered import remember_hosts, remembered_hosts

__all__ = ["Network", "Traffic", "check_host", "remember_hosts", "remembered_hosts"]
