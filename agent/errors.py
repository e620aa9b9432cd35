"""Every error that Longleash raises on purpose. The message names the cause and, where there is one, the fix."""

from pydantic import ValidationError


class AgentError(Exception):
    """The root of them all."""


class InputError(AgentError):
    """Bad input or set-up, which only the user can mend."""


class TicketTooLong(InputError):
    """It leaves the model no room to work."""


class RunBusy(InputError):
    """Another process owns the run."""


class StoreError(AgentError):
    """The store could not be read or written."""


class GitError(AgentError):
    """A git command that should have worked did not."""


class SandboxError(AgentError):
    """The sandbox could not do what was asked."""


class SandboxLost(SandboxError):
    """The stream to the sandbox closed under us. Its disk may still be there."""


class ModelError(AgentError):
    """The model cannot go on for now: it refuses, or its replies stay unusable."""


class ModelUnavailable(ModelError):
    """An outage or a spent quota, which every agent on that provider will meet."""


class ContextOverflow(ModelError):
    """The provider refused a request as too long."""

    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__(message)
        self.window = window


def explain(error: ValidationError) -> str:
    """One line that names each wrong field, for a person or a model."""
    problems = []
    for problem in error.errors(include_url=False)[:8]:
        place = ".".join(str(part) for part in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ")
        problems.append(f"{place}: {message}" if place else message)
    return "; ".join(problems)
