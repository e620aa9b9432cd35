"""What a model must get back from `shell` and `edit`, as a table that any driver can play.

A driver has `await tools.shell(command, timeout=, background=)` and `await tools.edit(path, new, old)`, and both give
the text that the model gets. The cases can share one sandbox and one shell, in any order, if it has `LIMITS`.
A case with `confined` set kills processes or exhausts a limit, and must never run on the `none` back end.
"""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass

LIMITS = {"memory_mb": 256, "processes": 300}
CASES = []


@dataclass(frozen=True)
class Case:
    name: str
    body: Callable
    confined: bool

    async def play(self, tools):
        """In an empty folder outside the repo, and back afterwards."""
        await tools.shell('export CASE_START=$PWD CASE=$(mktemp -d); cd "$CASE"')
        await self.body(tools)
        assert await tools.shell('cd "$CASE_START"; rm -rf "$CASE"; echo alive') == "exit_code: 0\nalive"


def case(body, confined=False):
    CASES.append(Case(body.__name__, body, confined))
    return body


def confined_case(body):
    return case(body, confined=True)


async def output_of(tools, command):
    first, _, output = (await tools.shell(command)).partition("\n")
    assert first == "exit_code: 0", output
    return output


async def bytes_of(tools, path):
    return bytes.fromhex(await output_of(tools, f"od -An -v -tx1 {path}"))


def full_text(told):
    return re.search(r"full text: (\S+)\]", told)[1]


# Shell


@case
async def folder_and_exports_carry_over(tools):
    await tools.shell("mkdir 'a b' && cd 'a b' && export GREETING=$'x\\ny=\"z' GONE=1; local_only=1")
    await tools.shell("unset GONE; trap 'echo bye' EXIT")
    told = await output_of(tools, 'echo "${PWD##*/}|$GREETING|${GONE-unset}|$local_only"')
    assert told == 'a b|x\ny="z|unset|'


@case
async def a_removed_folder_runs_nothing_elsewhere(tools):
    await tools.shell("mkdir gone && cd gone && rmdir ../gone")
    told = await tools.shell('touch "$CASE/ran"')
    assert "exit_code: 1" in told and "does not exist" in told
    assert await output_of(tools, 'ls "$CASE"') == ""


@case
async def a_background_child_returns_at_once_and_lives_on(tools):
    for start in ("sleep 600", "setsid sleep 600"):
        assert await tools.shell(f"{start} & echo $! >pid; echo ok", timeout=30) == "exit_code: 0\nok"
        assert await output_of(tools, "kill $(cat pid) && echo lived") == "lived"


@case
async def exit_codes_are_true_and_the_next_command_works(tools):
    for command, code in (("set -euo pipefail; false", 1), ("exit 3", 3), ("exec true", 0), ("kill -9 $$", 137)):
        assert await tools.shell(f"{command}; echo unreachable") == f"exit_code: {code}"
        assert await output_of(tools, "false; echo alive") == "alive"


@case
async def nothing_waits_for_a_person(tools):
    assert await tools.shell("read x", timeout=30) == "exit_code: 1"
    assert re.match(r"exit_code: 1\n.*/dev/tty", await tools.shell("read x </dev/tty", timeout=30))
    await output_of(tools, "git init -q . && git config user.name A && git config user.email a@example.com")
    await output_of(tools, "git config core.pager 'sleep 600' && git config core.editor 'sleep 600;:'")
    assert "empty commit message" in await tools.shell("git commit --allow-empty", timeout=30)
    assert "the subject" in await tools.shell("git commit -q --allow-empty -m 'the subject'; git -p log", timeout=30)


@case
async def a_long_heredoc_is_byte_exact(tools):
    body = "".join(f"\tline {number}! `date` $HOME \\n é\t\n" for number in range(3000))
    await output_of(tools, f"cat >file <<'EOF'\n{body}EOF")
    assert hashlib.sha256(body.encode()).hexdigest() in await output_of(tools, "sha256sum file")


@case
async def an_unclosed_quote_gets_the_shells_own_error(tools):
    assert re.match(r"exit_code: 2\n.*unexpected EOF", await tools.shell("echo 'oops"))


@case
async def a_300_kb_command_runs(tools):
    assert await output_of(tools, f"printf %s {'x' * 300_000} | wc -c") == "300000"


