"""Settings, masking, the store, and judging a check against how it went before."""

import base64
import inspect
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent import events
from agent.config import Settings, load_settings
from agent.errors import InputError, StoreError
from agent.masking import Masker
from agent.records import Check, CheckResult
from agent.runner.brief import outline
from agent.runner.checks import failures_in, judged
from agent.sandbox import observe_text
from agent.store import RunLog, Store, open_store

SECRET = "made-up/secret+value 9000"


def test_flags_outrank_the_repo_which_outranks_the_users_file(agent_home, tmp_path):
    (agent_home / "config.toml").write_text('image = "mine"\nplanner_model = "p"\nmax_cost = 5\nchecks = "user"')
    (tmp_path / "agent.toml").write_bytes(b'\xef\xbb\xbfimage = "repo"\r\nchecks = ["repo"]\r\nmax_cost = 1\r\n')

    from_files, _ = load_settings(tmp_path, {})
    from_flags, _ = load_settings(tmp_path, {"image": "flag", "model": "m", "checks": ["flag"], "max_cost": 50})

    assert (from_files.image, from_files.max_cost, from_files.planner_model) == ("repo", 1, "p")
    assert (from_files.checks, from_files.repo_checks) == (["user"], ["repo"])
    assert (from_flags.image, from_flags.max_cost, from_flags.planner_model) == ("flag", 50, None)
    assert from_flags.checks == ["user", "flag"]


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("45m", 2700), ("1h 30m", 5400), ("1.5H", 5400)])
def test_durations(text, seconds):
    assert Settings().overridden({"max_time": text}).max_time == seconds


@given(before=st.binary(max_size=80), after=st.binary(max_size=80))
def test_a_secret_is_masked_wherever_it_falls_in_base64(before, after):
    mask, data = Masker({"TOKEN": SECRET}), before + SECRET.encode() + after

    for text in (base64.encodebytes(data).decode(), base64.urlsafe_b64encode(data).decode(), quote(data, safe="")):
        assert "[secret:TOKEN]" in mask(text)


def test_the_store_holds_no_secret_and_no_broken_text():
    store = open_store()
    with RunLog(store, "run") as log:
        log.mask = Masker({"TOKEN": SECRET})
        returned = log.record(events.Concluded(status="done", summary=f"{SECRET} \ud800", output={"k": [SECRET]}))

    assert store.events("run") == [returned]
    assert (returned.summary, returned.output) == ("[secret:TOKEN] ?", {"k": ["[secret:TOKEN]"]})


def test_a_run_is_found_by_a_start_that_is_its_alone():
    store = open_store()
    for run_id in ("abc1", "abc1-2", "abd"):
        store.add_run(run_id, "run", None, "/repo", "title")

    assert [store.find(name).id for name in ("abc1", "agent/abd", "abc1-")] == ["abc1", "abd", "abc1-2"]
    with pytest.raises(InputError, match="More than one"):
        store.find("ab")


def test_a_store_from_a_later_version_is_refused(agent_home):
    open_store()._db["_sqlite_migrations"].insert({"migration_set": "longleash", "name": "m999", "applied_at": ""})

    with pytest.raises(StoreError, match="newer"):
        Store(agent_home)


@pytest.mark.parametrize(
    ("before", "after", "excused"),
    [
        ("FAILED t.py::a - 1\nFAILED t.py::b", "FAILED t.py::a - 2", True),
        ("FAILED t.py::a[1]", "FAILED t.py::a[2]", False),
        ("FAIL: a (T)\nFAIL: b (T)\nFAILED (failures=2)", "FAIL: a (T)\nFAILED (failures=1)", True),
        ("m.py:3:1: F401 unused os", "m.py:9:1: F401 unused os", True),
        ("m.py:3:1: F401 unused os", "m.py:3:1: F401 unused os\nm.py:4:1: F401 unused os", False),
        ("not ok 3 - adds", "not ok 4 - adds", True),
        ("--- FAIL: TestA (0.1s)", "Segmentation fault", False),
    ],
)
def test_only_failures_that_were_there_before_are_excused(before, after, excused):
    def result(output, source="detected"):
        return CheckResult(check=Check(command="c", source=source), exit_code=1, failures=failures_in(output))

    assert judged(result(after), result(before)).excused == excused
    assert judged(result(after, "user"), result(before)).blocks


def test_the_outline_of_a_large_repo_fits_and_names_its_top_level():
    files = ["setup.py", *(f"src/p{n % 300}/m{n}.py" for n in range(20_000))]

    assert outline(files, 700) == "./: setup.py\nsrc/: (+20000)"
    assert outline(files[:3], 700) == "./: setup.py\nsrc/p0/: m0.py\nsrc/p1/: m1.py"


def test_output_that_only_just_misses_the_limit_loses_little():
    source = Path(inspect.getsourcefile(base64)).read_text()

    assert 9000 < len(observe_text(source[:11_000], Masker({}))) <= 10_000
    assert len(observe_text(source[:20_000], Masker({}))) <= 4000
