"""Stage 3, approval, and the questions that may come at any stage. With nobody there, the run is parked."""

import asyncio
import re
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from agent import events
from agent.decisions import AskUser
from agent.runner.requests import accept
from agent.runner.run import Parked, Run
from agent.sandbox.network import remember_hosts

UNAPPROVED = "It needs approval."
# A bare yes only: "yes, but not that one" is an answer for the model to read, and grants nothing.
GRANT = re.compile(r"\W*(y|yes|ok|okay|sure|allow|grant|(?P<always>a|always))(\W+(please|it|them))?\W*", re.IGNORECASE)


async def approve(run: Run) -> None:
    state, person = run.state, run.surroundings.person
    if state.settings.yes and not run.surroundings.plan_only:
        run.log.record(events.Approved())
    elif person is None or run.surroundings.plan_only:
        raise Parked("waiting", UNAPPROVED)
    elif (verdict := await _unless_overtaken(run, person.review(state))) is not None:
        accept(run.log, state, verdict, at_work=True)
    elif not run.request_accepted.is_set():
        raise Parked("waiting", UNAPPROVED)


async def answer_for_model(run: Run, role: events.Role, call: AskUser) -> str:
    if not run.state.settings.questions:
        run.log.record(events.Guessed(text=f"{call.question} → {call.guess or 'not asked; the agent chose'}"))
        return "Nobody can be asked. Go on with your best guess, and list it in `guesses`."
    answer = await ask(run, events.Asked(question=call.question, role=role))
    return f"The user answers: {answer}"


async def ask(run: Run, question: events.Asked) -> str:
    state = run.state
    if not _has_reply(run, question.question):
        run.log.record(question)
        await settle_question(run)
    assert state.reply
    return state.reply[1]


def _has_reply(run: Run, question: str) -> bool:
    return run.state.reply is not None and run.state.reply[0] == run.log.mask(question)


async def settle_question(run: Run) -> None:
    """Gets the answer to the open question, if there is one."""
    state, person = run.state, run.surroundings.person
    while question := state.question:
        if question.hosts and run.bench.traffic.has_grants_for(question.hosts):
            answer: str | None = "yes"
        elif not state.settings.questions:
            answer = "no" if question.hosts else "Nobody can be asked. Go on with your best guess."
        else:
            answer = await _unless_overtaken(run, person.answer(question)) if person else None
        if answer is not None:
            run.log.record(events.Answered(text=answer))
        elif person is None or not run.request_accepted.is_set():
            raise Parked("waiting", question.question)


async def ask_about_hosts(run: Run) -> str:
    """Asks once about the refused hosts that the work needs. Returns what the model should be told."""
    hosts = list(run.state.wanted)
    names = ", ".join(hosts)
    question = f"The sandbox wants to reach {names}. Allow it? (yes, no, or always for this repo)"
    if run.state.settings.questions or _has_reply(run, question):
        answer = await ask(run, events.Asked(question=question, hosts=hosts))
    else:
        answer = "yes" if run.bench.traffic.has_grants_for(hosts) else "no"
    if not (grant := GRANT.fullmatch(answer)):
        run.log.record(events.HostsDecided(denied=hosts))
        return f"Access to {names} was not granted (the answer: {answer}). Do without it, or fail the step."
    if grant["always"]:
        remember_hosts(Path(run.state.started.repo), hosts)
    run.log.record(events.HostsDecided(granted=hosts))
    run.bench.traffic.update_grants()
    return f"The user has granted access to {names}. Try again."


async def _unless_overtaken[T](run: Run, prompt: Coroutine[Any, Any, T]) -> T | None:
    """What the person here says, or None if someone acts from elsewhere first. The run's clock stands meanwhile."""
    run.request_accepted.clear()
    here, elsewhere = asyncio.create_task(prompt), asyncio.create_task(run.request_accepted.wait())
    try:
        with run.log.clock(running=False):
            await asyncio.wait([here, elsewhere], return_when=asyncio.FIRST_COMPLETED)
        return here.result() if here.done() else None
    finally:
        here.cancel()
        elsewhere.cancel()
