"""Stage 7, first half: the checks on the sources exactly as committed, and the two trees that test the checks."""

import re

from agent import events
from agent.records import Check, CheckResult, FileChange, OldFailure
from agent.runner.checks import judged, reason_for
from agent.runner.evidence import TEST_CONFIG, could_not_run, final_checks, is_test, named_in
from agent.runner.repo_checks import bears_on
from agent.runner.run import Run

REVIEWED_LINES, REVIEWED_BYTES = 150, 8000
SILENCES_TESTS = re.compile(r"skip|ignore|deselect|xfail|addopts|exclude|pytest_", re.IGNORECASE)
# Most edits to a manifest are about dependencies or versions.
SHARED_MANIFESTS = ("pyproject.toml", "setup.cfg", "package.json")
ABOUT_TESTS = re.compile(r"test|jest|mocha|addopts|coverage|lint|mypy|ruff", re.IGNORECASE)
NO_SUCH_TEST = re.compile(r"(?im)^[= ]*(no tests ran|\d+ deselected\b)|has no attribute '\w*test")


async def verify(run: Run) -> bool:
    """Brings the run's verification up to date. Returns whether there was anything to do."""
    state, bench = run.state, run.bench
    await run.checker.wait()
    changes = await bench.origin.changes(state.baseline.commit, state.head) if state.has_commits else []
    paths = [change.path for change in changes]
    checks = final_checks(
        state, [check for check in run.checker.usable(run.ground.repo_checks) if bears_on(check, paths)]
    )
    if state.verification and [result.check for result in state.verification.results] == checks:
        return False
    results = await run.checker.check_commit(checks, state.head)
    passed = [result for result in results if result.passed and result.check.runs_tests]
    changed_tests = [change.path for change in changes if await _changes_a_test(run, change, checks)]
    failures = await _with_original_tests(run, results, changed_tests) if changed_tests else None
    tests = [path for path in paths if is_test(path, [r.check for r in passed]) or path.endswith("conftest.py")]
    on_old_source = await _on_old_source(run, passed, tests) if passed and len(tests) < len(paths) else []
    lacking = [change.path for change in changes if change.kind == "added" and change.path not in tests]
    run.log.record(
        events.Verified(
            commit=state.head,
            results=results,
            on_old_source={old.command: old.passed for old in on_old_source},
            old_failures={
                old.command: OldFailure(reason=reason_for(old), new_files=named_in(old.command, lacking))
                for old in on_old_source
                if not old.passed
            },
            left_out=could_not_run(state),
            patch=await _small_patch(run, changes),
            changed_tests=changed_tests,
            original_tests="not_run" if failures is None else "failed" if failures else "passed",
            original_failures=failures or [],
        )
    )
    return True


async def _small_patch(run: Run, changes: list[FileChange]) -> str:
    state = run.state
    if state.started.lite or not 0 < sum(change.added + change.removed for change in changes) <= REVIEWED_LINES:
        return ""
    patch = (await run.bench.origin.diff(state.baseline.commit, state.head)).decode(errors="replace")
    return patch if len(patch) <= REVIEWED_BYTES else ""


async def _on_old_source(run: Run, passed: list[CheckResult], tests: list[str]) -> list[CheckResult]:
    """How each check goes without the change. The new tests come along: a missing one proves nothing."""
    state, checks = run.state, [result.check for result in passed]
    known = {} if tests else state.before
    old = await run.bench.origin.mix(state.baseline.commit, state.head, tests) if tests else state.baseline.commit
    results = await run.checker.check_commit([c for c in checks if c.command not in known], old, _patience(passed))
    outcomes = {**known, **{result.command: result for result in results}}
    return [outcomes[check.command] for check in checks]


async def _changes_a_test(run: Run, change: FileChange, checks: list[Check]) -> bool:
    """Whether it alters an existing test, or how the existing tests are run."""
    if not TEST_CONFIG.search(change.path):
        return change.kind != "added" and is_test(change.path, checks)
    if change.kind != "added" and not change.path.endswith(SHARED_MANIFESTS):
        return True
    diff = await run.bench.origin.diff(run.state.baseline.commit, run.state.head, [change.path])
    text = diff.decode(errors="replace").partition("\n@@")[2]
    if change.kind == "added":
        return any(is_test(path, checks) for path in run.ground.files) and bool(SILENCES_TESTS.search(text))
    return bool(ABOUT_TESTS.search(text))


async def _with_original_tests(run: Run, results: list[CheckResult], changed: list[str]) -> list[CheckResult] | None:
    """The checks that get worse once the original tests are put back, or None if no check ran them."""
    state, origin = run.state, run.bench.origin
    diff = (await origin.diff(state.baseline.commit, state.head, changed)).decode(errors="replace")
    new_tests = _test_names(diff, "+") - _test_names(diff, "- ")
    fine = {r.command: r for r in results if not r.blocks and not new_tests & set(re.findall(r"\w+", r.command))}
    if not any(result.check.runs_tests for result in fine.values()):
        return None
    restored = await origin.mix(state.head, state.baseline.commit, changed)
    outcomes = await run.checker.check_commit([r.check for r in fine.values()], restored, _patience(results))
    # A check that picks out a new test finds nothing to run here, which says nothing about the old ones.
    outcomes = [r for r in outcomes if r.check.source == "user" or not NO_SUCH_TEST.search(r.output)]
    # Having failed before the run excuses no test here: it may be the very one that was skipped or deleted.
    failures = [r for r in outcomes if (judged(r, fine[r.command]) if r.check.runs_tests else r).blocks]
    return failures if failures or any(result.check.runs_tests for result in outcomes) else None


def _test_names(diff: str, marks: str) -> set[str]:
    lines = [line for line in diff.splitlines() if line[:1] in marks and not line.startswith(("+++", "---"))]
    return set(re.findall(r"\b(?:def|class|func|fn) (\w*[Tt]est\w*)", "\n".join(lines)))


def _patience(results: list[CheckResult]) -> float:
    """The bug may be a hang, so another tree gets only so much longer than the good one took."""
    return 30 + 5 * max(result.seconds for result in results)
