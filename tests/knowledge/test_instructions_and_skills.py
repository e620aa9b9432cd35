from agent.config import home
from agent.memory.instructions import read_instructions
from agent.memory.skills import find_skills


def skill(description):
    return f"---\nname: x\ndescription: {description}\nmetadata: {{a: [b]}}\n---\nBody\n---\nMore: : :\n"


def test_instructions_run_from_the_root_down(repo, write):
    write("AGENTS.md", "\ufeffroot\r\n")
    write("a/AGENTS.md", "overridden")
    write("a/AGENTS.override.md", "middle")
    write("a/b/AGENTS.md", "leaf")
    write("c/AGENTS.md", "elsewhere")
    text = "root\n\nFrom a/AGENTS.override.md:\nmiddle\n\nFrom a/b/AGENTS.md:\nleaf"
    assert read_instructions(repo, "a/b") == (text, [])
    assert read_instructions(repo, "") == ("root", [])


def test_long_or_unreadable_instructions_give_a_notice(repo, write):
    write("AGENTS.md", "€" * 20_000)
    write("a/AGENTS.md", b"caf\xe9")
    text, notices = read_instructions(repo, "a")
    assert text == "€" * (32 * 1024 // 3)
    assert "cut short" in notices[0] and "not UTF-8" in notices[1]


def test_links_are_followed_only_to_the_repos_own_text(repo, write, tmp_path):
    link = repo / "AGENTS.md"
    for target, expected in [(tmp_path / "outside.md", ""), (".git/config", ""), (".env", ""), ("RULES.md", "text")]:
        link.unlink(missing_ok=True)
        link.symlink_to(write(target, "text"))
        text, notices = read_instructions(repo, "")
        assert (text, len(notices)) == (expected, 0 if expected else 1)


def test_the_repos_skill_wins_over_the_users(repo, write):
    write(".agents/skills/ship/SKILL.md", "\ufeff" + skill(">\n  Ships\n  it.").replace("\n", "\r\n"))
    write(".agents/skills/ship/workflow.py", "pass")
    write(".claude/skills/lint/SKILL.md", skill("no"))
    write(home() / "skills/ship/SKILL.md", skill("Mine."))
    write(home() / "skills/own/SKILL.md", skill("Own."))
    skills, notices = find_skills(repo)
    found = [(skill.name, skill.description, skill.has_workflow) for skill in skills]
    assert (found, notices) == ([("ship", "Ships it.", True), ("lint", "no", False), ("own", "Own.", False)], [])


def test_broken_and_outside_skills_give_notices(repo, write, tmp_path):
    outside = write(tmp_path / "outside/SKILL.md", skill("Outside."))
    write(".agents/skills/bare/SKILL.md", "No front matter")
    write(".agents/skills/broken/SKILL.md", skill("a: b"))
    good = write(".agents/skills/good/SKILL.md", skill("Good.")).parent
    (good / "workflow.py").symlink_to(outside)
    (repo / ".agents/skills/linked").symlink_to(outside.parent)
    (found,), notices = find_skills(repo)
    assert (found.has_workflow, list(found.files())) == (False, ["SKILL.md"])
    causes = ["needs `name:`", "line 3", "workflow.py leads outside", "SKILL.md leads outside"]
    assert all(cause in notice for cause, notice in zip(causes, notices, strict=True))
