"""What a person does to runs. Whatever this sets to work is detached, so it outlives the server."""

from pathlib import Path
from typing import Any, Literal

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from agent import api
from agent.api import reviewing
from agent.api.watching import watch
from agent.errors import InputError
from agent.web.forms import Form, lines


class Options(Form):
    """Left as text, for the settings to judge."""

    model: str | None = None
    max_cost: str | None = None
    max_turns: str | None = None
    max_time: str | None = None
    allow_hosts: str = ""

    @property
    def hosts(self) -> list[str]:
        return self.allow_hosts.replace(",", " ").split()

    def chosen(self) -> dict[str, Any]:
        return self.model_dump(include=set(Options.model_fields)) | {"allow_hosts": self.hosts or None}


class Start(Options):
    kind: Literal["run", "workflow", "script"] = "run"
    ticket: str = ""
    script: str = ""
    repo: str = "."
    checks: str = ""
    yes: bool = False


class Approval(Form):
    seen: str
    hosts: list[str] = []
    include: list[str] = []


class Edit(Form):
    revision: int
    plan: dict[str, Any]


class Message(Form):
    text: str = ""
    seen: str = ""


class Rewinding(Form):
    step: str


async def start(request: Request) -> Response:
    form = await Start.sent(request)
    repo = request.app.state.repo / Path(form.repo.strip()).expanduser()
    options = form.chosen()
    options.update(repo=repo, checks=lines(form.checks) or None, yes=form.yes, detach=True)
    if form.kind == "script":
        if not (name := form.script.strip()):
            raise InputError("Name a saved workflow, or give a script's path.")
        path = repo / Path(name).expanduser()
        result: api.RunResult = await api.run_workflow(path if path.is_file() else name, **options)
    else:
        result = await (api.run if form.kind == "run" else api.new_workflow)(form.ticket, **options)
    return JSONResponse({"go": f"{request.app.state.base}/runs/{result.run_id}"})


async def approve(request: Request) -> Response:
    form = await Approval.sent(request)
    await reviewing.approve_seen(_run_id(request), form.seen, hosts=form.hosts, include=form.include)
    return JSONResponse({})


async def plan(request: Request) -> Response:
    form = await Edit.sent(request)
    await api.set_plan(_run_id(request), form.plan, revision=form.revision)
    return JSONResponse({})


async def answer(request: Request) -> Response:
    form = await Message.sent(request)
    await reviewing.answer_seen(_run_id(request), form.seen, form.text)
    return JSONResponse({})


async def grant(request: Request) -> Response:
    await reviewing.grant(_run_id(request), (await Options.sent(request)).hosts)
    return JSONResponse({})


async def tell(request: Request) -> Response:
    await reviewing.tell_and_revise(_run_id(request), (await Message.sent(request)).text)
    return JSONResponse({})


async def stop(request: Request) -> Response:
    await api.stop(_run_id(request))
    return JSONResponse({})


async def resume(request: Request) -> Response:
    await api.resume(_run_id(request), detach=True, **(await Options.sent(request)).chosen())
    return JSONResponse({})


async def rewind(request: Request) -> Response:
    await api.rewind(_run_id(request), (await Rewinding.sent(request)).step)
    return JSONResponse({})


def _run_id(request: Request) -> str:
    return watch(request.path_params["run"]).row.id


ON_A_RUN = (approve, plan, answer, grant, tell, stop, resume, rewind)
