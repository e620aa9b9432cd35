"""Bad input: exit 2, a line that names the cause, no traceback, and nothing spent or left behind."""

import pytest

from agent.sandbox import kept_sandboxes
from agent.store import open_store
from tests.support.repos import write_files
from tests.support.runs import cli, conclude, playing

CASES = {
    "missing ticket": (["nope.md"], {}, "no ticket file"),
    "empty ticket": (["t.md"], {"t.md": "\ufeff \r\n"}, "is empty"),
    "oversized ticket": (["t.md"], {"t.md": "x" * 300_000}, "larger than 250 kB"),
    "ticket past the window": (["t.md"], {"t.md": "7 " * 120_000}, "window"),
    "binary ticket": (["t.md"], {"t.md": "é".encode("utf-16")}, "Save it as UTF-8"),
    "unknown flag": (["ok.md", "--turbo"], {}, "--turbo"),
    "bad duration": (["ok.md", "--max-time", "soon"], {}, "like 90s"),
    "negative limit": (["ok.md", "--max-turns", "-1"], {}, "max_turns"),
    "endless cost": (["ok.md", "--max-cost", "nan"], {}, "max_cost"),
    "empty check": (["ok.md", "--check", " "], {}, "checks"),
    "broken schema": (["ok.md", "--schema", "s.json"], {"s.json": "{"}, "not valid JSON"),
    "wrong schema": (["ok.md", "--schema", "s.json"], {"s.json": '{"type": "thing"}'}, "schema"),
    "broken plan": (["ok.md", "--plan", "p.json"], {"p.json": '{"steps": [{"goal": "x"}]}'}, "steps.0.success"),
    "empty plan": (["ok.md", "--plan", "p.json"], {"p.json": '{"steps": []}'}, "no steps"),
    "broken config": (["ok.md"], {"agent.toml": "image = "}, "not valid TOML"),
    "model URL in the repo": (["ok.md"], {"agent.toml": 'api_base = "http://127.0.0.1:9"'}, "may not set api_base"),
    "higher limit in the repo": (["ok.md"], {"agent.toml": "max_cost = 1e6"}, "may not raise max_cost"),
    "broken knowledge": (["ok.md"], {"knowledge/k.yaml": "key: a\nvalue: [\n"}, "k.yaml"),
    "unset secret": (["ok.md", "--secret", "NOT_SET_ANYWHERE"], {}, "NOT_SET_ANYWHERE"),
    "bad host": (["ok.md", "--allow-host", "a b"], {}, "a b"),
    "missing include": (["ok.md", "--include", "nope"], {}, "nope"),
    "missing repo": (["ok.md", "--repo", "nope"], {}, "not a folder"),
    "failing setup": (["ok.md", "--network", "none", "--setup", "exit 9"], {}, "exit 9"),
}


def assert_refused(done, words):
    assert (done.code, done.out) == (2, "")
    assert words in done.err.partition("Error: ")[2]
    assert open_store().runs() == []


@pytest.mark.parametrize("case", CASES)
async def test_refused_before_anything_is_spent(serve, case):
    arguments, files, words = CASES[case]
    served = serve(playing(conclude(), {}))
    write_files(served.repo, {"ok.md": "Do it.", **files})

    assert_refused(cli("run", *arguments, "--yes", "--json", *served.flags, cwd=served.repo), words)
    assert served.requests == []
    assert await kept_sandboxes() == []


def test_no_key(repo):
    assert_refused(cli("run", "-", stdin="Do it.", cwd=repo), "ANTHROPIC_API_KEY")


async def test_no_engine(serve, tmp_path):
    served = serve(playing(conclude(), {}))

    assert_refused(served.start(env={"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}).wait(), "Docker")
    assert served.requests == []


def test_a_mistyped_setting_in_the_users_file(repo, agent_home):
    (agent_home / "config.toml").write_text("max_turn = 5")

    assert_refused(cli("run", "-", stdin="Do it.", cwd=repo), "max_turn")


@pytest.mark.parametrize("command", ["status", "resume", "log", "diff", "report", "apply", "stop"])
def test_no_such_run(command):
    assert_refused(cli(command, "nope"), "no run 'nope'")


async def test_a_ticket_with_a_bom_and_crlf_reads_like_a_clean_one(serve):
    served = serve(playing(conclude(), {}))
    ticket = "# Исправить 合計 🙂\n\nخطأ {{ x }} <|endoftext|>\n"

    for data in (ticket.encode(), ticket.replace("\n", "\r\n").encode("utf-8-sig")):
        assert served.start(ticket=data).wait().code == 0

    assert served.requests[0].prompt == served.requests[1].prompt
    assert ticket.strip() in served.requests[0].prompt
