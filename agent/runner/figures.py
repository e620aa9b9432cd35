"""Figures and changes as people read them."""

from agent.config import Settings
from agent.records import CheckResult, FileChange, Usage

NAMED_FILES = 12


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48 and not hours % 24:
        return f"{hours // 24}d"
    parts = [
        f"{amount}{unit}" for amount, unit in ((hours, "h"), (minutes, "m"), (0 if hours else rest, "s")) if amount
    ]
    return "".join(parts) or "0s"


def tokens(count: int | None) -> str:
    if count is None:
        return "unknown"
    return f"{count / 1e6:.1f}M" if count >= 1e6 else f"{count / 1e3:.1f}k" if count >= 1e3 else str(count)


def cost(dollars: float | None) -> str:
    if dollars is None:
        return "cost unknown"
    return f"${dollars:.4f}" if 0 < dollars < 0.01 else f"${dollars:.2f}"


def spending(usage: Usage) -> str:
    if usage.input_tokens is None:
        return f"tokens unknown, {cost(usage.cost_usd)}"
    cached = f" ({tokens(usage.cached_tokens)} cached)" if usage.cached_tokens else ""
    return f"{tokens(usage.input_tokens)} tokens in{cached}, {tokens(usage.output_tokens)} out, {cost(usage.cost_usd)}"


def limits(settings: Settings) -> str:
    return f"${settings.max_cost:g}, {settings.max_turns} turns, {duration(settings.max_time)}"


def name_changes(changes: list[FileChange]) -> str:
    marks = {"added": " (new)", "deleted": " (deleted)", "changed": ""}
    more = f" and {len(changes) - NAMED_FILES} more" if len(changes) > NAMED_FILES else ""
    return ", ".join(change.path + marks[change.kind] for change in changes[:NAMED_FILES]) + more


def step_facts(changes: list[FileChange], results: list[CheckResult], transcript: str) -> str:
    """What the harness adds to a step's summary."""
    passed = sum(result.passed for result in results)
    checks = f"checks passed: {passed}" if passed else "unchecked"
    changed = f"changed {name_changes(changes)}" if changes else ""
    return f"[{'; '.join(filter(None, [transcript, changed, checks]))}]"
