"""Where a run's tokens went."""

from collections import defaultdict

from agent.records import Usage
from agent.runner.state import RunState, Talk

LAYERS = ("working", "summaries", "scratchpad", "knowledge", "plan", "ticket", "brief", "system")


def usage_by_role(state: RunState) -> dict[str, Usage]:
    usage: dict[str, Usage] = defaultdict(Usage)
    for talk in state.talks.values():
        usage[talk.role] += talk.usage
    return dict(usage)


def usage_by_step(state: RunState) -> dict[str, Usage]:
    usage: dict[str, Usage] = defaultdict(Usage)
    for talk in state.talks.values():
        if talk.step:
            usage[talk.step] += talk.usage
    return dict(usage)


def memory_layers(state: RunState) -> dict[str, int]:
    """The tokens in the executor's latest request, or the planner's before there is one."""
    talks = list(state.talks.values())
    talk = next((talk for talk in reversed(talks) if talk.role == "executor"), talks[-1] if talks else None)
    return layers_of(talk, talk.context_tokens) if talk else dict.fromkeys(LAYERS, 0)


def layers_of(talk: Talk, context_tokens: int) -> dict[str, int]:
    """Splits one request of the conversation. What it has grown by since its first is working memory."""
    layers = {name: talk.layers.get(name, 0) for name in LAYERS}
    if talk.first_context_tokens:
        # The tools' definitions are in no block, and count with the system prompt.
        layers["system"] += max(0, talk.first_context_tokens - sum(layers.values()))
        layers["working"] += max(0, context_tokens - talk.first_context_tokens)
    return layers
