"""Which recorded calls a resumed workflow takes, for any calls in any order."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from agent.events import BaselineTaken
from agent.records import Baseline
from agent.workflow import events
from agent.workflow.journal import Asked, Journal
from agent.workflow.state import WorkflowState

requests = st.builds(events.Request, prompt=st.sampled_from("abc"), label=st.sampled_from([None, "x", "y"]))


def journalled(outcomes, *, chained=False):
    """A first pass in which all calls were made at once, and the start of a second."""
    state = WorkflowState("run", [BaselineTaken(baseline=Baseline(head=None, commit="0")), events.PassBegan()])
    for number, (request, _) in enumerate(outcomes):
        before = [str(number - 1)] * (chained and number > 0)
        state.apply(events.CallMade(call=str(number), key=request.key, title="", label=request.label, built_on=before))
    for number, (_, done) in enumerate(outcomes):
        state.apply(events.CallEnded(call=str(number), status="done" if done else "failed"))
    state.apply(events.PassBegan())
    return state


def claims(state, again):
    journal, taken = Journal(state, lambda _: []), {}
    for any_label in (False, True):
        for number, request in enumerate(again):
            if number not in taken and (call := journal.claim(Asked(number, request, 0), any_label=any_label)):
                taken[number] = call.made
                state.apply(events.CallReused(call=call.id))
    return taken


@given(outcomes=st.lists(st.tuples(requests, st.booleans())), data=st.data())
def test_in_any_order_each_success_is_replayed_once_to_its_own_label_and_no_failure_is(outcomes, data):
    again = data.draw(st.permutations([request for request, _ in outcomes]))

    taken = claims(journalled(outcomes), again)

    assert sorted(int(made.call) for made in taken.values()) == [n for n, (_, done) in enumerate(outcomes) if done]
    assert all((made.key, made.label) == (again[n].key, again[n].label) for n, made in taken.items())


@given(first=st.lists(requests), again=st.lists(requests))
def test_labels_never_cost_a_replay(first, again):
    taken = claims(journalled([(request, True) for request in first]), again)

    shared = Counter(request.prompt for request in first) & Counter(request.prompt for request in again)
    assert Counter(again[number].prompt for number in taken) == shared


@given(length=st.integers(1, 8), data=st.data())
def test_an_edit_makes_stale_all_that_built_on_it_and_nothing_before(length, data):
    chain, edited = [events.Request(prompt=f"p{n}") for n in range(length)], data.draw(st.integers(0, length - 1))
    state = journalled([(request, True) for request in chain], chained=True)
    chain[edited] = events.Request(prompt="edited")

    assert sorted(claims(state, chain)) == list(range(edited))
