"""What the checks show about a run. No I/O."""

import posixpath
import re

from agent.events import OriginalTests
from agent.records import Check, CheckResult, OldFailure
from agent.runner.state import RunState

TEST_FILE = re.compile(
    r"(^|/)(tests?|__tests__|specs?|testdata|e2e|__snapshots__)/"
    r"|(^|/)(tests?|test[_-][^/]*|[^/]*[._-](tests?|spec|test-d|cy)|[^/]*[a-z]Tests?)\.\w+$"
)
TEST_CONFIG = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|setup\.cfg|pyproject\.toml|package\.json"
    r"|(GNU)?[Mm]akefile|justfile|(jest|vitest|playwright|karma)\.conf(ig)?\.\w+|\.mocharc\.\w+)$"
)
MISSING_TOOL = re.compile(r"No module named '?(pytest|mypy|ruff|flake8)\b")
CHECK_SCRIPT = re.compile(r"test|check|verify|repro", re.IGNORECASE)


def final_checks(state: RunState, repo_checks: list[Check]) -> list[Check]:
    """Each command once, under the strictest source that asks for it."""
    plan = state.plan
    checks = [Check(command=command, source="user") for command in state.settings.checks]
    checks += [Check(command=command, source="plan") for command in plan.checks]
    checks += [Check(command=c, source="step") for step in plan.done[-1:] + plan.unfinished for c in step.checks]
    checks += repo_checks
    checks += [Check(command=c, source="earlier step") for step in plan.done[:-1] for c in step.checks]
    return distinct(checks)


def distinct(checks: list[Check]) -> list[Check]:
    first: dict[str, Check] = {}
    for check in checks:
        first.setdefault(check.command, check)
    return list(first.values())


def is_test(path: str, checks: list[Check]) -> bool:
    """A test by its name, or a script that a check runs."""
    name = posixpath.basename(path)
    runs_it = rf"(^|[;&|] *|\b(sh|bash|python3?|node|ruby) +)(\S*/)?{re.escape(name)}(\s|$)"
    is_script = CHECK_SCRIPT.search(name) and any(re.search(runs_it, check.command) for check in checks)
    return bool(TEST_FILE.search(path) or is_script)


def named_in(command: str, paths: list[str]) -> list[str]:
    """Those that the command names: from whichever folder, in a URL, or as a module to run."""
    words = {"/" + word.lstrip("./") for word in re.findall(r"[\w./@+-]+", command)}
    words |= {f"/{module.replace('.', '/')}.py" for module in re.findall(r" -m +([\w.]+)", command)}
    return [path for path in paths if any(f"/{path}".endswith(word) or word.endswith(f"/{path}") for word in words)]


def final_results(state: RunState) -> list[CheckResult]:
    return state.verification.results if state.verification else []


def blockers(state: RunState) -> list[CheckResult]:
    """The failures that make a run fail. Later work may rightly outdate an earlier step's check."""
    return [result for result in final_results(state) if result.blocks and result.check.source != "earlier step"]


def retired(state: RunState, result: CheckResult) -> bool:
    outdated = state.conclusion.outdated if state.conclusion else []
    return result.check.source == "earlier step" and result.command in set(outdated) - set(state.user_checks)


def is_verified(state: RunState) -> bool:
    """Checks ran and passed on the delivered tree. Only what we detected ourselves may stay as red as it was."""
    results = [result for result in final_results(state) if not retired(state, result)]
    tolerated = [result for result in results if result.excused and result.check.source == "detected"]
    done = state.conclusion is not None and state.conclusion.status == "done"
    passed = [result for result in results if result.passed]
    return done and bool(passed) and len(passed) + len(tolerated) == len(results)


def original_tests(state: RunState) -> OriginalTests:
    return state.verification.original_tests if state.verification else "not_run"


def proves_nothing(state: RunState) -> bool:
    on_old_source = state.verification.on_old_source if state.verification else {}
    return bool(on_old_source) and all(on_old_source.values())


def old_failures(state: RunState) -> dict[str, OldFailure]:
    return state.verification.old_failures if state.verification else {}


def rests_on_new_files(state: RunState) -> bool:
    """Whether each check that fails on the old source may do so only for want of a file."""
    failures = old_failures(state).values()
    return bool(failures) and all(failure.new_files for failure in failures)


def unusable(before: CheckResult | None) -> bool:
    """A command that we guessed at, and that this sandbox cannot run, or not in time."""
    if before is None or before.check.source != "detected":
        return False
    return before.timed_out or before.exit_code == 127 or bool(MISSING_TOOL.search(before.output))


def could_not_run(state: RunState) -> list[str]:
    return [command for command, before in state.before.items() if unusable(before)]


def dropped_checks(state: RunState) -> list[CheckResult]:
    """Those that failed, never passed afterwards, and that nothing asks for any more."""
    wanted = {*state.plan.commands, *(result.command for result in final_results(state))}
    dropped = [result for command, result in state.failing.items() if command not in wanted]
    dropped = [result for result in dropped if not result.check.of_repo]
    return dropped + [result for result in final_results(state) if result.blocks and retired(state, result)]
