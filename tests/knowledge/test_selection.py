import pytest

from agent.llm import count_tokens
from agent.memory.knowledge import load_knowledge, select_knowledge
from agent.records import KnowledgeEntry

FILES = ["services/api/invoice.py", "services/api/main.py", "services/web/UserCard.tsx", "db/001.sql", "app/[id]/x.ts"]


def reason(text, *, given=(), touched=(), **fields):
    entry = KnowledgeEntry(key="k", value="v", **fields)
    matches = select_knowledge([entry], text, tags=given, paths=touched, files=FILES, budget=100).matches
    return matches[0].reason if matches else None


@pytest.mark.parametrize(
    ("tag", "text", "applies"),
    [
        ("db", "Tune the DB.", True),
        ("DB", "see db_utils.py", True),
        ("db", "give feedback", False),
        ("c++", "port to C++, please", True),
        ("c", "port to C++ or C#", False),
        ("data model", "the Data-Model", True),
        ("data model", "model the data", False),
        ("straße", "STRASSE", True),
        ("café", "CAFE\u0301", True),
        ("база", "БАЗА данных", True),
        ("база", "базар", False),
        ("işlem", "İŞLEM", True),
        ("数据库", "修复数据库连接", True),
        ("api", "修复API连接", True),
        ("कम", "कमी", False),
    ],
)
def test_tags_match_whole_words(tag, text, applies):
    assert reason(text, tags=[tag]) == (f"tag {tag} is in the ticket" if applies else None)


def test_given_tags_and_entries_that_always_apply():
    assert reason("x", given=["ui, BACKEND"], tags=["Backend"]) == "tag Backend was given"
    assert reason("x") == "always applies"


@pytest.mark.parametrize(
    ("glob", "text", "why"),
    [
        ("services/api/**", "Create `services/api/new.py`.", "services/api/new.py is named"),
        ("services/api/**", "main.py crashes", "services/api/main.py is named"),
        ("services/api/**", 'File "/srv/x/services/api/main.py", line 3', "services/api/main.py is named"),
        ("services/api/**", "Tidy services/api", "is named"),
        ("services\\api", "Invoices are rounded wrongly", "suggested by the word invoice"),
        ("./services/api/", "The API is slow", "suggested by the word api"),
        ("*.{ts,tsx}", "Restyle the user card", "suggested by the word UserCard"),
        ("**/*.sql", "Speed up the SQL", "suggested by the word sql"),
        ("app/[id]/**", "see app/[id]/x.ts", "is named"),
        ("services/api/**", "Fix the main services/web/UserCard.tsx", None),
        ("billing/**", "Billing is slow", None),
    ],
)
def test_paths_follow_what_the_ticket_is_about(glob, text, why):
    found = reason(text, paths=[glob])
    assert why in found if why else found is None


def test_paths_follow_touched_files():
    globs = ["services/**", "!services/web/**"]
    assert reason("x", touched=["services/api/a.py"], paths=globs) == "path services/api/a.py was touched"
    assert reason("x", touched=["services/web/a.py"], paths=globs) is None


def test_values_are_rendered_verbatim():
    value = "  {{ x }} <b>\n\n\t`y` <|endoftext|>"
    assert value in select_knowledge([KnowledgeEntry(key="k", value=value)], "", budget=20).render()
    assert select_knowledge([], "x", budget=1).render() == ""


def test_past_the_budget_the_most_relevant_of_a_thousand_are_kept(repo, write):
    filler = "".join(f"- {{key: n{n}, value: Rule {n} of gardening., paths: ['src/p{n}/**']}}\n" for n in range(997))
    write("knowledge/a.yaml", filler)
    write("knowledge/b.yaml", f"- {{key: long, value: {'refund ' * 500}}}\n- {{key: asked, value: x, tags: ops}}\n")
    write("knowledge/c.yaml", "key: money\nvalue: Refunds are in cents.\n")
    files = [f"src/p{n}/garden/f{m}.py" for n in range(997) for m in range(20)]
    entries = load_knowledge(repo, "knowledge").entries

    text = 'The "refund" (NOT* AND) in the garden\udcff'
    selection = select_knowledge(entries, text, tags=["ops"], files=files, budget=60)

    assert {"money", "asked"} <= {match.entry.key for match in selection.matches}
    assert len(selection.matches) + len(selection.left_out) == 1000
    assert count_tokens("".join(match.render() for match in selection.matches)) <= 60
    assert "left out for space: long, " in selection.render()
