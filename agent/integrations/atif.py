"""A run's events as a trajectory in ATIF, the format that Harbor and its viewers read."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from agent import events as e
from agent.records import ToolCall, Usage
from agent.runner.result import RunResult
from agent.workflow.events import CallMade, ScriptRead

Json = dict[str, Any]
NOTES = (
    "The steps are the run's conversations in order. Each begins at a system step and sees none of the others; "
    "`extra` names it and its role. Totals include the children."
)


def trajectory(result: RunResult, events: Iterable[e.Event], children: Sequence[Json]) -> Json:
    """`children` are the trajectories of a workflow's children."""
    steps = Steps({child["trajectory_id"] for child in children})
    for event in events:
        steps.add(event)
    totals = {f"total_{name}": figure for name, figure in _metrics(result.usage).items()}
    model = steps.models.get("executor") or steps.models.get("lite")
    return _given(
        schema_version="ATIF-v1.8",
        session_id=result.run_id,
        trajectory_id=result.run_id,
        agent=_given(name="longleash", version=version("longleash"), model_name=model, extra={"models": steps.models}),
        steps=steps.steps,
        notes=NOTES,
        final_metrics=totals | {"total_steps": len(steps.steps)},
        extra=result.model_dump(include={"status", "verified", "original_tests", "branch", "summary", "output"}),
        subagent_trajectories=list(children) or None,
    )


class Steps:
    def __init__(self, children: set[str]) -> None:
        self.steps: list[Json] = []
        self.models: Mapping[str, str] = {}
        self._children = children
        self._places: dict[int, Json] = {}
        self._last_replies: dict[int, Json] = {}

    def add(self, event: e.Event) -> None:
        match event:
            case e.RunStarted(ticket=text) | e.Told(text=text) | e.Answered(text=text):
                self._step(event, "user", text)
            case e.Prepared():
                self.models = event.models
            case ScriptRead():
                self._step(event, "system", event.source, extra={"script": True})
            case CallMade() if event.call in self._children:
                results: list[Json] = [
                    {"subagent_trajectory_ref": [{"trajectory_id": event.call, "session_id": event.call}]}
                ]
                extra = _given(label=event.label, phase=event.phase)
                self._step(event, "system", event.title, observation={"results": results}, extra=extra)
            case e.ConversationOpened():
                place = _given(conversation=event.conversation, role=event.role, plan_step=event.step)
                self._places[event.conversation] = place
                self._step(event, "system", event.system, extra=place)
                self._step(event, "user", "\n\n".join(event.prompt), extra=place)
            case e.Prompted():
                self._step(event, "user", event.text, extra=self._places[event.conversation])
            case e.Replied():
                self._last_replies[event.conversation] = self._reply(event)
            case e.ToolAnswered():
                observation = self._last_replies[event.conversation].setdefault("observation", {"results": []})
                observation["results"].append({"source_call_id": event.call_id, "content": event.text})
            case e.StepChecked(results=checks) | e.Verified(results=checks) if checks:
                results = [{"content": f"$ {c.command}\nexit_code: {c.exit_code}\n{c.output}".strip()} for c in checks]
                self._step(event, "system", "The harness ran the checks.", observation={"results": results})

    def _reply(self, event: e.Replied) -> Json:
        return self._step(
            event,
            "agent",
            event.text,
            model_name=event.model,
            tool_calls=[_call(call) for call in event.calls] or None,
            metrics=_metrics(event.usage),
            llm_call_count=1,
            extra=self._places[event.conversation],
        )

    def _step(self, event: e.Event, source: str, message: str, **more: Any) -> Json:
        moment = datetime.fromtimestamp(event.at, UTC).isoformat()
        self.steps.append(_given(step_id=len(self.steps) + 1, timestamp=moment, source=source, message=message, **more))
        return self.steps[-1]


def _call(call: ToolCall) -> Json:
    try:
        arguments = json.loads(call.arguments.strip() or "{}", strict=False, parse_constant=str)
    except ValueError, RecursionError:
        arguments = None
    fields = {"arguments": arguments} if isinstance(arguments, dict) else {"extra": {"malformed": call.arguments}}
    return {"tool_call_id": call.id, "function_name": call.name, "arguments": {}} | fields


def _metrics(usage: Usage) -> Json:
    return _given(
        prompt_tokens=usage.input_tokens,
        cached_tokens=usage.cached_tokens,
        completion_tokens=usage.output_tokens,
        cost_usd=usage.cost_usd,
    )


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
