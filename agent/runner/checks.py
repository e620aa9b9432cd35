"""Running one check, and judging it against how it went before the run."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable
from itertools import islice

from agent.masking import Masker
from agent.records import Check, CheckResult
from agent.runner.evidence import unusable
from agent.sandbox import CommandResult, Sandbox, observe_output
from agent.sandbox.terminal import clean

KEPT_BYTES = 8000
SHOWN_FAILURES = 8
SEARCHED_BYTES = 4_000_000
MOST_FAILURES = 2000
SLOW_SECONDS = 45
KILLED_BY_SIGPIPE = 141
BROKEN_PIPE = re.compile(r"Broken ?pipe|EPIPE", re.IGNORECASE)
FAILURE = re.compile(
    r"^\s*(?:(?:FAILED|ERROR) [^\s(]\S*"  # pytest
    r"|(?:FAIL|ERROR): .+"  # unittest
    r"|--- FAIL: \S+|test \S+ \.\.\. FAILED"  # Go, Rust
    r"|not ok .+|[✕✖×●] .+|FAIL .+"  # TAP, node, Jest, Vitest
    r"|\S+?\.\w+[:(]\d+(?:[:,]\d+)?\)?: (?:error\b|[A-Z]+\d+).+|\d+:\d+\s+error\s.+)",  # compilers and linters
    re.MULTILINE,
)
TELLING_LINES = (re.compile(r"^FAILED:? [^(]"), re.compile(r"(Error|Exception)( \[\w+\])?: "), FAILURE)
PLACES_AND_TIMES = re.compile(r"[:(,]\d+\b|^\s*(not ok )?\d+|\d+(\.\d+)? ?m?s\b")


async def run_check(sandbox: Sandbox, check: Check, folder: str, timeout: float, mask: Masker) -> CheckResult:
    """In a fresh shell, so that nothing the model exported can sway it, and with every part of a pipe counting."""

    async def attempt(prelude: str) -> CommandResult:
        # Bytecode is trusted by the second, which is too coarse for a tree that is switched so quickly.
        exports = "export CI=true PYTHONDONTWRITEBYTECODE=1; "
        return await sandbox.run(exports + prelude + check.command, cwd=folder, timeout=timeout)

    result = await attempt("set -o pipefail; ")
    output = observe_output(result.output, mask, KEPT_BYTES)
    cut_short = result.exit_code == KILLED_BY_SIGPIPE or (result.exit_code and BROKEN_PIPE.search(output))
    if cut_short and re.search(r"\|\s*(grep|egrep|rg|head)\b", check.command):
        # In `long | grep -q x` the writer dies because the reader has seen enough, which is no failure.
        result = await attempt("")
        output = observe_output(result.output, mask, KEPT_BYTES)
    passed = result.exit_code == 0
    return CheckResult(
        check=check,
        exit_code=result.exit_code,
        timed_out=result.timed_out,
        seconds=round(result.seconds, 2),
        output="" if passed else output,
        failures=[] if passed or not check.of_repo else failures_in(mask(await _whole_output(sandbox, result))),
    )


async def _whole_output(sandbox: Sandbox, result: CommandResult) -> str:
    output = result.output
    if len(output.parts) == 1 or output.path is None:
        return clean(b"\n".join(output.parts).decode(errors="replace"))
    end = await sandbox.call(["tail", "-c", str(SEARCHED_BYTES), output.path])
    return clean(end.stdout.decode(errors="replace"))


def failures_in(output: str) -> list[str]:
    """One for each line that names a failure, the same wherever in its file the failure has moved."""
    lines = (PLACES_AND_TIMES.sub("", match[0]).strip() for match in FAILURE.finditer(output))
    return [line[:200] for line in islice(lines, MOST_FAILURES)]


def reason_for(result: CheckResult) -> str:
    """The one line of a failed check's output that best says why."""
    if result.timed_out:
        return "timed out"
    lines = [line.strip() for line in reversed(result.output.splitlines()) if line.strip()]
    telling = (line for pattern in TELLING_LINES for line in lines if pattern.search(line))
    return next(telling, lines[0] if lines else f"exit {result.exit_code}, with no output")[:200]


def judged(result: CheckResult, before: CheckResult | None) -> CheckResult:
    """One of the repo's own checks is excused if it failed before the run and shows no new failure."""
    if before is None:
        return result
    new = list(Counter(result.failures) - Counter(before.failures))
    nothing_new = not new and len(result.failures) < MOST_FAILURES
    alike = bool(result.failures) or (not before.failures and result.exit_code == before.exit_code)
    excused = result.check.of_repo and not result.passed and not before.passed and nothing_new and alike
    return result.model_copy(update={"failed_before": not before.passed, "excused": excused, "new_failures": new})


def describe_baseline(results: Iterable[CheckResult]) -> str:
    """What a step should know of the repo's checks, so that it need not run them to find out."""
    lines = []
    for result in (result for result in results if result.check.of_repo):
        last_line = "timed out" if result.timed_out else result.output.strip().rpartition("\n")[2][-100:]
        if unusable(result):
            lines.append(f"Cannot run in this sandbox, so left out: {result.command} ({last_line})")
            continue
        if not result.passed:
            failures = "; ".join(list(dict.fromkeys(result.failures))[:3]) or last_line
            lines.append(f"Failing before the run, so only new failures count: {result.command} ({failures})")
        if result.seconds > SLOW_SECONDS:
            lines.append(f"Slow: {result.command} takes {result.seconds:.0f} s.")
    return "\n".join(lines)


def describe_failures(results: Iterable[CheckResult], limit: int) -> str:
    failed = [result for result in results if result.blocks]
    return "\n".join(
        f"check: {result.command}\n"
        + ("timed_out: true\n" if result.timed_out else f"exit_code: {result.exit_code}\n")
        + ("failed_before_run: true\n" if result.failed_before else "")
        + "".join(
            f"new_failure: {line}\n" for line in result.new_failures[: SHOWN_FAILURES * bool(result.failed_before)]
        )
        + textwrap.indent(result.output[-limit // len(failed) :], "  ")
        for result in failed
    )
