"""The knowledge page, and the changes that it makes to the YAML files."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from agent.api.knowledge import Knowledge
from agent.errors import InputError
from agent.memory.knowledge import Library
from agent.web.forms import Form, lines
from agent.web.pages import known_repos
from agent.web.rendering import page


class Place(Form):
    repo: str = "."

    def folder(self, request: Request) -> Path:
        return Path(request.app.state.repo, Path(self.repo).expanduser())


class Entry(Place):
    key: str = ""
    value: str = ""
    tags: str = ""
    paths: str = ""
    personal: bool = False


async def entries(request: Request) -> Response:
    folder = (await Place.sent(request)).folder(request)
    try:
        library, problem = (await Knowledge.of(folder)).load(), ""
    except InputError as error:
        library, problem = Library([], []), str(error)
    return page(request, "knowledge.html", library=library, problem=problem, repo=folder, repos=known_repos(request))


async def add(request: Request) -> Response:
    form = await Entry.sent(request)
    knowledge = await Knowledge.of(None if form.personal else form.folder(request))
    knowledge.add(form.key, form.value, lines(form.tags), lines(form.paths))
    return JSONResponse({})


async def update(request: Request) -> Response:
    form = await Entry.sent(request)
    (await Knowledge.of(form.folder(request))).update(form.key, form.value, lines(form.tags), lines(form.paths))
    return JSONResponse({})


async def remove(request: Request) -> Response:
    form = await Entry.sent(request)
    (await Knowledge.of(form.folder(request))).remove(form.key)
    return JSONResponse({})


CHANGES = (add, update, remove)
