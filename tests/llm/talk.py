"""A conversation with two small tools, whose events pass through JSON as they do in the store."""

from pydantic import BaseModel

from agent.config import Settings
from agent.events import ConversationEvent, ConversationOpened
from agent.llm import Conversation, Tool, ToolResult, load_models
from tests.support.wires.view import call


class Shell(BaseModel):
    command: str
    timeout: int | None = None


class Finish(BaseModel):
    summary: str = ""


class Talk:
    def __init__(self, server=None, prompt=("The ticket.", "The plan.", "The summaries.", "The step."), **settings):
        self.settings = ({"model": server.model, "api_base": server.url} if server else {}) | settings
        self.events = [ConversationOpened(conversation=7, role="executor", system="You execute.", prompt=list(prompt))]
        self.ran = []
        self.images = []
        self.tools = [Tool("shell", "Runs a command.", Shell, self.shell), Tool("finish", "Ends the step.", Finish)]

    async def shell(self, arguments, key):
        self.ran.append((arguments.command, key))
        return ToolResult(f"ran {arguments.command}", self.images)

    def record(self, event):
        self.events.append(type(event).model_validate_json(event.model_dump_json()))
        return self.events[-1]

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    async def open(self, options=None, **settings):
        """As a new process would: from the settings and the events alone."""
        self.settings |= settings
        models = await load_models(Settings(**self.settings))
        return Conversation(models.executor, self.tools, self.of(ConversationEvent), self.record, **options or {})

    async def finish(self, **settings):
        conversation = await self.open(**settings)
        for _ in range(30):
            if decision := await conversation.turn():
                return decision
        raise AssertionError("the conversation does not end")


def work(commands):
    """A policy that runs so many commands, one a turn, and finishes."""

    def policy(request):
        done = len(request.results)
        reply = call("shell", "Next." * (done % 2), command=f"echo {done}") if done < commands else call("finish")
        reply.thought = f"Thought {done} ✓"
        return reply

    return policy
