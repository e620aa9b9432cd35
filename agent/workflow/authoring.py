"""The model writes a workflow's script, which is tried with made-up results before anything is spent on children."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from agent.config import Text
from agent.decisions import AskUser
from agent.errors import InputError, ModelError
from agent.llm import Tool, load_models
from agent.memory.briefing import Briefing
from agent.memory.layers import Block, Opening, opening
from agent.memory.skills import WORKFLOW_FILE, Skill
from agent.runner.dialogue import Dialogue
from agent.runner.people import answer_for_model
from agent.runner.run import Run
from agent.templates import render
from agent.workflow.coordinator import checked_request
from agent.workflow.events import ScriptRead
from agent.workflow.link import running
from agent.workflow.script import examined, read_script
from agent.workflow.state import WorkflowState

TRIES = 5
TRIAL_SECONDS = 30
TRIAL_CALLS = 300
DEEPEST_EXAMPLE = 6


class SubmitScript(BaseModel):
    script: Text


class UseSaved(BaseModel):
    name: Text


async def write_script(run: Run, state: WorkflowState) -> None:
    run.models = await load_models(state.settings)
    saved = {skill.name: skill for skill in run.ground.skills if skill.has_workflow}
    tools = [
        Tool("submit_script", "Hand in the whole script.", SubmitScript),
        Tool("ask_user", "Ask the user.", AskUser),
    ]
    if saved:
        tools.append(Tool("use_saved", "Run a saved workflow that fits the ticket, and write none.", UseSaved))
    dialogue = Dialogue(run, "planner", run.models.planner, lambda _: tools, lambda b: _opening(b, state, saved))
    problem = ""
    for _ in range(TRIES):
        while isinstance(decision := await dialogue.decision(), AskUser):
            dialogue.answer(await answer_for_model(run, "planner", decision))
        try:
            run.log.record(await _accepted(run, decision, saved))
            return
        except InputError as error:
            problem = str(error)
            dialogue.answer(f"Not accepted. {problem}")
    raise ModelError(f"The model wrote no working script in {TRIES} tries. {problem}")


def _opening(briefing: Briefing, state: WorkflowState, saved: dict[str, Skill]) -> Opening:
    return opening(
        [Block("system", "", render("workflow/authoring.md")), briefing.knowledge_block],
        [briefing.repo_block, briefing.ticket_block],
        [
            Block("brief", "Saved workflows", "\n".join(f"- {s.name}: {s.description}" for s in saved.values())),
            Block("plan", "The script so far", state.script.source if state.script else ""),
            briefing.messages_block,
            briefing.hand_over_block,
        ],
    )


async def _accepted(run: Run, decision: BaseModel, saved: dict[str, Skill]) -> ScriptRead:
    if isinstance(decision, UseSaved):
        if decision.name not in saved:
            raise InputError(f"The saved workflows are: {', '.join(saved)}.")
        return read_script(saved[decision.name].folder / WORKFLOW_FILE)
    assert isinstance(decision, SubmitScript)
    path = run.log.store.folder(run.state.id) / WORKFLOW_FILE
    script = examined(run.log.mask(decision.script) + "\n", Path(WORKFLOW_FILE))
    await _try_out(run, script)
    path.write_text(script.source, encoding="utf-8")
    return script.model_copy(update={"path": str(path)})


async def _try_out(run: Run, script: ScriptRead) -> None:
    """Raises InputError with what went wrong. A script that goes on for long, or for many calls, has passed."""
    sandbox, registered, calls = await run.bench.show(run.state.baseline.commit, pristine=False), False, 0
    with suppress(TimeoutError):
        async with asyncio.timeout(TRIAL_SECONDS), running(script, sandbox, run.state.started) as link:
            async for message in link.messages():
                registered = registered or "register" in message
                if "call" in message:
                    if (calls := calls + 1) > TRIAL_CALLS:
                        return
                    schema = checked_request(message["request"], registered=registered).output_schema
                    value = {"summary": "Done.", "branch": f"trial/{calls}"} if schema is None else example_of(schema)
                    await link.reply(message["call"], value=value)
                elif message.get("ended"):
                    raise InputError(f"Tried with made-up results, the script failed:\n{message['ended']}")
                elif "ended" in message:
                    break
    if not calls:
        raise InputError("It never called `agent()`. Does it end in `asyncio.run(main())`, and find its items?")


def example_of(schema: Any, root: Any = None, depth: int = 0) -> Any:
    """A value of the schema's shape, with one of everything so that each loop's body is tried."""
    root = root or schema
    if not isinstance(schema, dict) or depth > DEEPEST_EXAMPLE:
        return None
    if "$ref" in schema:
        definitions = {**root.get("definitions", {}), **root.get("$defs", {})}
        return example_of(definitions.get(schema["$ref"].rpartition("/")[2], root), root, depth + 1)
    if values := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return values[0]
    if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return example_of(choices[0], root, depth + 1)
    kind = schema.get("type", "object")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            return {name: example_of(part, root, depth + 1) for name, part in schema.get("properties", {}).items()}
        case "array":
            return [item for item in [example_of(schema.get("items"), root, depth + 1)] if item is not None]
        case simple:
            return {"string": "example", "integer": 1, "number": 1, "boolean": True}.get(simple)
