"""Tab, in real shells."""

import os
import sys

import pexpect
import pytest

from agent.store import open_store
from tests.integrations.tools import output_of


@pytest.fixture(autouse=True)
def one_run(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path))
    open_store().add_run("c0ffee42", "run", None, "/repo", "Fix: the cart, \x1b[2Jagain")


@pytest.mark.parametrize(("shell", "first"), [("bash --norc", ":"), ("zsh -f", "autoload compinit; compinit -u -D")])
def test_tab_completes_a_command_and_a_run(shell, first):
    with pexpect.spawn(shell, encoding="utf-8", timeout=120) as terminal:
        terminal.sendline(f'{first}; eval "$(agent completion {shell.split()[0]})"; echo $((6 * 7))ready')
        terminal.expect("42ready")
        terminal.send("agent expo\tc0\t")
        assert terminal.expect(["ffee42", pexpect.TIMEOUT]) == 0


def test_fish_completes_a_flag():
    offered = output_of("fish", "--no-config", "-c", "agent completion fish | source; complete -C 'agent pr --addr'")

    assert offered.startswith("--address-reviews")
