"""What the process that tests fork their commands from imports once."""

import importlib

from agent.llm import count_tokens
from agent.llm.library import litellm

MODULES = (
    *("docker", "jinja2", "jsonschema", "rich.console", "tests.support.runs"),
    *("agent.cli.session", "agent.api.steering", "agent.api.workflows", "agent.runner.loop", "agent.workflow.loop"),
)

for name in MODULES:
    importlib.import_module(name)
litellm()
count_tokens("warm")
