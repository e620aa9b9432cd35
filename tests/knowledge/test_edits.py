from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent.config import home
from agent.errors import InputError
from agent.memory.knowledge import add_entry, load_knowledge, remove_entry, update_entry

COMMENTED = """\
# Runbook é😀
- key: a  # first
  value: 3.10  # pinned

# About b
- key: b
  value: |  # a block
    one
    # not a comment

  tags:
    - x  # why x
    - y
- {key: c, value: no}
"""


def values(repo):
    return {entry.key: entry.value for entry in load_knowledge(repo, "knowledge").entries}


def test_add_then_remove_leaves_nothing(repo):
    entry = add_entry(repo, "knowledge", "../Schema changes", "no", tags=["a, b"], paths=["*.{ts,tsx}"])
    assert (entry.source, entry.tags, entry.paths) == ("knowledge/schema-changes.yaml:1", ["a", "b"], ["*.{ts,tsx}"])
    assert load_knowledge(repo, "knowledge").entries == [entry]
    with pytest.raises(InputError, match=r"taken, at knowledge/schema-changes\.yaml:1"):
        add_entry(repo, "knowledge", "../schema CHANGES", "other")
    assert remove_entry(repo, "knowledge", "../schema changes") == entry
    assert list((repo / "knowledge").iterdir()) == []


def test_removing_the_repos_entry_uncovers_the_users(repo):
    assert add_entry(None, "knowledge", "k", "mine").source.startswith(str(home()))
    add_entry(repo, "knowledge", "k", "ours")
    remove_entry(repo, "knowledge", "k")
    assert values(repo) == {"k": "mine"}
    remove_entry(repo, "knowledge", "k")
    with pytest.raises(InputError, match="No knowledge entry"):
        remove_entry(repo, "knowledge", "k")


def test_an_update_changes_no_other_byte(repo, write):
    def saved(text):
        return ("\ufeff" + text.replace("\n", "\r\n")).encode()

    path = write("knowledge/a.yaml", saved(COMMENTED))
    path.chmod(0o640)
    update_entry(repo, "knowledge", "a", value="Use 3.12", tags=["py"])
    assert path.read_bytes() == saved(COMMENTED.replace("3.10  # pinned", "Use 3.12  # pinned\n  tags: [py]"))
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("key", "abc")
def test_removal_keeps_every_comment_and_other_entry(repo, write, key):
    path = write("knowledge/a.yaml", COMMENTED)
    expected = values(repo)
    del expected[key]
    remove_entry(repo, "knowledge", key)
    assert values(repo) == expected
    assert all(
        f"# {text}" in path.read_text() for text in ("Runbook", "first", "pinned", "About b", "a block", "why x")
    )


@pytest.mark.parametrize(
    "content",
    [
        "key: a\nvalue: x\n---\nkey: b\nvalue: y",
        "[{key: a, value: x}, {key: b, value: y}]",
        "-\n  key: a\n  value: x\n-   key: b\n    value: y",
    ],
)
@pytest.mark.parametrize(("key", "left"), [("a", {"b": "y"}), ("b", {"a": "x"})])
def test_removal_from_other_layouts(repo, write, content, key, left):
    write("knowledge/a.yaml", content)
    remove_entry(repo, "knowledge", key)
    assert values(repo) == left


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from("abc"), st.text(st.sampled_from("a é\n\t#:-'\"|,[}\\\x1b\x85\u2028😀")).filter(str.strip))
def test_any_value_survives_an_edit(repo, write, key, value):
    path = write("knowledge/a.yaml", COMMENTED)
    expected = values(repo) | {key: value.rstrip()}
    update_entry(repo, "knowledge", key, value=value, tags=["z"])
    assert values(repo) == expected
    assert all(f"# {text}" in path.read_text() for text in ("first", "pinned", "About b", "a block", "why x"))
    assert add_entry(repo, "knowledge", "new", value).value == value.rstrip()
    remove_entry(repo, "knowledge", "new")


def test_an_edit_that_would_break_another_entry_changes_nothing(repo, write):
    text = "- {key: a, value: &v shared}\n- {key: b, value: *v}\n"
    path = write("knowledge/a.yaml", text)
    with pytest.raises(InputError, match="Nothing changed"):
        remove_entry(repo, "knowledge", "a")
    assert path.read_text() == text


def test_edits_at_once_lose_nothing(repo, write):
    write("knowledge/a.yaml", "".join(f"- {{key: k{n}, value: old}}\n" for n in range(6)))
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: update_entry(repo, "knowledge", f"k{n}", value="new"), range(6)))
    assert set(values(repo).values()) == {"new"}


@pytest.mark.parametrize(
    ("folder", "key", "value"),
    [("../out", "k", "v"), ("knowledge", " ", "v"), ("knowledge", "k", ""), ("knowledge", "k", "\udcff")],
)
def test_bad_additions_write_nothing(repo, folder, key, value):
    with pytest.raises(InputError):
        add_entry(repo, folder, key, value)
    assert not (repo / folder).exists()
