import pytest

from agent.config import home
from agent.errors import InputError
from agent.memory.knowledge import load_knowledge

CLEAN = "key: db\nvalue: Run it.\ntags: [backend, db]\n"
BOMB = "key: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"n{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yml", CLEAN),
        ("A.YAML", CLEAN),
        ("a.yaml", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("a.yaml", f"---\n# nothing yet\n---\n{CLEAN}...\n"),
        ("a.yaml", "- Key: db\n  Value: |\n    Run it.\n  Tags: backend , db,\n  paths:"),
        ("a.yaml", "[{key: db, value: Run it., tags: ['backend; db'], paths: null}]"),
        ("a.yaml", "key: &k db\nvalue: Run it.  # why\ntags:\n- backend\n- *k\n"),
    ],
)
def test_files_as_people_type_them(repo, write, name, content):
    write(f"knowledge/{name}", content)
    (entry,) = load_knowledge(repo, "knowledge").entries
    assert (entry.key, entry.value, entry.tags, entry.paths) == ("db", "Run it.", ["backend", "db"], [])


@pytest.mark.parametrize("text", ["no", "3.10", "null", "007", "2024-01-02", "1e3", "12:30", "~", "0x1F"])
def test_scalars_stay_as_typed(repo, write, text):
    write("knowledge/a.yaml", f"key: {text}\nvalue: {text}\ntags: ['x', {text}]\n")
    (entry,) = load_knowledge(repo, "knowledge").entries
    assert (entry.key, entry.value, entry.tags) == (text, text, ["x", text])


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("- key: a\n  value: b\n- key: c\n", 3, "no value"),
        ("key: a\nvalue: b\nkey: c\nvalue: d\n", 3, "`key` is repeated from line 1"),
        ("key: a\nvalue: b\n---\nkey: A\nvalue: c\n", 4, "repeated from knowledge/a.yaml, line 1"),
        ("key: a\nvalue: b\ntag: c\n", 3, "unknown field 'tag'"),
        ("key: a\nvalue: Note: this\n", 2, "quote text"),
        ("key: a\nvalue: `make` first\n", 2, "quote text"),
        ("key: a\nvalue: 'open\ntags: x\n", 2, "not valid YAML"),
        ("- key: a\n\tvalue: b\n", 2, "spaces, not tabs"),
        ("```yaml\nkey: a\n```\n", 1, "Markdown fence"),
        ("key:\xa0a\nvalue: b\n", 2, "no-break space"),
        ("key: a\nvalue: See ticket #12 first\n", 2, "drop #12"),
        ("key: a\nvalue: !important do it\n", 2, "drop !important"),
        ("key: a\nvalue:\n  - b\n", 3, "must be text"),
        ("key: a\nvalue: b\npaths: [*py]\n", 3, "Quote text"),
        ("key: a\nvalue: b\npaths: ../x\n", 3, "not in the repo"),
        ("key: a\nvalue: b\ntags: {a: b}\n", 3, "list of texts"),
        ("key: a\nvalue: é\x1b[0m\n", 2, "cannot hold this character"),
        ("- &e {key: a, value: b, tags: [*e]}\n", 1, "list of texts"),
        ("questions:\n  - Why?\n", 1, "name another in agent.toml"),
        pytest.param(BOMB, 7, "aliases", id="alias bomb"),
        pytest.param("[" * 50 + "]" * 50, 1, "too deep", id="deep"),
        pytest.param(
            f"- {{key: k, value: &v {'x' * 900_000}}}\n" + "- {key: k, value: *v}\n" * 9, 3, "large", id="echo"
        ),
    ],
)
def test_a_broken_entry_names_file_line_and_cause(repo, write, content, line, cause):
    write("knowledge/a.yaml", content)
    with pytest.raises(InputError) as error:
        load_knowledge(repo, "knowledge")
    assert str(error.value).startswith(f"knowledge/a.yaml, line {line}: ")
    assert cause in str(error.value) and "\n" not in str(error.value)


def test_a_key_repeated_across_files_names_both(repo, write):
    write("knowledge/a.yaml", CLEAN)
    write("knowledge/b.yaml", "\n" + CLEAN)
    with pytest.raises(InputError, match=r"b\.yaml, line 2.*a\.yaml, line 1"):
        load_knowledge(repo, "knowledge")


def test_a_huge_file_is_refused(repo, write):
    write("knowledge/a.yaml", "#" * 3_000_000)
    with pytest.raises(InputError, match="larger than"):
        load_knowledge(repo, "knowledge")


def test_the_repo_overrides_the_user(repo, write):
    write("knowledge/a.yaml", CLEAN)
    write(home() / "knowledge/mine.yaml", "- {key: DB, value: mine}\n- {key: style, value: terse}\n")
    library = load_knowledge(repo, "knowledge")
    assert [entry.value for entry in library.entries] == ["Run it.", "terse"]
    assert library.find("Db").source == "knowledge/a.yaml:1"
    assert load_knowledge(None, "knowledge").find("db").value == "mine"


def test_nothing_outside_the_repo_is_read(repo, write, tmp_path):
    outside = write(tmp_path / "outside/a.yaml", CLEAN)
    (repo / "knowledge").mkdir()
    (repo / "knowledge/a.yaml").symlink_to(outside)
    (repo / "linked").symlink_to(outside.parent)
    for folder in ("knowledge", "linked", "../outside", str(outside.parent)):
        library = load_knowledge(repo, folder)
        assert library.entries == []
        assert "outside the repo" in library.notices[0]


def test_other_things_in_the_folder_are_named(repo, write):
    for name in ("README.md", ".DS_Store", "._a.yaml", "graph.py", "deep/b.yaml"):
        write(f"knowledge/{name}", b"\0")
    write("knowledge/a.yaml", CLEAN)
    library = load_knowledge(repo, "knowledge")
    assert len(library.entries) == 1
    assert library.notices == ["Not read as knowledge, which is knowledge/*.yaml: deep, graph.py."]
    assert "Not a directory" in load_knowledge(repo, "knowledge/graph.py").notices[0]
