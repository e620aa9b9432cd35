"""The table of shell and edit cases, played through a whole run: real litellm, the store and Docker."""

import asyncio
import queue
import re

from agent import events
from tests.support.runs import finish, plan, playing, recorded, step
from tests.support.shell_cases import CASES, LIMITS
from tests.support.wires import call


class AsTheModel:
    """Each call is the stand-in's next reply, and its result is read from the request after it."""

    def __init__(self):
        self.replies, self.results = queue.Queue(), queue.Queue()

    def __call__(self, request):
        if request.results:
            self.results.put(request.results[-1])
        return self.replies.get(timeout=120)

    async def shell(self, command, **more):
        return await self._call("shell", command=command, **more)

    async def edit(self, path, new, old=None):
        return await self._call("edit", path=path, new=new, old=old)

    async def _call(self, tool, **arguments):
        self.replies.put(call(tool, **arguments))
        told = await asyncio.to_thread(self.results.get, timeout=120)
        return re.sub(r"\Ajobs_running: \d+\n", "", told)


async def test_every_case(serve, subtests):
    model = AsTheModel()
    served = serve(playing(plan(step("Try the tools")), {"Try the tools": model}))
    running = asyncio.create_task(served.run(step_tokens=10**7, context_window=10**8, **LIMITS))

    for case in CASES:
        with subtests.test(case.name):
            await case.play(model)
    model.replies.put(finish())

    result = await running
    assert result.status == "done"
    stored = [event.text for event in recorded(result.run_id, events.ToolAnswered)]
    assert stored == served.requests_for("Try the tools")[-1].results
