"""`skills`."""

import pickle

import pytest

from fagent import Act, Call, ToolError, UsageError, run, sent
from fagent.patterns import skills
from fagent.rules import read_result, set_aside
from tests.kit import agent_of, contents

BODY = "# Tea\n\n---\n\nSee notes/pot.md."
TEA = f"---\nname: tea\ndescription: Makes tea. Use for 茶.\n---\n\n{BODY}\n"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(name, **more):
    return Act([Call("read_skill", {"name": name, **more})])


def catalogue(*folders):
    (reader,) = skills(*folders)
    return reader.description.split("\n\n")[1].splitlines()


def test_a_skill_is_offered_by_its_description_and_read_on_demand(tmp_path):
    write(tmp_path / "tea/SKILL.md", TEA)
    write(tmp_path / "tea/notes/pot.md", "Warm the pot.")
    write(tmp_path / "tea/.git/config", "")
    reads = read("tea"), read("tea", file="notes/pot.md")
    agent = agent_of(*reads, read("coffee"), "ok", tools=skills(tmp_path))
    trace = run(agent, "q")
    (spec,) = trace.state.setup.tools
    assert spec.description.endswith("- tea: Makes tea. Use for 茶.") and "pot" not in repr(spec)
    assert contents(trace) == [
        f'{BODY}\n\n[Other files, to read by name="tea" and file=: notes/pot.md]',
        "Warm the pot.",
        "There is no such skill. The skills are: tea.",
    ]
    assert trace.state.setup.is_read_only("read_skill")
    assert run(pickle.loads(pickle.dumps(agent)), "q") == trace


def test_long_instructions_are_not_set_aside(tmp_path):
    write(tmp_path / "tea/SKILL.md", TEA + "Stir. " * 3000)
    tools = [*skills(tmp_path), read_result]
    trace = run(agent_of(read("tea"), "ok", tools=tools, rules=[set_aside()]), "q")
    assert sent(trace.states[-2], trace[-1]).messages[-1].content.count("Stir.") == 3000


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEA,
        TEA.replace("\n", "\r\n"),
        "\n" + TEA.replace("---\nname", "--- \nname"),
        TEA.replace(": ", ":\xa0"),
        TEA.replace("name: tea\n", ""),
        TEA.replace("Makes tea. Use", ">\n  Makes tea.\n  Use"),
        TEA.replace("Makes tea. Use", "|\n  Makes tea.\n  Use"),
        TEA.replace("name: tea", "name: 'tea'\nlicense: MIT\nmetadata:\n  version: 1.0"),
    ],
    ids=["BOM", "CRLF", "spaces", "pasted", "no name", "folded", "literal", "more fields"],
)
def test_a_skill_as_people_write_it(tmp_path, text):
    write(tmp_path / "tea/SKILL.md", text)
    assert catalogue(tmp_path) == ["- tea: Makes tea. Use for 茶."]
    assert skills(tmp_path)[0]("tea") == BODY


def test_values_stay_text_and_a_colon_needs_no_quotes(tmp_path):
    write(tmp_path / "a/SKILL.md", "---\nname: 2024\ndescription: no\n---")
    write(tmp_path / "b/skill.md", '---\nname: b\ndescription: Use when: they say "b"\n---\n')
    assert catalogue(tmp_path) == ["- 2024: no", '- b: Use when: they say "b"']


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# Tea", "between two lines of ---"),
        ("---\nname: tea\n", "between two lines of ---"),
        ("---\n---\n", "needs: description"),
        ("---\nname: tea\ndescription:\n---\n", "needs: description"),
        ('---\nname: tea\ndescription: "Makes\n---\n', "(?s)not YAML.*line 3"),
        (TEA.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_skill_that_cannot_be_used_is_named_with_the_cause(tmp_path, content, cause):
    path = write(tmp_path / "tea/SKILL.md", content)
    with pytest.raises(UsageError, match=cause) as caught:
        skills(tmp_path)
    assert str(path) in str(caught.value)


def test_which_skills_are_found(tmp_path):
    def skill(place, name, more=""):
        write(
            tmp_path / place / "SKILL.md", f"---\nname: {name}\ndescription: {place}\n{more}---\n"
        )

    skill("project/drinks/tea", "tea")
    skill("project/drinks/tea/examples/inner", "inner")
    skill("project/node_modules/x", "x")
    skill("project/deploy", "deploy", "disable-model-invocation: true\n")
    skill("user/tea", "tea")
    skill("elsewhere/cake", "cake")
    (tmp_path / "user/cake").symlink_to(tmp_path / "elsewhere/cake")
    found = catalogue(tmp_path / "project", tmp_path / "user")
    assert found == ["- cake: elsewhere/cake", "- tea: project/drinks/tea"]

    assert skills(tmp_path / "project/deploy") == []
    with pytest.raises(UsageError, match="both have the name 'tea'"):
        skills(tmp_path)
    with pytest.raises(UsageError, match="is not one"):
        skills(tmp_path / "missing")


def test_nothing_is_read_from_outside_a_skills_folder(tmp_path):
    write(tmp_path / "skills/tea/SKILL.md", TEA)
    other = write(tmp_path / "skills/other.md", TEA)
    (tmp_path / "skills/tea/link.md").symlink_to(other)
    (reader,) = skills(tmp_path / "skills")
    for file in ("../other.md", str(other), "link.md"):
        with pytest.raises(ToolError, match="outside"):
            reader("tea", file)

    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/SKILL.md").symlink_to(other)
    with pytest.raises(UsageError, match="outside"):
        skills(tmp_path / "linked")
