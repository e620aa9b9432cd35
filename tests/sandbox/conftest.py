from contextlib import AsyncExitStack

import pytest

from tests.support.sandboxes import BACKENDS, CONFINED, sandbox
from tests.support.shell_cases import LIMITS


@pytest.fixture(scope="package")
async def shared():
    """`await shared(backend)` is one sandbox for each back end, for tests that leave it usable."""
    opened = {}
    async with AsyncExitStack() as stack:

        async def get(backend):
            if backend not in opened:
                opened[backend] = await stack.enter_async_context(sandbox(backend, **LIMITS))
            opened[backend].variables.clear()
            return opened[backend]

        yield get


@pytest.fixture(params=BACKENDS)
async def box(request, shared):
    return await shared(request.param)


@pytest.fixture(params=CONFINED)
async def confined(request, shared):
    return await shared(request.param)
