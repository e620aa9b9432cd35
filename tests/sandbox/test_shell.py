import tracemalloc

import pytest

from agent.masking import Masker
from agent.sandbox import observe, observe_text
from tests.support.sandboxes import BACKENDS, CONFINED
from tests.support.shell_cases import CASES

MASK = Masker({})


class Tools:
    def __init__(self, sandbox, shell):
        self.sandbox, self.name = sandbox, shell

    async def shell(self, command, timeout=120, background=False):
        return observe(await self.sandbox.run(command, shell=self.name, timeout=timeout, background=background), MASK)

    async def edit(self, path, new, old=None):
        return observe_text(await self.sandbox.edit(path, new, old, shell=self.name), MASK)


@pytest.mark.parametrize(
    ("backend", "case"),
    [
        pytest.param(backend, case, id=f"{backend}-{case.name}")
        for backend in BACKENDS
        for case in CASES
        if backend in CONFINED or not case.confined
    ],
)
async def test_what_the_model_is_told(shared, backend, case):
    await case.play(Tools(await shared(backend), case.name))


async def test_host_memory_stays_flat_under_a_flood(shared):
    tools = Tools(await shared("docker"), None)
    tracemalloc.start()
    try:
        assert "of 100,000,000 bytes cut" in await tools.shell("yes 'a line of some length' | head -c 100000000")
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
