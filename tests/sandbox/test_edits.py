from hypothesis import given
from hypothesis import strategies as st

from agent.sandbox.guest.edits import replace

lines = st.lists(st.tuples(st.text("ab \t\udce9", max_size=4), st.sampled_from(["\n", "\r\n"])), max_size=6)


@given(lines, lines, lines, st.sampled_from(["\n", "\r\n"]))
def test_an_edit_changes_no_other_byte_in_a_file_of_mixed_line_endings(before, context, after, ending):
    head, shared, tail = ("".join(text + end for text, end in part) for part in (before, context, after))
    as_typed = shared.replace("\r\n", "\n")
    changed, line = replace(f"{head}{shared}OLD{ending}{tail}", f"{as_typed}OLD\n", f"{as_typed}NEW\nMORE\n")
    assert changed == f"{head}{shared}NEW{ending}MORE{ending}{tail}"
    assert line == len(before) + len(context) + 1
