"""Where commands run. A guest program serves them over one stream; back ends differ only in how they start it."""

from agent.sandbox.backends import discard_sandbox, kept_sandboxes, open_sandbox, resolve_backend
from agent.sandbox.guest.wire import Channel, splice
from agent.sandbox.images import build_image, default_image, image_id, remove_image
from agent.sandbox.observation import observe, observe_output, observe_text
from agent.sandbox.results import CommandResult, Completed, Output
from agent.sandbox.sandbox import Sandbox
from agent.sandbox.spec import Progress, SandboxSpec

__all__ = [
    "Channel",
    "CommandResult",
    "Completed",
    "Output",
    "Progress",
    "Sandbox",
    "SandboxSpec",
    "build_image",
    "default_image",
    "discard_sandbox",
    "image_id",
    "kept_sandboxes",
    "observe",
    "observe_output",
    "observe_text",
    "open_sandbox",
    "remove_image",
    "resolve_backend",
    "splice",
]
