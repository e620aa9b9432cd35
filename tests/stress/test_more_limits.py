"""The other stated limits, from both sides. Those in the table are tried in one process of capped memory and time."""

import asyncio
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

import httpx
import pytest

from agent import events
from agent.api.watching import watch
from agent.config import Settings
from agent.errors import InputError
from agent.files import read_text
from agent.integrations.batch.script import script_for
from agent.integrations.github.issues import read_issue
from agent.integrations.github.text import author, quoted
from agent.llm import count_tokens
from agent.masking import Masker
from agent.memory.instructions import read_instructions
from agent.memory.knowledge import load_knowledge, select_knowledge
from agent.records import KnowledgeEntry
from agent.sandbox import observe_text
from agent.sandbox.guest.edits import edit
from agent.sandbox.guest.logs import Log, read_excerpt
from agent.web.chart import chart_of
from agent.web.pages import Paged
from agent.web.patches import files_of
from agent.workflow import events as journal
from agent.workflow.budget import with_workflow_defaults
from agent.workspace import Origin, UserRepo, baseline
from agent.workspace.inside import junk
from benchmarks.page import at_work, fill_run, page_of
from tests.integrations import conftest as integrations
from tests.stress.test_limits import capped
from tests.support.browsing import browsing
from tests.support.pages import serving_page
from tests.support.repos import make_repo, write_files
from tests.support.runs import conclude, playing

MB = 1_000_000
certificate, github = integrations.certificate, integrations.github


def sparse(path, size, text=b"", at=0):
    with path.open("wb") as file:
        file.seek(at)
        file.write(text)
        file.truncate(size)
    return path


def entries_in(folder, files):
    write_files(folder / "knowledge", {f"{number}.yaml": text for number, text in enumerate(files)})
    return f"{len(load_knowledge(folder, 'knowledge').entries)} entries"


def entry_of(key, size):
    return f"key: {key}\nvalue: ".ljust(size, "x")


def knowledge_file(folder, size):
    return entries_in(folder, [entry_of("a", size)])


def knowledge_aliases(folder, size):
    others = 29  # The labels, the keys, and one for each text, list and mapping.
    each, odd = divmod(size - others, 2)
    return entries_in(folder, [f"- key: a\n  value: &v {'x' * each}\n- key: b{'b' * odd}\n  value: *v\n"])


def knowledge_folder(folder, size):
    return entries_in(folder, [*(entry_of(key, MB) for key in range(9)), entry_of("last", size - 9 * MB)])


def knowledge_entries(folder, count):
    return entries_in(folder, ["".join(f"- key: k{number}\n  value: v\n  tags: [a, b]\n" for number in range(count))])


def knowledge_tokens(_, count):
    def selected(words, budget):
        entries = [KnowledgeEntry(key="a", value="Short."), KnowledgeEntry(key="b", value="word" + " word" * words)]
        return select_knowledge(entries, "", budget=budget).render()

    others = count_tokens(selected(count, MB)) - count
    text = selected(count - others, Settings().knowledge_tokens)
    return text.partition("Knowledge ")[2] or f"{count_tokens(text)} tokens"


def instructions(folder, size):
    rest = size - 20_000 - len("From sub/AGENTS.md:\n")
    write_files(folder, {"AGENTS.md": "x" * 20_000, "sub/AGENTS.md": "end".rjust(rest, "x")})
    text, notices = read_instructions(folder, "sub")
    return f"{text[-3:]} {notices}"


def batch(folder, size):
    """The size is that of the script which holds the tickets, and a workflow must be able to read it."""
    frame = len(script_for("batch", [{"prompt": ""}], 2).encode())
    write_files(folder, {"batch.py": script_for("batch", [{"prompt": "x" * (size - frame)}], 2)})
    return f"{read_text(folder / 'batch.py').count('prompt')} read"


def workflow_time(_, seconds):
    return f"{with_workflow_defaults(Settings(max_time=seconds)).max_time / 86400} days"


def edited_file(folder, size):
    return edit(str(folder), sparse(folder / "big", size, b"old").name, "new", "old")


