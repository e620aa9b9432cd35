"""From an environment to a sandbox that is ready for work."""

from agent.runner.provision.cache import CachedSetup, cached_setups, remove_cached_setups
from agent.runner.provision.start import Provisioned, provision

__all__ = ["CachedSetup", "Provisioned", "cached_setups", "provision", "remove_cached_setups"]
