import asyncio
import io
import tarfile

import docker
import pytest

from agent.errors import InputError
from agent.sandbox import SandboxSpec, build_image, image_id, images, kept_sandboxes, open_sandbox, remove_image
from tests.support.sandboxes import sandbox, text_of, unique_name


@pytest.fixture(scope="module")
async def default_image():
    return await images.default_image(print)


@pytest.fixture
def throwaway():
    """A list of image names, removed afterwards."""
    names = []
    yield names
    for name in reversed(names):
        docker.from_env().images.remove(name, force=True)


async def test_the_default_image_has_the_usual_tools(shared):
    box = await shared("docker")
    tools = "python pip pytest node npm git rg curl make cc"
    assert len((await text_of(box, f"command -v {tools}")).split()) == len(tools.split())
    assert await text_of(box, "python -c 'import ensurepip, venv'; pwd") == "/workspace"


async def test_an_images_entrypoint_is_ignored_and_its_user_and_env_are_kept(default_image):
    image = await build_image(
        f"""FROM {default_image}
        RUN useradd -m app && mkdir /srv/app && touch /srv/app/seed && echo 'export SOURCED=yes; cd /' >/etc/startup
        ENV PATH=/opt/tools/bin:$PATH BASH_ENV=/etc/startup
        USER app
        ENTRYPOINT ["/bin/false"]""",
        None,
        print,
    )
    async with sandbox(image=image, workdir="/srv/app") as box:
        told = await text_of(box, "echo $(whoami) $HOME $PWD $SOURCED; echo >seed; export SOURCED=mine", shell="s")
        assert told == "app /home/app /srv/app yes"
        assert await text_of(box, "echo $SOURCED; cat /proc/self/oom_score_adj", shell="s") == "mine\n1000"
        assert ":/opt/tools/bin:" in await text_of(box, "echo $PATH")


async def test_an_image_that_lacks_git_gets_a_derived_one_once(default_image):
    """The stand-in for apt keeps the test off the network: it puts back what was asked for."""
    image = await build_image(
        f"""FROM {default_image}
        RUN mv /usr/bin/git /git && printf '#!/bin/sh\\ncase "$*" in *" git") mv /git /usr/bin;; esac' >/usr/bin/apt-get
        USER 1234""",
        None,
        print,
    )
    for _ in range(2):
        said = []
        box = await open_sandbox(SandboxSpec(unique_name(), image=image), said.append)
        try:
            assert await text_of(box, "git init -q . && touch ~/file && id -u") == "1234"
        finally:
            await box.discard()
    assert said == []


async def test_an_image_that_cannot_be_mended_names_what_it_lacks(default_image):
    image = await build_image(f"FROM {default_image}\nRUN cd /usr/bin && rm bash git python3* apt-get", None, print)
    with pytest.raises(InputError, match=r"lacks bash, git, Python 3\.8 or later.*no package manager"):
        await open_sandbox(SandboxSpec(unique_name(), image=image), print)
    assert await kept_sandboxes() == []


async def test_an_image_with_no_shell_names_that(throwaway):
    archive, name = io.BytesIO(), unique_name()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(tarfile.TarInfo(name))
    docker.from_env().api.import_image_from_data(archive.getvalue(), repository=name)
    throwaway.append(name)
    with pytest.raises(InputError, match="needs /bin/sh"):
        await open_sandbox(SandboxSpec(unique_name(), image=name), print)
    assert await kept_sandboxes() == []


async def test_a_missing_or_misspelt_image_is_named():
    registry = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0)
    async with registry:
        absent, said = f"127.0.0.1:{registry.sockets[0].getsockname()[1]}/absent:1", []
        with pytest.raises(InputError, match=f"{absent} is not here and cannot be pulled"):
            await open_sandbox(SandboxSpec(unique_name(), image=absent), said.append)
    assert said == [f"Pulling the image {absent}"] and await image_id(absent) is None
    with pytest.raises(InputError, match="not an image name"):
        await open_sandbox(SandboxSpec(unique_name(), image="two words"), print)


async def test_a_build_happens_once_for_its_content(default_image, tmp_path, throwaway):
    dockerfile, said = f"FROM {default_image}\nCOPY . /context", []
    (tmp_path / ".dockerignore").write_text("# noise\nignored\n")
    (tmp_path / "wanted").write_text(unique_name())
    [tag] = set(await asyncio.gather(*(build_image(dockerfile, tmp_path, said.append) for _ in range(3))))
    throwaway.append(tag)
    assert sum(line.startswith("Building") for line in said) == 1

    (tmp_path / "ignored").write_text("anything")
    assert await build_image(dockerfile, tmp_path, print) == tag
    (tmp_path / "wanted").write_text(unique_name())
    changed = await build_image(dockerfile, tmp_path, print)
    assert changed != tag
    async with sandbox(image=changed):
        assert not await remove_image(changed)
    assert await remove_image(changed) and await image_id(changed) is None


async def test_a_build_gets_the_users_proxy_and_a_failed_one_shows_why(default_image, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:3128")
    monkeypatch.setenv("http_proxy", "http://user:made-up@127.0.0.1:3128")
    dockerfile = f"FROM {default_image}\nRUN echo via $http_proxy$https_proxy.; exit 3"
    with pytest.raises(InputError, match=r"via http://127\.0\.0\.1:3128\. .*(code:|status) 3"):
        await build_image(dockerfile, None, print)
    with pytest.raises(InputError, match=r"via \. "):
        await build_image(dockerfile, None, print, network=False)


async def test_a_snapshot_holds_the_files_and_no_secret_or_history(throwaway):
    tag, secret = f"longleash-test:{unique_name()}", "made-up-secret-4711"
    async with sandbox() as box:
        box.variables["TOKEN"] = secret
        command = "echo $TOKEN; export ENCODED=$(echo $TOKEN | rev); echo x >>/opt/installed"
        await box.run(command, shell="s", once="setup")
        assert await box.snapshot(tag)
        throwaway.append(tag)
        assert await text_of(box, "echo ran twice", once="setup") == secret
    async with sandbox(image=tag) as copy:
        assert copy.fresh
        assert await text_of(copy, "cat /opt/installed; echo $TOKEN$ENCODED.", shell="s", once="setup") == "x\n."
        assert (await copy.call(["grep", "-rqe", secret, "-e", secret[::-1], copy.state_dir, "/tmp"])).exit_code == 1
    assert secret not in str(docker.from_env().images.get(tag).attrs)