def output(_, size):
    lines = "".join(f"{'ab'[number % 2]} {number:07}\n" for number in range(2000))
    text = observe_text(lines[:size], Masker({}))
    return f"{'cut to' if 'bytes cut' in text else 'whole,'} {-(-len(text.encode()) // 1000)} kB"


def failure_at(folder, place):
    line = b"\nerror: lost\n"
    parts = read_excerpt(
        sparse(folder / "log", 100 * MB, line, at=place - len(line) if place > 0 else 100 * MB + place)
    )
    return f"failures: {parts[1:-1]}"


def command_log(folder, size):
    path = sparse(folder / "log", size - 3)
    Log(path).write(b"end")
    with path.open("rb") as file:
        file.seek(-40, os.SEEK_END)
        return f"{file.read().lstrip(bytes(1))} of {path.stat().st_size >> 20} MiB"


def checkpointed(kind):
    def left_out(folder, size):
        sparse(folder / "big", size)
        done = subprocess.run(
            [sys.executable, "-I", junk.__file__],
            input=f"{kind}big\0",
            cwd=folder,
            text=True,
            capture_output=True,
            check=True,
        )
        return done.stdout or "kept"

    return left_out


def committed_file(folder, size):
    """With the limit lowered from 500 MB to 1, since git would take seconds to hash and pack the file."""

    async def take():
        repo = await UserRepo.open(make_repo(folder / "repo", {"big": bytes(size)}))
        return await Origin(folder / "origin.git").take_baseline(repo, [])

    with patch.object(baseline, "LARGEST_FILE", MB):
        return f"notices: {asyncio.run(take()).notices}"


def diff_of(*counts):
    parts = (f"diff --git a/f b/f\n@@ -0,0 +1,{count - 1} @@\n" + "+x\n" * (count - 1) for count in counts)
    files = files_of("".join(parts).encode())
    return f"{sum(len(file.lines) for file in files)} shown, {sum(file.left_out for file in files)} left out"


def chart(_, turns):
    with at_work("run", "Many turns") as (log, _):
        fill_run(log, turns)
    return f"{len(chart_of(watch(log.run_id)).columns)} columns"


# What is tried, the stated limit, what comes of input at the limit, and what comes of one more.
LIMITS = {
    "knowledge file": (knowledge_file, 2 * MB, "1 entries", "0.yaml is larger than 2,000 kB"),
    "knowledge aliases": (knowledge_aliases, 2 * MB, "2 entries", "with its aliases written out"),
    "knowledge folder": (knowledge_folder, 10 * MB, "10 entries", "more than 10 MB of YAML"),
    "knowledge entries": (knowledge_entries, 20_000, "20000 entries", "more than 20,000 entries"),
    "knowledge tokens": (knowledge_tokens, 4000, "4000 tokens", "left out for space: b"),
    "instructions": (instructions, 32 * 1024, "end []", "xen ['sub/AGENTS.md was cut short"),
    "batch": (batch, 2 * MB, "1 read", "2 MB of tickets"),
    "workflow time": (workflow_time, 7 * 86400, "7.0 days", "seven days at most"),
    "edited file": (edited_file, 50 * MB, "Edited big at line 1.", "larger than 50,000,000 bytes"),
    "whole output": (output, 10_000, "whole, 10 kB", "cut to 10 kB"),
    "lightly cut output": (output, 15_000, "cut to 10 kB", "cut to 4 kB"),
    "command log": (command_log, 2**30, "b'end' of 1024 MiB", "reached its limit]\\nend' of 512 MiB"),
    "new file": (checkpointed("N"), 100 * MB, "kept", "larger than 100 MB"),
    "tracked file": (checkpointed("T"), 500 * MB, "kept", "larger than 500 MB"),
    "committed file": (committed_file, MB, "notices: []", "Not taken in (larger than 1 MB): big"),
    "diff of a file": (lambda _, n: diff_of(n), 1500, "1500 shown, 0 left out", "1500 shown, 1 left out"),
    "diff": (lambda _, n: diff_of(*[1000] * 5, n - 5000), 6000, "6000 shown, 0 left out", "6000 shown, 1 left out"),
    "table": (lambda _, n: f"{Paged.of(range(n), 1).pages} pages", 100, "1 pages", "2 pages"),
    "chart": (chart, 120, "120 columns", "120 columns"),
}


