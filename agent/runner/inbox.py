"""Other processes reach a run that is at work through its inbox."""

from agent.events import StopRequested
from agent.runner.requests import accept_posted
from agent.runner.run import Parked, Run


def read_inbox(run: Run) -> None:
    requests = accept_posted(run.log, run.state, at_work=True)
    if requests:
        run.request_accepted.set()
        run.bench.traffic.update_grants()
    if any(isinstance(request, StopRequested) for request in requests):
        raise Parked("stopped", "Stopped on request.")
