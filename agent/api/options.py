"""From what a caller gives to settings that are known to be usable."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent.config import Settings
from agent.masking import read_secrets
lazy from agent.llm import check_schema
lazy from agent.sandbox.network import check_host
lazy from agent.workflow.budget import with_workflow_defaults

SCRIPT = "script:"


def named_as_settings(options: Mapping[str, Any]) -> dict[str, Any]:
    return {"output_schema" if name == "schema" else name: value for name, value in options.items()}


def vetted(settings: Settings, *, workflow: bool = False) -> Settings:
    """Refuses what is sure to fail later, and makes paths hold wherever the run is resumed."""
    if workflow:
        settings = with_workflow_defaults(settings)
    if settings.output_schema is not None:
        check_schema(settings.output_schema)
    read_secrets(settings.secrets)
    changes: dict[str, Any] = {
        name: SCRIPT + str(Path(value.removeprefix(SCRIPT)).expanduser().absolute())
        for name, value in settings
        if name.endswith("model") and value and value.startswith(SCRIPT)
    }
    if settings.allow_hosts:
        changes["allow_hosts"] = [check_host(host) for host in settings.allow_hosts]
    return settings.overridden(changes)