@case
async def writing_to_dev_stderr_keeps_earlier_output(tools):
    assert await output_of(tools, "echo one; echo two >/dev/stderr; echo three >/dev/stdout") == "one\ntwo\nthree"


@case
async def a_flood_is_bounded_and_kept(tools):
    told = await tools.shell("echo first; yes 'some line of output' | head -c 500000000; echo last")
    assert len(told) < 5000 and told.startswith("exit_code: 0\nfirst\n") and told.endswith("last")
    assert re.search(r"499,99\d,\d+ of 500,000,011 bytes cut", told)
    assert await output_of(tools, f"wc -c <{full_text(told)}; rm {full_text(told)}") == "500000011"


@case
async def one_huge_line_shows_both_ends(tools):
    told = await tools.shell("printf start; head -c 50000000 /dev/zero | tr '\\0' x; printf end")
    assert len(told) < 5000 and "startxxx" in told and told.endswith("xxxend")
    assert await output_of(tools, f"wc -c <{full_text(told)}; rm {full_text(told)}") == "50000008"


@case
async def a_failure_in_the_middle_of_a_log_is_shown(tools):
    for half in (1000, 20_000):
        passes = f"seq -f 'test_errors.py::test_%g PASSED' {half}"
        told = await tools.shell(f"{passes}; echo 'FAILED test_cart.py::test_total'; {passes}; echo '1 failed'")
        assert "FAILED test_cart.py::test_total" in told and told.endswith("1 failed") and len(told) < 1500


@case
async def any_bytes_become_valid_text(tools):
    for command in (
        "head -c 300000 /dev/urandom",
        "printf 'a\\0b'",
        "yes 😀 | tr -d '\\n' | head -c 400001",
        "touch $'bad\\xff'; ls; mkdir $'d\\xff'; cd $'d\\xff'; pwd",
    ):
        told = await tools.shell(command)
        assert told.startswith("exit_code: 0\n") and "\0" not in told and len(told.encode()) < 5000
    assert "bad\ufffd" in told
    assert (await output_of(tools, "pwd")).endswith("/d\ufffd")


@case
async def only_the_last_progress_frame_is_kept(tools):
    frames = "for n in $(seq 5000); do printf '\\r\\033[32m%s of 5000\\033[0m%s' $n \"$bar\"; done; echo"
    assert await output_of(tools, frames) == "5000 of 5000"
    told = await output_of(tools, f"bar=$(printf %080d 0); echo begin; {frames}")
    assert re.findall(r"\d+ of 5000", told) == ["5000 of 5000"] and "begin" in told and "\x1b" not in told


@case
async def a_job_can_be_read_and_waited_for(tools):
    told = await tools.shell("echo early; until [ -e go ]; do sleep 0.02; done; echo late; exit 7", background=True)
    job, log = re.search(r"job: (\d+)", told)[1], re.search(r"log: (\S+)", told)[1]
    assert await output_of(tools, f"until grep early {log}; do sleep 0.02; done") == "early"
    assert await tools.shell(f"(sleep 0.2; touch go) & wait-job {job}") == "exit_code: 7\nearly\nlate"
    assert await tools.shell("wait-job 99999") == "exit_code: 1\nwait-job: there is no job 99999"


@confined_case
async def a_job_ends_the_way_the_model_is_told(tools):
    told = await tools.shell("sleep 600; echo never", background=True)
    wait, kill = re.findall(r"`(.*?)`", told)
    assert await tools.shell(f"{kill}; {wait}") == "exit_code: 143"


@confined_case
async def a_timeout_keeps_the_output_and_leaves_no_descendant(tools):
    await tools.shell("sleep 611 &")
    stubborn = "trap '' TERM; echo so far; (setsid sh -c 'sleep 612 & sleep 612' &); while :; do sleep 612; done"
    told = await tools.shell(stubborn, timeout=2)
    assert "timed out" in told and told.endswith("\nso far") and "exit_code" not in told
    assert await output_of(tools, "pgrep -cf 'sleep 612'; pkill -cf 'sleep 611'") == "0\n1"


@confined_case
async def orphans_leave_no_zombies(tools):
    await output_of(tools, "for n in $(seq 200); do (sleep 0.1 &); done")
    await output_of(tools, "while pgrep -f '^sleep 0.1$' >/dev/null; do sleep 0.05; done")
    assert "Z" not in await output_of(tools, "sleep 0.05; ps -eo stat=")