def outcome(case, folder, size):
    folder.mkdir()
    os.environ["AGENT_HOME"] = str(folder / "home")
    try:
        return LIMITS[case][0](folder, size)
    except InputError as error:
        return str(error)


@pytest.fixture(scope="module")
def child():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=capped) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


@pytest.mark.parametrize("case", LIMITS)
def test_input_at_a_limit_is_taken_and_one_more_is_refused_or_cut(child, tmp_path, case):
    _, limit, taken, past = LIMITS[case]

    assert child(outcome, case, tmp_path / "at", limit) == taken
    assert past in child(outcome, case, tmp_path / "past", limit + 1)


@pytest.mark.parametrize("end", [1, -1], ids=["first", "last"])
def test_failures_are_sought_in_8_mb_at_each_end_of_a_log(child, tmp_path, end):
    """The log is read in blocks, so the search reaches a little further than is promised."""
    assert child(failure_at, tmp_path, end * 8 * MB) == "failures: [b'error: lost']"
    assert child(failure_at, tmp_path, end * 9 * MB) == "failures: []"


async def test_a_thread_of_100_000_characters_is_whole(github):
    """Each part counts with its heading and fence."""
    frames = sum(
        len(quoted(f"{did} by {author(github.add('none', '', 'NONE'))}", "")) for did in ["Opened", *["Comment"] * 3]
    )
    for over in (0, 1):
        comments = ["a" * 30_000, "b" * 30_000, "c" * 30_000]
        ticket, told = await read_issue(github.add_issue(7 + over, "Long", "x" * (10_000 - frames + over), comments))

        assert [comment in ticket for comment in comments] == [True, not over, True]
        assert ["from its middle" in notice for notice in told] == [True] * over


async def test_an_output_may_nest_99_levels(serve):
    def nested(depth):
        return [nested(depth - 1)] if depth > 1 else []

    served = serve(playing([conclude(output=nested(100)), conclude(output=nested(99))], {}))

    result = await served.run(schema={"type": "array"})

    assert "100 levels deep" in served.requests[-1].results[0]
    assert result.output == nested(99)


async def test_an_upload_may_be_as_large_as_its_limit(tmp_path, monkeypatch):
    """With the limit lowered from 45 MB to 1, since the full size is slow to reach the page."""
    monkeypatch.setattr("agent.sandbox.browser.session.LARGEST_UPLOAD", MB)
    async with browsing("bubblewrap", tmp_path) as web:
        await web.sandbox.run(f"truncate -s {MB} at; truncate -s {MB + 1} past")
        await web.open("<input type=file aria-label=File onchange='p.textContent = files[0].size'><p id=p>")

        assert "larger than 1,000,000 bytes" in await web.on('button "File"', "upload", "past")
        assert "1000000" in await web.on('button "File"', "upload", "at")


def test_the_page_shows_the_last_1000_lines_of_a_workflows_log(agent_home):
    with serving_page(agent_home) as ui, at_work("workflow", "Talkative") as (log, _):
        with log.store.transaction():
            for event in (journal.ScriptRead(path="w.py", source="pass\n"), events.Approved(), journal.PassBegan()):
                log.record(event)
            for number in range(1000):
                log.record(journal.Logged(text=f"Line {number}."))
        with httpx.Client(follow_redirects=True, trust_env=False, timeout=120) as client:
            whole = client.get(page_of(ui.url, log.run_id)).text
            log.record(journal.Logged(text="One more."))
            cut = client.get(page_of(ui.url, log.run_id)).text

    marks = ("Line 0.", "Line 1.", "One more.", "the last 1,000 lines")
    assert [mark in whole for mark in marks] == [True, True, False, False]
    assert [mark in cut for mark in marks] == [False, True, True, True]
