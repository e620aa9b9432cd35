import pytest

from tests.support.browsing import browsing


@pytest.fixture(scope="session")
async def web(tmp_path_factory):
    async with browsing("docker", tmp_path_factory.mktemp("run") / "screenshots") as opened:
        yield opened
