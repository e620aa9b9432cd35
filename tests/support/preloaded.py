"""What the process that tests fork their commands from imports once."""

import docker
import jinja2

import agent.cli.session
import agent.runner.loop
import tests.support.runs
from agent.llm import count_tokens
from agent.llm.library import litellm

litellm()
count_tokens("warm")

__all__ = ["agent", "docker", "jinja2", "tests"]
