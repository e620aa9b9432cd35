"""The pages of runs and workflows, and the parts of them that load when they are opened."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from starlette.requests import Request
from starlette.responses import FileResponse, Response

from agent.api import turns as steps
from agent.api.reviewing import proposal_of
from agent.api.watching import Watched, listing, watch
from agent.runner.usage import usage_by_role, usage_by_step
from agent.store import open_store
from agent.web.chart import chart_of
from agent.web.forms import Form
from agent.web.patches import files_of
from agent.web.rendering import page
from agent.web.timeline import Timeline, phases_of
from agent.workflow.report import call_rows
from agent.workflow.state import WorkflowState

ROWS_TO_A_PAGE = 100
TURNS_AT_ONCE = 40


class Query(Form):
    page: int = 1
    status: str | None = None
    phase: str | None = None
    step: str | None = None
    first: int = 1


class Paged(NamedTuple):
    rows: Sequence[Any]
    number: int
    pages: int

    @classmethod
    def of(cls, rows: Sequence[Any], number: int) -> Paged:
        pages = max(1, -(-len(rows) // ROWS_TO_A_PAGE))
        number = min(max(1, number), pages)
        return cls(rows[(number - 1) * ROWS_TO_A_PAGE : number * ROWS_TO_A_PAGE], number, pages)


async def runs(request: Request) -> Response:
    paged = Paged.of(listing(), (await Query.sent(request)).page)
    return page(request, "runs.html", paged=paged, repos=known_repos(request))


def known_repos(request: Request) -> list[str]:
    return list(dict.fromkeys([str(request.app.state.repo), *(row.repo for row in open_store().runs())]))


async def run(request: Request) -> Response:
    query, watched = await _asked(request)
    state = watched.state
    shared = {"result": watched.result(), "proposal": proposal_of(state), "turns": steps.count_turns(state)}
    if isinstance(state, WorkflowState):
        return _page(request, "workflow.html", watched, **shared, **_children(state, watched.at_work, query))
    planned = {step.id for step in state.plan.steps}
    return _page(
        request,
        "run.html",
        watched,
        **shared,
        chart=chart_of(watched),
        by_step=usage_by_step(state),
        by_role=usage_by_role(state),
        dropped=[tried.step for step_id, tried in watched.tries.items() if step_id not in planned],
    )


def _children(state: WorkflowState, at_work: bool, query: Query) -> dict[str, Any]:
    rows = call_rows(state, at_work=at_work)
    chosen = [row for row in rows if query.status in (None, row.status) and query.phase in (None, row.phase)]
    return {
        "asked": query,
        "paged": Paged.of(chosen, query.page),
        "phases": phases_of(state.metadata or {}, rows),
        "statuses": Counter(row.status for row in rows),
        "timeline": Timeline.of(rows, at_work=at_work),
    }


async def step(request: Request) -> Response:
    query, watched = await _asked(request)
    count = steps.count_turns(watched.state).get(query.step, 0)
    stretches = [(first, min(count, first + TURNS_AT_ONCE - 1)) for first in range(1, count + 1, TURNS_AT_ONCE)]
    return _page(request, "step.html", watched, step_id=query.step, stretches=stretches)


async def turns(request: Request) -> Response:
    query, watched = await _asked(request)
    found = steps.turns_of(watched.state, query.step, query.first, query.first + TURNS_AT_ONCE - 1)
    return _page(request, "turns.html", watched, turns=found, step_id=query.step)


async def changes(request: Request) -> Response:
    query, watched = await _asked(request)
    return _page(request, "changes.html", watched, files=files_of(await steps.changes_of(watched, query.step)))


async def report(request: Request) -> Response:
    return _page(request, "report.html", watch(request.path_params["run"]))


async def editor(request: Request) -> Response:
    return _page(request, "editor.html", watch(request.path_params["run"]))


async def screenshot(request: Request) -> Response:
    path = steps.screenshot(request.path_params["run"], request.path_params["name"])
    return FileResponse(path, media_type="image/png")


async def _asked(request: Request) -> tuple[Query, Watched]:
    return await Query.sent(request), watch(request.path_params["run"])


def _page(request: Request, name: str, watched: Watched, **more: Any) -> Response:
    here = f"{request.app.state.base}/runs/{watched.row.id}"
    return page(request, name, watched=watched, state=watched.state, here=here, **more)
