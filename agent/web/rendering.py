"""From values to HTML. Everything is escaped but the output of the two libraries that escape for themselves."""

import json
import time
from functools import cache, lru_cache
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import urlencode

import jinja2
import pygments
from markdown_it import MarkdownIt
from markupsafe import Markup
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from agent.api.reviewing import digest
from agent.records import ToolCall
from agent.runner import figures
from agent.runner.ticket import title_of

# With links off too, nothing that a model wrote can lead anywhere.
MARKDOWN = MarkdownIt("js-default", {"html": False, "breaks": True}).disable(["image", "link", "autolink", "reference"])
LEADING_ARGUMENTS = ("command", "path", "question", "summary", "url", "action", "name")
AGES = ((86400, "d"), (3600, "h"), (60, "m"))


def page(request: Request, name: str, /, *, status: int = 200, **variables: Any) -> Response:
    html = _environment().get_template(name).render(variables, base=request.app.state.base)
    return HTMLResponse(html.encode(errors="replace"), status)


def markdown(text: str) -> Markup:
    return Markup(MARKDOWN.render(text))


@lru_cache(maxsize=16)
def python(source: str) -> Markup:
    return Markup(pygments.highlight(source, PythonLexer(stripnl=False), HtmlFormatter(nowrap=True)))


def age(moment: float) -> str:
    seconds = time.time() - moment
    return next((f"{int(seconds // size)}{unit} ago" for size, unit in AGES if seconds >= size), "just now")


def arguments_of(call: ToolCall) -> dict[str, str]:
    """Each as text, the one that says most first. A model's arguments need not be JSON at all."""
    try:
        given = dict(json.loads(call.arguments))
    except ValueError, TypeError, RecursionError:
        return {"arguments": call.arguments}
    names = dict.fromkeys([*(name for name in LEADING_ARGUMENTS if name in given), *given])
    return {name: given[name] if isinstance(given[name], str) else pretty(given[name]) for name in names}


def gist(call: ToolCall) -> str:
    name, value = next(iter(arguments_of(call).items()), ("", ""))
    return " ".join(value[:200].split()) if name in LEADING_ARGUMENTS else ""


def pretty(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def query(**values: object) -> str:
    return "?" + urlencode({name: value for name, value in values.items() if value is not None})


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    shared = (figures.cost, figures.duration, figures.limits, figures.tokens, digest, title_of)
    own = (age, arguments_of, gist, markdown, pretty, python)
    environment.filters |= {function.__name__: function for function in (*shared, *own)} | {"path": PurePath}
    environment.globals["query"] = query
    return environment
