from benchmarks.bill import PrefixCache, tokens_of
from benchmarks.jobs import reading
from benchmarks.play import play_longleash
from benchmarks.players import Longleash
from benchmarks.report import report
from benchmarks.results import Results
from benchmarks.standin import Request


def user(text):
    return {"role": "user", "content": text}


def test_the_job_is_played_to_the_real_command_and_reported(tmp_path):
    figures = play_longleash(reading(12))
    counts = {kind: spent["count"] for kind, spent in figures["by_kind"].items()}
    assert counts == {"plan": 1, "read": 11, "log": 1, "re-read": 1, "finish": 2, "review": 1}

    results = Results(tmp_path)
    results.save("longleash", "reading, 10 turns", figures)
    for peer, times in (("mini-swe-agent", 4), ("openhands", 2), ("deepagents", 3)):
        results.save(peer, "reading, 10 turns", {"bill": times * figures["bill"]})
    assert "| 0.500 | 1.15 | 1 | aim met |" in report(results)


def test_the_cache_keeps_the_longest_prefix_of_any_earlier_request():
    cache = PrefixCache()
    first = cache.charge([], [user("one two three four"), user("five")])
    cache.charge([], [user("one two six")])
    changed = cache.charge([], [user("one two three seven"), user("five")])
    assert first.cached == 0
    assert changed.new.total() == len(tokens_of(" seven") + tokens_of("user\nfive"))
    assert cache.charge([], [user("one two three four"), user("five")]).cached == first.context


def test_a_made_up_result_and_a_turn_of_an_earlier_step_are_caught():
    player = Longleash(reading(2, step_length=1))
    opening = [user("system"), user("task")]
    said = {"role": "assistant", "content": player(Request({"shell"}, opening)).text}
    (fault,) = player(Request({"shell"}, [*opening, said, {"role": "tool", "content": "made up"}])).faults
    assert "came back without" in fault
    (fault,) = player(Request({"shell"}, [*opening, said])).faults
    assert "earlier step" in fault