@confined_case
async def outgrowing_memory_is_named(tools):
    told = await tools.shell("python3 -c 'import time; x = b\"x\" * 600_000_000; time.sleep(60)'")
    assert "exit_code: 137" in told and "out_of_memory" in told


# The guest survives the model


@confined_case
async def killing_everything_spares_the_guest(tools):
    await tools.shell("[ $PPID = 1 ] && kill -9 -1")
    for kill in ("pkill python3", "pkill -9 -f python", "kill -9 $PPID", "kill -INT 1", "kill -STOP 1", "kill -HUP 1"):
        await tools.shell(f"[ $PPID = 1 ] && {kill}")
        assert await output_of(tools, "echo $PPID") == "1"


@confined_case
async def many_small_memory_hogs_spare_the_guest(tools):
    hog = "perl -e '$x = q(x) x 3_000_000; sleep 10'"
    hogs = f"for n in $(seq 80); do {hog} & done 2>/dev/null; while [ $(jobs -r | wc -l) = 80 ]; do sleep 0.1; done"
    assert "out_of_memory" in await tools.shell(hogs)
    for _ in range(10):  # memory is still short, so pkill itself may be killed
        if await tools.shell("pkill -f '^perl -e .x = q'") == "exit_code: 1":
            break


@confined_case
async def the_guests_stream_is_out_of_reach(tools):
    told = await tools.shell("echo garbage >/proc/1/fd/1")
    assert re.fullmatch(r"exit_code: 1\n.*/proc/1/fd/1: Permission denied", told)


@confined_case
async def a_sandbox_full_of_processes_recovers(tools):
    fill = "perl -e 'for (1..400) { $p = fork; last unless defined $p; exec qw(sleep 613) unless $p } sleep 1'"
    told = await tools.shell(fill) + await tools.shell("pgrep -cf 'sleep 613'")
    assert "limit of 300 processes" in told
    await tools.shell("pkill -f 'sleep 613'")


# Edits


@case
async def edit_writes_a_whole_file_where_the_shell_is(tools):
    assert await tools.edit("new/folder/a.txt", "one\n", None) == "Created new/folder/a.txt."
    assert await tools.edit("new/folder/a.txt", "two é\n", None) == "Overwrote new/folder/a.txt."
    assert await bytes_of(tools, "new/folder/a.txt") == "two é\n".encode()


@case
async def edit_keeps_bom_crlf_mode_and_the_missing_newline(tools):
    await tools.shell(r"printf '\xef\xbb\xbfone\r\ntwo\r\nthree' >file; chmod 751 file; ln -s file link")
    assert await tools.edit("link", "one\n2\nand\nthree", "one\ntwo\nthree") == "Edited link at line 2."
    assert await bytes_of(tools, "file") == b"\xef\xbb\xbfone\r\n2\r\nand\r\nthree"
    assert await output_of(tools, "stat -c %a file; readlink link; ls -A") == "751\nfile\nfile\nlink"


@case
async def edit_keeps_a_cp1252_byte(tools):
    await tools.shell(r"printf '# caf\xe9\nx = 1\n' >file")
    await tools.edit("file", "x = 2", "x = 1")
    assert await bytes_of(tools, "file") == b"# caf\xe9\nx = 2\n"


@case
async def edit_refuses_with_the_reason_and_the_nearest_lines(tools):
    text = "def total():\n\tcount = 1\n\treturn count\n\ndef other():\n\tcount = 1\n"
    await tools.edit("file", text, None)
    for old, reason, nearest in (
        ("    return count", "the file has tabs", "3:\treturn count"),
        ("count = 1", "found 2 times", "2:\tcount = 1\n6:\tcount = 1"),
        ("def totals():", "not found", "1:def total():"),
        ("zzzzzz", "not found", "Read the file again"),
        ("", "`old` is empty", "leave `old` out"),
    ):
        told = await tools.edit("file", "changed", old)
        assert told.startswith("No change") and reason in told and nearest in told
    assert await bytes_of(tools, "file") == text.encode()


@case
async def edit_names_what_is_no_file(tools):
    await tools.shell("mkdir folder; mkfifo pipe")
    assert "does not exist" in await tools.edit("absent", "a", "b")
    assert "is a folder" in await tools.edit("folder", "a", None)
    assert "not a regular file" in await tools.edit("pipe", "a", "b")
