"""What people ask of a run: a message, an answer, an approval, an edit of the plan or a stop."""

from agent import events
from agent.errors import InputError
from agent.runner.revision import edited_by_user
from agent.runner.state import RunState
from agent.store import RunLog

TOO_LATE = "Your edit or approval came too late."


def accept(log: RunLog, state: RunState, request: events.Event, *, at_work: bool) -> None:
    """Records the request, unless the moment for it has passed."""
    match request:
        case events.EditRequested() | events.Approved() if request.revision not in (None, state.revision):
            raise InputError("The plan has changed since you saw it.")
        case events.EditRequested():
            plan = edited_by_user(state, request.plan, at_work=at_work)
            if plan != state.plan:
                log.record(events.PlanRevised(plan=plan, author="user"))
        case events.Answered() if not state.question:
            log.record(events.Told(text=request.text))
        case events.Approved() if not state.awaits_approval:
            pass
        case events.StopRequested() if not at_work:
            pass
        case _:
            log.record(request)


def accept_posted(log: RunLog, state: RunState, *, at_work: bool) -> list[events.Event]:
    """Takes each request from the inbox exactly once."""
    posted = log.store.inbox(state.id)
    for request_id, request in posted:
        with log.store.transaction():
            log.store.unpost(request_id)
            try:
                accept(log, state, request, at_work=at_work)
            except InputError as error:
                log.record(events.Noticed(text=f"{TOO_LATE} {error}"))
    return [request for _, request in posted]
