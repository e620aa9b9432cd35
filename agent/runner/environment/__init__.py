"""What a sandbox is made from: an image, variables, setup commands and services."""

from agent.runner.environment.describe import describe_environment

__all__ = ["describe_environment"]
