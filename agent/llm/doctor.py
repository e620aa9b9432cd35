"""`agent doctor`: tries each model with one small request, and says how to mend what fails."""

from dataclasses import dataclass

from pydantic import BaseModel

from agent.config import Settings
from agent.errors import InputError, ModelError
from agent.events import ConversationOpened
from agent.llm.catalog import load_models
from agent.llm.conversation import Conversation
from agent.llm.model import Model
from agent.llm.served import ServedModel
from agent.llm.tools import Tool

SMALLEST_WINDOW = 8000


@dataclass(frozen=True)
class Finding:
    """`fix` is empty where the detail already says what to do, or nothing needs doing."""

    subject: str
    ok: bool
    detail: str
    fix: str = ""


class Ready(BaseModel):
    word: str


async def check_models(settings: Settings) -> list[Finding]:
    """Findings on the key, on each model, and on its tool calls."""
    try:
        models = await load_models(settings.overridden({"model_retries": 0}))
    except InputError as error:
        return [Finding("model", False, str(error))]
    roles: dict[str, list[str]] = {}
    distinct: dict[str, Model] = {}
    for role, model in vars(models).items():
        roles.setdefault(model.name, []).append(role)
        distinct.setdefault(model.name, model)
        if isinstance(model, ServedModel) and model.fallback:
            roles.setdefault(model.fallback.name, []).append("fallback")
            distinct.setdefault(model.fallback.name, model.fallback)
            model.fallback = None
    findings = []
    for name, model in distinct.items():
        findings += await check_model(model, ", ".join(dict.fromkeys(roles[name])))
    return findings


async def check_model(model: Model, roles: str) -> list[Finding]:
    subject = f"model ({roles})"
    if not isinstance(model, ServedModel):
        return [Finding(subject, True, f"{model.name} is a valid script.")]
    opened = ConversationOpened(conversation=0, role="executor", system="Use the tools.", prompt=['Report "ready".'])
    conversation = Conversation(model, [Tool("report", "Reports one word.", Ready)], [opened], lambda event: event)
    try:
        while not await conversation.turn():
            pass
    except InputError as error:
        return [Finding(subject, False, str(error))]
    except ModelError as error:
        if len(conversation.events) == 1:
            fix = (
                "Check that the server runs at --api-base."
                if model.route.api_base
                else "Check your provider's account."
            )
            return [Finding(subject, False, str(error), fix)]
        calls = Finding("tool calls", False, str(error), "Name a model with tool calls, or a server with JSON schemas.")
    else:
        how = "native tool calls" if model.native_calls is not False else "tool calls as schema-constrained JSON"
        calls = Finding("tool calls", True, f"{model.name} makes {how}.")
    return [described(model, subject), calls]


def described(model: ServedModel, subject: str) -> Finding:
    known_window = model.settings.context_window or model.route.facts.get("max_input_tokens")
    window = f"{model.window:,} tokens{'' if known_window else ', assumed'}"
    detail = f"{model.name} accepts the key and answers. Window: {window}."
    if model.window < SMALLEST_WINDOW:
        return Finding(subject, False, detail, f"Give it a window of at least {SMALLEST_WINDOW:,} tokens.")
    fixes = [] if known_window else ["Set context_window in your config."]
    if not model.priced:
        fixes.append("Its price is unknown, so --max-cost cannot bind: set it under [prices] in your config.")
    return Finding(subject, True, detail, " ".join(fixes))
